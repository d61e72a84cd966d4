"""Asks libglia whether strided arrays share memory, be they NumPy's or PyTorch's."""

import ctypes
from collections.abc import Sequence

from glia import _binding, _library

Strided = _binding.glia_strided_t


def describe(
    start: int, shape: Sequence[int], strides: Sequence[int], itemsize: int, stride_bytes: int = 1
) -> Strided:
    """`start` is in bytes, and each stride counts `stride_bytes`."""
    numbers = ctypes.c_int64 * len(shape)
    return Strided(start, itemsize, stride_bytes, len(shape), numbers(*shape), numbers(*strides))


def writes_may_overlap(arrays: Sequence[Strided], written: Sequence[bool]) -> bool:
    """Whether one that is written shares a byte with another."""
    count, found = len(arrays), ctypes.c_bool()
    table, flags = (Strided * count)(*arrays), (ctypes.c_bool * count)(*written)
    _library.check(_library.load().glia_writes_may_overlap(table, flags, count, found))
    return found.value


def elements_may_overlap(array: Strided) -> bool:
    return _library.load().glia_elements_may_overlap(array)
