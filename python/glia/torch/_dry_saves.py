"""Keeps a run that computes nothing from putting its placeholders in place of real checkpoints.

Such a save is skipped, not refused, because scripts that save must get through their trial run.
"""

import ctypes
import functools
import importlib
import os
import sys
import tempfile
from typing import Any

import torch

from glia import _library
from glia.torch import _devices, _memory


def _is_asked_for() -> bool:
    """Spares all other programs the wrappers. Only libglia parses the values."""
    return any(map(os.environ.get, ("NEURON_EXTRACT_GRAPHS_ONLY", "GLIA_SHAPES_ONLY")))


def _has_placeholders() -> bool:
    """A copy on the host looks like any tensor, so all is suspect once the device has held one."""
    library = _library.load()
    library.glia_is_dry.restype = ctypes.c_bool
    cores = range(_devices.device_count()) if library.glia_is_dry() else ()
    return any(_memory.memory_stats(core)["allocated_bytes.all.allocated"] for core in cores)


def withholds(target: object) -> bool:
    """Whether this is a path that must not be written. If so, it tells the user."""
    if not (isinstance(target, str | os.PathLike) and _has_placeholders()):
        return False
    sys.stderr.write(
        f"glia: {os.fspath(target)!r} was not written: this run computes nothing, so it would hold"
        " placeholders\n"
    )
    return True


def _guard_torch() -> None:
    original = torch.serialization.save

    @functools.wraps(original)
    def save(obj: object, f: Any, *args: Any, **kwargs: Any) -> None:
        if not withholds(f):
            original(obj, f, *args, **kwargs)
            return
        with open(os.devnull, "wb") as nowhere:  # its reads end graphs, as in the real run
            original(obj, nowhere, *args, **kwargs)

    torch.save = torch.serialization.save = save


def _guard_safetensors() -> None:
    try:
        module: Any = importlib.import_module("safetensors")
    except ImportError:
        return
    original = module.serialize_file

    @functools.wraps(original)
    def serialize_file(tensor_dict: Any, filename: Any, *args: Any, **kwargs: Any) -> None:
        if not withholds(filename):
            original(tensor_dict, filename, *args, **kwargs)

    module.serialize_file = serialize_file


@functools.cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="glia-checkpoints-")


@functools.cache
def guard_trainer(trainer_type: Any) -> None:
    """Trainer would delete real checkpoints for `save_total_limit`, and resume from empty ones."""
    original = getattr(trainer_type, "_get_output_dir", None)
    if original is None or not _is_asked_for():
        return

    @functools.wraps(original)
    def checkpoints_folder(*args: Any, **kwargs: Any) -> Any:
        return _scratch().name if _has_placeholders() else original(*args, **kwargs)

    trainer_type._get_output_dir = checkpoints_folder


def guard() -> None:
    """Called as torch is imported, before libraries take their own references."""
    if _is_asked_for():
        _guard_torch()
        _guard_safetensors()
