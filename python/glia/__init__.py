"""Glia: an independent implementation of the AWS Neuron training stack for ordinary CPUs.

`import torch` loads the `neuron` device by itself. Importing this package does not import torch.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from glia.torch._counters import delegated_ops, reset_counters

    __version__: str

__all__ = ["delegated_ops", "reset_counters"]


def __getattr__(name: str) -> object:
    if name == "__version__":
        from glia import _library

        return _library.version()
    if name in __all__:
        from glia.torch import _counters

        return getattr(_counters, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
