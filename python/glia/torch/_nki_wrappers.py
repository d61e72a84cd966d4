"""`torch_neuronx.wrap_nki` and `nki_op`. Importing this imports Dynamo, which takes a while.

Dynamo must not look inside a kernel. It runs `_remember` while it compiles, on the constants of
the call, and puts `_replay` in its graph, for AOTAutograd to trace through to `glia::nki_kernel`.
"""

import functools
import threading
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import guard_scalar

from glia.nki import _arguments, _kernel
from glia.torch import _nki as _nki  # which defines the operator

_lock = threading.Lock()
_calls: list[tuple[_kernel.Kernel, Any]] = []


class _Hole:
    """Where a tensor was."""


def _hollowed(value: Any, tensors: list[Tensor]) -> Any:
    if isinstance(value, Tensor):
        tensors.append(value)
        return _Hole
    if type(value) in (tuple, list):
        return type(value)([_hollowed(item, tensors) for item in value])
    if type(value) is dict:
        return {name: _hollowed(item, tensors) for name, item in value.items()}
    if type(value) in (int, float):
        return guard_scalar(value)
    return value


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _remember(kernel: Any, grid: Any, call: Any) -> int:
    with _lock:
        _calls.append((kernel if grid is None else kernel[grid], call))
        return len(_calls) - 1


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def _replay(number: int, tensors: list[Tensor]) -> Any:
    (kernel, call), rest = _calls[number], iter(tensors)
    args, kwargs = _arguments.substitute(call, lambda _: next(rest), lambda value: value is _Hole)
    return kernel(*args, **kwargs)


def call_in_graph(kernel: Any, grid: Any, args: Any, kwargs: Any) -> Any:
    tensors: list[Tensor] = []
    call = _hollowed((args, kwargs), tensors)
    return _replay(_remember(kernel, grid, call), tensors)


class WrappedKernel:
    """What wrap_nki gives: the kernel, callable inside torch.compile too."""

    def __init__(self, nki_kernel: _kernel.Kernel, grid: Any = None) -> None:
        self.nki_kernel = nki_kernel
        self.grid = grid

    def __getitem__(self, grid: Any) -> "WrappedKernel":
        return WrappedKernel(self.nki_kernel, grid)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_dynamo_compiling():
            return call_in_graph(self.nki_kernel, self.grid, args, kwargs)
        return self.launched()(*args, **kwargs)

    def launched(self) -> _kernel.Kernel:
        return self.nki_kernel if self.grid is None else self.nki_kernel[self.grid]


def wrap_nki(nki_kernel: Callable[..., Any], **kwargs: Any) -> WrappedKernel:
    """Makes a kernel of either generation callable under torch.compile. Keywords are nki.jit's."""
    if isinstance(nki_kernel, WrappedKernel):
        return nki_kernel
    wrapped = WrappedKernel(_kernel.jit(nki_kernel, **kwargs))
    functools.update_wrapper(wrapped, nki_kernel, updated=())
    return wrapped


def nki_op(
    name: str, fn: Callable[..., Any] | None = None, mutates_args: Iterable[str] | str = ()
) -> Any:
    """Makes a function that calls NKI kernels the custom operator `name`, as "namespace::op".

    Its schema comes from its type hints, and its shapes from tracing the kernels. Give it a
    gradient with `register_autograd`.
    """
    if fn is None:
        return functools.partial(nki_op, name, mutates_args=mutates_args)
    mutated = mutates_args if isinstance(mutates_args, str) else tuple(mutates_args)
    operator = torch.library.custom_op(name, fn, mutates_args=mutated)
    operator.register_fake(fn)
    return operator
