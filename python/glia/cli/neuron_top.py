"""Watch the emulated NeuronCores, the memory and the programs of your Glia processes.

The panes and keys are those of AWS's tool. Into a pipe or a file it prints one screen and ends.
"""

import argparse
import sys
import time

from rich.console import Console

from glia.cli import _reports
from glia.cli._terminal import Terminal
from glia.cli._top_view import View

_PERIOD, _FIRST_PERIOD = 1.0, 0.25
_PLAIN_WIDTH = 100


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "Keys: q quits; F shows percent or FLOP/s; the arrows move in the tree, and x folds or"
        " unfolds it; 1 to 9, a and d choose a tab."
    )


def _after(seconds: float, view: View) -> _reports.Sample:
    before = _reports.Sample()
    time.sleep(seconds)
    sample = _reports.Sample()
    view.update(sample.since(before))
    return sample


def _print_once() -> None:
    view = View(unfolded=True)
    _after(_PERIOD, view)
    for line in view.lines(_PLAIN_WIDTH, None):
        print(line.plain.rstrip())


def _watch(console: Console) -> None:
    view = View()
    with Terminal(console) as terminal:
        sample = _after(_FIRST_PERIOD, view)
        while True:
            due = time.monotonic() + _PERIOD
            while time.monotonic() < due:
                terminal.show(view.lines(*terminal.size()))
                for key in terminal.keys(due - time.monotonic()):
                    if key in ("q", "Q"):
                        return
                    view.press(key)
            before, sample = sample, _reports.Sample()
            view.update(sample.since(before))


def run(args: argparse.Namespace) -> int:
    _reports.join()
    console = Console(force_terminal=True)
    if sys.stdout.isatty() and not console.is_dumb_terminal:
        _watch(console)
    else:
        _print_once()
    return 0
