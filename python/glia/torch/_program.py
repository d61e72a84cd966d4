"""Runs one of AOTAutograd's graphs: as few captured segments as can be, with plain calls between.

A segment runs its nodes once, on placeholders, while libglia records what they would queue. From
then on it is a single call into the shim. Most graphs are one segment. What cannot be captured
(custom operators, collectives, CPU tensors, shapes or branches that depend on data) is called as
eager code would call it, and joins the same queue.
"""

import itertools
import logging
import operator
import time
import weakref
from collections import deque
from dataclasses import dataclass
from typing import Any

import torch
from torch import fx
from torch.fx.node import map_arg

from glia import _compile_cache, _programs, _trace
from glia.torch import _cache_metrics, _compile_trace, _fx, _graph_metrics, _shim, _tracing

_log = logging.getLogger("glia")

_Values = dict[fx.Node, Any]

# How many layouts of its inputs a segment keeps a capture for.
_MAX_CAPTURES = 8


class _Uncapturable(Exception):
    def __init__(self, node: fx.Node) -> None:
        self.node = node


def _conform(value: Any, layout: tuple[tuple[int, ...], tuple[int, ...]] | None) -> Any:
    """Gives a tensor the strides that it was traced with: later views may work only on those."""
    if layout is None or not isinstance(value, torch.Tensor) or value.stride() == layout[1]:
        return value
    if value.shape != layout[0] or all(
        size == 1 or got == want for size, want, got in zip(*layout, value.stride(), strict=True)
    ):
        return value
    return value.new_empty_strided(*layout).copy_(value)


class _Call:
    """One node, run by itself."""

    def __init__(self, node: fx.Node, dying: list[fx.Node], full_graph: bool) -> None:
        self.node = node
        self.dying = dying
        self.layout = _fx.traced_layout(node)
        self.full_graph = full_graph

    def run(self, values: _Values) -> None:
        if _tracing.is_on:
            with _compile_trace.inside(self.node, self.full_graph):
                self.call(values)
        else:
            self.call(values)

    def call(self, values: _Values) -> None:
        target: Any = self.node.target
        args, kwargs = map_arg((self.node.args, self.node.kwargs), values.__getitem__)
        if self.node.op == "call_method":
            target, args = getattr(args[0], target), args[1:]
        values[self.node] = _conform(target(*args, **kwargs), self.layout)
        for node in self.dying:
            del values[node]


@dataclass(eq=False)
class _Capture:
    """A graph that the shim holds, and the nodes that its tensors stand for."""

    graph: int
    inputs: list[fx.Node]
    results: list[fx.Node]
    constants: _Values  # the results that are not tensors
    key: object  # what it was made for

    def __post_init__(self) -> None:
        release = _shim.handle().glia_shim_release_graph
        weakref.finalize(self, release, self.graph).atexit = False

    def enqueue(self, values: _Values) -> bool:
        """False, with nothing done, if the inputs do not suit the graph."""
        results = torch.ops.glia.graph_enqueue.default(self.graph, [values[n] for n in self.inputs])
        if results is None:
            return False
        values.update(zip(self.results, results, strict=True))
        values.update(self.constants)
        return True


class _Segment:
    """Consecutive nodes on one device."""

    def __init__(
        self, calls: list[_Call], device: torch.device, record: _graph_metrics.GraphMetrics
    ) -> None:
        self.calls = calls
        self.device = device
        self.record = record
        inside = {call.node for call in calls}
        used = dict.fromkeys(node for call in calls for node in call.node.all_input_nodes)
        self.inputs = [node for node in used if node not in inside]
        self.outputs = [call.node for call in calls if not inside.issuperset(call.node.users)]
        self.dying = [node for call in calls for node in call.dying if node not in inside]
        self.captures: deque[_Capture] = deque(maxlen=_MAX_CAPTURES)
        self.parts: list[_Call | _Segment] = []  # in its place, once a node has refused capture

    def run(self, values: _Values) -> None:
        if not self.parts and self.enqueue(values):
            for node in self.dying:
                del values[node]
        else:
            for part in self.parts or self.calls:
                part.run(values)

    def enqueue(self, values: _Values) -> bool:
        """False if a node refuses capture, or if an input that is written overlaps another."""
        for capture in self.captures:
            if capture.enqueue(values):
                return True
        inputs = [node for node in self.inputs if torch.is_tensor(values[node])]
        layouts = [(x.dtype, x.shape, x.stride()) for x in map(values.__getitem__, inputs)]
        # An observer needs a capture that was made while it listened.
        key = layouts, _trace.is_observed()
        if any(capture.key == key for capture in self.captures):
            return False
        try:
            self.captures.appendleft(self.capture(values, inputs, key))
        except _Uncapturable as refusal:
            _log.debug("%s splits a graph: %s", refusal.node.target, refusal.__cause__)
            self.parts = _group(self.calls, self.record, refusal.node.target)
            return False
        return self.captures[0].enqueue(values)

    def capture(self, values: _Values, inputs: list[fx.Node], key: object) -> _Capture:
        started = time.perf_counter_ns()
        traced = {node: values[node] for node in self.inputs}
        with torch.no_grad(), torch._C._DisableAutocast(), torch._C._DisableTorchDispatch():
            try:
                self.trace(traced, inputs)
                results = [node for node in self.outputs if torch.is_tensor(traced[node])]
                lowered = time.perf_counter_ns()
                graph, *report = torch.ops.glia.capture_end([traced[node] for node in results])
            finally:
                torch.ops.glia.capture_abandon()
        self.record.torch_neuronx_lower_us += (lowered - started) // 1000
        self.record.torch_neuronx_compile_us += (time.perf_counter_ns() - lowered) // 1000
        _cache_metrics.note_graph(*report)
        if _compile_cache.is_under_wrapper():
            _compile_cache.note_for_trial(_programs.cache_settings().folder)
        constants = {n: traced[n] for n in self.outputs if not torch.is_tensor(traced[n])}
        return _Capture(graph, inputs, results, constants, key)

    def trace(self, traced: _Values, inputs: list[fx.Node]) -> None:
        call = self.calls[0]
        try:
            placeholders = torch.ops.glia.capture_begin(self.device, [traced[n] for n in inputs])
            for node, placeholder in zip(inputs, placeholders, strict=True):
                traced[node] = _conform(placeholder, _fx.traced_layout(node))
            for call in self.calls:
                call.run(traced)
        except Exception as error:
            # If the call itself is wrong, it raises again when run alone, where the trace sees it.
            if isinstance(error, torch.OutOfMemoryError) and not _tracing.is_on:
                raise
            raise _Uncapturable(call.node) from error


def _hides_integers(node: fx.Node) -> bool:
    """Whether capturing it would keep an observer from an input's old integers (call_log.h)."""
    if not _tracing.is_on or node.target is not torch.ops.aten.copy_.default:
        return False
    updated = node.all_input_nodes[0].meta.get("val")
    return isinstance(updated, torch.Tensor) and not updated.is_floating_point()


def _group(
    calls: list[_Call], record: _graph_metrics.GraphMetrics, refused: object = None
) -> list[_Call | _Segment]:
    """Gathers into segments the calls that can be captured, but for those of `refused`."""
    devices: dict[fx.Node, torch.device | None] = {}
    for node in (call.node for call in calls):
        if node.target is operator.getitem:
            devices[node] = devices.get(node.all_input_nodes[0])
        elif node.target is refused or _hides_integers(node):
            devices[node] = None
        else:
            devices[node] = _fx.capture_device(node)
    steps: list[_Call | _Segment] = []
    for device, group in itertools.groupby(calls, lambda call: devices[call.node]):
        run = list(group)
        steps += run if device is None else [_Segment(run, device, record)]
    return steps


class Program:
    """A callable for AOTAutograd. It empties its list of inputs, so that they are freed early."""

    def __init__(self, module: fx.GraphModule) -> None:
        started = time.perf_counter_ns()
        self._boxed_call = True  # on the instance, from where PyTorch's wrappers copy it
        graph = module.graph
        record = _graph_metrics.add_graph(len(graph.nodes), _fx.has_collectives(graph))
        order = _fx.schedule(graph)
        self.inputs = graph.find_nodes(op="placeholder")
        self.constants = {
            node: operator.attrgetter(node.target)(module)
            for node in graph.find_nodes(op="get_attr")
        }
        output = graph.output_node()
        self.results = output.args[0]

        needed = set(output.all_input_nodes)
        full_graph = _compile_trace.is_full_graph()
        calls = []
        for node in reversed(order):
            dying = [each for each in (node, *node.all_input_nodes) if each not in needed]
            needed.update(dying)
            calls.append(_Call(node, dying, full_graph))
        calls.reverse()
        self.steps = _group(calls, record)
        record.torch_neuronx_fx_passes_us = (time.perf_counter_ns() - started) // 1000

    def __call__(self, inputs: list[Any]) -> Any:
        values = dict(zip(self.inputs, inputs, strict=True))
        values.update(self.constants)
        inputs.clear()
        for step in self.steps:
            step.run(values)
        return map_arg(self.results, values.__getitem__)
