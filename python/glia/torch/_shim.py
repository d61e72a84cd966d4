"""The loaded shim, or the reason why there is none."""

import ctypes
from pathlib import Path

import torch

from glia import _library

_handle: ctypes.CDLL | None = None
_reason = "it has not been loaded"
_kernels: list[torch.library.Library] = []


def load(device: Path, *others: Path) -> None:
    """Loads the libraries, and so gives PrivateUse1 its allocator and kernels."""
    global _handle
    _library.load()
    handle = ctypes.CDLL(str(device), ctypes.RTLD_GLOBAL)  # the others call into it
    for path in others:
        ctypes.CDLL(str(path))
    handle.glia_shim_install.restype = ctypes.c_char_p
    if failure := handle.glia_shim_install():
        raise RuntimeError(failure.decode(errors="replace"))
    kernels("glia").impl("handle_signals", _library.handle_pause, "CPU")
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


def handle() -> ctypes.CDLL:
    """The shim's C functions. Raises, with the reason, if the device is not available."""
    if _handle is None:
        raise RuntimeError(unavailable_message())
    return _handle
