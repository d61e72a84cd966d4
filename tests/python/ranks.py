"""Runs a function on each rank of a small job. Ranks are forked from a server that has PyTorch."""

import functools
import multiprocessing
import os
import tempfile
import traceback
from datetime import timedelta
from pathlib import Path

import torch.distributed as dist

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    [
        "pytest",
        "torch._dynamo",
        "torch.distributed.checkpoint",
        "torch.distributed.fsdp",
        "torch.distributed.tensor.experimental",
        "torch.distributed.tensor.parallel",
    ]
)

# Each collective test runs in shared memory, and as it would between hosts.
TRANSPORTS = {"shared": {}, "network": {"GLIA_SHARED_MEMORY": "0"}}


def _rank(function, arguments, rank, size, folder, backend, timeout, environment):
    launcher = {"LOCAL_RANK": str(rank), "LOCAL_WORLD_SIZE": str(size), "GLOO_SOCKET_IFNAME": "lo"}
    os.environ.update(launcher | environment)
    join = functools.partial(
        dist.init_process_group,
        init_method=f"file://{folder}/store",
        rank=rank,
        world_size=size,
        timeout=timedelta(seconds=timeout),
    )
    try:
        if backend is None:
            function(rank, join, *arguments)
        else:
            join(backend)
            function(rank, size, *arguments)
        if dist.is_initialized():
            dist.destroy_process_group()
    except BaseException:
        Path(folder, f"failure-{rank}").write_text(f"rank {rank}: {traceback.format_exc()}")
        os._exit(1)


def run(size, function, *arguments, backend="neuron", timeout=120, killed=(), **environment):
    """Calls `function(rank, size, *arguments)`; with no back end, `function(rank, join, ...)`."""
    with tempfile.TemporaryDirectory() as folder:
        job = (size, folder, backend, timeout, environment)
        processes = [
            _CONTEXT.Process(target=_rank, args=(function, arguments, rank, *job))
            for rank in range(size)
        ]
        for process in processes:
            process.start()
        for process in processes:
            process.join(240)
            process.kill()
        failures = [path.read_text() for path in sorted(Path(folder).glob("failure-*"))]
    assert not failures, "\n".join(failures)
    assert [p.exitcode for p in processes] == [-9 * (rank in killed) for rank in range(size)]
