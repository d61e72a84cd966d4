"""Write python/glia/_binding.py: the private API as typed ctypes declarations.

libclang reads the headers of src/api/ that export something, and the shim's exports.h. Every
exported function of those and of the headers that they include is bound, with every struct, union,
function pointer, enumerator and integer macro, each under its C name.
"""

import keyword
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from clang.cindex import Cursor, CursorKind, Diagnostic, Index, TranslationUnit, Type, TypeKind

ROOT = Path(__file__).resolve().parents[1]
PATH = ROOT / "python/glia/_binding.py"
SHIM_HEADER = ROOT / "python/glia/torch/shim/exports.h"
FLAGS = ["-std=gnu11", "-D_GNU_SOURCE", f"-I{ROOT / 'include'}", f"-I{ROOT / 'src'}"]

OPENING = '''\
"""The private API of libglia and of the shim. `make binding` writes this from their headers.

Where C takes a pointer, pass the ctypes object itself, without `byref`, so that mypy can check it.
"""

# ruff: noqa
# fmt: off
from __future__ import annotations

import ctypes as c
from typing import TYPE_CHECKING, Any, Final

if TYPE_CHECKING:
    from collections.abc import Callable
    from ctypes import _CData, _Pointer as Pointer
    from typing import Generic, ParamSpec, Protocol, TypeAlias, TypeVar

    _P = ParamSpec("_P")
    _R = TypeVar("_R")
    _T = TypeVar("_T", bound=_CData)
    Bytes: TypeAlias = bytes  # which a field may be called
    Ref: TypeAlias = _T | Pointer[_T] | c.Array[_T] | None
    Address: TypeAlias = int | _CData | None

    class _Type(type):
        def __mul__(cls, length: int) -> Any: ...

    # Without ctypes' own __getattr__, so that a misspelt field is an error.
    class _Struct(_CData, metaclass=_Type):
        _fields_: Any
        _anonymous_: Any
        def __init__(self, *args: Any, **kwargs: Any) -> None: ...

    class _Union(_Struct): ...

    class _Callback(_CData, Generic[_P, _R], metaclass=_Type):
        def __init__(self, function: Callable[_P, _R] = ...) -> None: ...
        def __call__(self, *args: _P.args, **kwargs: _P.kwargs) -> _R: ...
else:
    _Struct, _Union = c.Structure, c.Union
'''

# These typedefs keep their names, since what they stand for depends on the platform.
_FIXED_WIDTHS = {
    **{f"{u}int{n}_t": f"{u}int{n}" for u in ("", "u") for n in (8, 16, 32, 64)},
    **dict.fromkeys(("size_t", "uintptr_t"), "size_t"),
    **dict.fromkeys(("ssize_t", "intptr_t", "ptrdiff_t"), "ssize_t"),
}
_INTEGERS = {
    TypeKind.SCHAR: "byte",
    TypeKind.UCHAR: "ubyte",
    TypeKind.SHORT: "short",
    TypeKind.USHORT: "ushort",
    TypeKind.INT: "int",
    TypeKind.UINT: "uint",
    TypeKind.LONG: "long",
    TypeKind.ULONG: "ulong",
    TypeKind.LONGLONG: "longlong",
    TypeKind.ULONGLONG: "ulonglong",
}
_REALS = {TypeKind.FLOAT: "float", TypeKind.DOUBLE: "double", TypeKind.LONGDOUBLE: "longdouble"}
_CHARS = (TypeKind.CHAR_S, TypeKind.CHAR_U)
_ARRAYS = (TypeKind.CONSTANTARRAY, TypeKind.INCOMPLETEARRAY)
_RECORDS = (CursorKind.STRUCT_DECL, CursorKind.UNION_DECL)


class Spelling(NamedTuple):
    """A C type in Python."""

    ctype: str  # the expression that makes it
    instance: str  # the annotation of an object of it
    value: str  # of what ctypes gives for it, as a result or a field
    argument: str  # of what ctypes takes for it


def _simple(name: str, value: str, argument: str = "") -> Spelling:
    return Spelling(f"c.c_{name}", f"c.c_{name}", value, argument or value)


def _named(name: str) -> Spelling:
    return Spelling(name, name, name, name)


def _identifier(name: str) -> str:
    return name + "_" * (keyword.iskeyword(name) or name == "self")


def _is_nameless(declaration: Cursor) -> bool:
    return not declaration.spelling.isidentifier()


class Module:
    """The declarations of a translation unit, in the order in which Python needs them."""

    def __init__(self, source: str) -> None:
        self.constants: dict[str, int] = {}
        self.classes: dict[str, list[str]] = {}
        self.definitions: list[
            str
        ] = []  # of fields and callbacks; each follows those that it holds
        self.signatures: list[str] = []
        self.methods: dict[str, list[str]] = {"Library": [], "Shim": []}
        self.c_names: dict[str, str] = {}  # of the complete records that C can name, by class
        self._names: dict[int, str] = {}  # of records, by their cursors' hashes
        self._defined: set[str] = set()

        ours = [each for each in _parse(source).cursor.get_children() if _is_ours(each)]
        for each in ours:
            if each.kind == CursorKind.TYPEDEF_DECL:
                self._name_typedef(each)
        for each in ours:
            self._add_enumerators(each)
            if each.kind in _RECORDS or each.kind == CursorKind.TYPEDEF_DECL:
                self._add_type(each)
            elif each.kind == CursorKind.FUNCTION_DECL and _is_exported(each):
                is_shims = Path(each.location.file.name) == SHIM_HEADER
                self._add_function(each, "Shim" if is_shims else "Library")
        macros = [each.spelling for each in ours if each.kind == CursorKind.MACRO_DEFINITION]
        self.constants |= _integer_macros(source, macros)

    def _name_typedef(self, typedef: Cursor) -> None:
        """A struct goes by its first typedef's name."""
        target = typedef.underlying_typedef_type.get_canonical()
        if target.kind == TypeKind.RECORD:
            name = self._names.setdefault(target.get_declaration().canonical.hash, typedef.spelling)
            if target.get_size() >= 0:
                self.c_names[name] = name

    def _add_enumerators(self, declaration: Cursor) -> None:
        if declaration.kind == CursorKind.ENUM_CONSTANT_DECL:
            self.constants[declaration.spelling] = declaration.enum_value
        elif declaration.kind != CursorKind.FUNCTION_DECL:
            for child in declaration.get_children():
                self._add_enumerators(child)

    def _add_type(self, declaration: Cursor) -> None:
        kind = declaration.type.get_canonical().kind
        if kind in (TypeKind.RECORD, TypeKind.POINTER) and not _is_nameless(declaration):
            self._spell(declaration.type, declaration.spelling)

    def _add_function(self, function: Cursor, protocol: str) -> None:
        name, parameters = function.spelling, list(function.get_arguments())
        if function.type.kind != TypeKind.FUNCTIONPROTO or function.type.is_function_variadic():
            raise ValueError(f"{name} has no fixed list of parameters, so it cannot be typed")
        result = self._spell(function.result_type, f"{name}_result")
        labels = [_identifier(each.spelling or f"_{i}") for i, each in enumerate(parameters)]
        types = [
            self._spell_parameter(each.type, f"{name}_{label}")
            for each, label in zip(parameters, labels, strict=True)
        ]
        self.signatures.append(f'"{name}": [{", ".join(t.ctype for t in [result, *types])}],')
        typed = [f"{label}: {each.argument}" for label, each in zip(labels, types, strict=True)]
        head = ", ".join(["self", *typed, "/"])
        self.methods[protocol].append(f"def {name}({head}) -> {result.value}: ...")

    def _spell(self, type_: Type, place: str) -> Spelling:
        """`place` says where the type is used, and names it if it has no name of its own."""
        kind = type_.kind
        if kind == TypeKind.ELABORATED:
            return self._spell(type_.get_named_type(), place)
        if kind == TypeKind.TYPEDEF:
            typedef = type_.get_declaration()
            if typedef.spelling in _FIXED_WIDTHS:
                return _simple(_FIXED_WIDTHS[typedef.spelling], "int")
            return self._spell(typedef.underlying_typedef_type, typedef.spelling)
        if kind == TypeKind.VOID:
            return _named("None")
        if kind == TypeKind.BOOL:
            return _simple("bool", "bool")
        if kind in _CHARS:
            return _simple("char", "Bytes")
        if kind in _INTEGERS:
            return _simple(_INTEGERS[kind], "int")
        if kind in _REALS:
            return _simple(_REALS[kind], "float")
        if kind == TypeKind.ENUM:
            return self._spell(type_.get_declaration().enum_type, place)
        if kind == TypeKind.RECORD:
            return _named(self._define_record(type_.get_declaration(), place))
        if kind == TypeKind.POINTER:
            return self._spell_pointer(type_.get_pointee(), place)
        if kind == TypeKind.FUNCTIONPROTO:
            return _named(self._define_callback(type_, place))
        if kind in _ARRAYS:
            item = self._spell(type_.get_array_element_type(), place)
            instance = f"c.Array[{item.instance}]"
            value = "Bytes" if item.ctype == "c.c_char" else instance
            return Spelling(f"{item.ctype} * {max(type_.get_array_size(), 0)}", instance, value, "")
        raise ValueError(f"{place} has the type {type_.spelling}, which ctypes lacks")

    def _spell_parameter(self, type_: Type, place: str) -> Spelling:
        if type_.get_canonical().kind in _ARRAYS:  # which C passes as a pointer
            array = type_ if type_.kind in _ARRAYS else type_.get_canonical()
            return self._spell_pointer(array.get_array_element_type(), place)
        return self._spell(type_, place)

    def _spell_pointer(self, pointee: Type, place: str) -> Spelling:
        target = pointee.get_canonical()
        if target.kind == TypeKind.VOID:
            is_read = target.is_const_qualified()
            return _simple("void_p", "int | None", "Address | Bytes" if is_read else "Address")
        if target.kind in _CHARS and target.is_const_qualified():
            return _simple("char_p", "Bytes | None")
        if target.kind == TypeKind.FUNCTIONPROTO:
            return self._spell(pointee, place)
        # A pointer does not need its struct's fields, which may hold that very pointer.
        if target.kind == TypeKind.RECORD and not _is_nameless(target.get_declaration()):
            item = _named(self._declare_record(target.get_declaration(), place))
        else:
            item = self._spell(pointee, place)
        instance = f"Pointer[{item.instance}]"
        return Spelling(f"c.POINTER({item.ctype})", instance, instance, f"Ref[{item.instance}]")

    def _declare_record(self, record: Cursor, place: str) -> str:
        tag = place if _is_nameless(record) else record.spelling
        name = self._names.setdefault(record.canonical.hash, tag)
        word = "union" if record.kind == CursorKind.UNION_DECL else "struct"
        self.classes.setdefault(name, [f"class {name}(_{word.title()}):"])
        if record.type.get_size() >= 0 and not _is_nameless(record):
            self.c_names.setdefault(name, f"{word} {name}")
        return name

    def _define_record(self, record: Cursor, place: str) -> str:
        name = self._declare_record(record, place)
        if name in self._defined or record.type.get_size() < 0:
            return name
        self._defined.add(name)
        fields, anonymous = [], []
        for i, field in enumerate(record.type.get_fields()):
            label = f"_{i}" if _is_nameless(field) else _identifier(field.spelling)
            spelling = self._spell(field.type, f"{name.removesuffix('_t')}_{label.lstrip('_')}")
            bits = f", {field.get_bitfield_width()}" if field.is_bitfield() else ""
            fields.append(f'("{label}", {spelling.ctype}{bits})')
            if not _is_nameless(field):
                self.classes[name].append(f"    {label}: {spelling.value}")
            elif not bits:  # its members count as the outer record's
                anonymous.append(label)
                self.classes[name] += self.classes[spelling.ctype][1:]
        if anonymous:
            self.definitions.append(f"{name}._anonymous_ = {anonymous}")
        self.definitions.append(f"{name}._fields_ = [{', '.join(fields)}]")
        return name

    def _define_callback(self, function: Type, name: str) -> str:
        if name not in self._defined:
            self._defined.add(name)
            result = self._spell(function.get_result(), f"{name}_result")
            types = [
                self._spell_parameter(each, f"{name}_{i}")
                for i, each in enumerate(function.argument_types())
            ]
            values = ", ".join(each.value for each in types)
            self.definitions += [
                "if TYPE_CHECKING:",
                f"    class {name}(_Callback[[{values}], {result.value}]): ...",
                "else:",
                f"    {name} = c.CFUNCTYPE({', '.join(t.ctype for t in [result, *types])})",
            ]
        return name

    def _lines(self) -> Iterator[str]:
        yield OPENING
        yield from (f"{name}: Final = {value}" for name, value in self.constants.items())
        for lines in self.classes.values():
            yield from ["", *lines] if lines[1:] else ["", f"{lines[0]} ..."]
        yield from ["", *self.definitions]
        yield "\n# The type of each function's result, and then those of its parameters."
        yield "SIGNATURES: Final[dict[str, list[Any]]] = {"
        yield from (f"    {line}" for line in self.signatures)
        yield "}\n\nif TYPE_CHECKING:"
        for protocol, methods in self.methods.items():
            yield f"    class {protocol}(Protocol):"
            yield from (f"        {line}" for line in methods or ["..."])

    def text(self) -> str:
        return "\n".join(self._lines()) + "\n"


def _try_parsing(source: str) -> TranslationUnit:
    # libclang's wheel has no stddef.h or its kin, so the C compiler's serve.
    builtin = subprocess.check_output(["cc", "-print-file-name=include"], text=True).strip()
    return Index.create().parse(
        "binding.c",
        [*FLAGS, "-isystem", builtin, "-ferror-limit=0"],
        unsaved_files=[("binding.c", source)],
        options=TranslationUnit.PARSE_DETAILED_PROCESSING_RECORD
        | TranslationUnit.PARSE_SKIP_FUNCTION_BODIES,
    )


def _errors(unit: TranslationUnit) -> list[Diagnostic]:
    return [each for each in unit.diagnostics if each.severity >= Diagnostic.Error]


def _parse(source: str) -> TranslationUnit:
    unit = _try_parsing(source)
    if errors := _errors(unit):
        raise ValueError("\n".join(map(str, errors)))
    return unit


def _is_ours(declaration: Cursor) -> bool:
    return declaration.location.file is not None and not declaration.location.is_in_system_header


def _is_exported(function: Cursor) -> bool:
    return any(each.kind == CursorKind.VISIBILITY_ATTR for each in function.get_children())


def _integer_macros(source: str, names: list[str]) -> dict[str, int]:
    """Has clang work each macro out as an enumerator. Those that it refuses are no integers."""
    values = {}
    probes = "".join(f"enum : long long {{ probe_{name} = ({name}) }};\n" for name in names)
    unit = _try_parsing(source + probes)
    refused = {each.location.line for each in _errors(unit)}
    for each in unit.cursor.get_children():
        if each.kind == CursorKind.ENUM_DECL and each.location.line not in refused:
            for probe in each.get_children():
                if probe.spelling.startswith("probe_"):
                    values[probe.spelling.removeprefix("probe_")] = probe.enum_value
    return values


def includes() -> str:
    """C source that includes every header which is bound."""
    api = sorted((ROOT / "src/api").glob("*.h"))
    headers = [path for path in api if re.search("^GLIA_API ", path.read_text(), re.MULTILINE)]
    return "".join(f'#include "{path}"\n' for path in [*headers, SHIM_HEADER])


if __name__ == "__main__":
    PATH.write_text(Module(includes()).text())
