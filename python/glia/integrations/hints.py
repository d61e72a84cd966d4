"""While Glia stays unloaded beside a GPU, adds how to load it to PyTorch's errors about `neuron`.

PyTorch has no hook for a device's name that it does not know. So `.to` is wrapped, and any other
such error is explained if it ends the program.
"""

import functools
import re
import sys
import types
from collections.abc import Callable
from typing import Any

import torch

from glia.integrations import patching
from glia.integrations.table import When
from glia.torch import _shim

# How PyTorch refuses the name as a device, a module or a back end.
_REFUSAL = re.compile(
    r"(device string:|has no attribute|No module named|[Bb]ackend( type)?:?) '?(torch\.)?neuron\b"
)


def _lacks_hint(error: BaseException) -> bool:
    return bool(_REFUSAL.search(str(error))) and _shim.unavailable_message() not in str(error)


def explaining(function: Callable[..., Any]) -> Callable[..., Any]:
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

    def __init__(self, original: Callable[..., Any]) -> None:
        self._original, self._explained = original, explaining(original)

    def __get__(self, tensor: torch.Tensor | None, owner: type | None = None) -> Any:
        return self._original if tensor is None else types.MethodType(self._explained, tensor)


class _BeforeDynamo:
    """Finds no module, but unwraps `to` before Dynamo loads, which could not trace it."""

    def find_spec(self, name: str, *_args: object, **_kwargs: object) -> None:
        if name == "torch._dynamo":
            patching.undo(When.BESIDE_GPU, "torch:Tensor.to")


def tensor_to(original: Callable[..., Any]) -> object:
    if "to" in vars(torch.Tensor) or "torch._dynamo" in sys.modules:
        return original
    sys.meta_path.insert(0, _BeforeDynamo())
    return _To(original)


def excepthook(original: Callable[..., None]) -> Callable[..., None]:
    def show_with_hint(kind: type[BaseException], error: BaseException, trace: Any) -> None:
        original(kind, error, trace)
        if not _shim.is_loaded() and _lacks_hint(error):
            print(f"glia: {_shim.unavailable_message()}", file=sys.stderr)

    return show_with_hint
