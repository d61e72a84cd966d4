"""libglia through ctypes: the handle, its failures as exceptions, and where its files lie.

Nothing here imports torch. The shim links the library by its soname, libglia.so, so once `load`
has run the dynamic loader gives the shim this same copy.
"""

import ctypes
import functools
import importlib.util
from collections.abc import Callable
from pathlib import Path

_NATIVE = Path(__file__).resolve().with_name("_native")
LIBRARY_PATH = _NATIVE / "libglia.so"
OVERLAY_PATH = _NATIVE / "glia-overlay"
INCLUDE_DIR = _NATIVE / "include"

# glia_status_t
OK, INVALID, OUT_OF_MEMORY, BAD_INDEX, BAD_VALUE, UNSUPPORTED, PAUSED, SYSTEM = range(8)

_EXCEPTIONS: dict[int, type[Exception]] = {
    OUT_OF_MEMORY: MemoryError,
    BAD_INDEX: IndexError,
    UNSUPPORTED: NotImplementedError,
}

# The functions that return neither a status nor an int.
_RESULT_TYPES = {
    "glia_version": ctypes.c_char_p,
    "glia_last_error": ctypes.c_char_p,
    "glia_build_number": ctypes.c_uint64,
    "glia_devices_started": ctypes.c_bool,
    "glia_is_dry": ctypes.c_bool,
    "glia_is_trial": ctypes.c_bool,
    "glia_lazy_news": ctypes.c_bool,
}

# Called, without libglia's lock, whenever a call into it has paused. They may raise.
on_pause: list[Callable[[], None]] = []


def _load_torch_openmp() -> None:
    """Makes PyTorch's libgomp the process's one, even if torch is imported later or never."""
    spec = importlib.util.find_spec("torch")
    if spec is not None and spec.origin is not None:
        bundled = Path(spec.origin).with_name("lib") / "libgomp.so.1"
        if bundled.exists():
            ctypes.CDLL(str(bundled))


@functools.cache
def load() -> ctypes.CDLL:
    """The library. Its calls release the GIL."""
    if not LIBRARY_PATH.exists():
        raise OSError(
            f"{LIBRARY_PATH} is missing: run `make build` in a checkout, or install Glia again"
        )
    _load_torch_openmp()
    library = ctypes.CDLL(str(LIBRARY_PATH))
    for name, result_type in _RESULT_TYPES.items():
        getattr(library, name).restype = result_type
    return library


def check(status: int) -> None:
    """Raises this thread's latest failure, unless `status` is OK."""
    if status != OK:
        message = load().glia_last_error().decode(errors="replace")
        raise _EXCEPTIONS.get(status, RuntimeError)(message)


def handle_pause() -> None:
    """Python also runs its pending signal handlers on entering this, like any function."""
    for hook in on_pause:
        hook()


def resume(call: Callable[[], int]) -> None:
    """Repeats a call for as long as it pauses, and raises its failure."""
    while (status := call()) == PAUSED:
        handle_pause()
    check(status)
