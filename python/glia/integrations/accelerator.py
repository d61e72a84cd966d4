"""Keeps PyTorch from choosing the device for a program that has not asked for it.

Registering `neuron` makes it PyTorch's accelerator, on which FSDP, checkpoints, data loaders and
others then start work by themselves. So until the program asks, PyTorch's own code is told what it
would hear without Glia. All other code is told of the device, which is how `Trainer` finds it.
"""

import sys
from collections.abc import Callable
from types import FrameType

import torch

from glia.integrations.default_backend import takes_device
from glia.torch._accelerator import ask, is_asked, note_lookup, place_in_torch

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


def _outside_accelerator_module(caller: FrameType) -> FrameType:
    while place_in_torch(caller).startswith("accelerator/") and caller.f_back:
        caller = caller.f_back
    return caller


def _is_told(caller: FrameType) -> bool:
    caller = _outside_accelerator_module(caller)
    place = place_in_torch(caller)
    note_lookup(caller.f_back if place == _MODULE_LOOKUP and caller.f_back else caller)
    if place.startswith(_TRACER):
        ask()
    return is_asked() or not place or place.startswith(_TOLD)


# These two are made just before the device is registered, and remember PyTorch's answer then.


def get_or_cpu(original: Callable[..., torch.device]) -> Callable[..., torch.device]:
    former = original()

    def _get_accelerator(check: bool = False) -> torch.device:
        caller = sys._getframe(1)
        place = place_in_torch(caller)
        is_told = takes_device(place) if place.startswith("distributed/") else _is_told(caller)
        return original(check) if is_told else former

    return _get_accelerator


def get(original: Callable[[], torch.device | None]) -> Callable[[], torch.device | None]:
    former = original()

    def _accelerator_getAccelerator() -> torch.device | None:
        caller = _outside_accelerator_module(sys._getframe(1))
        if place_in_torch(caller) == _BACKEND_CHOICE:
            return original() if takes_device(_BACKEND_CHOICE) else former
        return original() if is_asked() or _is_told(caller) else former

    return _accelerator_getAccelerator
