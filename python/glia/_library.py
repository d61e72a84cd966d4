"""libglia through ctypes: the handle, its failures as exceptions, and where its files lie.

Nothing here imports torch. The shim links the library by its soname, libglia.so, so once `load`
has run the dynamic loader gives the shim this same copy.
"""

import ctypes
import functools
import importlib.util
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

from glia import _binding

_NATIVE = Path(__file__).resolve().with_name("_native")
LIBRARY_PATH = _NATIVE / "libglia.so"
OVERLAY_PATH = _NATIVE / "glia-overlay"
INCLUDE_DIR = _NATIVE / "include"

_EXCEPTIONS: dict[int, type[Exception]] = {
    _binding.GLIA_OUT_OF_MEMORY: MemoryError,
    _binding.GLIA_BAD_INDEX: IndexError,
    _binding.GLIA_UNSUPPORTED: NotImplementedError,
}

# Called, without libglia's lock, whenever a call into it has paused. They may raise.
on_pause: list[Callable[[], None]] = []


class Functions:
    """The C functions of some libraries. Each gets its types from the binding when first used."""

    def __init__(self, *libraries: ctypes.CDLL) -> None:
        self._libraries = libraries

    def __getattr__(self, name: str) -> Any:
        owner = next((each for each in self._libraries if hasattr(each, name)), None)
        if owner is None or name not in _binding.SIGNATURES:
            raise AttributeError(f"this build of Glia has no function {name}")
        function = owner[name]
        function.restype, *function.argtypes = _binding.SIGNATURES[name]
        setattr(self, name, function)
        return function


def _load_torch_openmp() -> None:
    """Makes PyTorch's libgomp the process's one, even if torch is imported later or never."""
    spec = importlib.util.find_spec("torch")
    if spec is not None and spec.origin is not None:
        bundled = Path(spec.origin).with_name("lib") / "libgomp.so.1"
        if bundled.exists():
            ctypes.CDLL(str(bundled))


@functools.cache
def load() -> "_binding.Library":
    """The library. Its calls release the GIL."""
    if not LIBRARY_PATH.exists():
        raise OSError(
            f"{LIBRARY_PATH} is missing: run `make build` in a checkout, or install Glia again"
        )
    _load_torch_openmp()
    return cast("_binding.Library", Functions(ctypes.CDLL(str(LIBRARY_PATH))))


def text(value: bytes | None) -> str:
    """A `const char *` that libglia keeps."""
    return (value or b"").decode(errors="replace")


def last_error() -> str:
    return text(load().glia_last_error())


def check(status: int) -> None:
    """Raises this thread's latest failure, unless `status` is OK."""
    if status != _binding.GLIA_OK:
        raise _EXCEPTIONS.get(status, RuntimeError)(last_error())


def handle_pause() -> None:
    """Python also runs its pending signal handlers on entering this, like any function."""
    for hook in on_pause:
        hook()


def resume(call: Callable[[], int]) -> None:
    """Repeats a call for as long as it pauses, and raises its failure."""
    while (status := call()) == _binding.GLIA_PAUSED:
        handle_pause()
    check(status)


def take_text(call: Callable[["ctypes._Pointer[ctypes.c_char]"], int]) -> bytes:
    """Calls a function that allocates a text, and frees that."""
    pointer = ctypes.POINTER(ctypes.c_char)()
    check(call(pointer))
    value = ctypes.string_at(pointer) if pointer else b""
    load().glia_text_free(pointer)
    return value


def version() -> str:
    return text(load().glia_version())
