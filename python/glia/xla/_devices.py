"""Names of `xla` devices. `xla:i` is the core that `neuron:i` is, and they are current together."""

import torch

from glia.torch import _devices

Device = _devices.Device


def index_of(device: Device) -> int:
    """The index of a device that exists, where None and "xla" mean the current one."""
    if isinstance(device, str):
        device = torch.device(device)
    if isinstance(device, torch.device):
        if device.type != "xla":
            raise ValueError(f"expected an xla device, but got {device}")
        device = device.index
    if isinstance(device, int) and not 0 <= device < (count := _devices.device_count()):
        raise ValueError(f"there is no xla:{device}: the valid indices are 0 to {count - 1}")
    return _devices.device_index(device)


def resolve(device: Device) -> torch.device:
    return torch.device("xla", index_of(device))
