"""What libglia says of a device. Both the PyTorch side and the commands ask, so no torch here."""

from typing import NamedTuple

from glia import _binding, _library


class Properties(NamedTuple):
    instance_type: str
    platform: str
    core: int
    total_memory: int


def of(index: int) -> Properties:
    found = _binding.glia_device_properties_t()
    _library.check(_library.load().glia_device_properties(index, found))
    names = [(name or b"").decode() for name in (found.instance_type, found.platform)]
    return Properties(names[0], names[1], found.core, found.total_memory)
