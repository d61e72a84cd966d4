"""Reports to libglia's trace what only Python knows: the user's lines, and runs of graphs.

Nothing here imports torch, or knows who listens.
"""

import functools
import os
from collections.abc import Iterable

from glia import _binding, _library, _stack

Line = tuple[str, int]
Site = _binding.glia_site_t

_owner = functools.lru_cache(maxsize=4096)(_stack.owner)


def is_observed() -> bool:
    return _library.load().glia_is_observed()


def site_of(lines: Iterable[Line], *, needs_line: bool = True) -> Site:
    """From a stack, innermost first. Without a user's line, a library's serves if one is needed."""
    site = Site()
    for name, line in lines:
        if _owner(name) == _binding.GLIA_OWNER_USER:
            site.file, site.line = os.fsencode(name), line
            return site
        if _owner(name) == _binding.GLIA_OWNER_LIBRARY and not site.library_file:
            site.library_file, site.library_line = os.fsencode(name), line
    return Site(file=site.library_file, line=site.library_line) if needs_line else site


def here() -> Site:
    return site_of((frame.f_code.co_filename, frame.f_lineno or 0) for frame in _stack.frames())


def encoded(text: str) -> bytes:
    return text.replace("\0", " ").encode(errors="replace")


def report_graph(name: str, detail: str, **fields: object) -> None:
    """One run of something that Trainium compiles whole: see glia_traced_graph_t."""
    graph = _binding.glia_traced_graph_t(name=encoded(name), detail=encoded(detail), **fields)
    _library.load().glia_report_graph(graph)
