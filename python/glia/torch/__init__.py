"""The PyTorch side of Glia: the `neuron` device and its `torch.compile` back end.

Nothing here is public. Users reach it through `torch.neuron`, `torch_neuronx` and `glia`.
"""


def _autoload() -> None:
    """The entry point that `import torch` calls. It never raises, and may be called again."""
    from glia import xla
    from glia.torch import _startup

    _startup.start()
    xla._autoload()


def _ask() -> None:
    """The same for a program that asks for the device, which it then gets beside a GPU too."""
    from glia.torch import _accelerator

    _accelerator.ask()
    _autoload()


# Importing torch calls `_autoload`, which imports this package's modules. So that none of
# them is half loaded then, torch is always imported before them.
import torch  # noqa: E402, F401
