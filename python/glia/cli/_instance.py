"""The emulated instance as the library describes it. The structures mirror src/api/devices.h."""

import ctypes

from glia import _library, _properties


class Instance(ctypes.Structure):
    _fields_ = (
        ("instance_type", ctypes.c_char_p),
        ("chips", ctypes.c_int64),
        ("cores_per_chip", ctypes.c_int64),
        ("logical_nc_config", ctypes.c_int64),
        ("chip_memory", ctypes.c_int64),
    )


class Chip(ctypes.Structure):
    _fields_ = (
        ("pci_bus", ctypes.c_int64),
        ("numa_node", ctypes.c_int64),
        ("first_cpu", ctypes.c_int64),
        ("last_cpu", ctypes.c_int64),
        ("link_count", ctypes.c_int64),
        ("links", ctypes.c_int64 * 4),
    )


def describe() -> Instance:
    instance = Instance()
    _library.check(_library.load().glia_instance_info(ctypes.byref(instance)))
    return instance


def describe_chip(index: int) -> Chip:
    chip = Chip()
    _library.check(_library.load().glia_instance_chip(index, ctypes.byref(chip)))
    return chip


def platform() -> str:
    return str(_properties.of(0).platform.decode())


def device_count() -> int:
    count = ctypes.c_int()
    _library.check(_library.load().glia_device_count(ctypes.byref(count)))
    return count.value


def threads_and_isa() -> tuple[int, str]:
    threads, isa = ctypes.c_int(), ctypes.c_char_p()
    _library.check(_library.load().glia_host_info(ctypes.byref(threads), ctypes.byref(isa)))
    return threads.value, (isa.value or b"").decode()
