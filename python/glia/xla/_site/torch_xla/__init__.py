"""Glia's implementation of PyTorch/XLA's interface, as Trainium scripts use it."""

import torch  # noqa: F401 (first, since it loads Glia)

from glia.torch import _ask
from glia.xla import _lacking, _startup
from glia.xla._launching import launch
from glia.xla._random import set_rng_state as manual_seed
from glia.xla._runtime import device, device_count, devices
from glia.xla._runtime import xla_real_devices as real_devices
from glia.xla._steps import compile, step, sync
from glia.xla._world import register as _register_back_end

__all__ = [
    "compile",
    "device",
    "device_count",
    "devices",
    "launch",
    "manual_seed",
    "real_devices",
    "step",
    "sync",
]
__version__ = "2.9.0+glia"

__getattr__ = _lacking.attributes(__name__)

_ask()
_startup.start()
_register_back_end()
_lacking.explain_missing_modules()
