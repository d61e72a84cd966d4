"""Shape inference for the recurrent cells, where PyTorch's lacks what `torch.compile` needs."""

import torch
from torch import Tensor

from glia.torch import _shim

_GRU_GATES = 3
_GRU_SAVED = 5  # the states in a workspace, as in lower/recurrent.c


def _gru_cell(
    _input_gates: Tensor, _hidden_gates: Tensor, state: Tensor, *_biases: Tensor | None
) -> tuple[Tensor, Tensor]:
    batch, width = state.shape
    return state.new_empty(batch, width), state.new_empty(batch, _GRU_SAVED * width)


def _gru_cell_backward(
    grad: Tensor, _workspace: Tensor, has_bias: bool
) -> tuple[Tensor | None, ...]:
    batch, width = grad.shape
    gates = [grad.new_empty(batch, _GRU_GATES * width) for _ in range(2)]
    biases = [grad.new_empty(_GRU_GATES * width) if has_bias else None for _ in range(2)]
    return *gates, grad.new_empty(batch, width), *biases


def register() -> None:
    aten = _shim.kernels("aten")
    kernels = {
        "_thnn_fused_gru_cell": _gru_cell,
        "_thnn_fused_gru_cell_backward": _gru_cell_backward,
    }
    for name, kernel in kernels.items():
        if not torch._C._dispatch_has_kernel_for_dispatch_key(f"aten::{name}", "Meta"):
            aten.impl(name, kernel, "Meta")
