"""What a kernel's Python can read besides its arguments: globals, closures, and what they hold.

A kept trace serves only while these are as they were. They are found from the names in the kernel's
code, and in the code of the functions that it can reach.
"""

import argparse
import dis
import functools
import sys
import types
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

MAX_VALUES = 20_000  # that are followed; the nearest come first
MAX_ARRAY_BYTES = 1 << 20  # a larger array is known only by its identity

_LIBRARIES = {*sys.stdlib_module_names, "glia", "nki", "neuronxcc", "numpy", "ml_dtypes", "torch"}
_NAMESPACES = (types.SimpleNamespace, argparse.Namespace)
_CALLED_UNNAMED = ("__init__", "__post_init__", "__call__", "__getitem__")
_MISSING = object()

Reader = Callable[[], Any]


@functools.lru_cache(maxsize=4096)
def _names(code: types.CodeType) -> tuple[frozenset[str], frozenset[str]]:
    """The globals that the code reads, and every name in it. Nested functions count."""
    loaded = {i.argval for i in dis.get_instructions(code) if i.opname == "LOAD_GLOBAL"}
    nested = [_names(c) for c in code.co_consts if isinstance(c, types.CodeType)]
    return (
        frozenset(loaded.union(*(names[0] for names in nested))),
        frozenset(code.co_names).union(*(names[1] for names in nested)),
    )


def _is_users(module: Any) -> bool:
    return str(module).partition(".")[0] not in _LIBRARIES


def _contents(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # not assigned yet
        return _MISSING


def _is_same(a: Any, b: Any) -> bool:
    if a is b or type(a) is not type(b):
        return a is b
    if type(a) is tuple:
        return len(a) == len(b) and all(map(_is_same, a, b))
    return isinstance(a, int | float | str) and repr(a) == repr(b)


class Surroundings:
    """Create it before tracing, and call `settle` afterwards."""

    def __init__(self, roots: Iterable[Any]) -> None:
        self._seen: list[tuple[Reader, Any]] = []
        self._values = list(roots)
        self._names = set(_CALLED_UNNAMED)
        self._namespaces: list[tuple[Mapping[str, Any], set[str]]] = []  # and the names watched
        visited: set[int] = set()
        done = 0
        while done < min(len(self._values), MAX_VALUES):
            batch, done = self._values[done:MAX_VALUES], len(self._values)
            for value in batch:
                if id(value) not in visited:
                    visited.add(id(value))
                    self._visit(value)
            for namespace, watched in self._namespaces:
                for name in self._names.intersection(namespace) - watched:
                    watched.add(name)
                    self._watch(functools.partial(namespace.get, name, _MISSING))
        del self._values, self._names, self._namespaces

    def _watch(self, read: Reader) -> None:
        self._seen.append((read, read()))
        self._values.append(self._seen[-1][1])

    def _visit(self, value: Any) -> None:
        kind = type(value)  # isinstance would ask a lazy proxy for its class
        if kind is types.FunctionType and _is_users(value.__globals__.get("__name__")):
            loaded, names = _names(value.__code__)
            self._names |= names
            for name in loaded:
                self._watch(functools.partial(value.__globals__.get, name, _MISSING))
            for cell in value.__closure__ or ():
                self._watch(functools.partial(_contents, cell))
            self._values += value.__defaults__, value.__kwdefaults__
        elif issubclass(kind, tuple):
            self._values += value[:MAX_VALUES]
        elif issubclass(kind, list | set):
            self._watch(lambda: tuple(value))
        elif issubclass(kind, dict):
            self._watch(value.__len__)
            for key in list(value)[:MAX_VALUES]:
                self._watch(functools.partial(value.get, key, _MISSING))
        elif kind is np.ndarray and value.nbytes <= MAX_ARRAY_BYTES:
            self._watch(lambda: hash(value.tobytes()))
        elif kind is functools.partial:
            self._values += value.func, value.args, value.keywords
        elif kind is types.MethodType:
            self._values += value.__func__, value.__self__
        elif kind in (property, classmethod, staticmethod):
            self._values.append(value.fget if kind is property else value.__func__)
        else:
            self._visit_attributes(value, kind)

    def _visit_attributes(self, value: Any, kind: type) -> None:
        if issubclass(kind, types.ModuleType):
            if _is_users(value.__name__):
                self._namespaces.append((vars(value), set()))
        elif issubclass(kind, type):
            if _is_users(value.__module__):
                self._namespaces.append((vars(value), set()))
                self._values += value.__bases__
        elif kind.__dictoffset__:
            fields = vars(value)
            self._values += kind, fields.get("__wrapped__")  # as in a kernel called by this one
            if kind in _NAMESPACES or _is_users(kind.__module__):
                self._namespaces.append((fields, set()))
                self._watch(fields.__len__)  # a new field may hide one of the class

    def settle(self) -> None:
        """Forgets what tracing itself has changed, such as a counter or a log."""
        self._seen = [(read, value) for read, value in self._seen if _is_same(read(), value)]

    def are_unchanged(self) -> bool:
        return all(_is_same(read(), value) for read, value in self._seen)
