"""What libglia says of a device. Both the PyTorch side and the commands ask, so no torch here."""

import ctypes

from glia import _library


class Properties(ctypes.Structure):
    """glia_device_properties_t"""

    _fields_ = (
        ("instance_type", ctypes.c_char_p),
        ("platform", ctypes.c_char_p),
        ("core", ctypes.c_int64),
        ("total_memory", ctypes.c_int64),
    )


def of(index: int) -> Properties:
    found = Properties()
    _library.check(_library.load().glia_device_properties(index, ctypes.byref(found)))
    return found
