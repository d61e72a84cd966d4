"""The table of chips in src/target/, which is the only place for their facts."""

import ctypes
import functools
from typing import NamedTuple

from glia import _binding, _library


class Chip(NamedTuple):
    name: str
    generation: int  # of its cores
    max_lnc: int
    device_type: str
    device_version: str


def _text(field: bytes | None) -> str:
    return (field or b"").decode()


@functools.cache
def _names() -> dict[str, _binding.glia_chip_name_t]:
    rows = ctypes.POINTER(_binding.glia_chip_name_t)()
    return {_text(row.name): row for row in rows[: _library.load().glia_list_chip_names(rows)]}


def compiler_targets() -> list[str]:
    return [name for name, row in _names().items() if row.is_compiler_target]


def named(name: str) -> Chip:
    row = _names()[name].chip.contents
    device = _text(row.device_type), _text(row.device_version)
    return Chip(_text(row.name), row.generation, row.max_lnc, *device)


def of_generation(generation: int) -> Chip:
    return next(chip for chip in map(named, _names()) if chip.generation == generation)


def core_version(chip: Chip, lnc: int) -> str:
    """Such as "v3d", where "d" stands for a logical core made of two."""
    return f"v{chip.generation}{'d' if lnc == 2 else ''}"


def default_instance(*, for_xla: bool) -> str:
    return _text(_library.load().glia_default_target(for_xla))
