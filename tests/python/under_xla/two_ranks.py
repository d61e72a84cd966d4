"""Checks on each of two ranks. The argument is how `torch_xla.launch` starts them."""

import copy
import io
import os
import sys

import pytest
import torch
import torch._dynamo  # which optimizers import: once here, rather than in each forked rank
import torch.distributed as dist
import torch_xla
import torch_xla.core.xla_model as xm
import torch_xla.debug.metrics as met
import torch_xla.runtime as xr
from torch.testing import assert_close
from torch_xla.distributed.xla_backend import ProcessGroupXla
from torch_xla.distributed.zero_redundancy_optimizer import ZeroRedundancyOptimizer

VALUES = [torch.arange(8.0).view(2, 4) + 1, torch.arange(8.0).view(2, 4).flip(1) * 10]


def check_place(rank):
    assert (xr.global_ordinal(), xr.local_ordinal(), xr.world_size()) == (rank, rank, 2)
    assert (xr.global_device_count(), xr.local_device_count()) == (2, 2)
    assert torch_xla.devices() == [torch_xla.device()] == [torch.device("xla:0")]
    assert (torch.ones(1).to("xla:0") + torch.ones(1, device="xla")).item() == 2
    assert os.environ["NEURON_RT_VISIBLE_CORES"] == str(rank)


def check_collectives(rank):
    def same(actual, expected):
        assert_close(actual.cpu(), expected, rtol=0, atol=0)

    (a, b), own = VALUES, VALUES[rank].to("xla")
    same(xm.all_reduce("sum", own, 0.5), (a + b) / 2)
    for name, expected in {"mul": a * b, "min": a.minimum(b), "max": a.maximum(b)}.items():
        same(xm.all_reduce(name, own.t()), expected.t())
    same(xm.all_reduce("and", own > 5), (a > 5) & (b > 5))
    same(xm.all_reduce("or", own.long()), a.long() | b.long())
    changed = [own.clone(), own.clone()[:, 1]]
    xm.all_reduce("sum", changed)
    same(changed[0], a + b)
    same(changed[1], (a + b)[:, 1])

    for dim in (0, 1, -1):
        same(xm.all_gather(own, dim), torch.cat([a, b], dim))
        same(xm.reduce_scatter("sum", own, 2, dim, 2), (2 * (a + b)).chunk(2, dim)[rank])
    same(xm.all_gather(own.sum()), torch.stack([a.sum(), b.sum()]))
    same(xm.all_gather([own], output=[own.new_empty(4, 4)])[0], torch.cat([a, b]))
    same(xm.all_to_all(own, 1, 0, 2), torch.cat([x.chunk(2, 1)[rank] for x in VALUES]))
    xm.collective_broadcast([copied := own.clone()], root_ordinal=1)
    same(copied, b)

    same(xm.all_reduce("sum", own, groups=[[0], [1]]), VALUES[rank])
    same(xm.all_gather(own, groups=[[1, 0]]), torch.cat([b, a]))
    with pytest.raises(ValueError, match="3 does not divide among 2"):
        xm.reduce_scatter("sum", own[:, :3], 1, 1, 2)

    assert xm.rendezvous("tag", b"\0x" * rank) == [b"", b"\0x"]
    same(xm.mesh_reduce("tag", own * 2, torch.cat), 2 * torch.cat([a, b]))
    assert xm.do_on_ordinals(torch.sum, (own,), [1]) == (b.sum() if rank else None)


def check_gradients(rank):
    """Each collective is linear, so its gradient is its transpose: <f(x), w> = <x, f'(w)>."""
    for collective in (
        lambda x: xm.all_reduce("sum", x, 2),
        lambda x: xm.all_gather(x, 1),
        lambda x: xm.reduce_scatter("sum", x, 2, 1, 2),
        lambda x: xm.all_to_all(x, 1, 0, 2),
    ):
        x = VALUES[rank].to("xla").requires_grad_()
        y = collective(x)
        product = (y * (torch.arange(y.numel()).view(y.shape) + rank).to("xla")).sum()
        product.backward()
        sums = xm.all_reduce("sum", torch.stack([product, (x * x.grad).sum()]).detach()).tolist()
        assert sums[0] == sums[1]


def make_model():
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(4, 5), torch.nn.Tanh(), torch.nn.Linear(5, 1))
    model.gain = torch.nn.Parameter(torch.tensor(2.0))
    return model


def train(model, optimizer, steps, rows, finish):
    for step in steps:
        optimizer.zero_grad()
        optimizer.param_groups[0]["lr"] = 0.05 / (step + 1)
        x = torch.randn(6, 4, generator=torch.Generator().manual_seed(step))[rows]
        (model(x.to(model.gain.device)) * model.gain - 3).square().mean().backward()
        finish(optimizer)
        torch_xla.sync()


def check_training(rank):
    def clip_and_step(optimizer):
        assert torch.nn.utils.clip_grad_norm_(optimizer.param_groups[0]["params"], 1) > 1
        optimizer.step()

    def expected(finish):
        model = make_model()
        train(model, torch.optim.AdamW(model.parameters()), range(6), slice(None), finish)
        return model.state_dict()

    rows, model = slice(rank, None, 2), make_model().to("xla")
    model.gain.detach().add_(rank)
    xm.broadcast_master_param(model)
    optimizer = torch.optim.AdamW(model.parameters())
    train(model, optimizer, range(2), rows, xm.optimizer_step)
    met.clear_all()
    train(model, optimizer, range(2, 6), rows, xm.optimizer_step)
    assert (met.metric_data("CompileTime"), met.metric_data("ExecuteTime")[0]) == (None, 4)
    assert_close(model.state_dict(), expected(torch.optim.AdamW.step), check_device=False)

    def with_zero():
        model = make_model().to("xla")
        options = {"save_master_weights": True}
        return model, ZeroRedundancyOptimizer(model.parameters(), torch.optim.AdamW, **options)

    model, optimizer = with_zero()
    train(model, optimizer, range(3), rows, ZeroRedundancyOptimizer.step)
    xm.save(optimizer.state_dict(), file := io.BytesIO(), master_only=False)
    state = torch.load(io.BytesIO(file.getvalue()))
    assert state["base_state"][1]["exp_avg"].shape == (3, 4)
    model, optimizer = with_zero()
    with pytest.raises(ValueError, match=f"slice {1 - rank} of 2"):
        optimizer.load_state_dict(xm.mesh_reduce("states", state, lambda both: both[1 - rank]))
    optimizer.load_state_dict(state)
    train(model, optimizer, range(3, 6), rows, ZeroRedundancyOptimizer.step)
    assert_close(model.state_dict(), expected(clip_and_step), check_device=False)


def check_process_group(rank):
    dist.init_process_group("xla", init_method="xla://")
    assert isinstance(dist.group.WORLD, ProcessGroupXla)
    assert isinstance(dist.new_group([0, 1]), ProcessGroupXla)
    assert not isinstance(dist.new_group([0, 1], backend="gloo"), ProcessGroupXla)
    assert (dist.get_rank(), dist.get_world_size()) == (rank, 2)
    check_place(rank)
    check_collectives(rank)

    model = make_model()[0]
    parallel = torch.nn.parallel.DistributedDataParallel(copy.deepcopy(model).to("xla"))
    for _ in range(2):
        parallel(VALUES[rank].to("xla")).sum().backward()
        (model(torch.cat(VALUES)).sum() / 2).backward()
    assert_close(parallel.module.weight.grad.cpu(), model.weight.grad)
    dist.destroy_process_group()


def main(rank):
    for check in (check_place, check_collectives, check_gradients, check_training):
        check(rank)
    check_process_group(rank)
    # Only the master saves and reads, so the other must not leave without its share.
    xm.save(xm.all_reduce("sum", torch.ones(1).to("xla")), file := io.BytesIO())
    assert bool(file.getvalue()) == (rank == 0)
    xm.master_print(xm.all_reduce("sum", torch.ones((), dtype=int).to("xla")), flush=True)


if __name__ == "__main__":
    torch_xla.launch(main, start_method=sys.argv[1])
