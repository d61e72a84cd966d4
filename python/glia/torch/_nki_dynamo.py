"""Dynamo does not look inside a kernel, so this tells it what the kernel's Python depends on."""

import functools
import itertools
import types
from collections.abc import Callable, Iterator
from typing import Any

from torch._dynamo.exc import Unsupported
from torch._dynamo.guards import install_guard
from torch._dynamo.source import GlobalStateSource
from torch._dynamo.symbolic_convert import InstructionTranslator

from glia.nki import _program
from glia.nki._dependencies import Dependencies


def _translator() -> Any:
    """Dynamo's, while it is compiling."""
    try:
        return InstructionTranslator.current_tx()
    except AttributeError:
        return None


@functools.cache
def _guard_maker(holds: Callable[[], bool], text: str) -> Callable[[Any, Any], None]:
    """Dynamo tells guards apart by this function, and a call is traced several times."""

    def nki_kernel(builder: Any, guard: Any) -> None:
        builder.add_python_lambda_leaf_guard_to_root(["holds()"], [text], {"holds": holds})

    return nki_kernel


def guard(holds: Callable[[], bool], text: str) -> None:
    """The graph being compiled runs only while `holds`."""
    if _translator() is not None:
        install_guard(GlobalStateSource().make_guard(_guard_maker(holds, text)))


def _put_off(output: Any) -> Iterator[tuple[Any, str | None]]:
    """What the function has changed so far, as owners and names. Its graph changes them last."""
    effects = output.side_effects
    yield from ((output.root_tx.f_globals, name) for name in output.root_tx.symbolic_globals)
    for owner in effects.keepalive:
        variable = effects.id_to_variable.get(id(owner))
        if variable is None or not effects.is_modified(variable):
            continue
        names = effects.store_attr_mutations.get(variable)
        if not names or isinstance(owner, types.CellType | dict | list):
            yield owner, None
        for name in names or ():
            yield from ((owner, name), (getattr(owner, "__dict__", None), name))
    for node in output.root_tracer.graph.find_nodes(op="placeholder"):
        argument = node.meta.get("grapharg")
        if argument is None or argument.fake_tensor is None or not argument.is_tensor:
            continue
        real, fake = argument.example, argument.fake_tensor
        if real.is_inference() or fake.is_inference() or fake._version != real._version:
            yield real, None  # an inference tensor has no version to tell by


def keep_order(launch: _program.Launch, arguments: Any) -> None:
    """Breaks the graph before a kernel that would miss a change which Dynamo has put off."""
    translator = _translator()
    if translator is None or translator.output.should_exit:
        return
    output = translator.output
    if not (changes := list(_put_off(output))):
        return
    reads = Dependencies(launch.function, arguments, _program.is_argument, complete=True)
    may_use_globals = output.root_tx.symbolic_globals and not reads.are_watched
    if may_use_globals or any(itertools.starmap(reads.include, changes)):
        raise Unsupported(
            f"the NKI kernel {launch.name} reads Python state or a tensor that the compiled"
            " function has changed before it: pass the value as an argument"
        )
