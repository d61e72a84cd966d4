"""The target, and the two cores of a launch."""

from collections.abc import Sequence
from typing import Any

from glia.nki import _enums, _trace
from glia.nki._isa._arguments import (
    Name,
    engine_number,
    flag,
    shape_of,
)
from glia.nki._sites import fail
from glia.nki._tensor import NkiTensor
from glia.nki._trace import NkiInstruction, emit


def get_nc_version() -> _enums.nc_version:
    """The generation of the target's NeuronCore."""
    return _enums.nc_version(_trace.target().generation)


def get_nc_sub_version() -> int:
    """1: the target is the production revision of its generation."""
    return 1


def sendrecv(
    src: NkiTensor,
    dst: NkiTensor,
    send_to_rank: int,
    recv_from_rank: int,
    pipe_id: int,
    dma_engine: Any = _enums.dma_engine.dma,
    name: Name = None,
    *,
    use_gpsimd_dma: bool = False,
) -> NkiInstruction:
    """Sends an SBUF tile to one core, and waits for one from a core with the same pipe_id."""
    chosen = _enums.member(_enums.dma_engine, dma_engine)
    by_gpsimd = flag(use_gpsimd_dma) or chosen is _enums.dma_engine.gpsimd_dma
    return emit("sendrecv", (dst, src), (send_to_rank, recv_from_rank, pipe_id, by_gpsimd))


def core_barrier(
    data: NkiTensor, cores: Sequence[int], engine: Any = _enums.engine.gpsimd, name: Name = None
) -> NkiInstruction:
    """Waits until both cores have come here, so that each sees what the other wrote to data."""
    if sorted(cores) != [0, 1]:
        fail(f"cores must be (0, 1), and is {cores!r}")
    shape_of(data)
    return emit("core_barrier", (data,), (), engine_number(engine))
