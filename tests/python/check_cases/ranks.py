"""Two real ranks."""

import contextlib

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional

dist.init_process_group("neuron")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 2).to("neuron"))
optimizer = torch.optim.AdamW(model.parameters())
for _ in range(3):
    model(torch.randn(8, 4).to("neuron")).var().backward()  # finds: host-fallback
    optimizer.step()
dist.all_gather_object([None, None], dist.get_rank())
for tokens in (2**23, 2**23 + 1, 2**25):
    dist.all_reduce(torch.tensor(tokens).to("neuron"))  # finds: int64-range
dist.all_reduce(torch.tensor(2**23 + 1).to("neuron"), dist.ReduceOp.MAX)


def halves(value=2**23 + 1):
    return torch.full((2,), value).to("neuron")


world = dist.group.WORLD
part = torch.empty(1, dtype=torch.long, device="neuron")
dist.reduce_scatter_tensor(part, halves(2**23))
dist.reduce_scatter_tensor(part, halves())  # finds: int64-range
dist.reduce_scatter(part, list(halves(2**23).chunk(2)))
dist.reduce_scatter(part, list(halves().chunk(2)))  # finds: int64-range
dist.reduce(halves(), 0)  # finds: int64-range
functional.all_reduce(halves(2**23), "sum", world).wait()
functional.all_reduce(halves(), "sum", world).wait()  # finds: int64-range
functional.reduce_scatter_tensor(halves(), "sum", 0, world).tolist()  # finds: int64-range
counts = halves()
work = dist.all_reduce(counts, async_op=True)  # finds: int64-range
halves().neg()
work.wait()
assert counts.tolist() == [2**24 + 2] * 2
with contextlib.suppress(RuntimeError):
    dist.all_reduce(torch.ones(1 + dist.get_rank(), device="neuron"))  # finds: collective
