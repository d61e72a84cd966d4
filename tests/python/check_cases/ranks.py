"""Two real ranks."""

import contextlib

import torch
import torch.distributed as dist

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
with contextlib.suppress(RuntimeError):
    dist.all_reduce(torch.ones(1 + dist.get_rank(), device="neuron"))  # finds: collective
