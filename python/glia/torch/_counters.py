"""What the device has done since the process started, or since `reset_counters`."""

import torch

from glia.torch import _shim


def delegated_ops() -> dict[str, int]:
    """The operators that PyTorch's CPU kernels ran for the device, and how often.

    These are what Glia has no kernel of its own for. What Trainium would run on its host is
    another question.
    """
    if not _shim.is_loaded():
        return {}
    return dict(sorted(torch.ops.glia.delegated_ops().items()))


def reset_counters() -> None:
    """Starts the counts of `delegated_ops` afresh."""
    if _shim.is_loaded():
        _shim.handle().glia_shim_reset_counters()
