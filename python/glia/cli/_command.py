"""Runs a user's command as it was typed, never through a shell."""

import contextlib
import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from types import FrameType


def words(remainder: Sequence[str]) -> list[str]:
    """The command in what `argparse.REMAINDER` gave."""
    return list(remainder[1:] if remainder[:1] == ["--"] else remainder)


def _is_in_foreground() -> bool:
    with contextlib.suppress(OSError), open("/dev/tty") as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False


def run(command: Sequence[str], environment: Mapping[str, str]) -> int:
    """Its exit status, or minus the signal that ended it. Signals are passed on, and outlived."""
    try:
        child = subprocess.Popen(command, env=environment)
    except OSError as error:
        hint = ": start it with `python`" if command[0].endswith(".py") else ""
        raise RuntimeError(f"cannot run {command[0]!r}: {error.strerror}{hint}") from None

    def forward(number: int, _frame: FrameType | None) -> None:
        if number != signal.SIGINT or not _is_in_foreground():  # a terminal tells the child itself
            child.send_signal(number)

    heard = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    handlers = {
        n: signal.signal(n, forward) for n in heard if signal.getsignal(n) != signal.SIG_IGN
    }
    try:
        return child.wait()
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
