"""Legacy indexing. Grids, slices, ints and tiles all become one affine index for each axis."""

from collections.abc import Sequence
from typing import Any

from glia import _binding
from glia.nki._shapes import DynamicSlice, Shape, expand_ellipsis
from glia.nki._sites import fail
from glia.nki._tensor import Indirection, NkiTensor
from glia.nki.legacy import grids
from glia.nki.legacy.grids import Index, Linear, Variable
from glia.nki.legacy.views import View, read


def _from_slices(tile: View, keys: Sequence[Any]) -> tuple[list[Index], Shape]:
    """Slices, ints and tiles as the grids that would do the same."""
    counts: dict[int, int] = {}
    starts, steps = [], []
    for axis, (item, size) in enumerate(zip(keys, tile.shape, strict=True)):
        start, step = item, 1
        if isinstance(item, DynamicSlice):
            start, counts[axis] = item.start, item.size
        elif isinstance(item, slice):
            is_plain = item.stop is not None and min(item.start or 0, item.stop) >= 0
            start, stop, step = item.indices(max(size, item.stop) if is_plain else size)
            counts[axis] = len(range(start, stop, step))
        elif isinstance(item, View) and item.size > 1:
            start, step, counts[axis] = Index(0, {}, (), item), 0, item.shape[0]
        elif axis == 0 and tile.tensor._on_chip:
            counts[axis] = 1
        if isinstance(item, int) and -size <= item < 0:
            start = item + size
        starts.append(grids.as_index(start))
        steps.append(step)
    for place, axis in enumerate(counts, -len(counts)):
        starts[axis] += Index(0, {Variable(place, counts[axis], len(counts)): steps[axis]}, ())
    return starts, tuple(counts.values())


def _substitute(linear: Linear, indices: Sequence[Linear], ndim: int) -> Linear:
    pairs = [(step, index) for step, index in zip(linear.steps, indices, strict=True) if step]
    steps = tuple(sum(step * index.steps[d] for step, index in pairs) for d in range(ndim))
    return Linear(linear.constant + sum(step * index.constant for step, index in pairs), steps)


def indexed(tile: View, key: Any) -> View:
    tensor = tile.tensor
    keys = expand_ellipsis(key, tile.shape)
    by_grids = any(isinstance(item, Index) and item.shape for item in keys)
    if by_grids:
        if any(isinstance(item, slice | DynamicSlice) for item in keys):
            fail("index grids and slices cannot be mixed, and every axis needs an index")
        indices = [grids.as_index(item) for item in keys]
        shape = grids.broadcast_shapes(*(index.shape for index in indices))
        if len(shape) == 1:
            fail("nl.arange needs an axis of its own, as in nl.arange(n)[:, None]")
    else:
        indices, shape = _from_slices(tile, keys)
    linears = [index.over(len(shape)) for index in indices]
    gathers = any(index.dynamic is not None and index.dynamic.size > 1 for index in indices)
    if len(shape) <= (tensor._on_chip or gathers):
        shape, linears = (*shape, 1), [Linear(c, (*steps, 0)) for c, steps in linears]
    ndim, box = len(shape), grids.full_box(shape)
    offset, strides = _substitute(Linear(tensor.offset, tensor.strides), linears, ndim)
    result = View(tensor._view(shape, strides, offset, _indirection(tensor, indices, shape)))
    if gathers and strides[0]:
        fail("a tile of indices picks the row of each partition, so no other index may vary by it")
    result.overruns = [(_substitute(old, linears, ndim), size) for old, size in tile.overruns]
    for linear, size in zip(linears, tile.shape, strict=True):
        low, high = linear.extremes(box)
        if low < 0 or high >= size:
            result.overruns.append((linear, size))
    if by_grids:
        result.axes = {v: v.axis + ndim for index in indices for v in index.terms}
    return result


def _indirection(tensor: NkiTensor, indices: Sequence[Index], shape: Shape) -> Indirection | None:
    dynamic = [(axis, index) for axis, index in enumerate(indices) if index.dynamic is not None]
    if tensor.is_indirect() and tensor._first_free_axis and not tensor._on_chip:
        fail("a view that is indexed by a tile cannot be indexed again")
    if not dynamic:
        return None
    (axis, index), source = dynamic[0], read(dynamic[0][1].dynamic)
    if len(dynamic) > 1 or (source.size > 1 and not source.size == source.shape[0] == shape[0]):
        fail("one index may be a tile, with one element or with one for each partition")
    kind = _binding.GLIA_NKI_BY_SCALAR if source.size == 1 else _binding.GLIA_NKI_BY_VECTOR
    reach = index.over(len(shape)).extremes(grids.full_box(shape))[1]
    return Indirection(kind, tensor.strides[axis], max(1, tensor.shape[axis] - reach), source)
