"""Make `torch_xla` importable in this whole Python environment, or undo that."""

import argparse
import os
import site
import sys
import sysconfig
from importlib.machinery import PathFinder
from pathlib import Path

from glia._xla_environment import SITE


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "action",
        nargs="?",
        choices=("enable", "disable", "status"),
        default="status",
        help="default: status",
    )


def _switch() -> Path:
    """The file whose presence enables it. Python runs it at every start."""
    user = Path(site.getusersitepackages())
    is_users = site.ENABLE_USER_SITE and SITE.is_relative_to(user.resolve())
    return (user if is_users else Path(sysconfig.get_path("purelib"))) / "glia-xla.pth"


def _switch_text() -> str:
    # It looks before it adds, since what is left of an uninstalled folder would pass for a package.
    marker, folder = str(SITE / "torch_xla" / "__init__.py"), str(SITE)
    return (
        "# Written by `glia xla enable`, and removed by `glia xla disable`.\n"
        f"import os, sys; os.path.isfile({marker!a}) and {folder!a} not in sys.path"
        f" and sys.path.append({folder!a})\n"
    )


def _other_package() -> str | None:
    spec = PathFinder.find_spec("torch_xla", [entry for entry in sys.path if entry != str(SITE)])
    return spec.origin if spec else None


def _enable(switch: Path) -> None:
    if other := _other_package():
        raise RuntimeError(
            f"another torch_xla is installed, at {other!r}. Uninstall it first, or put Glia's ahead"
            " of it for one command with `glia run --xla -- COMMAND`"
        )
    aside = switch.with_suffix(f".{os.getpid()}.part")
    try:
        try:
            aside.write_text(_switch_text())
            aside.replace(switch)
        finally:
            if aside.exists():
                aside.unlink()
    except OSError as error:
        raise RuntimeError(
            f"cannot write {str(switch)!r}: {error.strerror}."
            " `glia run --xla -- COMMAND` needs to write nothing"
        ) from None


def _status(switch: Path) -> str:
    if not switch.exists():
        return "disabled: torch_xla is found only under `glia run --xla -- COMMAND`"
    if other := _other_package():
        return f"enabled, but hidden by another torch_xla, at {other!r}"
    if switch.read_bytes() != _switch_text().encode():
        return "enabled for a Glia that was installed elsewhere: run `glia xla enable` again"
    return "enabled: every program here finds torch_xla, so Hugging Face's take their XLA path"


def run(args: argparse.Namespace) -> int:
    switch = _switch()
    if args.action == "enable":
        _enable(switch)
    elif args.action == "disable" and switch.exists():
        switch.unlink()
    print(_status(switch))
    return 0
