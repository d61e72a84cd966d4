"""Arguments that share memory.

A kernel works on a copy of an argument that it cannot use where it lies, and copies would lose one
another's writes. So equal views are one tensor, and other overlaps are refused.
"""

import types
from collections.abc import Collection, Hashable, Sequence
from typing import NamedTuple

import numpy as np

from glia.nki._dtypes import Array

_MOST_WORK = 100_000  # of NumPy's exact test, after which two views count as overlapping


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


def _stand_in(layout: Layout) -> Array:
    """An array whose elements must not be touched. NumPy refuses the address 0."""
    interface = {
        "data": (layout.start + 1, True),
        "shape": layout.shape,
        "strides": layout.strides,
        "typestr": f"|V{layout.itemsize}",
        "version": 3,
    }
    return np.asarray(types.SimpleNamespace(__array_interface__=interface))


def _overlap(a: Layout, b: Layout) -> bool:
    if a.memory != b.memory:
        return False
    try:
        return np.shares_memory(_stand_in(a), _stand_in(b), max_work=_MOST_WORK)  # type: ignore[arg-type]
    except RuntimeError:  # TooHardError
        return True


def _overlaps_itself(layout: Layout) -> bool:
    """Each step must clear all the smaller ones."""
    reach = layout.itemsize
    for step, size in sorted(zip(map(abs, layout.strides), layout.shape, strict=True)):
        if size > 1 and step < reach:
            return True
        reach += step * (size - 1)
    return False


def check_writes(
    name: str, written: Sequence[int], layouts: Sequence[Layout], in_place: Collection[int] = ()
) -> None:
    """`in_place` has the arguments that the kernel works on where they lie."""
    for i in written:
        if i not in in_place and _overlaps_itself(layouts[i]):
            raise ValueError(
                f"{name} writes to its tensor argument {i}, whose elements share memory with one"
                " another, as after `expand`: pass a copy"
            )
        for j, other in enumerate(layouts):
            if i in in_place and j in in_place:
                continue
            if other != layouts[i] and _overlap(layouts[i], other):
                raise ValueError(
                    f"{name} writes to its tensor argument {i}, which overlaps argument {j}: pass"
                    " their common tensor and slice it in the kernel, or pass a copy of one"
                )
