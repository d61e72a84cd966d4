"""Replaces, in memory, the parts of TorchTitan that need Triton or Inductor, and one fault."""

import importlib.metadata
import importlib.util
import sys
from typing import Any
from unittest import mock

from flex_as_sdpa import flex_attention
from torch import Tensor, nn
from torch.nn.attention.flex_attention import create_block_mask

RELEASE = "0.2.2"


def _check_release() -> None:
    try:
        found = importlib.metadata.version("torchtitan")
    except importlib.metadata.PackageNotFoundError:
        found = "none"
    if found != RELEASE:
        sys.exit(
            f"Found TorchTitan: {found}. These recipes need `pip install torchtitan=={RELEASE}`."
        )


def _replace_triton() -> None:
    """Loads the one module that imports Triton, and swaps its kernel for its own reference.

    The module is loaded ahead of its package, so that PyTorch never sees the stand-in for Triton.
    """
    name = "torchtitan.models.moe.kernels"
    path = importlib.metadata.distribution("torchtitan").locate_file(name.replace(".", "/") + ".py")
    spec = importlib.util.spec_from_file_location(name, str(path))
    assert spec is not None and spec.loader is not None
    kernels: Any = importlib.util.module_from_spec(spec)
    with mock.patch.dict(sys.modules, {"triton": mock.Mock(), "triton.language": mock.Mock()}):
        spec.loader.exec_module(kernels)

    def fill_indices(counts: Tensor, starts: Tensor, offsets: Tensor, *sizes: int) -> Any:
        indices = kernels.fill_indices_cpu(counts.cpu(), starts.cpu(), offsets.cpu(), *sizes)
        return indices.to(counts.device)

    kernels.fill_indices_wrapper = fill_indices
    sys.modules[name] = kernels


def _replace_flex_attention() -> None:
    from torchtitan.models import attention

    # Not `_compiled_flex_attn`, which --debug.deterministic sets again.
    attention.FlexAttentionWrapper.forward = staticmethod(flex_attention)
    attention._compiled_create_block_mask = create_block_mask


def _initialize_router_bias() -> None:
    """The release leaves GPT-OSS's as `to_empty` found it, so that no two runs agree."""
    from torchtitan.models.moe.moe import TokenChoiceTopKRouter

    init_weights = TokenChoiceTopKRouter.init_weights

    def init_weights_and_bias(router: Any, init_std: float) -> None:
        init_weights(router, init_std)
        if router.gate.bias is not None:
            nn.init.zeros_(router.gate.bias)

    TokenChoiceTopKRouter.init_weights = init_weights_and_bias


def apply() -> None:
    """Call this before importing TorchTitan."""
    _check_release()
    _replace_triton()
    _replace_flex_attention()
    _initialize_router_bias()
