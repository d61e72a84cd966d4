"""What the NKI front ends tell `glia check`, with or without PyTorch."""

import re

from glia.check import _journal


def _sentence(text: str) -> str:
    """Without the line that it may start with, which the finding has."""
    return " ".join(re.sub(r"^.*?:\d+: ", "", text).split()).rstrip(".") + "."


def note_violation(message: str) -> None:
    """As the exception is made, so that it counts even if the caller swallows it."""
    _journal.find("nki-limit", _sentence(message))


def note_overwrite(message: str) -> None:
    _journal.find("nki-overwrite", f"{message}.")


def note_launch(name: str, identity: int) -> None:
    """Trying a kernel on NumPy arrays of many shapes is no finding, and so gets no line."""
    where = _journal.here() if _journal.library().glia_devices_started() else _journal.Site()
    detail = "each new shape or constant that changes its instructions is another kernel"
    _journal.note_graph(where, f"The kernel {name}", identity, detail)
