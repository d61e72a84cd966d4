"""The emulated instance as the library describes it."""

import ctypes

from glia import _binding, _library

NOTICE = "This hardware is emulated by Glia on the host's CPUs; GLIA_TARGET chooses the instance."


class Instance(_binding.glia_instance_info_t):
    @property
    def name(self) -> str:
        return _library.text(self.instance_type)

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


def device_count() -> int:
    count = ctypes.c_int()
    _library.check(_library.load().glia_device_count(count))
    return count.value


def threads_and_isa() -> tuple[int, str]:
    threads, isa = ctypes.c_int(), ctypes.c_char_p()
    _library.check(_library.load().glia_host_info(threads, isa))
    return threads.value, _library.text(isa.value)
