"""One rank of nccom-test. Its argument is a folder with the plan, where rank 0 leaves the times."""

import json
import os
import signal
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

_UNEVEN = ("all_gatherv", "alltoallv")


def _uneven(count: int, ranks: int) -> list[int]:
    """Pieces that grow with the rank."""
    pieces = [count * (rank + 1) // (ranks * (ranks + 1) // 2) for rank in range(ranks)]
    return [*pieces[:-1], count - sum(pieces[:-1])]


class _Case:
    """An operation on `count` elements, as one rank of `group` sees it."""

    def __init__(self, operation: str, count: int, group: Any) -> None:
        self.operation, self.count, self.group = operation, count, group
        self.rank, self.ranks = group.rank(), group.size()
        even = [count // self.ranks] * self.ranks
        self.pieces = _uneven(count, self.ranks) if operation in _UNEVEN else even
        pairs = operation == "sendrecv"
        self.target = self.rank ^ 1 if pairs else (self.rank + 1) % self.ranks
        self.source = self.rank ^ 1 if pairs else (self.rank - 1) % self.ranks

    def splits(self, rank: int) -> list[int]:
        """What `rank` sends to each in an all-to-all, and also what it gets from each."""
        return self.pieces[rank:] + self.pieces[:rank]

    def input_count(self, rank: int) -> int:
        return self.pieces[rank] if self.operation.startswith("all_gather") else self.count

    def prepare(self, x: Tensor) -> tuple[Callable[[], object], Tensor]:
        """The call, and the tensor that it leaves its result in."""
        group, operation = self.group, self.operation
        if operation == "all_reduce":
            return lambda: dist.all_reduce(x, group=group), x
        y = x.new_empty(self.pieces[0] if operation == "reduce_scatter" else self.count)
        if operation == "reduce_scatter":
            inputs = list(x.split(self.pieces))
            return lambda: dist.reduce_scatter(y, inputs, group=group), y
        if operation.startswith("all_gather"):
            outputs = list(y.split(self.pieces))
            return lambda: dist.all_gather(outputs, x, group=group), y
        if operation.startswith("alltoall"):
            splits = self.splits(self.rank)
            return lambda: dist.all_to_all_single(y, x, splits, splits, group=group), y

        def shift() -> None:
            for work in (group.send([x], self.target, 0), group.recv([y], self.source, 0)):
                work.wait()

        return shift, y

    def expected(self, inputs: list[Tensor]) -> Tensor:
        if self.operation == "all_reduce":
            return torch.stack(inputs).sum(0)
        if self.operation == "reduce_scatter":
            return torch.stack([x.chunk(self.ranks)[self.rank] for x in inputs]).sum(0)
        if self.operation.startswith("all_gather"):
            return torch.cat(inputs)
        if self.operation.startswith("alltoall"):
            return torch.cat([x.split(self.splits(r))[self.rank] for r, x in enumerate(inputs)])
        return inputs[int(self.source)]


def _check(case: _Case, dtype: torch.dtype, kind: str, seed: int) -> None:
    """The values are small whole numbers, so that their sum is exact in any order."""
    generator = torch.Generator().manual_seed(seed % 2**63)
    low, high = (1, 2) if kind == "all_ones" else (0, 4)
    inputs = [
        torch.randint(low, high, (case.input_count(rank),), generator=generator, dtype=torch.uint8)
        for rank in range(case.ranks)
    ]
    call, result = case.prepare(inputs[case.rank].to(dtype).to("neuron"))
    call()
    got, want = result.cpu().float(), case.expected(inputs).to(dtype).float()
    if wrong := int((got != want).sum()):
        raise RuntimeError(f"{case.operation} got {wrong} of {len(want)} elements wrong")


def _time(case: _Case, dtype: torch.dtype, plan: dict[str, Any]) -> list[float]:
    call, _ = case.prepare(torch.zeros(case.input_count(case.rank), dtype=dtype).to("neuron"))
    seconds = []
    dist.barrier()
    for _iteration in range(plan["warmup_iters"] + plan["iters"]):
        for _call in range(plan["neff_warmup_iters"]):
            call()
        start = time.perf_counter()
        for _call in range(plan["neff_iters"]):
            call()
        seconds.append((time.perf_counter() - start) / plan["neff_iters"])
    slowest = torch.tensor(seconds[plan["warmup_iters"] :], dtype=torch.float64)
    dist.all_reduce(slowest, dist.ReduceOp.MAX)
    return list(map(float, slowest))


def _run(folder: Path, plan: dict[str, Any], rank: int) -> None:
    size = int(os.environ["WORLD_SIZE"])
    dist.init_process_group("neuron", f"file://{folder}/store", rank=rank, world_size=size)
    group, _ = dist.new_subgroups_by_enumeration(plan["groups"])
    dtype, seconds = getattr(torch, plan["dtype"]), []
    for count in plan["counts"]:
        case = _Case(plan["operation"], count, group)
        if plan["check"]:
            _check(case, dtype, plan["check"], plan["seed"])
        seconds.append(_time(case, dtype, plan))
    if rank == 0:
        (folder / "seconds.json").write_text(json.dumps(seconds))
    dist.destroy_process_group()


def _main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # the tool itself answers Ctrl-C
    folder, rank = Path(sys.argv[1]), int(os.environ["RANK"])
    plan = json.loads((folder / "plan.json").read_text())
    try:
        _run(folder, plan, rank)
    except (RuntimeError, ValueError, MemoryError) as error:
        if plan["debug"]:
            raise
        sys.exit(f"rank {rank}: {error}")


if __name__ == "__main__":
    _main()
