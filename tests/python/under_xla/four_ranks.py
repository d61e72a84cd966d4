"""Checks on each of four ranks: what takes several groups. The arguments name the checks to run."""

import copy
import io
import os
import sys
from unittest import mock

import pytest
import torch
import torch._dynamo  # which optimizers import: once here, rather than in each forked rank
import torch.distributed as dist
import torch_xla
import torch_xla.core.xla_model as xm
import torch_xla.debug.metrics as met
import torch_xla.runtime as xr
from torch.testing import assert_close
from torch_xla.distributed.zero_redundancy_optimizer import ZeroRedundancyOptimizer

ROWS, COLUMNS = [[0, 1], [2, 3]], [[0, 2], [1, 3]]
RING = [[0, 1], [1, 2], [2, 3], [3, 0]]


def number(value):
    return torch.tensor([float(value)]).to("xla")


def own_group(mesh, /, **options):
    """As NxD makes them: each rank only its own."""
    ranks = next(ranks for ranks in mesh if dist.get_rank() in ranks)
    return dist.new_group(ranks, pg_options={"xla_pg_options": options or {"mesh": mesh}})


def gathered(group):
    """The group's ranks, found through the group and through its mesh."""
    own, whole = number(dist.get_rank()), torch.empty(group.size(), device="xla")
    dist.all_gather_single(whole, own, group)
    assert sorted(xm.all_gather(own, groups=group._mesh).tolist()) == whole.tolist()
    return whole.tolist()


def meshes(rank):
    assert dist.group.WORLD._mesh == []
    assert dist.new_group([rank])._mesh == [[0], [1], [2], [3]]
    assert dist.new_group(ROWS[rank // 2])._mesh == [ROWS[rank // 2]]
    assert not hasattr(dist.new_group(backend="gloo"), "_mesh")
    for mesh, own in ((ROWS, ROWS[rank // 2]), (COLUMNS, COLUMNS[rank % 2])):
        for group in (own_group(mesh), own_group(mesh, spmd=True)):
            assert (group._mesh, gathered(group)) == (mesh, own)
            dist.barrier(group)
            dist.all_gather_object(names := [None, None], rank, group)
            assert names == own
            dist.destroy_process_group(group)
    with mock.patch.dict(os.environ, NEURON_EXPERIMENTAL_COMPRESS_RG="1"):
        assert gathered(own_group(ROWS, mesh=ROWS[:1])) == ROWS[rank // 2]
    with pytest.raises(ValueError, match="not a group of its mesh"):
        own_group(ROWS, mesh=COLUMNS)
    with pytest.raises(ValueError, match="is neither"):
        own_group([[0, 3], [1, 2]], spmd=True)


def groups_round_a_ring(rank):
    """Each rank first makes its group with the next, which is then busy making another."""
    made = {side: own_group(RING[side::2]) for side in (rank % 2, 1 - rank % 2)}
    for side in (0, 1):
        assert gathered(made[side]) == next(sorted(x) for x in RING[side::2] if rank in x)


def permutations(rank):
    own = (torch.arange(6.0).view(2, 3) + 10 * rank).to("xla").t()
    for pairs in (RING, [[0, 1], [1, 2]], [[3, 3], [0, 2], [2, 0]], [[2, 1], [3, 0]], []):
        source = next((source for source, target in pairs if target == rank), None)
        expected = torch.zeros(3, 2) if source is None else own.cpu() + 10 * (source - rank)
        assert_close(xm.collective_permute(own, pairs).cpu(), expected, rtol=0, atol=0)
    assert xm.collective_permute(number(rank)[0].long(), RING).item() == (rank - 1) % 4
    assert xm.collective_permute(own.requires_grad_(), RING).grad_fn is None


def transfers(rank):
    for step in range(2):  # down a pipeline, with each stage adding its rank
        value, copied = number(step), number(step)
        if rank > 0:
            assert xm.recv(value, channel_id=rank - 1).item() == value.item()
            dist.recv(copied, rank - 1)
        if rank < 3:
            assert xm.send(value + rank, channel_id=rank).item() == value.item() + rank
            dist.send(copied + rank, rank + 1)
        assert value.item() == copied.item() == step + sum(range(rank))
    xm.rendezvous("all channels are taken")
    if rank == 3:
        with pytest.raises(RuntimeError, match="ranks 0 and 3 both call send on channel 0"):
            xm.send(value, 0)


def every_collective(x):
    """Of a [2, 2] tensor. Their results, and the tensors that they change."""
    rank = xr.global_ordinal()
    changed = [x.detach() * factor for factor in (1, 2, 3, 4, 5)]
    xm.all_reduce("max", changed[:1], groups=COLUMNS)
    xm.all_reduce_bucketized_gradients(changed[1:2], 0.5, ROWS, False)
    xm.collective_broadcast(changed[2:3], 2)
    xm.all_gather(x[:1].detach(), groups=[[1, 0], [3, 2]], output=changed[3])
    (xm.recv if rank % 2 else xm.send)(changed[4], 10 + rank // 2)  # a sender drops the result
    return [
        xm.all_reduce("sum", x, 0.5),
        xm.all_gather(x, 1, ROWS),
        xm.reduce_scatter("sum", x.repeat(1, 2), 2, 1, xr.world_size()),
        xm.all_to_all(x, 0, 1, 2, COLUMNS),
        *xm.all_gather_bucketized([x, x[0]], groups=COLUMNS),
        *xm.reduce_scatter_bucketized("sum", [x, x[0]], 0.5, 0, 2, ROWS),
        xm.collective_permute(x, RING).detach(),
        *changed,
    ]


def results_and_gradient(function, rank):
    x = (torch.arange(4.0).view(2, 2) + 4 * rank).to("xla").requires_grad_()
    results = function(x)
    sum((each * each).sum() * (rank + 1) for each in results).backward()
    return [*results, x.grad]


def compiled(rank):
    function = torch.compile(every_collective, backend="openxla", fullgraph=True)
    expected = [each.cpu() for each in results_and_gradient(every_collective, rank)]
    for _ in range(2):
        met.clear_all()
        found = results_and_gradient(function, rank)
        torch_xla.sync()
        assert met.metric_data("ExecuteTime")[0] == 1
        assert_close([each.cpu() for each in found], expected, rtol=0, atol=0)

    def largest(x):
        return xm.all_reduce("max", x)

    result = torch.compile(largest, backend="openxla", fullgraph=True)(
        number(rank).requires_grad_()
    )
    assert result.item() == 3
    with pytest.raises(RuntimeError, match="only REDUCE_SUM"):
        result.backward()


def buckets(rank):
    inputs = [number(rank).repeat(2), number(rank).repeat(4).long()]
    outputs = [each.new_empty(2 * len(each)) for each in inputs]
    met.clear_all()
    xm.all_gather_bucketized(inputs, groups=[[3, 0], [2, 1]], output=outputs, bucket_cap_mb=0)
    parts = xm.reduce_scatter_bucketized("sum", inputs, 2, 0, 2, COLUMNS)
    assert met.metric_data("ExecuteTime") is None  # not even to connect a new group
    high, low = max(rank, 3 - rank), min(rank, 3 - rank)
    assert [each.tolist() for each in outputs] == [[high] * n + [low] * n for n in (2, 4)]
    assert [each.tolist() for each in parts] == [[2 * sum(COLUMNS[rank % 2])] * n for n in (1, 2)]


def zero_in_stages(rank):
    """Two reduce-scatters of two ranks leave each rank the slice that one of four would."""
    scheme = [
        {"sharding_group": COLUMNS, "group_size": 2, "scale_factor": 1.0},
        {"sharding_group": ROWS, "group_size": 2, "scale_factor": 0.5},
    ]
    weight = torch.nn.Parameter(torch.arange(7.0).to("xla"))
    optimizer = ZeroRedundancyOptimizer([weight], torch.optim.SGD, grad_clipping=False, lr=1)
    weight.grad = weight.detach() * rank
    optimizer.step(sharding_scheme=scheme)
    assert weight.tolist() == [each * (1 - 1.5 * 0.5) for each in range(7)]
    with pytest.raises(ValueError, match="makes 2 slices, but there are 4"):
        optimizer.step(sharding_scheme=scheme[:1])


def zero_states(rank):
    def stepped(state=None):
        weight = torch.nn.Parameter(torch.zeros(4, device="xla"))
        options = {"grad_clipping": False, "lr": 1, "momentum": 0.5}
        optimizer = ZeroRedundancyOptimizer([weight], torch.optim.SGD, **options)
        if state is not None:
            optimizer.load_state_dict(state)
        weight.grad = torch.arange(4.0).to("xla")
        optimizer.step()
        xm.save(optimizer.state_dict(), file := io.BytesIO(), master_only=False)
        return weight.tolist(), torch.load(io.BytesIO(file.getvalue()))

    state = stepped()[1]
    first = xm.mesh_reduce("states", state, lambda states: states[0])
    # As NxD's converter leaves it: the first rank's, with this rank's slices and lists for shapes.
    recut = copy.deepcopy(first) | {"base_state": dict(state["base_state"]), "shape_info": {0: [4]}}
    with_key = recut | {"shard": [rank, 4]}  # the other place for the slice's number
    for each in (state, recut, with_key):
        assert stepped(each)[0] == [0, -1.5, -3, -4.5]
    with pytest.raises(ValueError, match="slice 0 of 2"):
        stepped(recut | {"shard": [0, 2]})
    with pytest.raises(ValueError, match=r"shape \[2\], which is not one of 4 slices"):
        stepped(recut | {"sharded_master_weights": {0: torch.zeros(2)}})


def shapes(rank):
    """For dry runs, whose values mean nothing."""
    found = [
        [each.shape for each in results_and_gradient(function, rank)]
        for function in (
            every_collective,
            torch.compile(every_collective, backend="openxla", fullgraph=True),
        )
    ]
    assert found[0] == found[1] and found[0][:3] == [(2, 2), (2, 4), (2, 1)]
    dist.all_reduce(value := number(rank), group=own_group(COLUMNS))
    dist.recv(value, rank - 1) if rank % 2 else dist.send(value, rank + 1)


def main(rank):
    dist.init_process_group("xla", init_method="xla://")
    for name in sys.argv[1:]:
        globals()[name](rank)
        torch_xla.sync()
    xm.master_print("all checked", flush=True)


if __name__ == "__main__":
    torch_xla.launch(main, start_method="fork")
