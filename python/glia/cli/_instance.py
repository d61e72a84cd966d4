"""The emulated instance as the library describes it."""

import ctypes
from typing import Any

from glia import _binding, _chips, _library, _properties

ID = "i-00000000000000000"
NOTICE = "This hardware is emulated by Glia on the host's CPUs; GLIA_TARGET chooses the instance."


class Instance(_binding.glia_instance_info_t):
    @property
    def name(self) -> str:
        return (self.instance_type or b"").decode()

    @property
    def cores(self) -> int:
        return self.chips * self.cores_per_chip

    @property
    def lnc(self) -> int:
        """The physical cores in a logical one, also where that is not a setting."""
        return self.logical_nc_config or 1


def describe() -> Instance:
    instance = Instance()
    _library.check(_library.load().glia_instance_info(instance))
    return instance


def describe_chip(index: int) -> _binding.glia_chip_info_t:
    chip = _binding.glia_chip_info_t()
    _library.check(_library.load().glia_instance_chip(index, chip))
    return chip


def monitor_fields() -> dict[str, dict[str, Any]]:
    """What every report of neuron-monitor says of the instance."""
    instance = describe()
    chip = _chips.named(_properties.of(0).platform)
    unknown = ("instance_availability_zone", "instance_availability_zone_id", "instance_region")
    return {
        "instance_info": {
            "instance_name": "emulated by Glia",
            "instance_id": ID,
            "instance_type": instance.name,
            **dict.fromkeys((*unknown, "ami_id", "subnet_id", "error"), ""),
        },
        "neuron_hardware_info": {
            "neuron_device_type": chip.device_type,
            "neuron_device_version": chip.device_version,
            "neuroncore_version": _chips.core_version(chip, instance.lnc),
            "neuron_device_count": instance.chips,
            "neuron_device_memory_size": instance.chip_memory,
            "neuroncore_per_device_count": instance.cores_per_chip,
            "logical_neuroncore_config": instance.lnc,
            "error": "",
        },
    }


def device_count() -> int:
    count = ctypes.c_int()
    _library.check(_library.load().glia_device_count(count))
    return count.value


def threads_and_isa() -> tuple[int, str]:
    threads, isa = ctypes.c_int(), ctypes.c_char_p()
    _library.check(_library.load().glia_host_info(threads, isa))
    return threads.value, (isa.value or b"").decode()
