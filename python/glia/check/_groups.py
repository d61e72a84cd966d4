"""Watches process groups being made, and simulates one rank of many for `--world-size`."""

import functools
import inspect
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed import distributed_c10d as c10d
from torch.nn.parallel import DistributedDataParallel

from glia import _settings, _stack, check
from glia.check import _journal
from glia.torch import _distributed

_has_world = False


def _note_world(rank: int, size: int, *, lazy: bool) -> None:
    global _has_world
    _has_world = True
    local_rank, local_size = (_settings.number(n) or 0 for n in ("LOCAL_RANK", "LOCAL_WORLD_SIZE"))
    _journal.library().glia_check_world(_journal.here(), rank, size, local_rank, local_size, lazy)


def note_lazy_world() -> None:
    """A `torch_xla` job need not call `init_process_group`."""
    world = sys.modules.get("glia.xla._world")
    if not _has_world and world is not None and world.is_launched():
        _note_world(*world.place(), lazy=True)


def note_good_end() -> None:
    if _has_world:
        _journal.library().glia_check_ended_well()


def _watch_making() -> None:
    @_journal.before(c10d, "_new_process_group_helper")
    def _(size: int, rank: int, ranks: list[int], backend: str, *_: object, **__: object) -> None:
        lazy = "xla" in backend or (backend == "undefined" and "torch_xla" in sys.modules)
        if not lazy and not any(name in backend for name in ("neuron", "undefined", "fake")):
            return
        if not ranks:
            _note_world(rank, size, lazy=lazy)
        elif not lazy:
            _journal.library().glia_check_group(_journal.here(), size)

    _journal.before(_distributed, "connect")(lambda *_: note_lazy_world())
    reserve_core = _distributed.reserve_core

    def reserve(local_rank: int, local_size: int) -> bool:
        try:
            return reserve_core(local_rank, local_size)
        except RuntimeError:
            if not any(f.f_code.co_filename.startswith("<frozen imp") for f in _stack.frames()):
                note_lazy_world()
            raise

    _distributed.reserve_core = reserve


def _is_ours(group: Any) -> bool:
    return dist.is_initialized() and "neuron" in dist.get_backend_config(group)


def _watch_function(name: str, parameter: str) -> None:
    signature = inspect.signature(getattr(dist, name))

    @_journal.before(dist, name)
    def _(*args: object, **kwargs: object) -> None:
        group = signature.bind(*args, **kwargs).arguments.get(parameter)
        if group is not dist.GroupMember.NON_GROUP_MEMBER and _is_ours(group):
            _journal.find("group-function", f"The neuron back end has no {name}.")


def _watch_data_parallel() -> None:
    signature = inspect.signature(DistributedDataParallel.__init__)

    def warn(module: torch.nn.Module, option: str) -> None:
        if any(parameter.device.type == "neuron" for parameter in module.parameters()):
            _journal.find("ddp-option", f"AWS's own tests of DDP with {option} fail.")

    @_journal.before(DistributedDataParallel, "__init__")
    def _(*args: object, **kwargs: object) -> None:
        given = signature.bind(*args, **kwargs).arguments
        options = [name for name in ("find_unused_parameters", "static_graph") if given.get(name)]
        options += ["bucket_cap_mb"] * (given.get("bucket_cap_mb") not in (None, 25))
        if options:
            warn(given["module"], " and ".join(options))

    @_journal.before(DistributedDataParallel, "register_comm_hook")
    def _(module: torch.nn.Module, state: object, hook: object) -> None:
        if getattr(hook, "__name__", None) == "bf16_compress_hook":
            warn(module, "bf16_compress_hook")


def _watch_waits() -> None:
    wait = dist.Work.wait

    @functools.wraps(wait)
    def wait_and_note(*args: Any, **kwargs: Any) -> bool:
        result = wait(*args, **kwargs)
        _journal.library().glia_check_waited()
        return result

    dist.Work.wait = wait_and_note  # type: ignore[method-assign]


def _stand_in_for_gloo(_store: object, rank: int, size: int, _timeout: object) -> Any:
    return torch._C._distributed_c10d.FakeProcessGroup._create_internal(rank, size)


def _simulate(size: int) -> None:
    def meet(*_args: object, **_kwargs: object) -> Iterator[tuple[Any, int, int]]:
        yield torch._C._distributed_c10d.HashStore(), 0, size

    def connect(store: Any, rank: int, ranks: Sequence[int], timeout: object) -> Any:
        group = dist.ProcessGroup(store, rank, len(ranks))
        torch.ops.glia.attach_simulated_backend(group.boxed(), rank, len(ranks))
        return group, (rank, len(ranks))

    make_group = c10d._new_process_group_helper

    def make(size: int, rank: int, ranks: Any, backend: str, *args: Any, **kwargs: Any) -> Any:
        if "gloo" in backend:
            backend = dist.Backend(backend.replace("gloo", "simulated"))
        return make_group(size, rank, ranks, backend, *args, **kwargs)

    dist.Backend.register_backend("simulated", _stand_in_for_gloo, devices=["cpu"])
    handlers = sys.modules["torch.distributed.rendezvous"]._rendezvous_handlers
    handlers.update(dict.fromkeys(handlers, meet))
    vars(c10d)["_new_process_group_helper"] = make
    _distributed.connect = connect


def watch() -> None:
    if simulated := _settings.number(check.SIMULATED_RANKS):
        _simulate(simulated)
    _watch_making()
    _watch_function("monitored_barrier", "group")
    _watch_function("split_group", "parent_pg")
    _watch_function("shrink_group", "group")
    _watch_data_parallel()
    _watch_waits()
