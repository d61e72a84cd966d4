"""Which operators have run in eager code, by where Trainium would run them.

`glia.delegated_ops` answers another question: which ones Glia has no kernel for.
"""

import atexit
import contextlib
import json
import os
from pathlib import Path

import torch

from glia import _compile_cache
from glia.torch import _shim


def _names(on_host: bool) -> list[str]:
    return list(torch.ops.glia.tracked_ops(on_host)) if _shim.is_loaded() else []


def get_fallback_ops() -> list[str]:
    """The operators so far that Trainium would run on its host CPU, such as "aten::sort"."""
    return _names(on_host=True)


def get_executed_ops() -> list[str]:
    """Those that it would run on the device."""
    return _names(on_host=False)


def clear_op_tracking() -> None:
    if _shim.is_loaded():
        torch.ops.glia.clear_op_tracking()


def _note_operators(folder: str) -> None:
    names = {"on_host": get_fallback_ops(), "on_device": get_executed_ops()}
    with contextlib.suppress(OSError):  # neuron_parallel_compile has gone
        Path(folder, str(os.getpid())).write_text(json.dumps(names))


def report_at_exit() -> None:
    """Does nothing unless the process is under `neuron_parallel_compile --command analyze`."""
    if folder := os.environ.get(_compile_cache.OPERATORS_VARIABLE):
        atexit.register(_note_operators, folder)
