"""The parts of `xla_model` that a training loop calls."""

import warnings
from collections.abc import Mapping
from typing import Any, TextIO

import torch

from glia.xla import _collectives, _runtime, _steps
from glia.xla._meshes import Groups


def xla_device(n: int | None = None, devkind: str | None = None) -> torch.device:
    """The old name of `torch_xla.device`."""
    warnings.warn("Use torch_xla.device instead", DeprecationWarning, stacklevel=2)
    return _runtime.device(n)


def mark_step(wait: bool = False, reset_scope: bool = True) -> None:
    """The old name of `torch_xla.sync`."""
    warnings.warn("Use torch_xla.sync instead", DeprecationWarning, stacklevel=2)
    _steps.sync()


def is_xla_tensor(tensor: torch.Tensor) -> bool:
    """Whether the tensor is on an xla device."""
    return tensor.device.type == "xla"


def master_print(
    *args: object, fd: TextIO | None = None, local: bool = False, flush: bool = False
) -> None:
    """Prints on the job's first rank, or with `local` on each host's."""
    if _runtime.is_master_ordinal(local):
        print(*args, file=fd, flush=flush)


def fetch_gradients(optimizer: torch.optim.Optimizer) -> list[torch.Tensor]:
    """The gradients that the optimizer's parameters have."""
    parameters = (each for group in optimizer.param_groups for each in group["params"])
    return [each.grad.detach() for each in parameters if each.grad is not None]


def reduce_gradients(
    optimizer: torch.optim.Optimizer, groups: Groups = None, pin_layout: bool = True
) -> None:
    """Sums the gradients over the ranks, and divides by the job's size, even with `groups`."""
    if (size := _runtime.world_size()) > 1:
        _collectives.all_reduce("sum", fetch_gradients(optimizer), 1 / size, groups)


def optimizer_step(
    optimizer: torch.optim.Optimizer,
    barrier: bool = False,
    optimizer_args: Mapping[str, Any] | None = None,
    groups: Groups = None,
    pin_layout: bool = True,
) -> Any:
    """Averages the gradients over the ranks and steps. With `barrier`, then syncs."""
    reduce_gradients(optimizer, groups)
    loss = optimizer.step(**(optimizer_args or {}))
    if barrier:
        _steps.sync()
    return loss
