"""Keeps PyTorch from choosing the device for a program that has not asked for it.

Registering `neuron` makes it PyTorch's accelerator, on which FSDP, checkpoints, data loaders and
others then start work by themselves. So until the program asks, PyTorch's own code is told what it
would hear without Glia. All other code is told of the device, which is how `Trainer` finds it.

A program asks by using the device or its back end, importing `torch_neuronx` or `torch_xla`, or
looking for the device in its own code; or GLIA_ENABLE asks for it.
"""

import os
import sys
from collections.abc import Callable
from types import FrameType

import torch

from glia import _binding, _stack

_TORCH = os.path.join(os.path.dirname(torch.__file__), "")

_MODULE_LOOKUP = "__init__.py:get_device_module"
# The parts of PyTorch that hear of the device all the same, as `file:function` or a start of that.
_TOLD = (
    # These remember the answer, or must undo what the device's first use does inside them.
    _MODULE_LOOKUP,
    "random.py:fork_rng",
    "utils/checkpoint.py",
    # This checks a `device_id` that the program has given.
    "distributed/distributed_c10d.py:init_process_group",
)
# Where PyTorch 2.14 picks the back end of a group that names none. All ranks must pick the same.
_BACKEND_CHOICE = "distributed/distributed_c10d.py:__init__"
# Where Dynamo makes the calls of the code that it traces.
_TRACER = "_dynamo/variables/torch.py"

_is_asked = False


def ask() -> None:
    global _is_asked
    _is_asked = True


def is_asked() -> bool:
    return _is_asked


def _place_in_torch(frame: FrameType) -> str:
    """Empty for code that is not PyTorch's."""
    file = frame.f_code.co_filename
    return f"{file.removeprefix(_TORCH)}:{frame.f_code.co_name}" if file.startswith(_TORCH) else ""


def note_lookup(caller: FrameType) -> None:
    """A program that looks for the device in its own code has asked for it."""
    if not _is_asked and _stack.owner(caller.f_code.co_filename) == _binding.GLIA_OWNER_USER:
        ask()


def _outside_accelerator_module(caller: FrameType) -> FrameType:
    while _place_in_torch(caller).startswith("accelerator/") and caller.f_back:
        caller = caller.f_back
    return caller


def _is_told(caller: FrameType) -> bool:
    caller = _outside_accelerator_module(caller)
    place = _place_in_torch(caller)
    note_lookup(caller.f_back if place == _MODULE_LOOKUP and caller.f_back else caller)
    if place.startswith(_TRACER):
        ask()
    return _is_asked or not place or place.startswith(_TOLD)


def is_hidden_from(caller: FrameType) -> bool:
    """Checkpoints copy through the device's streams if `torch.neuron.is_available()`."""
    return not _is_asked and _place_in_torch(caller).startswith("distributed/checkpoint/")


def hide_until_asked(job_takes_device: Callable[[str], bool]) -> None:
    """Call this just before the device is registered. The argument answers `torch.distributed`."""
    find_or_cpu, find = torch._C._get_accelerator, torch._C._accelerator_getAccelerator
    former_or_cpu, former = find_or_cpu(), find()

    def _get_accelerator(check: bool = False) -> torch.device:
        caller = sys._getframe(1)
        place = _place_in_torch(caller)
        is_told = job_takes_device(place) if place.startswith("distributed/") else _is_told(caller)
        return find_or_cpu(check) if is_told else former_or_cpu

    def _accelerator_getAccelerator() -> torch.device | None:
        caller = _outside_accelerator_module(sys._getframe(1))
        if _place_in_torch(caller) == _BACKEND_CHOICE:
            return find() if job_takes_device(_BACKEND_CHOICE) else former
        return find() if _is_asked or _is_told(caller) else former

    vars(torch._C)["_get_accelerator"] = _get_accelerator
    vars(torch._C)["_accelerator_getAccelerator"] = _accelerator_getAccelerator
    # It warns that starting every GPU is slow. Our generators start nothing.
    torch.random._fork_rng_warned_already = True
