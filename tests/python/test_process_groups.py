"""Joining a job, the cores of its ranks, and all that can go wrong among them."""

import atexit
import os
import re
import resource
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import pytest
import ranks
import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh

from glia.cli import _instance
from glia.xla import _native, _world

on_each_transport = pytest.mark.parametrize(
    "transport", ranks.TRANSPORTS.values(), ids=ranks.TRANSPORTS
)


def ones(count, dtype=torch.float32):
    return torch.ones(count, dtype=dtype, device="neuron")


def has_its_core(rank, size, cores):
    assert os.environ["NEURON_RT_VISIBLE_CORES"] == str(cores[rank])
    assert torch.neuron.device_count() == size
    assert ones(1).device == torch.device("neuron", rank)
    assert ThreadPoolExecutor().submit(torch.neuron.current_device).result() == rank
    assert _instance.threads_and_isa()[0] <= max(1, len(os.sched_getaffinity(0)) // size)


@pytest.mark.parametrize(
    ("cores", "environment"),
    [
        ([0, 1], {}),
        ([0, 1], {"LOCAL_RANK": "", "LOCAL_WORLD_SIZE": ""}),
        ([3, 1], {"NEURON_RT_VISIBLE_CORES": "3,1-2"}),
        ([2, 2], {"NEURON_RT_VISIBLE_CORES": "2"}),
    ],
)
def test_each_rank_takes_a_core(cores, environment):
    ranks.run(2, has_its_core, cores, **environment)


def is_refused(rank, join, pattern):
    with pytest.raises((RuntimeError, ValueError), match=pattern):
        join("neuron")


@pytest.mark.parametrize(
    ("pattern", "environment"),
    [
        ("8 ranks.*trn2.3xlarge has 4.*GLIA_TARGET=trn2.48xlarge", {"LOCAL_WORLD_SIZE": "8"}),
        ("GLIA_TARGET=trn1.32xlarge", {"LOCAL_WORLD_SIZE": "3", "GLIA_TARGET": "trn1.2xlarge"}),
        ("No GLIA_TARGET has more than 64", {"LOCAL_WORLD_SIZE": "65"}),
        ("VISIBLE_CORES lists 2", {"LOCAL_WORLD_SIZE": "3", "NEURON_RT_VISIBLE_CORES": "0-1"}),
        ("LOCAL_RANK is 'first'", {"LOCAL_RANK": "first"}),
        ("GLIA_SHARED_MEMORY", {"GLIA_SHARED_MEMORY": "perhaps"}),
    ],
)
def test_wrong_launch_says_what_to_do(pattern, environment):
    ranks.run(1, is_refused, pattern, backend=None, **environment)


def joins_in_every_way(rank, join, folder):
    for number, name in enumerate(
        (None, "neuron", "cpu:gloo,neuron:neuron", "neuron:neuron,cpu:gloo")
    ):
        join(name, init_method=f"file://{folder}/{number}", device_id=torch.device("neuron", rank))
        mesh = init_device_mesh("neuron", (2, 1))
        for x in (ones(1), torch.ones(1)):
            dist.all_reduce(x, group=mesh.get_group(0))
            dist.all_reduce(x, group=mesh.get_group(1))
            assert x.item() == 2
        dist.barrier(device_ids=[rank])
        dist.destroy_process_group()
    assert "glia-collectives" not in Path("/proc/self/maps").read_text()


def test_every_spelling_of_the_back_end(tmp_path):
    ranks.run(2, joins_in_every_way, tmp_path, backend=None)


def joins_late(rank, join):
    early = ones(1)
    with pytest.warns(UserWarning, match="Trainium refuses"):
        join("neuron")
    dist.all_reduce(total := early + ones(1))
    assert total.item() == 4


def test_device_use_before_the_group_is_a_warning():
    ranks.run(2, joins_late, backend=None)


def joins_a_dry_run(rank, join):
    from torch.testing._internal.distributed import fake_pg

    dist.init_process_group("fake", rank=0, world_size=8, store=fake_pg.FakeStore())
    dist.barrier()
    dist.all_gather_into_tensor(gathered := ones(16), ones(2))
    assert gathered.shape == (16,)


def test_pytorchs_fake_back_end_takes_the_device():
    ranks.run(1, joins_a_dry_run, backend=None)


def joins_without_room(rank, join):
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 16, 1 << 16))
    join("neuron")
    dist.all_reduce(x := ones(3))
    assert x.tolist() == [2] * 3
    assert "glia-collectives" not in Path("/proc/self/maps").read_text()


def test_group_that_cannot_share_memory_uses_the_network():
    ranks.run(2, joins_without_room, backend=None)


def disagree(rank, size):
    cases = {
        ("all_reduce(4 x float32, op=SUM)", "all_reduce(5 x float32, op=SUM)"): (
            lambda: dist.all_reduce(ones(4 + rank))
        ),
        ("all_reduce(4 x float32", "all_reduce(4 x int32"): (
            lambda: dist.all_reduce(ones(4, (torch.float32, torch.int32)[rank]))
        ),
        ("op=SUM", "op=MAX"): lambda: dist.all_reduce(
            ones(4), (dist.ReduceOp.SUM, dist.ReduceOp.MAX)[rank]
        ),
        ("root=0", "root=1"): lambda: dist.broadcast(ones(4), rank),
        ("barrier()", "all_reduce(4"): lambda: dist.all_reduce(ones(4)) if rank else dist.barrier(),
        ("all_gather(1 x", "all_gather(2 x"): (
            lambda: dist.all_gather_into_tensor(ones(2 + 2 * rank), ones(1 + rank))
        ),
        ("all_to_all(3 x", "rank 0 sends 3 elements where rank 1 expects 2"): (
            lambda: dist.all_to_all_single(ones(4), ones(4), [2, 2], [[1, 3], [2, 2]][rank])
        ),
        ("send(9 x float32)", "recv(2 x float32)"): (
            lambda: dist.recv(ones(2), 0) if rank else dist.send(ones(9), 1)
        ),
    }
    for (first, second), call in cases.items():
        pattern = f"rank 0 called .*{re.escape(first)}.*rank 1 called .*{re.escape(second)}"
        with pytest.raises(dist.DistBackendError, match=pattern):
            call()
    # Nobody waits for this one, and rank 0 has gone on before it fails.
    for sync in (torch.neuron.synchronize, dist.barrier):
        with pytest.raises(dist.DistBackendError, match="disagree"):
            if rank == 1:
                dist.recv(torch.ones(1), 0)
            work = dist.all_reduce(ones(1 + rank), async_op=True)
            work.wait() if rank else dist.send(torch.ones(1), 1)
            sync()
        if rank == 1:
            sync()
    dist.all_reduce(x := ones(1))
    assert x.item() == 2


@on_each_transport
def test_disagreement_names_both_ranks_and_both_calls(transport):
    ranks.run(2, disagree, **transport)


def call_wrongly(rank, size):
    for pattern, call in {
        "BAND cannot be used on float32": lambda: dist.all_reduce(ones(1), dist.ReduceOp.BAND),
        "must have one type": lambda: dist.all_gather_into_tensor(ones(2), ones(1, torch.int32)),
        "shared evenly": lambda: dist.reduce_scatter_tensor(ones(1), ones(3)),
        "sends 1 elements where rank 1 expects 2": lambda: dist.all_gather_into_tensor(
            ones(4), ones(1)
        ),
        "for each of 2 ranks": lambda: dist.all_gather([ones(1)], ones(1)),
        "same device": lambda: dist.all_gather_into_tensor(torch.ones(2), ones(1)),
        "no rank 2": lambda: dist.broadcast(ones(1), 2),
        "not reduced": lambda: dist.all_reduce(torch.ones(1, dtype=torch.uint64)),
        "out of range": lambda: dist.all_reduce(ones(2)[ones(1, torch.int64) + 5]),
    }.items():
        with pytest.raises((RuntimeError, TypeError, ValueError, IndexError), match=pattern):
            call()
    if (child := os.fork()) == 0:
        for call in (dist.all_reduce, lambda x: dist.send(x, 1 - rank)):
            with pytest.raises(RuntimeError, match="forked child"):
                call(torch.ones(1))
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
    dist.all_reduce(x := ones(1))
    assert x.item() == 2


def test_wrong_arguments_raise_and_spoil_nothing():
    ranks.run(2, call_wrongly)


def lose_a_rank(rank, size, delay):
    x = ones(1 << 20)
    dist.barrier()
    if rank == 1:
        threading.Timer(delay, os.kill, (os.getpid(), signal.SIGKILL)).start()
    with pytest.raises(dist.DistBackendError, match=r"has ended|is lost"):
        while True:
            dist.all_reduce(x, dist.ReduceOp.MAX)
    with pytest.raises(dist.DistBackendError, match="is lost"):
        dist.recv(x, 1)


@on_each_transport
@pytest.mark.parametrize("times", [1, pytest.param(20, marks=pytest.mark.slow)])
def test_killed_rank_fails_its_peers_and_leaves_nothing(transport, times):
    before = set(Path("/dev/shm").iterdir())
    for trial in range(times):
        ranks.run(3, lose_a_rank, 0.05 + 0.003 * trial, killed=[1], **transport)
    assert set(Path("/dev/shm").iterdir()) <= before


def leave_first(rank, size):
    """Rank 0 leaves a group that it still holds, and then the job, with work that rank 1 needs."""
    kept = dist.new_group(timeout=timedelta(seconds=20))
    for group, leave in (
        (kept, lambda: dist.destroy_process_group(kept)),
        (None, atexit._run_exitfuncs),
    ):
        x, y = ones(1), ones(1) * rank
        if rank == 0:
            dist.all_reduce(x, group=group, async_op=True)
            dist.isend(y, 1, group)
            leave()
            continue
        time.sleep(0.15)
        dist.all_reduce(x, group=group)
        time.sleep(0.05)
        dist.recv(y, 0, group)
        assert (x.item(), y.item()) == (2, 0)
        with pytest.raises(dist.DistBackendError, match=r"left the group|is lost"):
            dist.barrier(group)


@on_each_transport
def test_rank_that_leaves_finishes_its_work_and_is_then_missed(transport):
    ranks.run(2, leave_first, **transport)


def wait_in_vain(rank, size):
    brief, shortened = dist.new_group(timeout=timedelta(seconds=2)), dist.new_group()
    dist.distributed_c10d._set_pg_timeout(timedelta(seconds=0.2), shortened)
    if rank == 0:
        work = dist.all_reduce(ones(1), group=brief, async_op=True)
        with pytest.raises(dist.DistBackendError, match="timed out after 50 ms"):
            work.wait(timedelta(milliseconds=50))
        with pytest.raises(dist.DistBackendError, match=r"timed out.*waiting for rank 1"):
            dist.barrier(shortened)
        with pytest.raises(dist.DistBackendError, match=r"timed out.*waiting for rank 1"):
            work.wait()
        with pytest.raises(dist.DistBackendError, match="cannot be used"):
            dist.barrier(brief)
    dist.barrier()


@on_each_transport
def test_timeouts_are_honored(transport):
    ranks.run(2, wait_in_vain, **transport)


def interrupt_a_wait(rank, size):
    x = ones(1)
    if rank == 0:
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        with pytest.raises(KeyboardInterrupt):
            dist.all_reduce(x)
        dist.send(torch.ones(1), 1)
    else:
        dist.recv(torch.ones(1), 0)
        dist.all_reduce(x)
    dist.barrier()
    assert x.item() == 2


@on_each_transport
def test_ctrl_c_ends_the_wait_and_not_the_collective(transport):
    ranks.run(2, interrupt_a_wait, **transport)


def interrupt_the_joining(rank, size):
    if rank == 0:
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.1)
        with pytest.raises(KeyboardInterrupt):
            dist.new_group()
        with pytest.raises(dist.DistStoreError, match="waiting for rank 1 to create"):
            dist.new_group(timeout=timedelta(milliseconds=50))
    dist.barrier()


def test_ctrl_c_and_the_timeout_end_the_wait_for_a_groups_members():
    ranks.run(2, interrupt_the_joining)


def interrupt_a_lazy_wait(rank, join):
    _native.register()
    _world.register()
    join("xla")
    aside = dist.new_group(backend="gloo")
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    for wait in (_native.sync, dist.barrier):
        x = torch.full((3,), rank + 1.0).to("xla") * 2
        dist.all_reduce(x)
        y = x + 1
        if rank == 0:
            signal.setitimer(signal.ITIMER_REAL, 0.2)
            with pytest.raises(KeyboardInterrupt):
                wait()
        aside.barrier().wait()
        assert y.tolist() == [7] * 3


@on_each_transport
def test_ctrl_c_ends_the_wait_in_a_graph_and_loses_nothing(transport):
    ranks.run(2, interrupt_a_lazy_wait, backend=None, **transport)


def create_own_groups(rank, join, backend):
    if backend == "xla":
        _native.register()
        _world.register()
    join(backend)
    store = dist.distributed_c10d._get_default_store()

    def check(members, device=backend, **options):
        total = torch.tensor([10.0**rank]).to(device)
        dist.all_reduce(total, group=dist.new_group(members, **options))
        assert total.item() == sum(10.0**member for member in members)

    # One member of each pair comes first.
    if rank in (1, 2):
        store.wait(["came/0", "came/3"])
    store.set(f"came/{rank}", "")
    pair = [0, 1] if rank < 2 else [2, 3]
    check(pair)
    check(pair, "cpu", backend="gloo")
    # From here on, the ranks have made different numbers of groups.
    for members in ([0, 1], [1, 2, 3], [0, 1], [0, 3], [0, 1, 2, 3]):
        if rank in members:
            check(members)


@pytest.mark.parametrize(("backend", "transport"), [("xla", "shared"), ("neuron", "network")])
def test_groups_that_only_their_members_create_stay_apart(backend, transport):
    ranks.run(4, create_own_groups, backend, backend=None, **ranks.TRANSPORTS[transport])


def interrupt_the_first_rendezvous(_rank, _join):
    os.environ.update(RANK="0", WORLD_SIZE="2", MASTER_ADDR="127.0.0.1", MASTER_PORT="0")
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.2)
    with pytest.raises(KeyboardInterrupt):
        _world.group_of((0, 1))


def test_ctrl_c_ends_the_wait_for_the_other_ranks_to_start():
    ranks.run(1, interrupt_the_first_rendezvous, backend=None)
