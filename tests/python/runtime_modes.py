"""Runs code under other runtime settings, and looks at the programs that it makes."""

import contextlib
import os
import re
from unittest import mock

import torch

from glia import _library, _programs
from glia.torch import _shim


def _restart():
    torch.neuron.synchronize()
    _library.check(_library.load().glia_runtime_restart())


@contextlib.contextmanager
def settings(**environment):
    try:
        with mock.patch.dict(os.environ, environment):
            _restart()
            yield
    finally:
        _restart()


def program_of(function, *inputs):
    """Calls `function` on device copies of `inputs`. Returns its result and its program."""
    inputs = [x.detach().to("neuron").requires_grad_(x.requires_grad) for x in inputs]
    torch.neuron.synchronize()
    result = function(*inputs)
    torch.neuron.synchronize()
    return result, _programs.explain_latest()


def run_captured(function, inputs):
    """Goes round Dynamo and AOTAutograd, which would take a thousand times as long."""
    try:
        results = function(*torch.ops.glia.capture_begin(inputs[0].device, inputs))
        graph, *_ = torch.ops.glia.capture_end(results)
    finally:
        torch.ops.glia.capture_abandon()
    results = torch.ops.glia.graph_enqueue(graph, inputs)
    _shim.handle().glia_shim_release_graph(graph)
    assert results is not None
    return results


def opcodes(program):
    return re.findall(r"^ *\d+  (\w+)", program, re.MULTILINE)


def temporaries(program):
    """The buffers that have a place in the memory plan."""
    return re.findall(r"^    (b\d+): ", program, re.MULTILINE)


def block_bytes(program):
    """The memory that a program takes for its temporaries."""
    number, unit = re.search(r"sharing ([\d.]+) (\w+)", program).groups()
    return float(number) * {"B": 1, "KiB": 2**10, "MiB": 2**20}[unit]
