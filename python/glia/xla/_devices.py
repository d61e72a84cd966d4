"""Names of `xla` devices. `xla:i` is the core that `neuron:i` is, and they are current together."""

import torch

from glia.torch import _devices

Device = _devices.Device


def index_of(device: Device) -> int:
    return _devices.device_index(device, "xla")


def resolve(device: Device) -> torch.device:
    return torch.device("xla", index_of(device))
