"""What a trace depends on: all that a kernel's Python can read besides its arguments' values.

A trace is reused only while all of this is as it was before tracing. The walk that collects it
starts at the kernel, and follows its globals, closure, defaults and imports into everything that
they hold. Each value must be of a kind whose whole state can be compared, or be pure (_pure.py).
One value of any other kind, such as a file, a clock or a torch tensor, means that no trace is kept.
"""

import collections
import enum
import functools
import gc
import importlib.util
import inspect
import logging
import operator
import os
import re
import sys
import types
import typing
import weakref
from collections.abc import Callable, Hashable, Iterable
from typing import Any

import numpy as np

from glia.nki import _arguments, _language, _pure
from glia.nki._reads import Read, Step, reads_of

MAX_VALUES = 50_000
MAX_ARRAY_BYTES = 1 << 20  # comparing more at each call would cost as much as tracing

Reader = Callable[[], Any]

_MISSING = object()
_IMMUTABLE = {
    *(type(None), type(...), type(NotImplemented), object, bool, int, float, complex, str, bytes),
    *(range, re.Pattern, types.CodeType, type(collections.namedtuple("Pair", "a").a)),  # type: ignore[attr-defined]
}
_IMMUTABLE_NAMES = {("torch", "dtype"), ("torch", "device"), ("functools", "_lru_list_elem")}
_METHODS_IN_C = (
    types.MethodDescriptorType,
    types.ClassMethodDescriptorType,
    types.WrapperDescriptorType,
    types.GetSetDescriptorType,
    types.MemberDescriptorType,
)
# Python's own records in a module, a class or an object, which hold nothing that its code does not.
_BOOKKEEPING = {
    *("__dict__", "__weakref__", "__slotnames__", "_abc_impl", "__dataclass_fields__"),
    *("__annotations__", "__annotate__", "__annotate_func__", "__annotations_cache__"),
    *("__builtins__", "__loader__", "__spec__"),
}
# Methods that give back nothing of their object.
_WRITE_ONLY_METHODS = {
    list: ("append", "extend"),
    set: ("add",),
    collections.deque: ("append",),
    logging.Logger: ("debug", "info", "warning", "error", "critical"),
}


def _nothing(value: Any) -> tuple[Any, ...]:
    return ()


# What an instance holds apart from its attributes, for each class written in C that is understood.
_CONTENTS: dict[type, Callable[[Any], tuple[Any, ...]]] = {
    **dict.fromkeys((object, int, float, complex, str, bytes, types.SimpleNamespace), _nothing),
    **{
        kind: lambda value, kind=kind: tuple(kind.__iter__(value))
        for kind in (tuple, list, set, frozenset, collections.deque, collections.OrderedDict)
    },
    dict: lambda value: (*dict.keys(value), *dict.values(value)),
    collections.defaultdict: lambda value: (value.default_factory,),
    types.MappingProxyType: lambda value: tuple(gc.get_referents(value)),
    functools._lru_cache_wrapper: lambda value: tuple(gc.get_referents(value)),
    slice: operator.attrgetter("start", "stop", "step"),
    functools.partial: operator.attrgetter("func", "args", "keywords"),
    types.MethodType: operator.attrgetter("__func__", "__self__"),
    property: operator.attrgetter("fget", "fset", "fdel"),
    classmethod: lambda value: (value.__func__,),
    staticmethod: lambda value: (value.__func__,),
}
# Of those, the ones whose contents are in a call's key.
_IN_KEYS = {object, int, float, str, tuple, list, dict, collections.OrderedDict}
_IN_KEYS.add(types.SimpleNamespace)


def _bases_in_c(kind: type) -> list[type]:
    is_heap, is_immutable = 1 << 9, 1 << 8
    return [
        base
        for base in kind.__mro__
        if base.__flags__ & (is_heap | is_immutable) != is_heap
        or type(vars(base).get("__new__")) is types.BuiltinFunctionType
    ]


def _fields(owner: Any) -> tuple[Any, ...]:
    """The names and values of its attributes."""
    fields = vars(owner).copy()
    for name in _BOOKKEEPING.intersection(fields):
        del fields[name]
    return *fields, *fields.values()


def _cell(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # not assigned yet
        return _MISSING


def _is_same(a: Any, b: Any) -> bool:
    if a is b or type(a) is not type(b):
        return a is b
    if type(a) is tuple:
        return len(a) == len(b) and (all(map(operator.is_, a, b)) or all(map(_is_same, a, b)))
    return repr(a) == repr(b) if type(a) is float else type(a) in (int, str, bytes) and a == b


def _is_stored(owner: Any, name: str) -> bool:
    """Whether getting the attribute runs no code."""
    kind = type(owner)
    if type(inspect.getattr_static(kind, "__getattribute__")) is not types.WrapperDescriptorType:
        return False
    if not {type, types.ModuleType, types.FunctionType, *_CONTENTS}.issuperset(_bases_in_c(kind)):
        return False
    found = inspect.getattr_static(owner, name, _MISSING)
    if issubclass(kind, type):
        is_bound = type(found) not in (types.FunctionType, staticmethod)
    else:
        is_bound = found is inspect.getattr_static(kind, name, _MISSING)
        is_bound &= type(found) is not types.MemberDescriptorType
    return found is not _MISSING and not (is_bound and hasattr(type(found), "__get__"))


class Dependencies:
    """Create it before tracing. `call` is a pair of args and kwargs.

    The walk ends at the first value that cannot be watched, unless it must be `complete`.
    """

    def __init__(
        self, function: Any, call: Any, is_tensor: Callable[[Any], bool], complete: bool = False
    ) -> None:
        self.are_watched = True
        self.need_identity = False  # it has objects of an argument's class, which has no `==`
        self._readers: list[Reader] = []
        self._values: list[Any] = []
        self._reached: set[tuple[int, Hashable]] = set()  # an object, and a part of it or None
        self._pending = [function]
        self._is_tensor = is_tensor
        self._argument_types: set[type] = set()
        self._own_instances: set[int] = (
            set()
        )  # objects of those types that the kernel has of its own
        _arguments.flatten(call, [], lambda value: is_tensor(value) or self._note_argument(value))
        for count, value in enumerate(self._pending):  # which grows, and keeps the ids in use
            self.are_watched &= count < MAX_VALUES
            if count >= MAX_VALUES or not (self.are_watched or complete):
                break
            if self._is_new(value, None):
                self._visit(value)
        del self._pending
        self._given = self._identities(call)

    def are_unchanged(self) -> bool:
        for read, before in zip(self._readers, self._values, strict=True):
            if (now := read()) is not before and not _is_same(now, before):
                return False
        return self.are_watched

    def hold_for(self, call: Any) -> bool:
        """Whether the trace can be reused for a call with the same key.

        A key compares objects by their fields, but the kernel may also compare them with `is`.
        """
        return self._identities(call) == self._given and self.are_unchanged()

    def _identities(self, call: Any) -> list[int | None]:
        found: list[int | None] = []

        def note(value: Any) -> bool:
            found.append(id(value) if id(value) in self._own_instances else None)
            return self._is_tensor(value)

        if self._own_instances:
            _arguments.flatten(call, [], note)
        return found

    def include(self, owner: Any, name: str | None = None) -> bool:
        """Whether the kernel may read that attribute or global; or with no name, any part."""
        if name is None:
            return any(identity == id(owner) for identity, _ in self._reached)
        return not self._reached.isdisjoint([(id(owner), None), (id(owner), name)])

    def _is_new(self, owner: Any, part: Hashable) -> bool:
        count = len(self._reached)
        self._reached.add((id(owner), part))
        return len(self._reached) > count

    def _watch(self, owner: Any, part: Hashable, read: Reader) -> Any:
        """`part` is a name, a key in a tuple, or a number for each side of the whole."""
        value = read()
        if self._is_new(owner, part):
            self._readers.append(read)
            self._values.append(value)
        return value

    def _add(self, values: Iterable[Any]) -> None:
        self._pending += (value for value in values if type(value) not in _IMMUTABLE)

    def _note_argument(self, value: Any) -> bool:
        """The call's key has the fields of most arguments. The others are watched like globals."""
        is_number = isinstance(value, int | float | str | np.generic)
        if isinstance(value, enum.Enum) or not (
            is_number or _arguments.fields_of(value) is not None
        ):
            self._add([value])
            return False
        if type(value) not in _CONTENTS:
            self._argument_types.add(type(value))
        self._add([type(value), *(value if isinstance(value, dict) else ())])
        self.are_watched &= isinstance(value, np.generic) or (
            _IN_KEYS.issuperset(_bases_in_c(type(value))) and not _arguments.has_other_fields(value)
        )
        return False

    # ---- Paths from a function's code ----

    def _visit_function(self, function: types.FunctionType) -> None:
        module = str(function.__globals__.get("__name__"))
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        if _pure.is_pure_module(module):  # it may wrap a function of the user's
            self._add(map(_cell, cells.values()))
            return
        if function is os.getenv:
            self._follow(os, [Step(True, "environ")])
            return
        reads = None if _pure.is_library(module) else reads_of(function.__code__)
        if reads is None:
            self.are_watched &= _pure.is_pure(function)
            return
        alive: Any = weakref.ref(function)  # a kernel's traces must not keep it
        parts = operator.attrgetter("__code__", "__defaults__", "__kwdefaults__")
        self._add(self._watch(function, 0, lambda: parts(alive())))
        self._add(self._watch(function, 1, lambda: _fields(alive())))
        for read in reads:
            self._read(function, cells, read)

    def _read(self, function: Any, cells: dict[str, types.CellType], read: Read) -> None:
        name = read.name
        if read.scope == "cell":
            owner: Any = cells[name]
            reader: Reader = functools.partial(_cell, owner)
        else:
            owner = function.__globals__
            if read.scope == "import":
                package = owner.get("__package__")
                name = importlib.util.resolve_name(name, package) if package else name
                owner = sys.modules
            elif name not in owner:
                self._watch(owner, name, functools.partial(owner.get, name, _MISSING))
                owner = function.__builtins__
            reader = functools.partial(owner.get, name, _MISSING)
        if not (read.only_counts and not read.path and type(reader()) is int):
            self._follow(self._watch(owner, name, reader), read.path, read.only_counts)

    def _follow(self, value: Any, path: Iterable[Step], only_counts: bool = False) -> None:
        """Watches each step while it only looks something up, and then all that is left."""
        steps = list(path)
        for count, (is_attribute, key) in enumerate(steps, 1):
            kind = type(value)
            if is_attribute and key in _WRITE_ONLY_METHODS.get(kind, ()):
                return
            if is_attribute and _is_stored(value, key):
                reader: Reader = functools.partial(getattr, value, key, _MISSING)
            elif not is_attribute and kind is dict and type(key) in (int, str):
                reader = functools.partial(value.get, key, _MISSING)
            elif not is_attribute and kind in (list, tuple) and type(key) is int:
                reader = functools.partial(_item, value, key)
            else:
                break
            if only_counts and count == len(steps) and type(reader()) is int:
                return
            value = self._watch(value, key if is_attribute else (key,), reader)
        self._add([value])

    # ---- Whole values ----

    def _visit(self, value: Any) -> None:
        kind = type(value)  # isinstance would ask a lazy proxy for its class
        if kind is types.FunctionType:
            self._visit_function(value)
        elif issubclass(kind, type):
            self._visit_class(value)
        elif kind is types.ModuleType:
            if _pure.is_library(value.__name__) or _pure.is_pure_module(value.__name__):
                self.are_watched &= _pure.is_pure_module(value.__name__)
            else:
                self._add(self._watch(value, 0, functools.partial(_fields, value)))
        elif kind in (types.BuiltinFunctionType, types.MethodWrapperType):
            if value.__self__ is None or type(value.__self__) is types.ModuleType:
                self.are_watched &= _pure.is_pure(value)
            else:
                self._add([value.__self__])
        elif kind in _METHODS_IN_C:
            is_slot = kind is types.MemberDescriptorType and "__slots__" in vars(value.__objclass__)
            self.are_watched &= is_slot or _pure.is_pure(value.__objclass__)
        elif value is os.environ:
            self._watch(value, 0, lambda: _CONTENTS[dict](vars(value)["_data"]))
        elif kind is np.ndarray:
            self._visit_array(value)
        elif kind.__module__ == "typing" or kind in (types.GenericAlias, types.UnionType):
            self._add([typing.get_origin(value), *typing.get_args(value)])
        elif kind is functools.cached_property:
            self._add([value.func])
        elif not _is_constant(value):
            self._visit_instance(value, kind)

    def _visit_class(self, kind: type) -> None:
        if _pure.is_pure(kind):
            return
        module = str(kind.__module__)
        if kind in _bases_in_c(kind) or (
            _pure.is_library(module) and not _pure.is_pure_module(module)
        ):
            self.are_watched = False
            return
        if issubclass(kind, _language.NKIObject):
            _language.give_fields_defaults(kind)  # or the first trace would change the class
        self._add(self._watch(kind, 0, lambda: (type(kind), *kind.__bases__, *_fields(kind))))

    def _visit_array(self, array: Any) -> None:
        if array.nbytes > MAX_ARRAY_BYTES or array.dtype.hasobject:
            self.are_watched = False
            return
        self._watch(array, 0, lambda: (array.shape, array.strides, array.dtype, array.tobytes()))
        self._add([array.base])

    def _visit_instance(self, value: Any, kind: type) -> None:
        if kind in self._argument_types:
            self._own_instances.add(id(value))
            self.need_identity |= inspect.getattr_static(kind, "__eq__") is object.__eq__
        bases = _bases_in_c(kind)
        self.are_watched &= all(base in _CONTENTS for base in bases)
        readers = [
            _CONTENTS[base] for base in bases if _CONTENTS.get(base, _nothing) is not _nothing
        ]
        if kind.__dictoffset__:
            readers.append(_fields)
        if _arguments.slots_of(kind):
            readers.append(_slots)
        if kind not in bases:
            readers.append(lambda value: (type(value),))
        for number, read in enumerate(readers):
            reader = functools.partial(read, value)
            self._add(reader() if kind is tuple else self._watch(value, number, reader))


def _item(sequence: list[Any], index: int) -> Any:
    return sequence[index] if -len(sequence) <= index < len(sequence) else _MISSING


def _slots(value: Any) -> tuple[Any, ...]:
    return tuple(getattr(value, name, _MISSING) for name in _arguments.slots_of(type(value)))


def _is_constant(value: Any) -> bool:
    """For what is neither a class nor an ordinary function."""
    kind = type(value)
    if issubclass(kind, np.generic | np.dtype):
        return not issubclass(kind, np.void)  # which may be a view of an array
    if kind.__module__ == "numpy" and callable(value):
        return _pure.is_pure(value)
    return kind is np.finfo or (kind.__module__, kind.__name__) in _IMMUTABLE_NAMES
