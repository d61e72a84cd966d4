"""neuronxcc.nki.isa: the instructions of nki.isa, returning their results and taking masks."""

import enum
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from glia.nki import _dtypes, _enums, _isa, _math, _operators
from glia.nki._enums import PSUM, SBUF, engine, oob_mode, reduce_cmd
from glia.nki._isa.arguments import FLOAT32_MIN
from glia.nki._tensor import NkiTensor, Shape, allocate, as_shape
from glia.nki._trace import fail, is_number
from glia.nki.legacy import grids, tiles
from glia.nki.legacy.grids import EVERYWHERE, NOWHERE, Index, Mask, as_mask
from glia.nki.legacy.tiles import Tile, as_tile, compute, read, write


class dge_mode(enum.Enum):
    none = 0
    swdge = 1
    hwdge = 2
    unknown = 3


_ANY, _IDLE, _UNKNOWN = engine.unknown, reduce_cmd.idle, dge_mode.unknown


def _or(dtype: Any, default: Any) -> Any:
    return default if dtype is None else dtype


def _like(data: Any, dtype: Any, mask: Any, run: Callable[..., Any], *others: Any) -> Tile:
    """A result of data's shape. `run` gets it, data, and the other operands."""
    tile, mask = as_tile(data), as_mask(mask)
    operands = (read(value, mask) for value in (tile, *others))
    return compute(tile.shape, _or(dtype, tile.dtype), mask, lambda dst: run(dst, *operands))


def _into(dst: Any, mask: Mask, run: Callable[[Any], Any]) -> None:
    """Lets `run` update the part of dst that the mask leaves."""
    if mask is EVERYWHERE or dst is None:
        run(read(dst))
    elif mask is not NOWHERE:
        copy = _math.copy(read(dst, mask))
        run(copy)
        write(as_tile(dst), Tile(copy, mask))


def by_rows(data: Tile, mask: Mask) -> Mask:
    """What a mask says about the partitions alone."""
    if mask is EVERYWHERE or mask is NOWHERE:
        return mask
    lined_up = [grids.line_up(condition, data.shape, data.axes) for condition in mask.conditions]
    rows = grids.arange(data.shape[0])[:, None]
    kept = [rows * c.steps[0] + c.constant for c in lined_up if c and not any(c.steps[1:])]
    return as_mask(Mask(kept))


def _searched(data: Any, mask: Mask) -> NkiTensor:
    """For an instruction that looks at whole rows: the start of each that the mask leaves."""
    tile, tensor = as_tile(data), read(data, mask)
    found = list(grids.boxes(tiles.conditions_for(tile, mask), grids.full_box(tile.shape)))
    if len(found) != 1 or any(start for start, _ in found[0][1:]):
        fail("this instruction's mask must leave the same first elements of each partition")
    return tiles.part(tensor, ((0, tile.shape[0]), *found[0][1:]))


def _per_row(data: Any, width: int, dtype: Any, mask: Any, run: Callable[..., Any]) -> Tile:
    tile, mask = as_tile(data), as_mask(mask)
    shape = tile.shape[0], width
    return compute(shape, dtype, by_rows(tile, mask), lambda dst: run(dst, _searched(tile, mask)))


def identity(op: Any, dtype: str) -> Any:
    """What a masked-off element of a fold holds."""
    name = _operators.name_of(op)
    known = {"maximum": -math.inf, "minimum": math.inf, "multiply": 1, "logical_and": 1}
    return -1 if name == "bitwise_and" and dtype != "bool" else known.get(name, 0)


# ---- Data movement ----


def dma_copy(
    *,
    dst: Any,
    src: Any,
    mask: Any = None,
    dst_rmw_op: Any = None,
    oob_mode: Any = oob_mode.error,
    dge_mode: Any = _UNKNOWN,
    **kwargs: Any,
) -> None:
    mode = _enums.member(type(_UNKNOWN), dge_mode).name

    def move(to: NkiTensor, source: NkiTensor) -> None:
        _isa.dma_copy(to, source, None, oob_mode, mode, dst_rmw_op=dst_rmw_op)

    write(as_tile(dst), src, as_mask(mask), move)


def dma_transpose(
    src: Any, *, axes: Any = None, mask: Any = None, dtype: Any = None, **kwargs: Any
) -> Tile:
    tile, mask = as_tile(src), as_mask(mask)
    order = [tile.ndim - 1, *range(1, tile.ndim - 1), 0]
    result = allocate([tile.shape[axis] for axis in order], _or(dtype, tile.dtype))
    conditions = tiles.conditions_for(tile, mask)
    for box in grids.boxes(conditions, grids.full_box(tile.shape)):
        target = tiles.part(result, tuple(box[axis] for axis in order))
        _isa.dma_transpose(target, tiles.checked_part(tile, box), axes)
    return Tile(result, _moved(conditions, order, result.shape))


def _moved(conditions: Sequence[grids.Linear], order: Sequence[int], shape: Shape) -> Mask:
    """The mask of a transpose's result."""
    axes = grids.mgrid[tuple(map(slice, shape))]
    sums = [
        sum((axes[d] * c.steps[axis] for d, axis in enumerate(order)), grids.as_index(c.constant))
        for c in conditions
    ]
    return as_mask(Mask(sums))


def tensor_copy(
    src: Any, *, mask: Any = None, dtype: Any = None, engine: Any = _ANY, **kwargs: Any
) -> Tile:
    return _like(src, dtype, mask, lambda dst, x: _isa.tensor_copy(dst, x, engine))


def tensor_copy_dynamic_src(
    src: Any, *, mask: Any = None, dtype: Any = None, engine: Any = _ANY, **kwargs: Any
) -> Tile:
    return tensor_copy(src, mask=mask, dtype=dtype, engine=engine)


def tensor_copy_dynamic_dst(*, dst: Any, src: Any, mask: Any = None, **kwargs: Any) -> None:
    write(as_tile(dst), src, as_mask(mask))


def memset(
    shape: Any, value: Any, dtype: Any, *, mask: Any = None, engine: Any = _ANY, **kwargs: Any
) -> Tile:
    return compute(
        as_shape(shape), dtype, as_mask(mask), lambda dst: _isa.memset(dst, value, engine)
    )


def tensor_copy_predicated(
    *,
    src: Any,
    dst: Any,
    predicate: Any,
    mask: Any = None,
    reverse_pred: bool = False,
    **kwargs: Any,
) -> None:
    mask = as_mask(mask)

    def run(to: NkiTensor) -> None:
        source = tiles.operand(src, to.shape, mask)
        if not is_number(source) and source.dtype != to.dtype:
            source = _math.copy(source, to.dtype)
        _isa.tensor_copy_predicated(to, source, read(predicate, mask), reverse_pred)

    _into(dst, mask, run)


def nc_transpose(
    data: Any, *, mask: Any = None, dtype: Any = None, engine: Any = _ANY, **kwargs: Any
) -> Tile:
    tile, mask = as_tile(data), as_mask(mask)
    shape = math.prod(tile.shape[1:]), tile.shape[0]
    buffer = SBUF if _enums.member(_enums.engine, engine) is _enums.engine.vector else PSUM
    kept = (
        _moved(tiles.conditions_for(tile, mask, False), (1, 0), shape)
        if tile.ndim == 2
        else EVERYWHERE
    )
    return compute(
        shape,
        _or(dtype, tile.dtype),
        NOWHERE if mask is NOWHERE else kept,
        lambda dst: _isa.nc_transpose(dst, read(tile, mask, fill=0), engine),
        buffer,
    )


def nc_stream_shuffle(
    src: Any, dst: Any, shuffle_mask: Sequence[int], *, mask: Any = None, **kwargs: Any
) -> None:
    mask = as_mask(mask)
    _into(dst, mask, lambda to: _isa.nc_stream_shuffle(to, read(src, mask), shuffle_mask))


def local_gather(
    src_buffer: Any,
    index: Any,
    num_elem_per_idx: int = 1,
    num_valid_indices: int | None = None,
    *,
    mask: Any = None,
    **kwargs: Any,
) -> Tile:
    table, picks = read(src_buffer), read(index)
    count = 16 * picks.size // picks.shape[0] if num_valid_indices is None else num_valid_indices
    return compute(
        (picks.shape[0], count * num_elem_per_idx),
        table.dtype,
        as_mask(mask),
        lambda dst: _isa.local_gather(dst, table, picks, num_elem_per_idx, count),
    )


# ---- The Tensor engine ----


def split_mask(mask: Mask, operands: Sequence[Tile]) -> tuple[list[Mask], Mask]:
    """The conditions on the grids that indexed each operand, and the rest for the result."""
    if mask is NOWHERE:
        return [mask] * len(operands), mask
    owned = [
        [c for c in mask.conditions if tile.axes.keys() >= c.terms.keys()] for tile in operands
    ]
    taken = {id(condition) for conditions in owned for condition in conditions}
    rest = Mask([condition for condition in mask.conditions if id(condition) not in taken])
    return [as_mask(Mask(conditions)) for conditions in owned], as_mask(rest)


def nc_matmul(
    stationary: Any,
    moving: Any,
    *,
    is_stationary_onezero: bool = False,
    is_moving_onezero: bool = False,
    mask: Any = None,
    is_transpose: bool = False,
    tile_position: Sequence[int] = (),
    tile_size: Sequence[int] = (),
    perf_mode: Any = None,
    **kwargs: Any,
) -> Tile:
    operands = as_tile(stationary), as_tile(moving)
    masks, rest = split_mask(as_mask(mask), operands)
    mode = "double_row" if perf_mode == "double_row_gen3" else perf_mode or "none"
    shape = [math.prod(tile.shape[1:]) // (1 if mode == "none" else 2) for tile in operands]

    def run(dst: NkiTensor) -> None:
        a, b = (
            read(tile, own, fill=0) if own is not EVERYWHERE else read(tile, rest)
            for tile, own in zip(operands, masks, strict=True)
        )
        tiling = tile_position, tile_size
        _isa.nc_matmul(dst, a, b, False, False, is_transpose, False, *tiling, mode)

    result = compute(shape, operands[0].dtype if is_transpose else _dtypes.float32, rest, run, PSUM)
    tiles.conditions_for(result, rest)  # which must line up
    return result


# ---- Element-wise ----


def tensor_tensor(
    data1: Any,
    data2: Any,
    op: Any,
    *,
    dtype: Any = None,
    mask: Any = None,
    engine: Any = _ANY,
    **kwargs: Any,
) -> Tile:
    if as_tile(data1).size != as_tile(data2).size:
        return tiles.binary(op, data1, data2, dtype, as_mask(mask))
    dtype = _or(dtype, tiles.promote(data1, data2))
    return _like(
        data1, dtype, mask, lambda dst, x, y: _isa.tensor_tensor(dst, x, y, op, engine), data2
    )


def _column(value: Any, like: NkiTensor) -> Any:
    """A column of one element serves every partition."""
    is_single = isinstance(value, NkiTensor) and value.size == 1
    return _math.stretched(value.reshape((1, 1)), (like.shape[0], 1)) if is_single else value


def tensor_scalar(
    data: Any,
    op0: Any,
    operand0: Any,
    reverse0: bool = False,
    op1: Any = None,
    operand1: Any = None,
    reverse1: bool = False,
    *,
    dtype: Any = None,
    mask: Any = None,
    engine: Any = _ANY,
    **kwargs: Any,
) -> Tile:
    def run(dst: NkiTensor, x: NkiTensor, a: Any, b: Any) -> None:
        _isa.tensor_scalar(dst, x, op0, _column(a, x), reverse0, op1, _column(b, x), reverse1)

    return _like(data, dtype, mask, run, operand0, operand1)


def scalar_tensor_tensor(
    *,
    data: Any,
    op0: Any,
    operand0: Any,
    op1: Any,
    operand1: Any,
    reverse0: bool = False,
    reverse1: bool = False,
    dtype: Any = None,
    mask: Any = None,
    **kwargs: Any,
) -> Tile:
    def run(dst: NkiTensor, x: NkiTensor, a: Any, b: NkiTensor) -> None:
        _isa.scalar_tensor_tensor(dst, x, op0, _column(a, x), op1, b, reverse0, reverse1)

    return _like(data, _or(dtype, tiles.promote(data, operand1)), mask, run, operand0, operand1)


def _accumulating(
    data: Any,
    dtype: Any,
    mask: Any,
    op: Any,
    reduce_res: Any,
    run: Callable[..., Any],
    again: Callable[..., Any],
    *others: Any,
) -> Tile:
    """For an instruction that also folds its result, which masked-off elements must stay out of.

    `run` gets dst, reduce_res, whether to fold, and the operands; `again` folds a tile as it is.
    """
    mask = as_mask(mask)
    if mask is EVERYWHERE:
        return _like(
            data, dtype, mask, lambda dst, *xs: run(dst, read(reduce_res), True, *xs), *others
        )
    exact = _like(data, _dtypes.float32, mask, lambda dst, *xs: run(dst, None, False, *xs), *others)
    if op is not None and mask is not NOWHERE:
        filled = read(exact, mask, fill=identity(op, _dtypes.float32))
        _into(reduce_res, by_rows(as_tile(data), mask), lambda total: again(filled, total))
    return tensor_copy(exact, dtype=_or(dtype, data.dtype), mask=mask)


def activation(
    op: Any,
    data: Any,
    *,
    bias: Any = None,
    scale: Any = 1.0,
    reduce_op: Any = None,
    reduce_res: Any = None,
    reduce_cmd: Any = _IDLE,
    mask: Any = None,
    dtype: Any = None,
    **kwargs: Any,
) -> Tile:
    def run(dst: NkiTensor, total: Any, folds: bool, x: NkiTensor, b: Any, s: Any) -> None:
        command = reduce_cmd if folds else _IDLE
        _isa.activation(dst, op, x, _column(b, x), _column(s, x), reduce_op, total, command)

    def again(x: NkiTensor, total: Any) -> None:
        _isa.activation(x, _math.copy, x, None, 1, reduce_op, total, reduce_cmd)

    return _accumulating(data, dtype, mask, reduce_op, reduce_res, run, again, bias, scale)


def activation_reduce(
    op: Any, data: Any, *, reduce_op: Any, reduce_res: Any, **kwargs: Any
) -> Tile:
    command = reduce_cmd.reset_reduce
    return activation(
        op, data, reduce_op=reduce_op, reduce_res=reduce_res, reduce_cmd=command, **kwargs
    )


def _vector_fold(op: Any, command: Any) -> Callable[..., Any]:
    return lambda x, total: _isa.tensor_scalar_reduce(
        x, x, np.multiply, 1, op, total, False, command
    )


def tensor_scalar_reduce(
    *,
    data: Any,
    op0: Any,
    operand0: Any,
    reduce_op: Any,
    reduce_res: Any,
    reverse0: bool = False,
    dtype: Any = None,
    mask: Any = None,
    **kwargs: Any,
) -> Tile:
    def run(dst: NkiTensor, total: Any, folds: bool, x: NkiTensor, a: Any) -> None:
        _isa.tensor_scalar_reduce(dst, x, op0, _column(a, x), reduce_op, total, reverse0)

    again = _vector_fold(reduce_op, reduce_cmd.reset_reduce)
    return _accumulating(data, dtype, mask, reduce_op, reduce_res, run, again, operand0)


def range_select(
    *,
    on_true_tile: Any,
    comp_op0: Any,
    comp_op1: Any,
    bound0: Any,
    bound1: Any,
    reduce_cmd: Any = _IDLE,
    reduce_res: Any = None,
    reduce_op: Any = np.amax,
    range_start: int = 0,
    on_false_value: float = FLOAT32_MIN,
    mask: Any = None,
    dtype: Any = None,
    **kwargs: Any,
) -> Tile:
    def run(dst: NkiTensor, total: Any, folds: bool, x: NkiTensor, *bounds: NkiTensor) -> None:
        fold = reduce_cmd if folds else _IDLE, total, reduce_op
        _isa.range_select(
            dst, x, comp_op0, comp_op1, bounds[0], bounds[1], *fold, range_start, on_false_value
        )

    again = _vector_fold(reduce_op, reduce_cmd)
    return _accumulating(
        on_true_tile, dtype, mask, reduce_op, reduce_res, run, again, bound0, bound1
    )


def select_reduce(
    *,
    dst: Any,
    predicate: Any,
    on_true: Any,
    on_false: Any,
    reduce_res: Any = None,
    reduce_cmd: Any = _IDLE,
    reduce_op: Any = np.amax,
    reverse_pred: bool = False,
    mask: Any = None,
    **kwargs: Any,
) -> None:
    def run(
        to: NkiTensor, total: Any, folds: bool, x: NkiTensor, test: NkiTensor, other: Any
    ) -> None:
        command = reduce_cmd if folds else _IDLE
        _isa.select_reduce(to, test, x, other, total, command, reduce_op, reverse_pred)

    again = _vector_fold(reduce_op, reduce_cmd)
    write(
        as_tile(dst),
        _accumulating(
            on_true, dst.dtype, mask, reduce_op, reduce_res, run, again, predicate, on_false
        ),
    )


def reciprocal(data: Any, *, dtype: Any = None, mask: Any = None, **kwargs: Any) -> Tile:
    return _like(data, dtype, mask, _isa.reciprocal)


def dropout(data: Any, prob: Any, *, mask: Any = None, dtype: Any = None, **kwargs: Any) -> Tile:
    def run(dst: NkiTensor, x: NkiTensor, probability: Any) -> None:
        _isa.tensor_copy(dst, x)
        _isa.dropout(dst, dst, _column(probability, x))

    return _like(data, dtype, mask, run, prob)


def _pattern(index: Index, shape: Shape) -> tuple[list[list[int]], int, int]:
    linear = grids.line_up(index, shape, {})
    if linear is None or index.dynamic is not None:
        fail(f"the index expression does not line up with the shape {shape}")
    return (
        [[*axis] for axis in zip(linear.steps[1:], shape[1:], strict=True)],
        linear.steps[0],
        linear.constant,
    )


def iota(expr: Any, dtype: Any, *, mask: Any = None, **kwargs: Any) -> Tile:
    index = grids.as_index(expr)
    shape = (1, 1, *index.shape)[-max(2, len(index.shape)) :]
    pattern, multiplier, offset = _pattern(index, shape)
    return compute(
        shape, dtype, as_mask(mask), lambda dst: _isa.iota(dst, pattern, offset, multiplier)
    )


def affine_select(
    pred: Any,
    on_true_tile: Any,
    on_false_value: Any,
    *,
    mask: Any = None,
    dtype: Any = None,
    **kwargs: Any,
) -> Tile:
    def run(dst: NkiTensor, x: NkiTensor) -> None:
        for condition in as_mask(pred).conditions or [grids.as_index(0)]:
            pattern, multiplier, offset = _pattern(condition, x.shape)
            _isa.affine_select(
                dst, pattern, multiplier, x, on_false_value, np.greater_equal, offset
            )
            x = dst

    return _like(on_true_tile, dtype, mask, run)


# ---- Folds, scans and searches ----


def free_axes(tile: Tile, axis: Any) -> list[int]:
    axes = sorted({a + tile.ndim if a < 0 else a for a in as_shape(axis)})
    if not axes or axes[0] < 1 or axes[-1] >= tile.ndim:
        fail(f"axis must name free axes of the shape {tile.shape}, and is {axis!r}")
    return axes


def tensor_reduce(
    op: Any,
    data: Any,
    axis: Any,
    *,
    mask: Any = None,
    dtype: Any = None,
    negate: bool = False,
    keepdims: bool = False,
    **kwargs: Any,
) -> Tile:
    tile, mask = as_tile(data), as_mask(mask)
    axes = free_axes(tile, axis)
    kept = [d for d in range(tile.ndim) if d not in axes]
    shape = [n if d in kept else 1 for d, n in enumerate(tile.shape) if keepdims or d in kept]

    def run(dst: NkiTensor) -> None:
        ordered = read(tile, mask, fill=identity(op, tile.tensor.dtype)).permute(kept + axes)
        _isa.tensor_reduce(dst, op, ordered, list(range(len(kept), tile.ndim)), negate)

    return compute(
        [*shape, 1][: max(2, len(shape))], _or(dtype, tile.dtype), by_rows(tile, mask), run
    )


def tensor_partition_reduce(
    op: Any, data: Any, *, mask: Any = None, dtype: Any = None, **kwargs: Any
) -> Tile:
    tile, mask = as_tile(data), as_mask(mask)

    def run(dst: NkiTensor) -> None:
        _isa.tensor_partition_reduce(
            dst, op, read(tile, mask, fill=identity(op, tile.tensor.dtype))
        )

    return compute(
        (1, *tile.shape[1:]), _or(dtype, tile.dtype), mask if mask is NOWHERE else EVERYWHERE, run
    )


def tensor_tensor_scan(
    data0: Any,
    data1: Any,
    initial: Any,
    op0: Any,
    op1: Any,
    reverse0: bool = False,
    reverse1: bool = False,
    *,
    dtype: Any = None,
    mask: Any = None,
    **kwargs: Any,
) -> Tile:
    def run(dst: NkiTensor, x: NkiTensor, y: NkiTensor, start: Any) -> None:
        _searched(Tile(x), as_mask(mask))  # which refuses a mask with gaps
        _isa.tensor_tensor_scan(dst, x, y, start, op0, op1, reverse0, reverse1)

    return _like(data0, _or(dtype, tiles.promote(data0, data1)), mask, run, data1, initial)


def tensor_scalar_cumulative(
    *,
    src: Any,
    dst: Any,
    op0: Any,
    op1: Any,
    imm0: Any,
    imm1: Any = None,
    reduce_cmd: Any = reduce_cmd.reset_reduce,
    mask: Any = None,
    **kwargs: Any,
) -> None:
    mask = as_mask(mask)

    def run(to: NkiTensor) -> None:
        columns = read(imm0, mask), read(imm1, mask)
        _isa.tensor_scalar_cumulative(
            _searched(to, mask), _searched(src, mask), op0, op1, *columns, reduce_cmd
        )

    _into(dst, mask, run)


def bn_stats(data: Any, *, mask: Any = None, dtype: Any = None, **kwargs: Any) -> Tile:
    return _per_row(data, 6, _or(dtype, data.dtype), mask, _isa.bn_stats)


def bn_aggr(data: Any, *, mask: Any = None, dtype: Any = None, **kwargs: Any) -> Tile:
    return _per_row(data, 2, _or(dtype, data.dtype), mask, _isa.bn_aggr)


def max8(*, src: Any, mask: Any = None, dtype: Any = None, **kwargs: Any) -> Tile:
    return _per_row(src, 8, _or(dtype, src.dtype), mask, _isa.max8)


def nc_find_index8(
    *, data: Any, vals: Any, mask: Any = None, dtype: Any = None, **kwargs: Any
) -> Tile:
    def run(dst: NkiTensor, x: NkiTensor) -> None:
        _isa.nc_find_index8(dst, x, read(vals, as_mask(mask)))

    return _per_row(data, 8, _or(dtype, _dtypes.uint32), mask, run)


def nc_match_replace8(
    *,
    data: Any,
    vals: Any,
    imm: float,
    dst_idx: Any = None,
    mask: Any = None,
    dtype: Any = None,
    **kwargs: Any,
) -> Tile:
    mask = as_mask(mask)

    def run(dst: NkiTensor, x: NkiTensor, values: NkiTensor) -> None:
        operands = _searched(dst, mask), _searched(x, mask), values, imm
        _into(
            dst_idx,
            by_rows(as_tile(data), mask),
            lambda found: _isa.nc_match_replace8(*operands, found),
        )

    return _like(data, dtype, mask, run, vals)


def sequence_bounds(*, segment_ids: Any, dtype: Any = None, **kwargs: Any) -> Tile:
    ids = read(segment_ids)
    shape = 1, 2, ids.size
    return compute(
        shape, _or(dtype, ids.dtype), EVERYWHERE, lambda dst: _isa.sequence_bounds(dst, ids)
    )
