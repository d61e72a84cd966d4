"""Readies PyTorch for `xla` tensors. `import torch` does this if it can reach our `torch_xla`."""

import functools
import importlib
import os
from typing import Any

import torch

from glia.xla import _device_module, _native, _torch_files


def _allow_fused_optimizers() -> None:
    """Trainer asks for one by default."""
    module: Any = importlib.import_module("torch.optim.optimizer")
    others = module._get_fused_kernels_supported_devices
    module._get_fused_kernels_supported_devices = lambda: [*others(), "xla"]


@functools.cache
def start() -> None:
    _native.install()
    torch._register_device_module("xla", _device_module)
    _torch_files.adapt()
    _allow_fused_optimizers()
    # Or a pretrained model of transformers looks for the hub's kernels whenever it changes between
    # training and evaluation, which raises on this device.
    os.environ.setdefault("USE_HUB_KERNELS", "0")
