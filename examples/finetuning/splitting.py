"""Tensor parallelism: each rank of a group keeps a share of every attention and feed-forward block.

transformers' plan for the architecture says which layers divide by their outputs and which by their
inputs. Only the frozen weights are cut. Every rank keeps the small adapters whole and uses its
share of them, so clipping, the optimizer and checkpoints are those of a single process, and
DistributedDataParallel puts the adapters' gradients together.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
import torch.distributed as dist
import torch.nn.functional as F
from peft.tuners import lora

from finetuning import InputError

OUTPUTS, INPUTS = 0, 1  # a weight's dimensions
STYLES = {"colwise": OUTPUTS, "unit_colwise": OUTPUTS, "rowwise": INPUTS, "unit_rowwise": INPUTS}
NORM_OF_EACH_HEAD = "replicated_with_grad_allreduce"


class Share(NamedTuple):
    """One rank's part of a block's units, which are its neurons or its key-value heads."""

    units: int
    rank: int
    ranks: int

    def of(self, tensor: torch.Tensor, dim: int) -> torch.Tensor:
        """Units of zeros give every rank the same shapes, and so the same random numbers."""
        width = tensor.shape[dim] // self.units
        first, end = (rank * self.units // self.ranks for rank in (self.rank, self.rank + 1))
        missing = -(-self.units // self.ranks) - (end - first)
        part = tensor.narrow(dim, first * width, (end - first) * width)
        padding = [0, 0] * (tensor.ndim - 1 - dim) + [0, missing * width]
        return F.pad(part, padding) if missing else part


class SharedAdapter(torch.nn.Module):
    """One of an adapter's two matrices, which is stored whole and applied in part."""

    def __init__(self, weight: torch.nn.Parameter, share: Share, dim: int) -> None:
        super().__init__()
        self.weight, self.share, self.dim = weight, share, dim

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return F.linear(x, self.share.of(self.weight, self.dim))


def summed(tensor: torch.Tensor, group: Any) -> torch.Tensor:
    total = tensor.clone(memory_format=torch.contiguous_format)
    dist.all_reduce(total, group=group)
    return total


# The gradients inside a block must be added over the group, and DistributedDataParallel averages
# them. So they are multiplied by the group's size from where the block ends to where it begins.
class Begin(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: torch.Tensor, group: Any, ranks: int) -> torch.Tensor:
        context.group, context.ranks = group, ranks
        return x.view_as(x)

    @staticmethod
    def backward(context: Any, *gradients: torch.Tensor) -> Any:
        return summed(gradients[0] / context.ranks, context.group), None, None


class End(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, y: torch.Tensor, group: Any, ranks: int) -> torch.Tensor:
        context.ranks = ranks
        return summed(y, group)

    @staticmethod
    def backward(context: Any, *gradients: torch.Tensor) -> Any:
        return gradients[0] * context.ranks, None, None


def split_layer(layer: Any, dim: int, share: Share, group: Any) -> None:
    def frozen(values: torch.Tensor) -> torch.nn.Parameter:
        return torch.nn.Parameter(values.clone(), requires_grad=False)

    base, ranks = layer.base_layer, share.ranks
    base.weight = frozen(share.of(base.weight, dim))
    if base.bias is not None:  # the ranks' sum must hold it once
        first = share.rank == 0
        base.bias = frozen(share.of(base.bias, 0) if dim == OUTPUTS else base.bias * first)
    adapters = layer.lora_B if dim == OUTPUTS else layer.lora_A
    for name, adapter in list(adapters.items()):
        adapters[name] = SharedAdapter(adapter.weight, share, dim)
    edge: Any = Begin if dim == OUTPUTS else End
    if dim == OUTPUTS:
        layer.register_forward_pre_hook(lambda _, inputs: edge.apply(inputs[0], group, ranks))
    else:
        layer.register_forward_hook(lambda _, __, output: edge.apply(output, group, ranks))


def blocks(model: Any) -> Iterator[tuple[int, dict[Any, int]]]:
    """The blocks that can be split: their count of units, and their layers with a dimension each.

    Any other, such as fused experts or attention with a norm across its heads, stays whole.
    """
    plan = model.tp_plan or {}
    for path, block in model.named_modules():
        prefix = re.sub(r"(?<=\.)\d+(?=\.|$)", "*", path)
        parts = {name.partition(".")[0] for name, _ in block.named_parameters()}
        styles = {part: plan.get(f"{prefix}.{part}") for part in sorted(parts)}
        if not set(styles.values()) <= {*STYLES, NORM_OF_EACH_HEAD}:
            continue
        layers = {
            getattr(block, p): STYLES[style] for p, style in styles.items() if style in STYLES
        }
        dims = sorted(layers.values())
        if dims[-2:] != [OUTPUTS, INPUTS] or not all(isinstance(x, lora.Linear) for x in layers):
            continue
        widths = {layer.base_layer.weight.shape[dim] for layer, dim in layers.items()}
        if "k_proj" in parts and hasattr(block, "head_dim"):
            yield block.k_proj.out_features // block.head_dim, layers
        elif len(widths) == 1 and "Attention" not in type(block).__name__:
            yield widths.pop(), layers


def split(adapted: Any, group: Any, rank: int, ranks: int) -> None:
    """Cuts a model with adapters down to the share of one rank of `group`."""
    model = adapted.get_base_model()
    found = list(blocks(model))
    if not found:
        raise InputError(
            f"transformers has no plan for splitting a {model.config.model_type} model that this"
            " script can follow. Without --tensor_parallel_size, the ranks share out the data"
        )
    if ranks > (fewest := min(units for units, _ in found)):
        raise InputError(
            f"--tensor_parallel_size is {ranks}, and the model's key-value heads"
            f" can be shared among {fewest} at most"
        )
    for units, layers in found:
        for layer, dim in layers.items():
            split_layer(layer, dim, Share(units, rank, ranks), group)
    # Or DistributedDataParallel would start by giving every rank the first one's share.
    adapted._ddp_params_and_buffers_to_ignore = [
        name for name, weight in adapted.named_parameters() if not weight.requires_grad
    ]
