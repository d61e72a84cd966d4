"""Replacements in `torch.distributed`, other than those that choose a job's back end."""

from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from glia import _settings, check


def capabilities(devices: dict[str, list[str]]) -> dict[str, list[str]]:
    devices[dist.Backend.FAKE] = [*devices[dist.Backend.FAKE], "neuron"]
    return devices


def register_backend(original: Callable[..., None]) -> Any:
    def register_with_device(name: str, *args: Any, **kwargs: Any) -> None:
        original(name, *args, **kwargs)
        if name == dist.Backend.FAKE:
            capabilities(dist.Backend.backend_capability)

    return staticmethod(register_with_device)


def set_timeout(original: Callable[..., None]) -> Callable[..., None]:
    def set_any_timeout(timeout: timedelta, group: Any = None) -> None:
        chosen: Any = dist.group.WORLD if group is None else group
        device = torch.device("neuron")
        if (
            device in getattr(chosen, "_device_types", ())
            and chosen._get_backend(device).name() == "neuron"
        ):
            chosen.set_timeout(timeout)
        else:
            original(timeout, group)

    return set_any_timeout


# ---- Simulated ranks ----


def meet_nobody(handlers: dict[str, Any]) -> dict[str, Any]:
    size = _settings.number(check.SIMULATED_RANKS) or 1

    def meet(*_args: object, **_kwargs: object) -> Iterator[tuple[Any, int, int]]:
        yield torch._C._distributed_c10d.HashStore(), 0, size

    handlers.update(dict.fromkeys(handlers, meet))
    return handlers


def _stand_in_for_gloo(_store: object, rank: int, size: int, _timeout: object) -> Any:
    return torch._C._distributed_c10d.FakeProcessGroup._create_internal(rank, size)


def new_group_without_gloo(original: Callable[..., Any]) -> Callable[..., Any]:
    def make(size: int, rank: int, ranks: Any, backend: str, *args: Any, **kwargs: Any) -> Any:
        if "gloo" in backend:
            backend = dist.Backend(backend.replace("gloo", "simulated"))
        return original(size, rank, ranks, backend, *args, **kwargs)

    dist.Backend.register_backend("simulated", _stand_in_for_gloo, devices=["cpu"])
    return make
