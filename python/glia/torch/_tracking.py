"""Which operators have run in eager code, by where Trainium would run them.

`glia.delegated_ops` answers another question: which ones Glia has no kernel for.
"""

import atexit
import contextlib
import json
import os
from pathlib import Path

from glia import _binding, _compile_cache
from glia.torch._counters import clear_tally, read_tally


def get_fallback_ops() -> list[str]:
    """The operators so far that Trainium would run on its host CPU, such as "aten::sort"."""
    return list(read_tally(_binding.GLIA_TALLY_ON_HOST))


def get_executed_ops() -> list[str]:
    """Those that it would run on the device."""
    return list(read_tally(_binding.GLIA_TALLY_ON_DEVICE))


def clear_op_tracking() -> None:
    clear_tally(_binding.GLIA_TALLY_ON_HOST)
    clear_tally(_binding.GLIA_TALLY_ON_DEVICE)


def _note_operators(folder: str) -> None:
    names = {"on_host": get_fallback_ops(), "on_device": get_executed_ops()}
    with contextlib.suppress(OSError):  # neuron_parallel_compile has gone
        Path(folder, str(os.getpid())).write_text(json.dumps(names))


def report_at_exit() -> None:
    """Does nothing unless the process is under `neuron_parallel_compile --command analyze`."""
    if folder := os.environ.get(_compile_cache.OPERATORS_VARIABLE):
        atexit.register(_note_operators, folder)
