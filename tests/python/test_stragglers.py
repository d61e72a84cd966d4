"""A transformer trains like one CPU process though a rank is late for its collectives."""

import contextlib
import copy
import functools
import itertools
import time

import pytest
import ranks
import torch
import torch.distributed as dist
from test_strategies import assert_same_weights
from torch import nn
from torch.distributed import fsdp, pipelining
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Replicate, Shard, parallel
from torch.nn import functional

pytestmark = pytest.mark.slow


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.before, self.between = nn.LayerNorm(32), nn.RMSNorm(32)
        self.q, self.k, self.v, self.out = (nn.Linear(32, 32, bias=False) for _ in range(4))
        self.up, self.down = nn.Linear(32, 64), nn.Linear(64, 32)

    def forward(self, x):
        h = self.before(x)
        qkv = (f(h).unflatten(-1, (-1, 8)).transpose(1, 2) for f in (self.q, self.k, self.v))
        h = functional.scaled_dot_product_attention(*qkv, is_causal=True)
        x = x + self.out(h.transpose(1, 2).flatten(2))
        return x + self.down(functional.gelu(self.up(self.between(x))))


def problem():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Embedding(50, 32), Block(), Block(), nn.Linear(32, 50))
    return model, *torch.randint(0, 50, (2, 8, 6))


def loss_of(logits, y):
    return functional.cross_entropy(logits.flatten(0, 1), y.flatten())


def lag(turns=itertools.count()):  # noqa: B008
    if next(turns) // 3 % dist.get_world_size() == dist.get_rank():
        time.sleep(0.13)


def train(model, x, y, pause):
    groups = [{"params": [weight]} for weight in model.parameters()]
    optimizer = torch.optim.AdamW(groups, lr=1e-2, eps=1e-3)
    for _ in range(3):
        pause()
        loss = loss_of(model(x), y)
        pause()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()


def ddp(model, mesh, hook=None, **options):
    model = nn.parallel.DistributedDataParallel(model, bucket_cap_mb=0.01, **options)
    if hook:
        model.register_comm_hook(None, hook)
    return model


def fsdp1(model, mesh, **options):
    return fsdp.FullyShardedDataParallel(
        model,
        device_id=torch.neuron.current_device(),
        use_orig_params=True,
        auto_wrap_policy=fsdp.wrap.ModuleWrapPolicy([Block]),
        **options,
    )


def fsdp2(model, mesh, **options):
    for layer in (*model[1:3], model):
        fsdp.fully_shard(layer, mesh=mesh, **options)
    model._set_unshard_async_op(True)
    model.set_modules_to_forward_prefetch(list(model[1:3]))
    return model


def sequence_parallel(model, mesh, **logits):
    into = functools.partial(parallel.ColwiseParallel, input_layouts=Shard(1))
    out_of = functools.partial(parallel.RowwiseParallel, output_layouts=Shard(1))
    plan = {name: parallel.SequenceParallel() for name in ("before", "between")}
    plan |= {name: into(use_local_output=False) for name in ("q", "k", "v", "up")}
    plan |= {"out": out_of(), "down": out_of()}
    for block in model[1:3]:
        parallel.parallelize_module(block, mesh["model"], plan)
    head = into(**logits or {"output_layouts": Replicate()})
    plan = {"0": out_of(input_layouts=Replicate()), "3": head}
    return parallel.parallelize_module(model, mesh["model"], plan)


def compiled(model):
    # On the CPU too, PyTorch fails to differentiate a compiled block's input that is still awaited.
    model[0].register_forward_hook(lambda _layer, _inputs, output: output.clone())
    for block in model[1:3]:
        block.compile(backend="neuron")
    return model


given = functools.partial
STRATEGIES = {
    "ddp": ((2, 1), given(ddp, static_graph=True, gradient_as_bucket_view=True)),
    "ddp with a hook": ((2, 1), given(ddp, hook=default_hooks.allreduce_hook)),
    "fsdp1": ((2, 1), given(fsdp1, forward_prefetch=True)),
    "offloaded fsdp1": ((2, 1), given(fsdp1, cpu_offload=fsdp.CPUOffload(True))),
    "offloaded fsdp2": (
        (2, 1),
        lambda x, mesh: fsdp2(x, mesh["data"], offload_policy=fsdp.CPUOffloadPolicy()),
    ),
    "compiled fsdp2": ((2, 1), lambda x, mesh: fsdp2(compiled(x), mesh["data"])),
    "hsdp": ((2, 2), fsdp2),
    "loss parallel": ((1, 2), given(sequence_parallel, use_local_output=False)),
    "compiled sequence parallel": ((1, 2), lambda x, mesh: compiled(sequence_parallel(x, mesh))),
    "2-D on 8 ranks": ((4, 2), lambda x, mesh: fsdp2(sequence_parallel(x, mesh), mesh["data"])),
}


def trains_like_one_process(rank, size, name):
    shape, spread = STRATEGIES[name]
    mesh = init_device_mesh("neuron", shape, mesh_dim_names=("data", "model"))
    reference, x, y = problem()
    model = spread(copy.deepcopy(reference).to("neuron"), mesh)
    train(reference, x, y, lambda: None)
    shares, own = (size, rank) if name == "hsdp" else (shape[0], mesh["data"].get_local_rank())
    with parallel.loss_parallel() if name == "loss parallel" else contextlib.nullcontext():
        train(model, *(each.chunk(shares)[own].to("neuron") for each in (x, y)), lag)
    assert_same_weights(model, reference)


@pytest.mark.parametrize("transport", ranks.TRANSPORTS.values(), ids=ranks.TRANSPORTS)
@pytest.mark.parametrize("name", STRATEGIES)
def test_strategy(name, transport):
    data, model = STRATEGIES[name][0]
    ranks.run(data * model, trains_like_one_process, name, GLIA_TARGET="trn2.48xlarge", **transport)


def pipelines(rank, size):
    reference, x, y = problem()
    model, device = copy.deepcopy(reference).to("neuron"), torch.device("neuron", rank)
    loss_of(reference(x), y).backward()
    stages = [pipelining.PipelineStage(model[i], i, 4, device) for i in (rank, rank + 2)]
    schedule = pipelining.ScheduleInterleaved1F1B(stages, 4, loss_fn=loss_of)
    for _ in range(4):
        model.zero_grad()
        lag()
        schedule.step(target=y.to(device)) if rank else schedule.step(x.to(device))
    got, want = (
        [weight.grad.cpu() for weight in each[rank::2].parameters()] for each in (model, reference)
    )
    torch.testing.assert_close(got, want)


def test_pipeline():
    ranks.run(2, pipelines)
