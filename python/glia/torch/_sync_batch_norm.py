"""The operators of `nn.SyncBatchNorm`, which PyTorch has only for GPUs, in terms of plain ones.

Statistics are [channels], and in float32 for a 16-bit input.
"""

import torch
from torch import Tensor

from glia.torch import _shim


def _wide(x: Tensor) -> Tensor:
    return x.to(torch.promote_types(x.dtype, torch.float32))


def _all_but_channels(x: Tensor) -> list[int]:
    return [0, *range(2, x.dim())]


def _along_channels(values: Tensor, x: Tensor) -> Tensor:
    return values.reshape(-1, *[1] * (x.dim() - 2))


def _gain(invstd: Tensor, weight: Tensor | None) -> Tensor:
    return invstd if weight is None else invstd * weight


def _stats(x: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    variance, mean = torch.var_mean(_wide(x), _all_but_channels(x), correction=0)
    return mean, (variance + eps).rsqrt()


def _gather_stats(
    _x: Tensor,
    means: Tensor,
    invstds: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    momentum: float,
    eps: float,
    counts: Tensor,
) -> tuple[Tensor, Tensor]:
    """`means`, `invstds` and `counts` have a row for each rank."""
    means, counts = _wide(means), _wide(counts).unsqueeze(1)
    total = counts.sum()
    mean = (means * counts).sum(0) / total
    variances = 1 / _wide(invstds).square() - eps
    squares = ((variances + (means - mean).square()) * counts).sum(0)
    for running, latest in ((running_mean, mean), (running_var, squares / (total - 1))):
        if running is not None:
            running.copy_((1 - momentum) * _wide(running) + momentum * latest)
    return mean, (squares / total + eps).rsqrt()


def _normalize(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, mean: Tensor, invstd: Tensor, _eps: float
) -> Tensor:
    y = (x - _along_channels(mean, x)) * _along_channels(_gain(invstd, weight), x)
    return (y if bias is None else y + _along_channels(bias, x)).to(x.dtype)


def _backward_sums(
    grad: Tensor, x: Tensor, mean: Tensor, invstd: Tensor, weight: Tensor | None, *_wanted: bool
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Two sums for `_backward_input`, and the gradients of the weight and the bias."""
    total = _wide(grad).sum(_all_but_channels(x))
    moment = (grad * (x - _along_channels(mean, x))).sum(_all_but_channels(x))
    dtype = (mean if weight is None else weight).dtype
    return total, moment, (moment * invstd).to(dtype), total.to(dtype, copy=True)


def _backward_input(
    grad: Tensor,
    x: Tensor,
    mean: Tensor,
    invstd: Tensor,
    weight: Tensor | None,
    total: Tensor,
    moment: Tensor,
    counts: Tensor,
) -> Tensor:
    count = counts.sum()
    slope = _along_channels(moment / count * invstd.square(), x)
    rest = grad - _along_channels(total / count, x) - (x - _along_channels(mean, x)) * slope
    return (rest * _along_channels(_gain(invstd, weight), x)).to(x.dtype)


def register() -> None:
    aten = _shim.kernels("aten")
    aten.impl("batch_norm_stats", _stats, "PrivateUse1")
    aten.impl("batch_norm_gather_stats_with_counts", _gather_stats, "PrivateUse1")
    aten.impl("batch_norm_elemt", _normalize, "PrivateUse1")
    aten.impl("batch_norm_backward_reduce", _backward_sums, "PrivateUse1")
    aten.impl("batch_norm_backward_elemt", _backward_input, "PrivateUse1")
