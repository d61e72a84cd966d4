"""A full screen with single keys, which is put back however the tool ends or is suspended."""

import contextlib
import os
import re
import select
import signal
import sys
import termios
import tty
from collections.abc import Iterator
from types import FrameType

from rich.console import Console
from rich.control import Control
from rich.screen import Screen
from rich.text import Text

_ARROWS = {"A": "up", "B": "down", "C": "right", "D": "left"}
_KEY = re.compile(r"\x1b(?:\[[0-?]*[ -/]*|O)([@-~])|(.)", re.DOTALL)
_ENDING = (signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)


def _note(number: int, frame: FrameType | None) -> None:
    """The signal's number reaches `Terminal.keys` through the wakeup pipe."""


class Terminal:
    def __init__(self, console: Console) -> None:
        self._console = console
        self._keyboard = [0] if os.isatty(0) else []
        self._modes = [termios.tcgetattr(file) for file in self._keyboard]
        self._signals, wakeup = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(wakeup)
        for number in (*_ENDING, signal.SIGWINCH, signal.SIGTSTP):
            signal.signal(number, _note)

    def __enter__(self) -> "Terminal":
        for file in self._keyboard:
            tty.setcbreak(file)
        self._console.set_alt_screen(True)
        self._console.show_cursor(False)
        return self

    def __exit__(self, *error: object) -> None:
        with contextlib.suppress(OSError, termios.error):  # the terminal may be gone
            self._console.show_cursor(True)
            self._console.set_alt_screen(False)
            for file, modes in zip(self._keyboard, self._modes, strict=True):
                termios.tcsetattr(file, termios.TCSAFLUSH, modes)

    def size(self) -> tuple[int, int]:
        """Columns and lines. A terminal that does not know its own is taken for 80 by 24."""
        columns, lines = os.get_terminal_size(sys.stdout.fileno())
        return columns or 80, lines or 24

    def show(self, lines: list[Text]) -> None:
        self._console.size = self.size()
        with self._console:  # one write, so that nothing flickers
            self._console.control(Control.home())
            self._console.print(Screen(Text("\n", no_wrap=True).join(lines)), end="")

    def keys(self, seconds: float) -> Iterator[str]:
        """Waits for keys, a signal or the time. An arrow is "up", "down", "left" or "right"."""
        ready, _, _ = select.select([self._signals, *self._keyboard], [], [], max(0, seconds))
        for number in os.read(self._signals, 64) if self._signals in ready else b"":
            if number in _ENDING:
                raise SystemExit(128 + number)
            if number == signal.SIGTSTP:
                self._suspend()
                return
        if 0 in ready:
            typed = os.read(0, 1024).decode("latin-1") or "q"  # the end of input
            for sequence, character in _KEY.findall(typed):
                yield character or _ARROWS.get(sequence, "")

    def _suspend(self) -> None:
        self.__exit__()
        signal.signal(signal.SIGTSTP, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTSTP)
        signal.signal(signal.SIGTSTP, _note)
        self.__enter__()
