"""Runs code under other runtime settings, and looks at the programs that it makes."""

import contextlib
import os
import re
from unittest import mock

import torch

from glia import _library, _programs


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


def opcodes(program):
    return re.findall(r"^ *\d+  (\w+)", program, re.MULTILINE)


def temporaries(program):
    """The buffers that have a place in the memory plan."""
    return re.findall(r"^    (b\d+): ", program, re.MULTILINE)
