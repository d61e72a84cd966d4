"""The PyTorch side of Glia: the `neuron` device and its `torch.compile` back end.

Nothing here is public. Users reach it through `torch.neuron`, `torch_neuronx` and `glia`.
"""


def _autoload() -> None:
    """The entry point that `import torch` calls. It never raises, and may be called again."""
    from glia import xla
    from glia.torch import _startup

    _startup.start()
    xla._autoload()


# Importing torch calls the function above, which imports this package's modules. So that none of
# them is half loaded then, torch is always imported before them.
import torch  # noqa: E402, F401
