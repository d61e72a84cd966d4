"""TorchTitan's own trainer and options, on the `neuron` device. Start it with torchrun."""

import adapter

if __name__ == "__main__":
    adapter.apply()

    from torchtitan.train import Trainer, main

    main(Trainer)
