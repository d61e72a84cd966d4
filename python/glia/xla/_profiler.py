"""`torch_xla.debug.profiler`. There is no XLA trace to take, so servers and traces have no effect.

Named scopes become ranges of PyTorch's own profiler.
"""

import contextlib
import os
import warnings
from collections.abc import Iterator

import torch

from glia.xla import _steps


def _say_no_trace() -> None:
    warnings.warn("Glia's torch_xla writes no XLA trace: use torch.profiler", stacklevel=3)


def start_server(port: int, only_on_master: bool = True) -> object:
    """Opens no port."""
    return object()


def trace(service_addr: str, logdir: str, *args: object, **kwargs: object) -> None:
    """Connects to nothing, and warns that nothing is written."""
    _say_no_trace()


def start_trace(log_dir: str | os.PathLike[str]) -> None:
    """Warns that nothing is written."""
    _say_no_trace()


def stop_trace() -> None:
    """Has no effect."""


class Trace(torch.profiler.record_function):
    """A named range, as a `with` block or a decorator. No step may end inside it."""

    def __init__(self, name: str, **_labels: object) -> None:
        super().__init__(name)

    def __enter__(self) -> "Trace":
        super().__enter__()  # type: ignore[no-untyped-call]
        _steps.enter_scope(self.name)
        return self

    def __exit__(self, *error: object) -> None:
        _steps.leave_scope()
        super().__exit__(*error)


@contextlib.contextmanager
def StepTrace(name: str, **_labels: object) -> Iterator[None]:
    """A named range that ends with a sync."""
    with torch.profiler.record_function(name):
        yield
        _steps.sync()
