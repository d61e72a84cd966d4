"""What the device has done since the process started, or since `reset_counters`."""

import json

from glia import _binding, _library
from glia.torch import _shim


def read_tally(kind: int) -> dict[str, int]:
    """One of libglia's counts for each operator, in the order of their names."""
    if not _shim.is_loaded():
        return {}
    text = _library.take_text(lambda out: _library.load().glia_tallies_read(kind, out))
    return dict(sorted(json.loads(text).items()))


def clear_tally(kind: int) -> None:
    if _shim.is_loaded():
        _library.load().glia_tallies_clear(kind)


def delegated_ops() -> dict[str, int]:
    """The operators that PyTorch's CPU kernels ran for the device, and how often.

    These are what Glia has no kernel of its own for. What Trainium would run on its host is
    another question.
    """
    return read_tally(_binding.GLIA_TALLY_DELEGATED)


def reset_counters() -> None:
    """Starts the counts of `delegated_ops` afresh."""
    clear_tally(_binding.GLIA_TALLY_DELEGATED)
