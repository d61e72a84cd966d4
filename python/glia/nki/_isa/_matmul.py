"""The Tensor engine, and the MX formats."""

from collections.abc import Sequence
from typing import Any

from glia import _binding
from glia.nki import _enums
from glia.nki._enums import member
from glia.nki._isa._arguments import Name, flag
from glia.nki._sites import fail
from glia.nki._tensor import NkiTensor
from glia.nki._trace import NkiInstruction, emit


def _matmul(accumulate: Any, position: Any, size: Any) -> tuple[int, ...]:
    if (len(position or ()), len(size or ())) not in ((0, 0), (2, 2)):
        fail(
            f"tile_position and tile_size are pairs, given together, and are {position} and {size}"
        )
    mode = -1 if accumulate is None else flag(accumulate)
    return mode, *(size or (_binding.GLIA_PARTITIONS,) * 2), *(position or (0, 0))


def nc_matmul(
    dst: NkiTensor,
    stationary: NkiTensor,
    moving: NkiTensor,
    is_stationary_onezero: bool = False,
    is_moving_onezero: bool = False,
    is_transpose: bool = False,
    accumulate: bool | None = None,
    tile_position: Sequence[int] = (),
    tile_size: Sequence[int] = (),
    perf_mode: Any = _enums.matmul_perf_mode.none,
    name: Name = None,
) -> NkiInstruction:
    """dst[M, N] = stationary[K, M].T @ moving[K, N], from SBUF into PSUM.

    With accumulate=None, the first product to reach an element overwrites it, and later ones add.
    """
    double_row = member(_enums.matmul_perf_mode, perf_mode or "none") == "double_row"
    attributes = *_matmul(accumulate, tile_position, tile_size), flag(is_transpose), double_row
    return emit("nc_matmul", (dst, stationary, moving), attributes)


def nc_matmul_mx(
    dst: NkiTensor,
    stationary: NkiTensor,
    moving: NkiTensor,
    stationary_scale: NkiTensor,
    moving_scale: NkiTensor,
    tile_position: Sequence[int] | None = None,
    tile_size: Sequence[int] | None = None,
    accumulate: bool | None = None,
    name: Name = None,
) -> NkiInstruction:
    """nc_matmul of scaled `_x4` data, summing over partitions and the four packed values."""
    operands = dst, stationary, moving, stationary_scale, moving_scale
    return emit("nc_matmul_mx", operands, _matmul(accumulate, tile_position, tile_size))


def quantize_mx(
    dst: NkiTensor, src: NkiTensor, dst_scale: NkiTensor, name: Name = None
) -> NkiInstruction:
    """16-bit floats to MXFP8, with one scale for each 8 partitions by 4 values."""
    return emit("quantize_mx", (dst, src, dst_scale))
