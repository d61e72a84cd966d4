"""List or clear the persistent cache of compiled graphs."""

import argparse
import contextlib
import os
import time
from pathlib import Path

from glia import _programs
from glia._text import format_bytes, printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "action", nargs="?", choices=("list", "clear"), default="list", help="default: list"
    )


def _files(folder: Path, *patterns: str) -> dict[Path, os.stat_result]:
    found = {}
    for pattern in patterns:
        for path in folder.glob(pattern):
            with contextlib.suppress(FileNotFoundError):  # a running job pruned it
                found[path] = path.lstat()
    return found


def _summary(path: Path) -> str:
    try:
        return _programs.explain_file(path).partition("\n")[0].lower()
    except RuntimeError:
        return "unusable; `glia explain` says why"


def _total(files: dict[Path, os.stat_result]) -> str:
    size = format_bytes(sum(info.st_size for info in files.values()))
    return f"{len(files)} file{'s' * (len(files) != 1)}, {size}"


def run(args: argparse.Namespace) -> int:
    cache = _programs.cache_settings()
    if cache.folder.is_symlink():
        raise RuntimeError(f"{printable(cache.folder)} is a symbolic link, so it is not used")
    if args.action == "clear":
        files = _files(cache.folder, "*.glia", "*.graph", "*.part")
        for path in files:
            path.unlink(missing_ok=True)
        print(f"Removed {_total(files)} from {printable(cache.folder)}")
        return 0

    files = _files(cache.folder, "*.glia")
    for path, info in sorted(files.items(), key=lambda item: item[1].st_mtime):
        used = time.strftime("%Y-%m-%d %H:%M", time.localtime(info.st_mtime))
        print(f"{printable(path)}  {format_bytes(info.st_size):>11}  used {used}  {_summary(path)}")
    state = "" if cache.enabled else " (switched off)"
    limit = format_bytes(cache.max_bytes)
    print(f"{_total(files)} of at most {limit} in {printable(cache.folder)}{state}")
    return 0
