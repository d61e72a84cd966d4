"""Runs a user's command as it was typed, never through a shell."""

import contextlib
import errno
import os
import shutil
import signal
import subprocess
from collections.abc import Mapping, Sequence
from types import FrameType

from glia import _library


def words(remainder: Sequence[str]) -> list[str]:
    """The command in what `argparse.REMAINDER` gave."""
    return list(remainder[1:] if remainder[:1] == ["--"] else remainder)


def _is_in_foreground() -> bool:
    with contextlib.suppress(OSError), open("/dev/tty") as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False


def _start_in_overlay(
    command: Sequence[str], environment: Mapping[str, str]
) -> subprocess.Popen[bytes]:
    """src/base/linux/overlay/supervisor/main.c gives the protocol."""
    path = os.pathsep.join(os.get_exec_path(environment))
    program = command[0] if os.sep in command[0] else shutil.which(command[0], path=path)
    if program is None:
        raise OSError(errno.ENOENT, os.strerror(errno.ENOENT))
    reading, writing = os.pipe()
    with open(reading, errors="replace") as failures:
        with open(writing, "w"):
            launcher = [str(_library.OVERLAY_PATH), "run", str(writing), program]
            child = subprocess.Popen([*launcher, *command], env=environment, pass_fds=[writing])
        number, _, message = failures.read().partition(" ")
    if not number:
        return child
    child.wait()
    raise OSError(int(number), message) if int(number) else RuntimeError(message)


def run(command: Sequence[str], environment: Mapping[str, str], *, makes_values_up: bool) -> int:
    """Its exit status, or minus the signal that ended it. Signals are passed on, and outlived.

    A command that makes values up runs under the overlay, and so changes none of the user's files.
    """
    environment = {**environment, "GLIA_ENABLE": "1"}
    try:
        if makes_values_up:
            child = _start_in_overlay(command, environment)
        else:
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
