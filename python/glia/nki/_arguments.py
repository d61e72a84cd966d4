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
_CONTAINERS = (tuple, list, dict)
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


def slots_of(kind: type) -> list[str]:
    return [
        name
        for base in kind.__mro__
        if "__slots__" in vars(base)
        for name, member in vars(base).items()
        if type(member) is types.MemberDescriptorType
    ]


def fields_of(value: Any) -> dict[Any, Any] | None:
    """What a container or an object holds, by index or by name."""
    if isinstance(value, tuple | list):
        return dict(enumerate(value))
    if isinstance(value, dict):
        return value
    if isinstance(value, _OPAQUE) or callable(value):
        return None
    held = {name: getattr(value, name) for name in slots_of(type(value)) if hasattr(value, name)}
    return {**held, **vars(value)} if hasattr(value, "__dict__") else held or None


def has_other_fields(value: Any) -> bool:
    """Whether it is a container, a number or a string that has attributes too, which no key has."""
    if type(value) in _CONTAINERS or not isinstance(value, (*_CONTAINERS, int, float, str)):
        return False
    return bool(getattr(value, "__dict__", None) or slots_of(type(value)))


def flatten(value: Any, leaves: list[Any], is_leaf: Callable[[Any], bool] = is_array) -> Hashable:
    """Appends the tensors to `leaves`, and returns a key for the rest."""
    kind: Any = type(value)
    if kind in _PLAIN:
        return kind, value
    if is_leaf(value):
        leaves.append(value)
        return None
    if isinstance(value, enum.Enum):
        return kind, value
    if has_other_fields(value):
        kind = kind, "with attributes"
    if isinstance(value, float):
        return kind, value.hex()  # which tells -0.0 from 0.0, and finds NaN again
    if isinstance(value, np.generic):
        return kind, value.tobytes()
    if isinstance(value, int | str):  # of a subclass, whose value is no field
        return kind, value
    fields = fields_of(value)
    if fields is not None:
        return kind, *((name, flatten(item, leaves, is_leaf)) for name, item in fields.items())
    if isinstance(value, set | slice):
        return kind, repr(value)
    if not isinstance(value, Hashable):
        raise TypeError(f"a kernel cannot take an argument of type {type(value).__name__}")
    # A class's own `==` may leave out what a kernel reads.
    has_own_test = isinstance(type(value).__eq__, types.FunctionType)
    return kind, value, id(value) if has_own_test else None


def substitute(
    value: Any, replace: Callable[[Any], Any], is_leaf: Callable[[Any], bool] = is_array
) -> Any:
    """The tree with each tensor replaced, in the order of `flatten`. Parts without one are kept."""
    if type(value) in _PLAIN:
        return value
    if is_leaf(value):
        return replace(value)
    fields = fields_of(value) or {}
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
