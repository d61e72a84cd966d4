"""The table of chips in src/target/, which is the only place for their facts."""

import ctypes
import functools
import json
from typing import Any, NamedTuple

from glia import _binding, _library


class Chip(NamedTuple):
    name: str
    max_lnc: int


@functools.cache
def _names() -> dict[str, _binding.glia_chip_name_t]:
    rows = ctypes.POINTER(_binding.glia_chip_name_t)()
    return {
        _library.text(row.name): row for row in rows[: _library.load().glia_list_chip_names(rows)]
    }


def compiler_targets() -> list[str]:
    return [name for name, row in _names().items() if row.is_compiler_target]


def of_generation(generation: int) -> Chip:
    chips = (row.chip.contents for row in _names().values())
    chip = next(each for each in chips if each.generation == generation)
    return Chip(_library.text(chip.name), chip.max_lnc)


def monitor_fields() -> dict[str, Any]:
    """What every report of neuron-monitor says of the emulated instance."""
    fields: dict[str, Any] = json.loads(_library.take_text(_library.load().glia_monitor_hardware))
    return fields


def core_version() -> str:
    """Of the emulated instance, such as "v3d"."""
    return str(monitor_fields()["neuron_hardware_info"]["neuroncore_version"])


def default_instance(*, for_xla: bool) -> str:
    return _library.text(_library.load().glia_default_target(for_xla))
