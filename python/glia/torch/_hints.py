"""While Glia stays unloaded beside a GPU, adds how to load it to PyTorch's errors about `neuron`.

PyTorch has no hook for a device's name that it does not know. So `.to` is wrapped, and any other
such error is explained if it ends the program.
"""

import contextlib
import functools
import re
import sys
import types
from collections.abc import Callable
from typing import Any

import torch

from glia.torch import _shim

# How PyTorch refuses the name as a device, a module or a back end.
_REFUSAL = re.compile(
    r"(device string:|has no attribute|No module named|[Bb]ackend( type)?:?) '?(torch\.)?neuron\b"
)

_undo = contextlib.ExitStack()


def _lacks_hint(error: BaseException) -> bool:
    return bool(_REFUSAL.search(str(error))) and _shim.unavailable_message() not in str(error)


def _explaining(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def explained(*args: Any, **kwargs: Any) -> Any:
        try:
            return function(*args, **kwargs)
        except RuntimeError as error:
            if _lacks_hint(error):
                raise RuntimeError(_shim.unavailable_message()) from None
            raise

    return explained


class _To:
    """Wraps `tensor.to`. `torch.Tensor.to` remains PyTorch's own, by which subclasses know it."""

    original = torch._C.TensorBase.to
    explained = staticmethod(_explaining(original))

    def __get__(self, tensor: torch.Tensor | None, owner: type | None = None) -> Any:
        return _To.original if tensor is None else types.MethodType(self.explained, tensor)


def _unwrap_to() -> None:
    if isinstance(vars(torch.Tensor).get("to"), _To):
        delattr(torch.Tensor, "to")


class _BeforeDynamo:
    """Finds no module, but unwraps `to` before Dynamo loads, which could not trace it."""

    def find_spec(self, name: str, *_args: object, **_kwargs: object) -> None:
        if name == "torch._dynamo":
            _unwrap_to()


def add() -> None:
    if "to" not in vars(torch.Tensor) and "torch._dynamo" not in sys.modules:
        torch.Tensor.to = _To()  # type: ignore[method-assign,assignment]
        sys.meta_path.insert(0, _BeforeDynamo())
        _undo.callback(_unwrap_to)
    parse = torch._C._nn._parse_to  # which `Module.to` calls
    vars(torch._C._nn)["_parse_to"] = _explaining(parse)
    _undo.callback(setattr, torch._C._nn, "_parse_to", parse)
    show = sys.excepthook

    def show_with_hint(kind: type[BaseException], error: BaseException, trace: Any) -> None:
        show(kind, error, trace)
        if not _shim.is_loaded() and _lacks_hint(error):
            print(f"glia: {_shim.unavailable_message()}", file=sys.stderr)

    sys.excepthook = show_with_hint


def remove() -> None:
    _undo.close()
