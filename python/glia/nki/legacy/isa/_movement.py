"""Legacy instructions that move data."""

import math
from collections.abc import Sequence
from typing import Any

from glia.nki import _enums, _isa, _math
from glia.nki._enums import PSUM, SBUF, oob_mode
from glia.nki._shapes import as_shape
from glia.nki._tensor import NkiTensor, allocate
from glia.nki._trace import is_number
from glia.nki.legacy import grids, tiles, views
from glia.nki.legacy.grids import as_mask
from glia.nki.legacy.isa._masking import ANY_ENGINE, UNKNOWN_DGE, or_default, shaped_like, updating
from glia.nki.legacy.keywords import lenient
from glia.nki.legacy.tiles import Tile, as_tile, compute
from glia.nki.legacy.views import read, write


@lenient
def dma_copy(
    *,
    dst: Any,
    src: Any,
    mask: Any = None,
    dst_rmw_op: Any = None,
    oob_mode: Any = oob_mode.error,
    dge_mode: Any = UNKNOWN_DGE,
) -> None:
    mode = _enums.member(type(UNKNOWN_DGE), dge_mode).name

    def move(to: NkiTensor, source: NkiTensor) -> None:
        _isa.dma_copy(to, source, None, oob_mode, mode, dst_rmw_op=dst_rmw_op)

    write(views.overwritten(dst), src, as_mask(mask), move)


@lenient
def dma_transpose(
    src: Any,
    *,
    axes: Any = None,
    mask: Any = None,
    dtype: Any = None,
    oob_mode: Any = oob_mode.error,
    dge_mode: Any = UNKNOWN_DGE,
) -> Tile:
    tile, mask = as_tile(src), as_mask(mask)
    mode = _enums.member(type(UNKNOWN_DGE), dge_mode).name
    order = [tile.ndim - 1, *range(1, tile.ndim - 1), 0]
    result = allocate([tile.shape[axis] for axis in order], or_default(dtype, tile.dtype))
    conditions = views.conditions_for(tile, mask)
    for box in grids.boxes(conditions, grids.full_box(tile.shape)):
        target = views.part(result, tuple(box[axis] for axis in order))
        _isa.dma_transpose(target, views.checked_part(tile, box), axes, None, mode, oob_mode)
    return Tile(result, views.carried(tile, mask, order, result.shape))


@lenient
def tensor_copy(src: Any, *, mask: Any = None, dtype: Any = None, engine: Any = ANY_ENGINE) -> Tile:
    return shaped_like(src, dtype, mask, lambda dst, x: _isa.tensor_copy(dst, x, engine))


@lenient
def tensor_copy_dynamic_src(
    src: Any, *, mask: Any = None, dtype: Any = None, engine: Any = ANY_ENGINE
) -> Tile:
    return tensor_copy(src, mask=mask, dtype=dtype, engine=engine)


@lenient
def tensor_copy_dynamic_dst(*, dst: Any, src: Any, mask: Any = None) -> None:
    write(views.overwritten(dst), src, as_mask(mask))


@lenient
def memset(
    shape: Any, value: Any, dtype: Any, *, mask: Any = None, engine: Any = ANY_ENGINE
) -> Tile:
    return compute(
        as_shape(shape), dtype, as_mask(mask), lambda dst: _isa.memset(dst, value, engine)
    )


@lenient
def tensor_copy_predicated(
    *, src: Any, dst: Any, predicate: Any, mask: Any = None, reverse_pred: bool = False
) -> None:
    mask = as_mask(mask)

    def run(to: NkiTensor) -> None:
        source = tiles.operand(src, to.shape, mask)
        if not is_number(source) and source.dtype != to.dtype:
            source = _math.copy(source, to.dtype)
        _isa.tensor_copy_predicated(to, source, read(predicate, mask), reverse_pred)

    updating(dst, mask, run)


@lenient
def nc_transpose(
    data: Any, *, mask: Any = None, dtype: Any = None, engine: Any = ANY_ENGINE
) -> Tile:
    tile, mask = as_tile(data), as_mask(mask)
    shape = math.prod(tile.shape[1:]), tile.shape[0]
    buffer = SBUF if _enums.member(_enums.engine, engine) is _enums.engine.vector else PSUM
    kept = views.carried(tile, mask, (1, 0) if tile.ndim == 2 else (None, 0), shape)
    return compute(
        shape,
        or_default(dtype, tile.dtype),
        kept,
        lambda dst: _isa.nc_transpose(dst, read(tile, mask, fill=0), engine),
        buffer,
    )


@lenient
def nc_stream_shuffle(src: Any, dst: Any, shuffle_mask: Sequence[int], *, mask: Any = None) -> None:
    mask = as_mask(mask)
    updating(dst, mask, lambda to: _isa.nc_stream_shuffle(to, read(src, mask), shuffle_mask))


@lenient
def local_gather(
    src_buffer: Any,
    index: Any,
    num_elem_per_idx: int = 1,
    num_valid_indices: int | None = None,
    *,
    mask: Any = None,
) -> Tile:
    table, picks = read(src_buffer), read(index)
    count = 16 * picks.size // picks.shape[0] if num_valid_indices is None else num_valid_indices
    return compute(
        (picks.shape[0], count * num_elem_per_idx),
        table.dtype,
        as_mask(mask),
        lambda dst: _isa.local_gather(dst, table, picks, num_elem_per_idx, count),
    )
