"""What libglia can say about programs: its counters, its cache, and programs as text."""

import ctypes
import os
from pathlib import Path
from typing import NamedTuple

from glia import _library


class CacheSettings(NamedTuple):
    folder: Path
    max_bytes: int
    enabled: bool


class LoweredOperator(NamedTuple):
    name: str  # "add.Tensor"
    draws: bool  # random numbers


def counter(name: str) -> int:
    value = ctypes.c_int64()
    _library.check(_library.load().glia_counter(name.encode(), value))
    return value.value


def cache_settings() -> CacheSettings:
    limit, enabled = ctypes.c_int64(), ctypes.c_bool()
    query = _library.load().glia_cache_settings
    folder = _library.take_text(lambda out: query(out, limit, enabled))
    return CacheSettings(Path(os.fsdecode(folder)), limit.value, enabled.value)


def prune_cache(folder: Path) -> None:
    """Brings the cache that a folder belongs to within GLIA_CACHE_MAX_MB."""
    _library.check(_library.load().glia_cache_prune(os.fsencode(folder.absolute())))


def compile_file(graph: Path, program: Path) -> None:
    _library.check(_library.load().glia_compile_file(os.fsencode(graph), os.fsencode(program)))


def explain_file(path: Path) -> str:
    explain = _library.load().glia_explain_file
    return _library.take_text(lambda out: explain(os.fsencode(path), out)).decode()


def explain_latest() -> str:
    """The program that the queue ran last."""
    return _library.take_text(_library.load().glia_explain_latest).decode()


def lowered_operators() -> list[LoweredOperator]:
    """The rows of the operator table that are ATen's operators."""
    library = _library.load()
    rows = map(library.glia_lowered_operator, range(library.glia_lowered_operator_count()))
    found = [LoweredOperator(_library.text(r.contents.name), r.contents.draws) for r in rows]
    return [row for row in found if not row.name.startswith("glia::")]
