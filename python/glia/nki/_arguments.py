"""A call's arguments and results as trees, whose leaves are tensors.

Everything else is constant: it decides the trace, and so is part of the key that finds it again.
"""

import copy
import enum
import functools
import sys
import types
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from glia.nki._operators import Constant

_PLAIN = {type(None), bool, int, str, bytes}
_OPAQUE = (enum.Enum, type, types.FunctionType, types.ModuleType, functools.partial, Constant)


def is_torch_tensor(value: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def is_symbolic(value: Any) -> bool:
    """Whether it is a number that PyTorch is tracing."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.SymInt | torch.SymFloat | torch.SymBool)


def each_once(function: Callable[[Any], Any], tensors: Sequence[Any]) -> list[Any]:
    """Maps the tensors. One that is given twice stays one, so that its writes show in both."""
    results = {key: function(tensor) for key, tensor in {id(t): t for t in tensors}.items()}
    return [results[id(tensor)] for tensor in tensors]


def is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray) or is_torch_tensor(value)


def _fields(value: Any) -> dict[Any, Any] | None:
    """What a container or an object holds, by index or by name."""
    if isinstance(value, tuple | list):
        return dict(enumerate(value))
    if isinstance(value, dict):
        return value
    if isinstance(value, _OPAQUE) or callable(value):
        return None
    slots = [name for kind in type(value).__mro__ for name in vars(kind).get("__slots__", ())]
    held = {
        name: getattr(value, name) for name in slots if name[:2] != "__" and hasattr(value, name)
    }
    return {**held, **vars(value)} if hasattr(value, "__dict__") else held or None


def flatten(value: Any, leaves: list[Any], is_leaf: Callable[[Any], bool] = is_array) -> Hashable:
    """Appends the tensors to `leaves`, and returns a key for the rest."""
    kind: Any = type(value)
    if kind in _PLAIN:
        return kind, value
    if is_leaf(value):
        leaves.append(value)
        return None
    if isinstance(value, float | np.generic):
        return kind, repr(value)  # which tells -0.0 from 0.0, and finds NaN again
    if isinstance(value, int | str):  # of a subclass, whose value is no field
        return kind, value
    fields = _fields(value)
    if fields is not None:
        return kind, *((name, flatten(item, leaves, is_leaf)) for name, item in fields.items())
    if isinstance(value, set | slice):
        return kind, repr(value)
    if not isinstance(value, Hashable):
        raise TypeError(f"a kernel cannot take an argument of type {kind.__name__}")
    return kind, value


def substitute(
    value: Any, replace: Callable[[Any], Any], is_leaf: Callable[[Any], bool] = is_array
) -> Any:
    """The tree with each tensor replaced, in the order of `flatten`. Parts without one are kept."""
    if type(value) in _PLAIN:
        return value
    if is_leaf(value):
        return replace(value)
    fields = _fields(value) or {}
    new = {name: substitute(item, replace, is_leaf) for name, item in fields.items()}
    if all(new[name] is item for name, item in fields.items()):
        return value
    if isinstance(value, tuple | list):
        return getattr(type(value), "_make", type(value))(new.values())
    result = copy.copy(value)
    for name, item in new.items():
        if isinstance(result, dict):
            result[name] = item
        else:
            object.__setattr__(result, name, item)  # it may be frozen
    return result
