"""The transport of nki.collectives: sends and receives on the default process group.

Replica groups are named inside a kernel, when other ranks may be anywhere, so no process group
could be made for one. Messages between pairs of ranks need none.
"""

from collections.abc import Sequence

import numpy as np
import torch
import torch.distributed as dist

from glia.nki._dtypes import Array

_TAG = 0x4E4B49  # apart from the script's own messages


def _transfer(sends: dict[int, torch.Tensor], receives: dict[int, torch.Tensor]) -> None:
    works = [dist.irecv(data, rank, tag=_TAG) for rank, data in receives.items() if data.numel()]
    works += [dist.isend(data, rank, tag=_TAG) for rank, data in sends.items() if data.numel()]
    for work in works:
        if work is not None:
            work.wait()


def exchange(sends: dict[int, Array], sources: Sequence[int]) -> list[Array]:
    """Sends each rank its array, and returns the bytes that the sources sent."""
    highest = max([*sends, *sources])
    if not dist.is_initialized() or highest >= dist.get_world_size():
        world = f"has {dist.get_world_size()}" if dist.is_initialized() else "is not initialized"
        raise RuntimeError(
            f"a collective of an NKI kernel involves rank {highest}, and the process group {world}:"
            " start a process for each rank, and call torch.distributed.init_process_group"
        )
    outgoing = {rank: torch.from_numpy(a.reshape(-1).view(np.uint8)) for rank, a in sends.items()}
    own = outgoing.pop(dist.get_rank(), None)
    sizes = {rank: torch.zeros(1, dtype=torch.int64) for rank in sources if rank != dist.get_rank()}
    _transfer({rank: torch.tensor([data.numel()]) for rank, data in outgoing.items()}, sizes)
    incoming = {rank: torch.empty(int(size), dtype=torch.uint8) for rank, size in sizes.items()}
    _transfer(outgoing, incoming)
    if own is not None:
        incoming[dist.get_rank()] = own
    return [incoming[rank].numpy() for rank in sources]
