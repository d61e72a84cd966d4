"""Run a command with the device loaded, even beside a GPU; --xla adds `torch_xla`."""

import argparse
import os
import signal
import sys

from glia import _xla_environment
from glia.cli import _command


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [-h] [--xla] -- COMMAND [ARGUMENT ...]"
    parser.add_argument(
        "--xla", action="store_true", help="let the command and its children import torch_xla"
    )
    parser.add_argument("command", nargs=argparse.REMAINDER, help="run as typed, with no shell")
    parser.set_defaults(usage_error=parser.error)


def run(args: argparse.Namespace) -> int:
    command = _command.words(args.command)
    if not command or not command[0]:
        args.usage_error("give a command to run")
    environment = {**os.environ, "GLIA_ENABLE": "1"}
    if args.xla:
        environment = _xla_environment.with_xla(environment)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)  # Python ignores it, which would be inherited
    try:
        os.execvpe(command[0], command, environment)
    except OSError as error:
        print(f"glia: cannot run {command[0]!r}: {error.strerror}", file=sys.stderr)
        return 127 if isinstance(error, FileNotFoundError) else 126  # as shells do
