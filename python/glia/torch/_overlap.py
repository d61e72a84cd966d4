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


def _dense_tensors(value: Any) -> Iterator[torch.Tensor]:
    if is_traceable_wrapper_subclass(value):
        for name in value.__tensor_flatten__()[0]:
            yield from _dense_tensors(getattr(value, name))
    elif isinstance(value, torch.Tensor) and value.layout == torch.strided:
        yield value


def _span(tensor: torch.Tensor) -> range:
    """The bytes of its storage that the tensor reaches."""
    if tensor.numel() == 0:
        return range(0)
    first = int(tensor.storage_offset())
    last = first + sum(
        (n - 1) * step for n, step in zip(tensor.shape, tensor.stride(), strict=True)
    )
    return range(first * tensor.itemsize, (last + 1) * tensor.itemsize)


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
        spans = [(span, written[place]) for place, tensor in group if (span := _span(tensor))]
        reach = written_reach = 0  # of the spans that start earlier
        for span, is_written in sorted(spans, key=lambda pair: pair[0].start):
            if span.start < (reach if is_written else written_reach):
                return True
            reach = max(reach, span.stop)
            if is_written:
                written_reach = span.stop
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
