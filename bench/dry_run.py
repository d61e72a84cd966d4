"""Time what protecting files costs a dry run: commands with and without the overlay, in turn."""

import argparse
import os
import subprocess
import sys
import time

from glia.cli import _command

PROGRAMS = {
    "import torch": "import torch",
    "import Trainer": "from transformers import Trainer",
}


def seconds(program: str, is_protected: bool) -> float:
    command = [sys.executable, "-c", program]
    started = time.perf_counter()
    if status := _command.run(command, os.environ, makes_values_up=is_protected):
        raise subprocess.CalledProcessError(status, command)
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    for name, program in PROGRAMS.items():
        rounds = [(seconds(program, False), seconds(program, True)) for _ in range(args.rounds)]
        plain, protected = map(min, zip(*rounds, strict=True))
        print(f"{name}: {plain:.2f} s, protected {protected:.2f} s ({protected / plain - 1:+.0%})")


if __name__ == "__main__":
    main()
