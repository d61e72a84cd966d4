"""Which operators have run in eager code, by where Trainium would run them.

`glia.delegated_ops` answers another question: which ones Glia has no kernel for.
"""

import torch

from glia.torch import _shim


def _names(on_host: bool) -> list[str]:
    return list(torch.ops.glia.tracked_ops(on_host)) if _shim.is_loaded() else []


def get_fallback_ops() -> list[str]:
    """The operators so far that Trainium would run on its host CPU, such as "aten::sort"."""
    return _names(on_host=True)


def get_executed_ops() -> list[str]:
    """Those that it would run on the device."""
    return _names(on_host=False)


def clear_op_tracking() -> None:
    if _shim.is_loaded():
        torch.ops.glia.clear_op_tracking()
