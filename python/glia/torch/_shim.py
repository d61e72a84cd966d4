"""The loaded shim, or the reason why there is none."""

import atexit
import ctypes
from pathlib import Path
from typing import cast

import torch

from glia import _binding, _library

_handle: "_binding.Shim | None" = None
_reason = "it has not been loaded"
_kernels: list[torch.library.Library] = []


def load(device: Path, *others: Path) -> None:
    """Loads the libraries, and so gives PrivateUse1 its allocator and kernels."""
    global _handle
    _library.load()
    first = ctypes.CDLL(str(device), ctypes.RTLD_GLOBAL)  # the others call into it
    rest = [ctypes.CDLL(str(path)) for path in others]
    handle = cast("_binding.Shim", _library.Functions(first, *rest))
    if failure := handle.glia_shim_install():
        raise RuntimeError(failure.decode(errors="replace"))
    kernels("glia").impl("handle_signals", _library.handle_pause, "CPU")
    atexit.register(handle.glia_shim_prepare_for_exit)
    _handle = handle


def kernels(namespace: str) -> torch.library.Library:
    """A place to register kernels that stay."""
    _kernels.append(torch.library.Library(namespace, "IMPL"))
    return _kernels[-1]


def is_loaded() -> bool:
    return _handle is not None


def set_unavailable(reason: str) -> None:
    global _reason
    _reason = reason


def unavailable_message() -> str:
    return f"the neuron device is not available, because {_reason}"


def handle() -> "_binding.Shim":
    """The shim's C functions. Raises, with the reason, if the device is not available."""
    if _handle is None:
        raise RuntimeError(unavailable_message())
    return _handle
