"""A kernel has no gradient of its own, so a backward pass that needs one raises.

Inside a `torch.autograd.Function`, or an operator with `register_autograd`, gradients are off and
none of this happens.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.utils._pytree import tree_leaves

from glia import _stack

_Like = tuple[torch.Size, torch.dtype, torch.device]


def _refusal(name: str) -> RuntimeError:
    return RuntimeError(
        f"the NKI kernel {name} has no gradient: give it one with a torch.autograd.Function or with"
        " nki_op and register_autograd, or call it on detached tensors or under torch.no_grad()"
    )


@torch.library.custom_op("glia::nki_no_gradient", mutates_args=())
def _no_gradient(name: str, gradients: list[Tensor]) -> Tensor:
    """A compiled graph gets zeros for the results that the loss does not use."""
    if any(gradient.any() for gradient in gradients):
        raise _refusal(name)
    return gradients[0].new_zeros(())


@_no_gradient.register_fake
def _(name: str, gradients: list[Tensor]) -> Tensor:
    return gradients[0].new_empty(())


def _like(value: Any) -> _Like | list[Any] | None:
    if isinstance(value, list | tuple) and any(isinstance(item, Tensor) for item in value):
        return list(map(_like, value))
    needs_one = isinstance(value, Tensor) and value.requires_grad
    return (value.shape, value.dtype, value.device) if needs_one else None


def _backward(ctx: Any, *gradients: Any) -> tuple[Any, ...]:
    """Raises. A backward graph is traced with its forward one, so there it raises when it runs."""
    if torch._guards.detect_fake_mode() is None:
        raise _refusal(ctx.kernel_name)
    zero = _no_gradient(ctx.kernel_name, [g for g in tree_leaves(gradients) if g is not None])

    def zeros(like: Any) -> Any:
        if isinstance(like, list):
            return list(map(zeros, like))
        return like and zero.to(like[2], like[1]).expand(like[0])

    return tuple(map(zeros, ctx.likes))


class _NoGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, name: str, held: list[Tensor], *sources: Tensor) -> Tensor:
        """The result comes in a list, or autograd would take it for a view of an input."""
        ctx.kernel_name, ctx.likes = name, [None, None, *map(_like, sources)]
        return held.pop()

    backward = staticmethod(_backward)


def sources_among(name: str, tensors: Sequence[Tensor], written: Sequence[Tensor]) -> list[Tensor]:
    """The arguments that need a gradient. Call it before the kernel runs."""
    if forward_ad._current_level >= 0 and any(
        forward_ad.unpack_dual(tensor).tangent is not None for tensor in tensors
    ):
        raise _refusal(name)
    sources = [tensor for tensor in tensors if tensor.requires_grad and torch.is_grad_enabled()]
    for tensor in written if sources else ():
        base = tensor if tensor._base is None else tensor._base
        if tensor.requires_grad and base.is_leaf:
            raise RuntimeError(
                f"the NKI kernel {name} writes to a leaf tensor that requires grad, or to a view of"
                " one: call it under torch.no_grad(), as an optimizer does"
            )
    return sources


def check_not_recomputed(name: str) -> None:
    """For a kernel that draws. Activation checkpointing restores only PyTorch's generators."""
    if torch._C._current_graph_task_id() < 0:
        return
    if any(
        frame.f_globals.get("__name__") == "torch.utils.checkpoint" for frame in _stack.frames()
    ):
        raise RuntimeError(
            f"activation checkpointing runs the NKI kernel {name} again, and it would draw other"
            " random numbers: pass it a tensor for nl.random_seed"
        )


def refuse_backward(
    name: str, sources: Sequence[Tensor], outputs: Sequence[Tensor], written: Sequence[Tensor]
) -> list[Tensor]:
    """Makes the new outputs, which it returns, and the written arguments depend on the sources."""
    if not sources:
        return list(outputs)

    def dependent(tensor: Tensor) -> Tensor:
        result: Tensor = _NoGradient.apply(name, [tensor], *sources)  # type: ignore[no-untyped-call]
        return result

    results = [dependent(tensor) if tensor.is_floating_point() else tensor for tensor in outputs]
    floats = [tensor for tensor in written if tensor.is_floating_point()]
    for tensor, copy in [(tensor, dependent(tensor.detach().clone())) for tensor in floats]:
        tensor.copy_(copy)  # which autograd and its compilers follow through views
    return results


def refuse_by_default(operator: Any, name: str) -> None:
    """The same for a custom operator, until it is given a gradient.

    PyTorch would fail to compile even its forward pass, and overlooks the arguments that it writes.
    """
    overload = operator._opoverload
    places = [
        place
        for place, argument in enumerate(overload._schema.arguments)
        if argument.alias_info and argument.alias_info.is_write
    ]

    def setup_context(ctx: Any, inputs: Any, output: Any, keyword_only_inputs: Any = None) -> None:
        ctx.kernel_name, ctx.likes = name, list(map(_like, inputs))

    def tensors_in(tree: Any) -> list[Tensor]:
        return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]

    def run(keys: Any, *args: Any, **kwargs: Any) -> Any:
        written = tensors_in([args[place] for place in places if place < len(args)])
        sources = sources_among(name, tensors_in(args), written)
        with torch.no_grad(), torch._C._AutoDispatchBelowAutograd():
            result = overload.redispatch(keys & torch._C._after_autograd_keyset, *args, **kwargs)
        refuse_backward(name, sources, tensors_in(result), written)
        return result

    if places:
        for key in ("AutogradCPU", "AutogradPrivateUse1", "AutogradXLA"):
            operator._lib.impl(overload, run, key, with_keyset=True)
    else:
        operator.register_autograd(_backward, setup_context=setup_context)
