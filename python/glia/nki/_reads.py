"""What a function's bytecode takes from outside it: globals, variables of its closure, and imports.

Each use comes with the attributes and constant subscripts that directly follow it, so that
`cfg.sizes[0]` depends on one item and not on all of `cfg`. Bytecode that is not understood only
ends a path early, which makes the function depend on more.

`is_live` answers a like question about the function's own variables.
"""

import dis
import functools
import re
import types
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

_GLOBALS = {"LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"}
_CELLS = {"LOAD_DEREF", "LOAD_CLASSDEREF", "LOAD_FROM_DICT_OR_DEREF"}
_CONSTANTS = {"LOAD_CONST", "LOAD_SMALL_INT"}
_COPIES = {"COPY", "DUP_TOP", "DUP_TOP_TWO"}
_NO_NEXT = ("JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_ABSOLUTE", "RETURN_", "RAISE_", "RERAISE")

# These lead from a value to others that it does not hold.
_REFLECTIVE = {
    *("__globals__", "__builtins__", "__subclasses__", "__self__", "__loader__", "__spec__"),
    *("gi_frame", "cr_frame", "ag_frame", "tb_frame"),
}


class Step(NamedTuple):
    is_attribute: bool
    key: Any


class Read(NamedTuple):
    scope: str  # "global", "cell" or "import"
    name: str  # of a relative import, with its dots
    path: tuple[Step, ...]
    only_counts: bool = False  # it is the target of `+= constant`, whose result goes nowhere else


def _is_subscript(instruction: dis.Instruction) -> bool:
    name = instruction.opname
    return name == "BINARY_SUBSCR" or (name == "BINARY_OP" and instruction.argrepr == "[]")


def _is_increment(code: Sequence[dis.Instruction]) -> bool:
    return code[0].opname in _CONSTANTS and (
        code[1].opname == "INPLACE_ADD" or (code[1].opname, code[1].argrepr) == ("BINARY_OP", "+=")
    )


def _path(code: Sequence[dis.Instruction], at: int) -> tuple[tuple[Step, ...], bool]:
    """The steps from position `at` on, and whether the last is only counted up."""
    steps: list[Step] = []
    while True:
        first, after = code[at], at + (code[at].opname in _CONSTANTS)
        while code[after].opname in _COPIES:
            after += 1
        if first.opname in _CONSTANTS and _is_subscript(code[after]):
            step, is_copied = Step(False, first.argval), after > at + 1
        elif first.opname not in _CONSTANTS and code[after].opname in ("LOAD_ATTR", "LOAD_METHOD"):
            step, is_copied = Step(True, code[after].argval), after > at
        else:
            return tuple(steps), not steps and _is_increment(code[at : at + 2])
        at = after + 1
        if is_copied:  # the owner stays on the stack, to be assigned to
            counts = _is_increment(code[at : at + 2])
            return (*steps, step) if counts else tuple(steps), counts
        steps.append(step)


def _scan(code: types.CodeType, cells: set[str]) -> Iterator[Read | None]:
    if _REFLECTIVE.intersection((*code.co_names, *(c for c in code.co_consts if type(c) is str))):
        yield None
    instructions = [i for i in dis.get_instructions(code) if i.opname != "EXTENDED_ARG"]
    for at, instruction in enumerate(instructions):
        name = instruction.argval
        # pytest's names for its own helpers only describe an `assert` that has failed.
        if instruction.opname in _GLOBALS and not name.startswith("@py"):
            yield Read("global", name, *_path(instructions, at + 1))
        elif instruction.opname in _CELLS and name in cells:
            yield Read("cell", name, *_path(instructions, at + 1))
        elif instruction.opname == "IMPORT_NAME":
            level, names = (i.argval for i in instructions[at - 2 : at])
            if names is None:
                yield Read("import", name.partition(".")[0], ())
            for each in names or ():
                yield Read("import", "." * level + name, (Step(True, each),))
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _scan(constant, cells.intersection(constant.co_freevars))


@functools.lru_cache(maxsize=4096)
def reads_of(code: types.CodeType) -> tuple[Read, ...] | None:
    """Those of nested functions count. None if the code can reach anything at all."""
    reads = list(_scan(code, set(code.co_freevars)))
    return None if None in reads else tuple(filter(None, reads))


@functools.lru_cache(maxsize=4096)
def is_live(code: types.CodeType, offset: int, name: str) -> bool:
    """Whether, after the instruction at `offset`, a variable may be read before it is assigned."""
    if name in (*code.co_cellvars, *code.co_freevars):
        return True
    instructions = list(dis.get_instructions(code))
    places = {instruction.offset: at for at, instruction in enumerate(instructions)}
    pending = [sum(place <= offset for place in places)]
    seen = {len(instructions)}
    while pending:
        if (at := pending.pop()) in seen:
            continue
        seen.add(at)
        instruction = instructions[at]
        opname, value = instruction.opname, instruction.argval
        if instruction.opcode in dis.haslocal:
            # From Python 3.13, one instruction may do two things, as STORE_FAST_LOAD_FAST does.
            names = value if isinstance(value, tuple) else (value,)
            if name in names:
                if re.findall("LOAD|STORE|DELETE", opname)[names.index(name)] == "LOAD":
                    return True
                continue
        if instruction.opcode in (*dis.hasjrel, *dis.hasjabs):
            pending.append(places[value])
        if not opname.startswith(_NO_NEXT):
            pending.append(at + 1)
    return False
