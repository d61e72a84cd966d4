"""Keeps a compiled function right when an input that it writes shares memory with another.

AOTAutograd moves each write to the end of its graph, and so builds in how the inputs of the first
call overlapped. Nothing guards that. A call with such an overlap therefore runs Dynamo's own graph,
whose writes are still in order, as eager code.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch._guards import TracingContext
from torch.utils._python_dispatch import is_traceable_wrapper_subclass

from glia import _strided


def _dense_tensors(value: Any) -> Iterator[torch.Tensor]:
    if is_traceable_wrapper_subclass(value):
        for name in value.__tensor_flatten__()[0]:
            yield from _dense_tensors(getattr(value, name))
    elif isinstance(value, torch.Tensor) and value.layout == torch.strided:
        yield value


def _describe(tensor: torch.Tensor) -> _strided.Strided:
    """Where it lies in its storage."""
    size = tensor.itemsize
    start = int(tensor.storage_offset()) * size
    return _strided.describe(start, tensor.shape, tensor.stride(), size, size)


def _sharing(inputs: Sequence[Any]) -> list[list[tuple[int, torch.Tensor]]]:
    """For each storage that several tensors are on, those and their places among the inputs."""
    by_storage: dict[int, list[tuple[int, torch.Tensor]]] = {}
    for place, value in enumerate(inputs):
        for tensor in _dense_tensors(value):
            by_storage.setdefault(tensor.untyped_storage()._cdata, []).append((place, tensor))
    return [group for group in by_storage.values() if len(group) > 1]


def share_storage(inputs: Sequence[Any]) -> bool:
    return bool(_sharing(inputs))


def _overlap(inputs: Sequence[Any], written: Sequence[bool]) -> bool:
    for group in _sharing(inputs):
        # Autograd counts the writes to a whole storage, and would take a late one for a mistake.
        if torch.is_grad_enabled() and any(written[at] and x.requires_grad for at, x in group):
            return True
        arrays = [_describe(tensor) for _, tensor in group]
        if _strided.writes_may_overlap(arrays, [written[place] for place, _ in group]):
            return True
    return False


def traced_writes() -> list[bool]:
    """Which inputs of AOTAutograd's forward graph are written. Known while that is compiled."""
    metadata: Any = TracingContext.get().fw_metadata
    return [info.mutates_data for info in metadata.input_info]


def guarded(
    compiled: Callable[..., Any],
    eager: Callable[..., Any],
    inputs: Sequence[Any],
    written: Sequence[bool],
) -> Callable[..., Any]:
    """`inputs` are those of the first call, and `written` is from `traced_writes`."""
    if not any(written):
        return compiled
    if len(written) < len(inputs) and share_storage(inputs):
        return eager  # AOTAutograd has merged inputs, at the offsets that they had this time
    if len(written) != len(inputs) or any(map(is_traceable_wrapper_subclass, inputs)):
        written = [True] * len(inputs)  # it has taken some apart, and counts them differently
    return lambda *args: (eager if _overlap(args, written) else compiled)(*args)
