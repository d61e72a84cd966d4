"""This process's journal, and the user's line for what goes into it. It does not import torch."""

import ctypes
import functools
import os
from collections.abc import Iterable

from glia import _binding, _library, _stack, check

Line = tuple[str, int]
Site = _binding.glia_site_t


@functools.cache
def library() -> "_binding.Library":
    """libglia, watching."""
    handle = _library.load()
    _library.check(handle.glia_check_start(os.fsencode(os.environ[check.FOLDER])))
    for start, kind in _stack.roots().items():
        _library.check(handle.glia_check_add_root(os.fsencode(start), kind))
    return handle


@functools.lru_cache(maxsize=4096)
def _file(name: str) -> tuple[int, int]:
    number = ctypes.c_int32()
    return library().glia_check_file(os.fsencode(name), number), number.value


def site_of(lines: Iterable[Line], *, needs_line: bool = True) -> Site:
    """From a stack, innermost first. Without a user's line, a library's serves if one is needed."""
    inner = 0, 0
    for name, line in lines:
        kind, file = _file(name)
        if kind == _binding.GLIA_OWNER_USER:
            return Site(file, line, *inner)
        if kind == _binding.GLIA_OWNER_LIBRARY and not inner[0]:
            inner = file, line
    return Site(*inner) if needs_line else Site(0, 0, *inner)


def here() -> Site:
    return site_of((frame.f_code.co_filename, frame.f_lineno or 0) for frame in _stack.frames())


def encoded(text: str) -> bytes:
    return text.replace("\0", " ").encode(errors="replace")


def find(fact: str, text: str, where: Site | None = None) -> None:
    """Records a finding. `fact` names a row of src/target/rules.c."""
    where = here() if where is None else where
    _library.check(library().glia_check_find(fact.encode(), where, encoded(text)))


def note_graph(where: Site, name: str, identity: int, detail: str = "") -> None:
    """Records a run of something that is compiled whole, once for each `identity`."""
    library().glia_check_graph(where, encoded(name), identity, encoded(detail))
