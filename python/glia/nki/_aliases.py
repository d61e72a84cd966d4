"""Arguments that share memory.

A kernel works on a copy of an argument that it cannot use where it lies, and copies would lose one
another's writes. So equal views are one tensor, and other overlaps are refused.
"""

from collections.abc import Collection, Hashable, Sequence
from typing import NamedTuple

from glia import _strided
from glia.nki._dtypes import Array


class Layout(NamedTuple):
    """Where a tensor's elements lie, in bytes."""

    memory: Hashable  # what `start` counts from, or None for an address
    start: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    itemsize: int
    dtype: Hashable


def layout_of(array: Array) -> Layout:
    return Layout(None, array.ctypes.data, array.shape, array.strides, array.itemsize, array.dtype)


def firsts(layouts: Sequence[Layout]) -> tuple[int, ...]:
    """For each argument, the first that is the same view."""
    return tuple(map(layouts.index, layouts))


def _describe(layout: Layout) -> _strided.Strided:
    return _strided.describe(layout.start, layout.shape, layout.strides, layout.itemsize)


def check_writes(
    name: str, written: Sequence[int], layouts: Sequence[Layout], in_place: Collection[int] = ()
) -> None:
    """`in_place` has the arguments that the kernel works on where they lie."""
    arrays = list(map(_describe, layouts))
    for i in written:
        if i not in in_place and _strided.elements_may_overlap(arrays[i]):
            raise ValueError(
                f"{name} writes to its tensor argument {i}, whose elements share memory with one"
                " another, as after `expand`: pass a copy"
            )
        for j, other in enumerate(layouts):
            if other == layouts[i] or (i in in_place and j in in_place):
                continue
            if other.memory == layouts[i].memory and _strided.writes_may_overlap(
                (arrays[i], arrays[j]), (True, False)
            ):
                raise ValueError(
                    f"{name} writes to its tensor argument {i}, which overlaps argument {j}: pass"
                    " their common tensor and slice it in the kernel, or pass a copy of one"
                )
