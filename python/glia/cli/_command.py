"""Runs a user's command as it was typed, never through a shell."""

import argparse
import signal
import subprocess
from collections.abc import Mapping, Sequence
from types import FrameType

from glia._compile_cache import shown


def words(remainder: Sequence[str]) -> list[str]:
    """The command in what `argparse.REMAINDER` gave."""
    return list(remainder[1:] if remainder[:1] == ["--"] else remainder)


def add_argument(parser: argparse.ArgumentParser, description: str) -> None:
    parser.add_argument("words", nargs=argparse.REMAINDER, metavar="COMMAND", help=description)


def run(command: Sequence[str], environment: Mapping[str, str]) -> int:
    """Its exit status as a shell gives it. It hears of signals, and is waited for in any case."""
    try:
        process = subprocess.Popen(command, env=environment)
    except OSError as error:
        raise RuntimeError(f"cannot run '{shown(command[0])}': {error.strerror}") from None

    def pass_on(number: int, _frame: FrameType | None) -> None:
        if number != signal.SIGINT:  # which the terminal sends to the command too
            process.send_signal(number)

    heard = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    handlers = {number: signal.signal(number, pass_on) for number in heard}
    try:
        status = process.wait()
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    return status if status >= 0 else 128 - status
