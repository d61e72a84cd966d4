"""Moves the tensors inside batches and checkpoints between the host and the device."""

import copy
import dataclasses
import types
from collections import deque
from collections.abc import Callable
from typing import Any

import torch
from torch.nn.utils.rnn import PackedSequence

from glia.xla import _devices, _lacking, _steps
from glia.xla._devices import Device

_OPAQUE = (type, types.ModuleType, types.FunctionType, types.MethodType)


def _differ(old: Any, new: Any) -> bool:
    return any(before is not after for before, after in zip(old, new, strict=True))


def _fields(item: Any) -> dict[str, Any]:
    if dataclasses.is_dataclass(item) and not hasattr(item, "__dict__"):  # it has slots
        return {each.name: getattr(item, each.name, None) for each in dataclasses.fields(item)}
    return getattr(item, "__dict__", {})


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
        if isinstance(item, PackedSequence):  # PyTorch reads its batch_sizes on the host, unchecked
            return PackedSequence(*(x if x is item.batch_sizes else visit(x) for x in item))
        if isinstance(item, list | tuple | set | frozenset | deque):
            parts = [visit(part) for part in item]
            if not _differ(item, parts):
                return item
            if isinstance(item, deque):
                return type(item)(parts, item.maxlen)
            return getattr(item, "_make", type(item))(parts)
        if isinstance(item, (*_OPAQUE, torch.Tensor)):
            return item
        old = _fields(item)
        if not old or (fields := visit(old)) is old:
            return item
        result = copy.copy(item)
        if hasattr(result, "__dict__"):
            vars(result).update(fields)
        else:
            for name, value in fields.items():
                object.__setattr__(result, name, value)
        return result

    try:
        return visit(data)
    finally:
        done.clear()  # the two functions form a cycle, which would keep it until a collection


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
