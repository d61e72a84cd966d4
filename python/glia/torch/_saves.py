"""Stands before the functions that write checkpoints.

A run that computes nothing must not put its placeholders in place of real checkpoints. Such a save
is skipped, not refused, because scripts that save must get through their trial run. The wrappers
are always there, since a script may ask for such a run after its imports.
"""

import functools
import importlib
import inspect
import os
import sys
import tempfile
from collections.abc import Callable
from typing import Any

import torch

from glia import _library

# Each gets the arguments of torch.save by name before the file is opened, and may raise.
checks: list[Callable[[dict[str, Any]], None]] = []

_had_placeholders_at_fork = False  # libglia answers nothing in a forked child


def _has_placeholders() -> bool:
    """A copy on the host looks like any tensor, so all is suspect once the device has held one."""
    # Other programs must not wait for libglia's lock, which a running graph holds.
    if not (os.environ.get("NEURON_EXTRACT_GRAPHS_ONLY") or os.environ.get("GLIA_SHAPES_ONLY")):
        return False
    library = _library.load()
    return _had_placeholders_at_fork or (library.glia_devices_started() and library.glia_is_dry())


def _before_fork() -> None:
    global _had_placeholders_at_fork
    _had_placeholders_at_fork = _has_placeholders()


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
    signature = inspect.signature(original)

    @functools.wraps(original)
    def save(obj: object, f: Any, *args: Any, **kwargs: Any) -> None:
        for check in checks:
            call = signature.bind(obj, f, *args, **kwargs)
            call.apply_defaults()
            check(call.arguments)
        if not withholds(f):
            original(obj, f, *args, **kwargs)
            return
        with open(os.devnull, "wb") as nowhere:  # its reads end graphs, as in the real run
            original(obj, nowhere, *args, **kwargs)

    torch.save = torch.serialization.save = save
    # TorchScript knows its builtins by identity, and would try to compile the wrapper.
    torch.jit._builtins._register_builtin(save, "aten::save")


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

    serialize_file.__module__ = module.__name__  # where pickle will look for it
    module.serialize_file = serialize_file


@functools.cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="glia-checkpoints-")


@functools.cache
def guard_trainer(trainer_type: Any) -> None:
    """Trainer would delete real checkpoints for `save_total_limit`, and resume from empty ones."""
    original = getattr(trainer_type, "_get_output_dir", None)
    if original is None:
        return

    @functools.wraps(original)
    def checkpoints_folder(*args: Any, **kwargs: Any) -> Any:
        return _scratch().name if _has_placeholders() else original(*args, **kwargs)

    trainer_type._get_output_dir = checkpoints_folder


def guard() -> None:
    """Called as torch is imported, before libraries take their own references."""
    _guard_torch()
    _guard_safetensors()
    os.register_at_fork(before=_before_fork)
