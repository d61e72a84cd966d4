"""ZeRO-1: each rank keeps the optimizer's state for a slice of every parameter.

A parameter is cut along its first dimension, which is padded with zeros to divide evenly. A step
reduce-scatters the gradients, clips them, updates the slices and gathers them into the parameters.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch import Tensor

from glia.xla import _collectives, _moving, _steps, _world
from glia.xla._world import Groups


def _copy_options(sources: list[dict[str, Any]], targets: list[dict[str, Any]]) -> None:
    for source, target in zip(sources, targets, strict=True):
        target.update({name: value for name, value in source.items() if name != "params"})


class ZeroRedundancyOptimizer(torch.optim.Optimizer):
    """Wraps `optimizer_class(..., **defaults)`. Call its `step`, which averages the gradients.

    As in PyTorch/XLA, gradients are clipped to a norm of 1 unless told otherwise, and the slices
    are copies in `optimizer_dtype` (float32), taken when it is made or its state is loaded.
    `use_grad_acc_hook` sums gradients in that type, in `main_grad`, and `higher_cc_precision`
    reduces them in it. `pin_layout` and the bucket sizes have no effect.
    """

    def __init__(
        self,
        params: Iterable[Any],
        optimizer_class: Callable[..., torch.optim.Optimizer],
        optimizer_dtype: torch.dtype | None = None,
        grad_clipping: bool = True,
        max_norm: float | None = None,
        pin_layout: bool = True,
        sharding_groups: Groups = None,
        grad_norm_groups: Groups = None,
        lazy_init: bool = False,
        bucket_cap_mb_all_gather: int = 0,
        bucket_cap_mb_reduce_scatter: int = 0,
        use_grad_acc_hook: bool = False,
        save_master_weights: bool = False,
        higher_cc_precision: bool = False,
        **defaults: Any,
    ) -> None:
        self.inited = False
        super().__init__(params, defaults)
        self.optimizer_class = optimizer_class
        self.optimizer_dtype = optimizer_dtype or torch.float32
        self.grad_clipping = grad_clipping
        self.max_norm = 1.0 if max_norm is None else max_norm
        self.sharding_groups = sharding_groups or [list(_world.members(None))]
        self.use_grad_acc_hook = use_grad_acc_hook
        self.save_master_weights = save_master_weights
        self.higher_cc_precision = higher_cc_precision
        self.grad_norm: Tensor | None = None
        """The norm of the last step's gradients, before they were clipped."""
        self._grad_norm_groups = grad_norm_groups
        self._optimizer_options = dict(defaults)
        self._hooks: list[torch.utils.hooks.RemovableHandle] = []
        if not lazy_init:
            self.init_zero()

    def init_zero(self) -> None:
        """Takes the slices and makes the wrapped optimizer. Call it yourself after `lazy_init`."""
        self._ranks = _world.members(self.sharding_groups)
        self.local_world_size = len(self._ranks)
        self.local_rank = self._ranks.index(_world.place()[0])
        while self._hooks:
            self._hooks.pop().remove()
        groups = [self._sliced(group) for group in self.param_groups]
        self.base_optimizer = self.optimizer_class(groups, **self._optimizer_options)
        _copy_options(self.base_optimizer.param_groups, self.param_groups)
        self.inited = True
        _steps.run_pending()

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        super().add_param_group(param_group)
        if self.inited:
            self.base_optimizer.add_param_group(self._sliced(self.param_groups[-1]))
            _copy_options(self.base_optimizer.param_groups[-1:], self.param_groups[-1:])

    def _padded(self, tensor: Tensor) -> Tensor:
        tensor = torch.atleast_1d(tensor)
        if missing := -len(tensor) % self.local_world_size:
            return torch.cat([tensor, tensor.new_zeros(missing, *tensor.shape[1:])])
        return tensor

    def _sliced(self, group: dict[str, Any]) -> dict[str, Any]:
        slices = []
        for parameter in group["params"]:
            if not parameter.is_xla:
                raise ValueError(f"ZeRO-1 needs xla parameters, but one is on {parameter.device}")
            own = self._padded(parameter.detach()).tensor_split(self.local_world_size)
            master = own[self.local_rank].to(self.optimizer_dtype, copy=True)
            slices.append(torch.nn.Parameter(master, parameter.requires_grad))
            if self.use_grad_acc_hook and parameter.requires_grad:
                self._hooks.append(parameter.register_post_accumulate_grad_hook(self._accumulate))
        return {**group, "params": slices}

    def _accumulate(self, parameter: Any) -> None:
        if getattr(parameter, "main_grad", None) is None:
            parameter.main_grad = torch.zeros_like(parameter, dtype=self.optimizer_dtype)
        parameter.main_grad.add_(parameter.grad)
        parameter.grad = None

    def _pairs(self) -> Iterator[tuple[Any, Tensor]]:
        """Each parameter, and this rank's slice of it."""
        if not self.inited:
            raise RuntimeError("this optimizer was made with lazy_init: call init_zero() first")
        for whole, sliced in zip(self.param_groups, self.base_optimizer.param_groups, strict=True):
            yield from zip(whole["params"], sliced["params"], strict=True)

    def _reduced(self, gradient: Tensor) -> Tensor:
        if self.higher_cc_precision:
            gradient = gradient.to(self.optimizer_dtype)
        size = self.local_world_size
        own: Tensor = _collectives.reduce_scatter(
            "sum", self._padded(gradient), 1 / size, 0, size, [self._ranks]
        )
        return own.to(self.optimizer_dtype)

    def _clip(self, gradients: list[Tensor]) -> None:
        squares = torch.stack([gradient.float().square().sum() for gradient in gradients]).sum()
        _collectives.all_reduce("sum", [squares], groups=[self._ranks])
        if self._grad_norm_groups is not None:
            _collectives.all_reduce("sum", [squares], groups=self._grad_norm_groups)
        self.grad_norm = squares.sqrt()
        factor = (self.max_norm / (self.grad_norm + 1e-6)).clamp(max=1)
        for gradient in gradients:
            gradient.mul_(factor)

    def _gather(self, pairs: Iterable[tuple[Tensor, Tensor]]) -> None:
        for parameter, own in pairs:
            whole = _collectives.all_gather(own.to(parameter.dtype), groups=[self._ranks])
            parameter.copy_(whole[: len(parameter)] if parameter.dim() else whole[0])

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None, **kwargs: Any) -> Any:
        """One update. Keywords go to the wrapped optimizer's `step`."""
        with torch.enable_grad():
            loss = closure() if closure else None
        updated, gradients = [], []
        for parameter, own in self._pairs():
            gradient = getattr(parameter, "main_grad" if self.use_grad_acc_hook else "grad", None)
            if gradient is not None:
                own.grad = self._reduced(gradient)
                updated.append((parameter, own))
                gradients.append(own.grad)
        if self.grad_clipping and gradients:
            self._clip(gradients)
        _copy_options(self.param_groups, self.base_optimizer.param_groups)
        self.base_optimizer.step(**kwargs)
        self.base_optimizer.zero_grad(set_to_none=True)
        _copy_options(self.base_optimizer.param_groups, self.param_groups)
        self._gather(updated)
        return loss

    def zero_grad(self, set_to_none: bool = False) -> None:
        super().zero_grad(set_to_none)
        if self.use_grad_acc_hook:
            for parameter, _ in self._pairs():
                if set_to_none:
                    parameter.main_grad = None
                elif getattr(parameter, "main_grad", None) is not None:
                    parameter.main_grad.zero_()

    def state_dict(self) -> dict[str, Any]:
        """This rank's share of the state, so every rank saves its own."""
        pairs = list(self._pairs())
        state = super().state_dict()
        state["base_state"] = self.base_optimizer.state_dict()["state"]
        state["shape_info"] = {i: parameter.shape for i, (parameter, _) in enumerate(pairs)}
        state["shard"] = [self.local_rank, self.local_world_size]
        if self.save_master_weights:
            state["sharded_master_weights"] = {i: own.detach() for i, (_, own) in enumerate(pairs)}
        return state

    def _check_is_own(self, state: dict[str, Any]) -> None:
        if "base_state" not in state:
            raise ValueError("this is not the state of a ZeroRedundancyOptimizer")
        ranks = _world.members(self.sharding_groups)
        own = [ranks.index(_world.place()[0]), len(ranks)]
        if (saved := list(state.get("shard", own))) != own:
            raise ValueError(
                f"this state is slice {saved[0]} of {saved[1]}, but the rank holds slice {own[0]}"
                f" of {own[1]}. Each rank saves and loads a file of its own (master_only=False)"
            )
        shapes = [each.shape for group in self.param_groups for each in group["params"]]
        if "shape_info" in state and list(map(torch.Size, state["shape_info"].values())) != shapes:
            raise ValueError("this state was saved for parameters of other shapes")

    @torch.no_grad()
    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Load the model first: without saved master weights, the slices are taken from it."""
        self._check_is_own(state_dict)
        groups = state_dict["param_groups"]
        super().load_state_dict({"state": {}, "param_groups": groups})
        self.init_zero()
        # Copied, since PyTorch would share the tensors that are on the device already.
        base_state = _moving.replace(state_dict["base_state"], Tensor, Tensor.clone)
        self.base_optimizer.load_state_dict({"state": base_state, "param_groups": groups})
        if (masters := state_dict.get("sharded_master_weights")) is not None:
            for index, (_, own) in enumerate(self._pairs()):
                own.copy_(masters[index])
            self._gather(self._pairs())
        _steps.run_pending()
