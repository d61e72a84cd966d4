"""TorchTitan's own trainer and options, on the `neuron` device. Start it with torchrun."""

import dataclasses

import adapter

if __name__ == "__main__":
    adapter.apply()

    from torchtitan.models.gpt_oss import gptoss_configs as flavors
    from torchtitan.train import Trainer, main

    # The vocabulary of the other debug models. Its own takes over half of its parameters.
    flavors["debugmodel_2k"] = dataclasses.replace(flavors["debugmodel"], vocab_size=2048)
    main(Trainer)
