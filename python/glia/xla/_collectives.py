"""The collectives of `xla_model`. Those on tensors join the pending graph.

`groups` splits the ranks into lists, each of which communicates alone. `pin_layout` has no effect.
"""

import itertools
import pickle
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from glia.xla import _moving, _steps, _world
from glia.xla._meshes import Groups

REDUCE_SUM = "sum"
REDUCE_MUL = "mul"
REDUCE_AND = "and"
REDUCE_OR = "or"
REDUCE_MIN = "min"
REDUCE_MAX = "max"

_OPERATIONS = {
    REDUCE_SUM: dist.ReduceOp.SUM,
    REDUCE_MUL: dist.ReduceOp.PRODUCT,
    REDUCE_AND: dist.ReduceOp.BAND,
    REDUCE_OR: dist.ReduceOp.BOR,
    REDUCE_MIN: dist.ReduceOp.MIN,
    REDUCE_MAX: dist.ReduceOp.MAX,
}

_Ranks = tuple[int, ...]
_Map = Callable[[Tensor], Tensor]


class _WithGradient(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, value: Tensor, forward: _Map, backward: _Map | None) -> Tensor:
        context.reverse = backward
        return forward(value)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        if context.reverse is None:
            raise RuntimeError("of the reductions across ranks, only REDUCE_SUM has a gradient")
        return context.reverse(gradient), None, None


def _operation(reduce_type: str) -> Any:
    if reduce_type not in _OPERATIONS:
        raise ValueError(f"reduce_type is {reduce_type!r}, not one of {', '.join(_OPERATIONS)}")
    return _OPERATIONS[reduce_type]


def _on_device(name: str, tensors: Iterable[Any]) -> list[Tensor]:
    tensors = list(tensors)
    for tensor in tensors:
        if not isinstance(tensor, Tensor):
            raise TypeError(f"{name} takes tensors, not {type(tensor).__name__}")
        if tensor.device.type != "xla":
            raise RuntimeError(f"{name} takes xla tensors, but this one is on {tensor.device}")
    return tensors


def _each(name: str, values: Any, output: Any, forward: _Map, backward: _Map | None) -> Any:
    """Applies a collective to a tensor or to each of a list, into `output` if there is one."""
    is_lone = isinstance(values, Tensor)
    inputs = _on_device(name, [values] if is_lone else values)
    function: Any = _WithGradient
    results = [function.apply(value, forward, backward) for value in inputs]
    if output is None:
        return results[0] if is_lone else results
    outputs = _on_device(name, [output] if is_lone else output)
    wanted, given = ([list(x.shape) for x in tensors] for tensors in (results, outputs))
    if wanted != given:
        raise ValueError(f"{name} gives the shapes {wanted}, but output has {given}")
    for target, result in zip(outputs, results, strict=True):
        target.copy_(result)
    return output


def _scale_(tensor: Tensor, scale: float) -> Tensor:
    if scale == 1:
        return tensor
    if tensor.is_floating_point() or tensor.is_complex():
        return tensor.mul_(scale)
    # Through floats, large counts would be rounded, and 41 times 1 / 41 would be cut to 0.
    ratio = Fraction(float(scale)).limit_denominator(1 << 20)
    if float(ratio) != scale:
        return tensor.copy_(tensor * scale)
    scaled = tensor.long() * ratio.numerator
    return tensor.copy_(scaled.div(ratio.denominator, rounding_mode="trunc"))


def _reduce_(tensor: Tensor, operation: Any, scale: float, ranks: _Ranks) -> Tensor:
    if len(ranks) > 1:
        dist.all_reduce(tensor, operation, _world.group_of(ranks))
    return _scale_(tensor, scale)


def _split(value: Tensor, dim: int, count: int) -> Tensor:
    """The `count` equal pieces along `dim`, stacked in a new first dimension."""
    if value.size(dim) % count:
        raise ValueError(f"a dimension of {value.size(dim)} does not divide among {count} ranks")
    dim %= value.dim()
    pieces = torch.unflatten(value, dim, (count, value.size(dim) // count))
    return pieces.movedim(dim, 0).contiguous()


def _join(pieces: Tensor, dim: int) -> Tensor:
    """The reverse of `_split`. Pieces that are numbers make a vector."""
    return pieces if pieces.dim() == 1 else torch.cat(pieces.unbind(), dim)


def _gather(value: Tensor, dim: int, ranks: _Ranks) -> Tensor:
    if len(ranks) == 1:
        return _join(value.unsqueeze(0), dim).clone()
    flat = value.new_empty(len(ranks) * value.numel())
    _world.group_of(ranks)._allgather_base(flat, value.reshape(-1)).wait()
    if dim == 0 and value.dim() > 0:
        return flat.view(len(ranks) * len(value), *value.shape[1:]).detach()
    return _join(flat.view(len(ranks), *value.shape), dim).detach()


def _scatter(value: Tensor, operation: Any, scale: float, dim: int, ranks: _Ranks) -> Tensor:
    pieces = _split(value, dim, len(ranks))
    if len(ranks) == 1:
        return _scale_(pieces[0].clone(), scale)
    result = value.new_empty(pieces.shape[1:])
    options = dist.ReduceScatterOptions()
    options.reduceOp = operation
    _world.group_of(ranks)._reduce_scatter_base(result.view(-1), pieces.view(-1), options).wait()
    return _scale_(result, scale)


def _exchange(value: Tensor, split_dim: int, concat_dim: int, ranks: _Ranks) -> Tensor:
    received = sent = _split(value, split_dim, len(ranks))
    if len(ranks) > 1:
        received = torch.empty_like(sent)
        dist.all_to_all_single(received, sent, group=_world.group_of(ranks))
    return _join(received, concat_dim)


def _counted(groups: Groups, name: str, count: int) -> _Ranks:
    ranks = _world.members(groups)
    if count != len(ranks):
        raise ValueError(f"{name} is {count}, but the group has {len(ranks)} ranks")
    return ranks


def all_reduce(
    reduce_type: str,
    inputs: Any,
    scale: float = 1.0,
    groups: Groups = None,
    pin_layout: bool = True,
) -> Any:
    """Reduces across ranks, then scales. A tensor gives a new one; a list is changed in place."""
    operation, ranks = _operation(reduce_type), _world.members(groups)
    if not isinstance(inputs, Tensor):
        for tensor in _on_device("all_reduce", inputs):
            _reduce_(tensor.detach(), operation, scale, ranks)
        return inputs

    def reduce(value: Tensor) -> Tensor:
        return _reduce_(value.clone(), operation, scale, ranks)

    return _each("all_reduce", inputs, None, reduce, reduce if reduce_type == REDUCE_SUM else None)


def all_gather(
    value: Any, dim: int = 0, groups: Groups = None, output: Any = None, pin_layout: bool = True
) -> Any:
    """Every rank's tensor, joined along `dim`."""
    ranks = _world.members(groups)
    if isinstance(value, Tensor) and value.dim() == 0:
        value = value.unsqueeze(0)
    return _each(
        "all_gather",
        value,
        output,
        lambda x: _gather(x, dim, ranks),
        lambda gradient: _scatter(gradient, dist.ReduceOp.SUM, 1, dim, ranks),
    )


def reduce_scatter(
    reduce_type: str,
    input: Any,
    scale: float,
    scatter_dim: int,
    shard_count: int,
    groups: Groups = None,
    output: Any = None,
    pin_layout: bool = True,
) -> Any:
    """This rank's piece, along `scatter_dim`, of what `all_reduce` would give."""
    operation, ranks = _operation(reduce_type), _counted(groups, "shard_count", shard_count)

    def backward(gradient: Tensor) -> Tensor:
        return _scale_(_gather(gradient, scatter_dim, ranks), scale)

    return _each(
        "reduce_scatter",
        input,
        output,
        lambda x: _scatter(x, operation, scale, scatter_dim, ranks),
        backward if reduce_type == REDUCE_SUM else None,
    )


def all_to_all(
    value: Tensor,
    split_dimension: int,
    concat_dimension: int,
    split_count: int,
    groups: Groups = None,
    pin_layout: bool = True,
) -> Any:
    """Sends each rank one piece of the tensor, and joins the pieces that come back."""
    ranks = _counted(groups, "split_count", split_count)
    return _each(
        "all_to_all",
        value,
        None,
        lambda x: _exchange(x, split_dimension, concat_dimension, ranks),
        lambda gradient: _exchange(gradient, concat_dimension, split_dimension, ranks),
    )


def collective_broadcast(
    tensors: Sequence[Tensor], root_ordinal: int = 0, groups: Groups = None, pin_layout: bool = True
) -> None:
    """Overwrites the tensors with those of the rank `root_ordinal`."""
    ranks = _world.members(groups)
    if root_ordinal not in ranks:
        raise ValueError(f"root_ordinal is {root_ordinal}, but the group's ranks are {list(ranks)}")
    for tensor in _on_device("collective_broadcast", tensors):
        if len(ranks) > 1:
            _world.group_of(ranks).broadcast(tensor.detach(), ranks.index(root_ordinal)).wait()


def broadcast_master_param(model: torch.nn.Module) -> None:
    """Gives every rank the parameters and buffers of rank 0, and syncs."""
    collective_broadcast(list(itertools.chain(model.parameters(), model.buffers())))
    _steps.sync()


def rendezvous(tag: str, payload: bytes = b"", replicas: Sequence[int] = ()) -> list[bytes]:
    """Syncs, waits for every rank, and returns each one's payload. Tags are not compared."""
    if not isinstance(payload, bytes):
        raise TypeError(f"payload must be bytes, not {type(payload).__name__}")
    ranks = _world.members(None)
    if replicas and sorted(replicas) != list(ranks):
        raise ValueError(f"a rendezvous is of all {len(ranks)} ranks, not of {list(replicas)}")
    _steps.sync()
    if len(ranks) == 1:
        return [payload]
    sizes = _gather(torch.tensor([len(payload)], device="cpu"), 0, ranks).tolist()
    if (longest := max(sizes)) == 0:
        return [b""] * len(ranks)
    padded = torch.frombuffer(bytearray(payload.ljust(longest, b"\0")), dtype=torch.uint8)
    rows = _gather(padded, 0, ranks).view(len(ranks), longest).numpy()
    return [row[:size].tobytes() for row, size in zip(rows, sizes, strict=True)]


def mesh_reduce(tag: str, data: Any, reduce_fn: Callable[[list[Any]], Any]) -> Any:
    """`reduce_fn` of the list of every rank's data, whose tensors have been moved to the CPU."""
    payloads = rendezvous(tag, pickle.dumps(_moving.maybe_convert_to_cpu(data)))
    return reduce_fn([pickle.loads(payload) for payload in payloads])


def do_on_ordinals(
    target: Callable[..., Any], data: Sequence[Any] = (), ordinals: Iterable[int] = (0,)
) -> Any:
    """Calls `target(*data)` with CPU copies on these ranks, while the others wait."""
    runs = _world.place()[0] in ordinals
    on_host = _moving.maybe_convert_to_cpu(data, convert=runs)
    result = target(*on_host) if runs else None
    rendezvous("do_on_ordinals")
    return result
