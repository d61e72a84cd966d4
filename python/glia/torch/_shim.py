"""The loaded shim, or the reason why there is none."""

import atexit
import ctypes
from collections.abc import Callable
from pathlib import Path

import torch

from glia import _library

_handle: ctypes.CDLL | None = None
_others: list[ctypes.CDLL] = []
_reason = "it has not been loaded"
_kernels: list[torch.library.Library] = []


def load(device: Path, *others: Path) -> None:
    """Loads the libraries, and so gives PrivateUse1 its allocator and kernels."""
    global _handle
    _library.load()
    handle = ctypes.CDLL(str(device), ctypes.RTLD_GLOBAL)  # the others call into it
    _others.extend(ctypes.CDLL(str(path)) for path in others)
    handle.glia_shim_install.restype = ctypes.c_char_p
    if failure := handle.glia_shim_install():
        raise RuntimeError(failure.decode(errors="replace"))
    kernels("glia").impl("handle_signals", _library.handle_pause, "CPU")
    atexit.register(handle.glia_shim_prepare_for_exit)
    _handle = handle


def kernels(namespace: str) -> torch.library.Library:
    """A place to register kernels that stay."""
    _kernels.append(torch.library.Library(namespace, "IMPL"))
    return _kernels[-1]


def function(name: str) -> Callable[..., object]:
    """A C function of one of the other libraries."""
    for library in _others:
        if hasattr(library, name):
            return library[name]
    raise RuntimeError(f"{name} needs a build of PyTorch that has torch.distributed")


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
