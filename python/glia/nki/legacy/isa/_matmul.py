"""The legacy matmul, whose mask may speak of either operand or of the result."""

import math
from collections.abc import Sequence
from typing import Any

from glia.nki import _dtypes, _isa
from glia.nki._enums import PSUM
from glia.nki._tensor import NkiTensor
from glia.nki.legacy import views
from glia.nki.legacy.grids import EVERYWHERE, NOWHERE, Mask, as_mask
from glia.nki.legacy.keywords import lenient
from glia.nki.legacy.tiles import Tile, as_tile, compute
from glia.nki.legacy.views import read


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


@lenient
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
) -> Tile:
    operands = as_tile(stationary), as_tile(moving)
    masks, rest = split_mask(as_mask(mask), operands)
    mode = "double_row" if perf_mode == "double_row_gen3" else perf_mode or "none"
    shape = [math.prod(tile.shape[1:]) // (1 if mode == "none" else 2) for tile in operands]

    def factor(own: int, other: int) -> Any:
        """A partition that either mask leaves out is left out of both operands."""
        tile, mask = operands[own], masks[own]
        values = read(tile, rest) if mask is EVERYWHERE else read(tile, mask, fill=0)
        return read(values, views.carried(operands[other], masks[other], (0,), tile.shape), fill=0)

    def run(dst: NkiTensor) -> None:
        a, b = factor(0, 1), factor(1, 0)
        tiling = tile_position, tile_size
        _isa.nc_matmul(dst, a, b, False, False, is_transpose, False, *tiling, mode)

    result = compute(shape, operands[0].dtype if is_transpose else _dtypes.float32, rest, run, PSUM)
    views.conditions_for(result, rest)  # which must line up
    for tile, own, order in zip(operands, masks, ((1,), (None, 1)), strict=True):
        if tile.ndim == 2 and own is not EVERYWHERE:
            result.mask = as_mask(result.mask & views.carried(tile, own, order, shape))
    return result
