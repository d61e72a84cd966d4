"""Debugging: each instruction runs as it is traced, so that Python can look at its results.

A core that must wait for another cannot return to its caller, so the next core is traced on a
thread of its own. One lock lets only one of them run at a time.
"""

import collections
import contextlib
import contextvars
import functools
import threading
from collections.abc import Iterator, Sequence
from typing import Any

from glia import _settings
from glia.nki import _program, _trace
from glia.nki._dtypes import Array
from glia.nki._native import lib
from glia.nki._program import Launch, Machine, Program

_debugging = contextvars.ContextVar("glia.nki.debug", default=False)


@contextlib.contextmanager
def debug() -> Iterator[None]:
    """Kernels called inside are traced anew, and each instruction runs at once.

    `print`, `pdb`, `numpy.asarray(tile)` and `tile.numpy()` then see values. GLIA_NKI_DEBUG=1 does
    the same for a whole program.
    """
    token = _debugging.set(True)
    try:
        yield
    finally:
        _debugging.reset(token)


def is_on() -> bool:
    return _debugging.get() or _settings.flag("GLIA_NKI_DEBUG")


class _Abandoned(BaseException):
    """Another core has failed."""


class _Session:
    def __init__(self, launch: Launch, program: Program, machine: Machine, call: Any) -> None:
        self.launch, self.program, self.machine, self.call = launch, program, machine, call
        self.unstarted = collections.deque(range(program.build.cores))
        self.turn = threading.Condition()
        self.threads: list[threading.Thread] = []
        self.error: BaseException | None = None

    def trace_cores(self) -> None:
        with self.turn:
            try:
                while self.unstarted and self.error is None:
                    trace = _trace.Trace(self.program.build, self.unstarted.popleft())
                    trace.catch_up = functools.partial(self.catch_up, trace.core)
                    self.program.trace_core(self.launch, trace, *self.call)
                    self.machine.advance()
            except BaseException as error:
                self.error = self.error or error
            self.turn.notify_all()

    def catch_up(self, core: int) -> None:
        self.machine.advance()
        while not lib.glia_nki_is_idle(self.machine.handle, core):
            if self.unstarted:
                self.threads.append(threading.Thread(target=self.trace_cores, daemon=True))
                self.threads[-1].start()
            self.turn.notify_all()
            self.turn.wait()
            if self.error is not None:
                raise _Abandoned

    def run(self) -> None:
        self.trace_cores()
        for thread in self.threads:  # which may grow meanwhile
            thread.join()
        if self.error is not None:
            raise self.error


def run(launch: Launch, call: Any, given: Sequence[Array]) -> tuple[Program, list[Array]]:
    """Traces and runs `call`, a pair of args and kwargs, on copies of its tensors' values, `given`.

    The arrays are those copies, and then the outputs.
    """
    arrays = _program.each_view_once(_program.private_copy, given)
    program = Program(launch, _program.specs_of(arrays))
    with Machine(program.build) as machine:
        for storage, array, spec in zip(program.arguments, arrays, program.specs, strict=True):
            machine.bind(storage, array.ctypes.data, spec)
        _Session(launch, program, machine, call).run()
        arrays += map(machine.read, program.outputs)
    program.finish()
    return program, arrays
