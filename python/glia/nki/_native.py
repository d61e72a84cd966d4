"""The NKI functions of libglia (src/api/nki.h), its tables of names, and its failures."""

import ctypes
import itertools
from ctypes import c_bool, c_char_p, c_double, c_int, c_int64, c_void_p
from typing import NamedTuple

from glia import _library
from glia import check as _check
from glia.check import _kernels

lib = _library.load()

for _name, _result, _arguments in [
    ("name", c_char_p, [c_char_p, c_int]),
    ("find_target", c_int, [c_char_p, c_bool, c_void_p]),
    ("create", c_int, [c_int, c_int, c_void_p]),
    ("destroy", None, [c_void_p]),
    ("add_site", c_int, [c_void_p, c_char_p]),
    ("declare", c_int, [c_void_p, c_char_p, c_int64, c_char_p, c_int64]),
    ("append", c_int, [c_void_p, c_char_p, c_int64]),
    ("mark_wide", c_int, [c_void_p, c_int64]),
    ("close", c_int, [c_void_p, c_int]),
    ("is_written", c_bool, [c_void_p, c_int64]),
    ("overwrites", c_int, [c_void_p, c_void_p]),
    ("peak_use", c_int, [c_void_p, c_int, c_int, c_void_p, c_void_p]),
    ("start", c_int, [c_void_p, c_void_p]),
    ("stop", None, [c_void_p]),
    ("bind", c_int, [c_void_p, c_int64, c_void_p, c_int64, c_bool]),
    ("read", c_int, [c_void_p, c_int64, c_void_p, c_int64]),
    ("advance", c_int, [c_void_p, c_void_p]),
    ("exchange", c_int, [c_void_p, c_int, c_void_p, c_int64]),
    ("is_idle", c_bool, [c_void_p, c_int]),
    ("has_overflowed", c_bool, [c_void_p]),
    ("work", c_int, [c_void_p, c_int, c_void_p, c_int64]),
    ("least_seconds", c_double, [c_void_p]),
    ("prepare", c_int, [c_void_p, c_void_p, c_int, c_int, c_void_p]),
    ("retire", None, [c_int64]),
    ("enqueue", c_int, [c_int64, c_void_p, c_bool]),
]:
    _function = getattr(lib, f"glia_nki_{_name}")
    _function.restype, _function.argtypes = _result, _arguments


class NkiValidationError(AssertionError):
    """A kernel breaks a rule of the language or a limit of its target."""

    def __init__(self, *args: object) -> None:
        super().__init__(*args)
        if _check.is_on:
            _kernels.note_violation(str(self))


class OverwriteWarning(UserWarning):
    """A tile is read after another tile at the same address has replaced its contents."""


def check(status: int) -> None:
    if status == _library.INVALID:
        raise NkiValidationError(lib.glia_last_error().decode(errors="replace"))
    _library.check(status)


def _numbers(table: str) -> dict[str, int]:
    names = (lib.glia_nki_name(table.encode(), number) for number in itertools.count())
    return {name.decode(): n for n, name in enumerate(itertools.takewhile(bool, names))}


DTYPES, OPERATORS, OPCODES = _numbers("dtypes"), _numbers("operators"), _numbers("opcodes")


class Target(NamedTuple):
    generation: int
    cores: int  # the most that kernel[n] may ask for
    sbuf_bytes: int  # of one partition
    usable_sbuf_bytes: int
    psum_bytes: int

    @property
    def name(self) -> str:
        return f"trn{self.generation - 1}"


def find_target(name: str | None = None, simulates: bool = False) -> Target:
    """Reads the settings anew: scripts change them after importing nki."""
    info = (c_int64 * len(Target._fields))()
    _library.check(lib.glia_nki_find_target(name.encode() if name else None, simulates, info))
    return Target(*info)


def overwrites(kernel: c_void_p) -> list[str]:
    text = c_char_p()
    check(lib.glia_nki_overwrites(kernel, ctypes.byref(text)))
    lines = (text.value or b"").decode(errors="replace").splitlines()
    lib.glia_text_free(text)
    return lines
