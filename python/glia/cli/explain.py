"""Print a cached program: its instructions, what was fused, and its memory plan."""

import argparse
from pathlib import Path

from glia import _programs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="one that `glia cache` lists")


def run(args: argparse.Namespace) -> int:
    print(_programs.explain_file(args.file), end="")
    return 0
