"""Chooses between the device and the CPU for a job that names no back end, and for FSDP.

A job gets `neuron` if all its ranks have asked for the device. Otherwise it gets Gloo, as it would
without Glia, and the device's back end stands by in its groups in case the program turns to it.
"""

import contextlib
import functools
import os
import socket
import threading
import warnings
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from glia import check
from glia.integrations import patching
from glia.integrations.table import When
from glia.torch import _accelerator, _devices, _distributed

_FSDP_MESH = "distributed/fsdp/_fully_shard/_fsdp_init.py:_init_default_mesh"


@dataclass(frozen=True)
class _Job:
    """A job that named no back end, as one rank sees it."""

    store: Any
    rank: int
    size: int
    timeout: timedelta

    def all_have_asked(self) -> bool:
        """Every rank calls this. One that has not asked does not wait, so peers need no Glia."""
        if not _accelerator.is_asked():
            with contextlib.suppress(dist.DistError):  # the store's rank may have finished
                _distributed.next_round(self.store, self.rank).set(str(self.rank), "no")
            return False
        answers = _distributed.next_round(self.store, self.rank)
        answers.set(str(self.rank), "yes")
        if check.is_on:  # it asks for all ranks, and may start only one of them
            return True
        _distributed.await_members(answers, range(self.size), self.timeout)
        return all(answers.get(str(rank)) == b"yes" for rank in range(self.size))

    def all_have_glia(self) -> bool:
        """Once Gloo has connected the ranks, each one with Glia has named its host."""
        is_lazy = "TORCH_GLOO_LAZY_INIT" in os.environ  # then some may not have come yet
        return is_lazy or self.store.check([f"host/{rank}" for rank in range(self.size)])

    def place_on_host(self) -> tuple[int, int]:
        """This rank's number among those on its host, and their count."""
        local_rank, local_size = _distributed.launchers_place()
        if local_rank is not None and local_size is not None:
            return local_rank, local_size
        hosts = [self.store.get(f"host/{rank}") for rank in range(self.size)]
        if local_rank is None:
            local_rank = hosts[: self.rank].count(hosts[self.rank])
        return local_rank, max(hosts.count(hosts[self.rank]), local_rank + 1)


_on_standby: "weakref.WeakKeyDictionary[Any, _Job]" = weakref.WeakKeyDictionary()  # by world group
_is_outvoted = False  # whether the world that is being made has a rank that has not asked


def _job_on_standby() -> _Job | None:
    return _on_standby.get(dist.group.WORLD) if dist.is_initialized() else None


def _when_device_is_used(action: Callable[[], None]) -> None:
    if _devices.is_initialized():
        action()
    elif action not in _devices.at_first_use:
        _devices.at_first_use.append(action)


# ---- What PyTorch's distributed code is told ----


def _warn_of_cpu_shards() -> None:
    if dist.is_initialized():
        warnings.warn(
            "fully_shard was given no mesh, and has put its module on the CPU. To shard on the"
            ' neuron device, start the job with init_process_group("neuron"). If the CPU is'
            " meant, give fully_shard a mesh",
            stacklevel=1,
        )


def _has_device_group() -> bool:
    groups = dist.distributed_c10d._world.pg_map
    return any(torch.device("neuron") in group._device_types for group in groups)


def takes_device(place: str) -> bool:
    """Whether the device is the accelerator for this `file:function` of `torch.distributed`."""
    is_asked = _accelerator.is_asked()
    if not dist.is_initialized():
        return is_asked and not _is_outvoted
    if place.startswith("distributed/distributed_c10d.py"):
        # Every rank must give a new group the same back end, whichever of them have asked.
        return is_asked and "neuron" in dist.get_backend_config()
    if place != _FSDP_MESH:
        return is_asked and _has_device_group()
    job = _job_on_standby()
    if job.all_have_asked() if job else is_asked and _has_device_group():
        return True
    _when_device_is_used(_warn_of_cpu_shards)
    return False


# ---- Standing by ----


def barrier(original: Callable[..., Any]) -> Callable[..., Any]:
    def finish_and_wait(self: Any, *args: Any, **kwargs: Any) -> Any:
        is_main = threading.current_thread() is threading.main_thread()
        if is_main and _job_on_standby() and torch.device("neuron") in self._device_types:
            _devices.synchronize()
        return original(self, *args, **kwargs)

    return finish_and_wait


def _turn_to_device(job: _Job) -> None:
    _distributed.take_core(*job.place_on_host())
    patching.apply(When.JOB_TURNS)
    patching.raise_failures()


def _turn_current_job() -> None:
    if job := _job_on_standby():
        _turn_to_device(job)


def _stand_by(group: Any, ranks: Sequence[int], timeout: timedelta) -> None:
    """Lets a Gloo group take the device's tensors too."""
    _distributed.end_threads_at_exit()
    name, description = group.group_name, group.group_desc
    torch.ops.glia.attach_standby_backend(
        group.boxed(), list(ranks or range(group.size())), timeout // timedelta(milliseconds=1)
    )
    group._set_group_name(name)  # each back end keeps these
    group._set_group_desc(description)


def _watch_job(world: Any, job: _Job) -> None:
    _on_standby[world] = job
    if _devices.is_initialized():
        _turn_to_device(job)
    else:
        _when_device_is_used(_turn_current_job)


def _start_job(store: Any, rank: int, size: int, timeout: timedelta) -> _Job:
    store = _distributed.next_round(torch._C._distributed_c10d.PrefixStore("glia", store), rank)
    store.set(f"host/{rank}", socket.gethostname())
    return _Job(store, rank, size, timeout)


def _subgroups_meet_by_members() -> bool:
    """Gloo's do too in a job that may use the device, or they could be cross-wired."""
    if job := _job_on_standby():
        return job.all_have_glia()
    return any(name in dist.get_backend() for name in ("neuron", "xla", "undefined"))


def new_group(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def make(
        group_size: int,
        group_rank: int,
        global_ranks_in_group: list[int],
        backend: str,
        store: Any,
        *args: Any,
        **kwargs: Any,
    ) -> Any:
        global _is_outvoted
        ranks, job = global_ranks_in_group, None
        timeout = kwargs.get("timeout") or dist.default_pg_timeout
        if not dist.is_initialized() and backend == dist.Backend.UNDEFINED:
            job = _start_job(store, group_rank, group_size, timeout)
        elif ranks:
            _distributed.subgroup_store = _distributed.store_of_members(store, ranks)
            if _subgroups_meet_by_members():
                store = _distributed.subgroup_store
        _is_outvoted = job is not None and not job.all_have_asked()
        try:
            group, store = original(group_size, group_rank, ranks, backend, store, *args, **kwargs)
        finally:
            _is_outvoted, _distributed.subgroup_store = False, None
        if not isinstance(group, dist.ProcessGroup):  # this rank is no member
            return group, store
        config = dist.distributed_c10d._world.pg_backend_config[group]
        if backend == dist.Backend.UNDEFINED and config == "cpu:gloo":
            _stand_by(group, ranks, timeout)
            if job:
                _watch_job(group, job)
        elif backend == "cpu:gloo" and list(dist.Backend._plugins) == ["NEURON"]:
            # PyTorch leaves this out once any outside back end is registered.
            group._set_default_backend(dist.ProcessGroup.BackendType.GLOO)
        return group, store

    return make
