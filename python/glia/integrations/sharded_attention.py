"""Attention on DTensors. PyTorch can shard its own fused operators, but not the one for devices.

Each rank attends over its batches or heads. Under `context_parallel` it has a part of the sequence,
and takes part in PyTorch's ring.
"""

import importlib
import sys
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

_PACKAGE = "torch.distributed.tensor"
_BATCH, _HEADS, _SEQUENCE = 0, 1, 2
# The arguments whose first dimensions are those three.
_SHARDED = ("query", "key", "value", "out", "grad_out", "logsumexp")

aten = torch.ops.aten


def _is_context_parallel(query: Any) -> bool:
    handlers = query._op_dispatcher._custom_op_handlers
    return aten._scaled_dot_product_flash_attention.default in handlers and any(
        placement.is_shard(_SEQUENCE) for placement in query.placements
    )


def _placements(tensors: Any, query: Any, key: Tensor) -> list[Any]:
    """The query's, where those leave each rank whole batches and whole groups of heads."""
    left: dict[Any, int] = {dim: key.shape[dim] for dim in (_BATCH, _HEADS)}
    placements = []
    for placement, ranks in zip(query.placements, query.device_mesh.shape, strict=True):
        dim = placement.dim if type(placement) is tensors.Shard else None
        if dim in left and left[dim] % ranks == 0:
            left[dim] //= ranks
            placements.append(placement)
        else:
            placements.append(tensors.Replicate())
    return placements


def _mask_placements(tensors: Any, mask: Tensor, placements: list[Any]) -> list[Any]:
    """For a mask of four dimensions, which may be broadcast."""
    return [
        tensors.Replicate()
        if placement.is_shard() and mask.shape[placement.dim] == 1
        else placement
        for placement in placements
    ]


def _in_ring(op: Any, group: Any, arguments: dict[str, Any]) -> Any:
    if arguments.get("attn_bias") is not None or arguments.get("dropout_p"):
        raise NotImplementedError("context-parallel attention takes neither a mask nor dropout")
    ring = importlib.import_module(f"{_PACKAGE}.experimental._context_parallel._attention")
    if "grad_out" in arguments:
        return ring._templated_ring_attention_backward(
            group, _SEQUENCE, op, grad_out_name="grad_out", **arguments
        )
    return ring._templated_ring_attention(group, _SEQUENCE, op, **arguments)


@torch.no_grad()
def _attend(op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[Any, ...]:
    """Either the operator or its backward. A plain tensor counts as the same on every rank."""
    tensors: Any = sys.modules[_PACKAGE]
    arguments = dict(zip((each.name for each in op._schema.arguments), args, strict=False)) | kwargs
    mesh = next(x for x in args if isinstance(x, tensors.DTensor)).device_mesh

    def spread(x: Tensor) -> Any:
        return x if isinstance(x, tensors.DTensor) else tensors.DTensor.from_local(x, mesh)

    def local(x: Tensor, placements: list[Any]) -> Any:
        return spread(x).redistribute(placements=placements).to_local()

    query = spread(arguments["query"])
    in_ring = _is_context_parallel(query)
    placements = query.placements if in_ring else _placements(tensors, query, arguments["key"])
    for name in filter(arguments.__contains__, _SHARDED):
        arguments[name] = local(arguments[name], placements)
    if (mask := arguments.get("attn_bias")) is not None:
        mask = mask[(None,) * (4 - mask.dim())]
        arguments["attn_bias"] = local(mask, _mask_placements(tensors, mask, placements))

    results = _in_ring(op, mesh.get_group(), arguments) if in_ring else op(**arguments)
    sharded = 3 if "grad_out" in arguments else 2
    wrapped = (tensors.DTensor.from_local(x, mesh, placements) for x in results[:sharded])
    return (*wrapped, *results[sharded:])


def handlers(by_operator: dict[Any, Any]) -> dict[Any, Any]:
    by_operator[aten._scaled_dot_product_fused_attention_overrideable.default] = _attend
    by_operator[aten._scaled_dot_product_fused_attention_overrideable_backward.default] = _attend
    return by_operator
