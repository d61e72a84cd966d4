"""Ordinary programs that never ask for the device. Prints what each gives, as JSON.

Each runs in a child of its own. Arguments name the programs; with none, all run.
"""

import copy
import io
import json
import os
import pickle
import sys
import tempfile
import traceback
import warnings
from pathlib import Path

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader

PROGRAMS = {}


def program(ranks=1, backend="gloo"):
    def add(function):
        PROGRAMS[function.__name__] = (function, ranks, backend)
        return function

    return add


def model():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(4, 8), nn.Dropout(0.5), nn.Linear(8, 2))


def step(module, forward=None):
    optimizer = torch.optim.AdamW(module.parameters())
    loss = (forward or module)(torch.ones(2, 4)).square().sum()
    loss.backward()
    nn.utils.clip_grad_norm_(module.parameters(), 1.0)
    optimizer.step()
    return loss.item(), [p.device.type for p in module.parameters()]


def outcome(function):
    try:
        return function()
    except Exception as error:
        return type(error).__name__


@program()
def training():
    module = model()
    with torch.autocast("cpu"), torch.random.fork_rng():
        first = step(module, lambda x: checkpoint(module, x, use_reentrant=False))
    return first, step(nn.DataParallel(module)), step(copy.deepcopy(module))


@program()
def loading():
    loader = DataLoader(torch.arange(4), 2, pin_memory=True, num_workers=1)
    torch.save(model().state_dict(), file := io.BytesIO())
    state = torch.load(io.BytesIO(file.getvalue()))
    return [(x.tolist(), x.is_pinned()) for x in loader], pickle.loads(pickle.dumps(state))


@program()
def profiling():
    with torch.profiler.profile(profile_memory=True) as profile:
        step(model())
    return profile.key_averages().table().splitlines()[1], sorted(
        {e.name for e in profile.events()}
    )


@program()
def defaults():
    from torch.distributed.run import determine_local_world_size
    from torch.nn.attention.flex_attention import create_mask
    from torch.utils.benchmark import Timer

    Timer("1 + 1").timeit(1)
    # A CUDA build of PyTorch picks CUDA for this even without a GPU, and raises.
    device = outcome(lambda: create_mask(lambda b, h, q, k: q >= k, 1, 1, 2, 2).device)
    return device, determine_local_world_size("auto"), torch.get_num_threads()


@program()
def tracing():
    module = model().eval()
    compiled = torch.compile(module, backend="aot_eager", fullgraph=True)
    return step(module, compiled), torch.export.export(
        module, (torch.ones(2, 4),)
    ).graph_module.code


@program()
def inductor():
    module = model().eval()
    return step(module, torch.compile(module))


def collectives():
    total, objects = torch.ones(2), [None, None]
    dist.all_reduce(total, group=dist.new_group([0, 1]))
    dist.all_gather_object(objects, dist.get_rank())
    dist.barrier()
    names = dist.get_backend(), dist.get_backend_config(), dist.group.WORLD.name()
    parallel = step(nn.parallel.DistributedDataParallel(model()))
    return total, objects, names, parallel, outcome(lambda: dist.barrier(device_ids=[0]))


def sharding():
    module = fully_shard(model())
    result = step(module)
    dcp.save(module.state_dict(), checkpoint_id="saved")
    dcp.async_save(module.state_dict(), checkpoint_id="saved-later").result()
    dcp.load(module.state_dict(), checkpoint_id="saved")
    mesh = init_device_mesh("cpu", (2, 1), mesh_dim_names=("a", "b"))
    return (
        result,
        step(fully_shard(model(), mesh=mesh)),
        outcome(lambda: FullyShardedDataParallel(model())),
    )


for function in (collectives, sharding):
    for backend in ("gloo", "cpu:gloo", None):
        PROGRAMS[f"{function.__name__} {backend}"] = (function, 2, backend)


def describe(name, rank):
    function, ranks, backend = PROGRAMS[name]
    # More ranks on the host than the emulated instance has cores.
    os.environ.update(LOCAL_RANK=str(rank), LOCAL_WORLD_SIZE="8", GLOO_SOCKET_IFNAME="lo")
    with warnings.catch_warnings(record=True) as heard:
        warnings.simplefilter("always")
        if ranks > 1:
            dist.init_process_group(backend, f"file://{Path.cwd()}/store", rank=rank, world_size=2)
        result = function()
        if ranks > 1:
            dist.destroy_process_group()
    return {
        "result": str(result),
        "warnings": sorted({str(warning.message)[:80] for warning in heard}),
        "variables": sorted(name for name in os.environ if "NEURON" in name),
        "device started": hasattr(torch, "neuron") and torch.neuron.is_initialized(),
    }


def run(name):
    with tempfile.TemporaryDirectory() as folder:
        ranks = range(PROGRAMS[name][1])
        for rank in ranks:
            if os.fork() == 0:
                os.chdir(folder)
                try:
                    Path(f"rank-{rank}").write_text(json.dumps(describe(name, rank)))
                except BaseException:
                    traceback.print_exc()
                os._exit(0)
        for _ in ranks:
            os.wait()
        return [json.loads(Path(folder, f"rank-{rank}").read_text()) for rank in ranks]


if __name__ == "__main__":
    print(json.dumps({name: run(name) for name in sys.argv[1:] or PROGRAMS}, indent=1))
