"""Watches `torch.compile`.

A graph's nodes run one by one instead of as a capture, so that each is seen, with the line that it
was traced from. The queue fuses them all the same.
"""

import itertools
import re
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import fx
from torch._dynamo.symbolic_convert import InstructionTranslator
from torch._dynamo.utils import get_metrics_context

from glia import _binding, _stack
from glia.check import _journal

_TRACED_LINE = re.compile(r'^\s*File "(.*)", line (\d+)', re.MULTILINE)

_identities = itertools.count()


def _translator() -> Any:
    """Dynamo's, while it is compiling; a backward graph is lowered later."""
    try:
        return InstructionTranslator.current_tx()
    except AttributeError:
        return None


def _caller() -> _journal.Site:
    """The line that calls the compiled function: the function's own frame has lost its lines."""
    # A list of the frames would hold this one, and that cycle would keep all their tensors alive.
    stack = [(frame.f_code, frame.f_lineno or 0) for frame in _stack.frames()]
    entries = [i for i, (code, _) in enumerate(stack) if code.co_name == "compile_wrapper"]
    outside = stack[max(entries, default=0) :]
    return _journal.site_of((code.co_filename, line) for code, line in outside)


class Node:
    """One call of a graph."""

    def __init__(self, node: fx.Node, run: Callable[[Any], None], is_first: bool) -> None:
        lines = [(name, int(line)) for name, line in _TRACED_LINE.findall(node.stack_trace or "")]
        self._site = _journal.site_of(reversed(lines), needs_line=False)
        translator = _translator()
        self._flags = _binding.GLIA_SEEN_COMPILED
        if translator and translator.one_graph:
            self._flags |= _binding.GLIA_SEEN_FULL_GRAPH
        self._run = run
        self._may_start_backward = is_first

    def run(self, values: Any) -> None:
        if self._may_start_backward:
            self._may_start_backward = False
            if torch._C._current_graph_task_id() >= 0:
                _journal.note_graph(_journal.Site(), "A backward graph", next(_identities))
        set_node = _journal.library().glia_check_set_node
        set_node(self._site, self._flags)
        try:
            self._run(values)
        finally:
            set_node(None, 0)


def judge_shapes(asked_for_dynamic: bool, inputs: Sequence[Any]) -> None:
    if asked_for_dynamic:
        text = "torch.compile with dynamic shapes raises on Trainium."
        _journal.find("dynamic-true", text, _caller())
    elif any(isinstance(value, torch.SymInt) and value.node.has_hint() for value in inputs):
        text = "A size has changed, so Dynamo made it symbolic, which Trainium may refuse."
        _journal.find("turned-symbolic", text, _caller())


def _failed_guard() -> str:
    reason = getattr(get_metrics_context(), "_metrics", {}).get("recompile_reason")
    first = re.sub(r"^\d+/\d+: ", "", str(reason or "").partition("\n")[0])
    return first.partition("  #")[0].strip().rstrip(".")[:200]


def counted(compiled: Callable[..., Any]) -> Callable[..., Any]:
    """The function, which also says each time which version of it runs."""
    translator = _translator()
    code = translator.f_code.co_name if translator else "graph"
    name = re.sub(r"^torch_dynamo_resume_in_(.*)_at_(\d+)$", r"\1 from line \2 on", code)
    identity, detail = next(_identities), _failed_guard()

    def run(*args: Any) -> Any:
        _journal.note_graph(_caller(), f"The function {name}", identity, detail)
        return compiled(*args)

    return run
