"""FlexAttention's masks and log-sum-exp, on the device's scaled dot-product attention.

FlexAttention needs Inductor, which generates no code for `neuron`.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention.flex_attention import BlockMask, create_mask

aten = torch.ops.aten


class _AttentionWithLse(torch.autograd.Function):
    """The operator behind SDPA, with a gradient for its log-sum-exp too. Attention sinks need it.

    With probabilities p, the scores' gradient is p * (grad_out . v - grad_out . out + grad_lse).
    The operator computes the first two terms. One more channel, which is 1 in v, 0 in out and
    grad_lse in grad_out, makes it add the third.
    """

    @staticmethod
    def forward(
        ctx: Any, q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None, scale: float | None
    ) -> tuple[Tensor, Tensor]:
        out, lse, _, _, _, _, seed, offset, _ = (
            aten._scaled_dot_product_fused_attention_overrideable(q, k, v, bias, scale=scale)
        )
        ctx.save_for_backward(q, k, v, bias, out, lse, seed, offset)
        ctx.scale = scale
        return out, lse

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        grad_out, grad_lse = grads
        q, k, v, bias, out, lse, seed, offset = ctx.saved_tensors
        grad_q, grad_k, grad_v, _ = aten._scaled_dot_product_fused_attention_overrideable_backward(
            grad_out=torch.cat([grad_out, grad_lse.unsqueeze(-1).to(out.dtype)], dim=-1),
            query=q,
            key=k,
            value=functional.pad(v, (0, 1), value=1),
            attn_bias=bias,
            grad_input_mask=[True, True, True, False],
            out=functional.pad(out, (0, 1), value=0),
            logsumexp=lse,
            cum_seq_q=None,
            cum_seq_k=None,
            max_q=q.shape[2],
            max_k=k.shape[2],
            dropout_p=0.0,
            is_causal=False,
            philox_seed=seed,
            philox_offset=offset,
            scale=ctx.scale,
        )
        return grad_q, grad_k, grad_v[..., :-1], None, None


def _bias(block_mask: BlockMask, q: Tensor, k: Tensor) -> Tensor:
    """0 where a query sees a key, else minus infinity. The kernel skips blocks of the latter."""
    batch, heads = block_mask.shape[:2]
    seen = create_mask(block_mask.mask_mod, batch, heads, q.shape[2], k.shape[2], q.device)
    return torch.where(seen, 0.0, -torch.inf).to(q.dtype)


def flex_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *,
    block_mask: BlockMask | None = None,
    scale: float | None = None,
    enable_gqa: bool = False,
    return_lse: bool = False,
) -> Tensor | tuple[Tensor, Tensor]:
    """PyTorch's function of this name, with the arguments that TorchTitan passes."""
    bias = None if block_mask is None else _bias(block_mask, q, k)
    if return_lse:
        attend: Any = _AttentionWithLse.apply
        both: tuple[Tensor, Tensor] = attend(q, k, v, bias, scale)
        return both
    return functional.scaled_dot_product_attention(
        q, k, v, bias, scale=scale, enable_gqa=enable_gqa
    )
