"""Moves the tensors inside batches and checkpoints between the host and the device."""

import copy
import types
from collections.abc import Callable
from typing import Any

import torch

from glia.xla import _devices, _lacking, _steps
from glia.xla._devices import Device

_OPAQUE = (type, types.ModuleType, types.FunctionType, types.MethodType)


def _differ(old: Any, new: Any) -> bool:
    return any(before is not after for before, after in zip(old, new, strict=True))


def replace(data: Any, kind: type, convert: Callable[[Any], Any]) -> Any:
    """`data` with each instance of `kind` converted, once, however deep in containers and objects.

    What holds a changed item is copied and keeps its type. Nothing is changed in place.
    """
    done: dict[int, tuple[Any, Any]] = {}  # the original is kept, so that its id stays its own

    def visit(item: Any) -> Any:
        if id(item) not in done:
            done[id(item)] = item, item  # which is what a cycle finds
            done[id(item)] = item, convert(item) if isinstance(item, kind) else rebuild(item)
        return done[id(item)][1]

    def rebuild(item: Any) -> Any:
        if isinstance(item, dict):
            keys, values = [visit(key) for key in item], [visit(each) for each in item.values()]
            if not _differ(item, keys) and not _differ(item.values(), values):
                return item
            result = copy.copy(item)
            if _differ(item, keys):
                result.clear()
            for key, value in zip(keys, values, strict=True):
                result[key] = value
            return result
        if isinstance(item, list | tuple | set | frozenset):
            parts = [visit(part) for part in item]
            return getattr(item, "_make", type(item))(parts) if _differ(item, parts) else item
        if isinstance(item, (*_OPAQUE, torch.Tensor)) or not hasattr(item, "__dict__"):
            return item
        if (fields := visit(vars(item))) is vars(item):
            return item
        result = copy.copy(item)
        vars(result).update(fields)
        return result

    return visit(data)


def moved(tensor: torch.Tensor, device: torch.device | str) -> torch.Tensor:
    """A copy with no history, which is still a parameter if it was one."""
    result = tensor.detach().to(device)
    if isinstance(tensor, torch.nn.Parameter):
        return torch.nn.Parameter(result, tensor.requires_grad)
    return result.requires_grad_(tensor.requires_grad)


def to_device(data: Any, device: torch.device) -> Any:
    return replace(data, torch.Tensor, lambda x: moved(x, device) if x.is_cpu else x)


def refuse_sharding(input_sharding: object) -> None:
    if input_sharding is not None:
        raise NotImplementedError(f"Glia's torch_xla lacks input_sharding: {_lacking.NO_SPMD}")


def send_cpu_data_to_device(datas: Any, device: Device, input_sharding: object = None) -> Any:
    """A copy with its CPU tensors on the device. A lone tensor comes back in a list."""
    refuse_sharding(input_sharding)
    target = (
        torch.device(device) if isinstance(device, str | torch.device) else _devices.resolve(device)
    )
    return to_device([datas] if isinstance(datas, torch.Tensor) else datas, target)


def maybe_convert_to_cpu(data: Any, convert: bool = True) -> Any:
    """A copy with its xla tensors on the CPU.

    They are computed even if not converted, since a rank that converts may need this one's share
    of a collective.
    """

    def fetch(tensor: torch.Tensor) -> torch.Tensor:
        if tensor.device.type != "xla":
            return tensor
        _steps.run_pending()
        return moved(tensor, "cpu") if convert else tensor

    return replace(data, torch.Tensor, fetch)
