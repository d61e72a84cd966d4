"""Puts `torch_xla` within a program's reach.

It lives in a folder that is not on `sys.path`, because merely being importable moves every Hugging
Face program to its XLA path.
"""

import importlib.util
import os
import sys
from collections.abc import Mapping
from pathlib import Path

SITE = Path(__file__).resolve().parent / "xla" / "_site"


def with_xla(env: Mapping[str, str]) -> dict[str, str]:
    """A copy of the environment variables, under which Python finds Glia's `torch_xla`."""
    if os.pathsep in str(SITE):
        raise RuntimeError(
            f"PYTHONPATH cannot name {str(SITE)!r}, which holds {os.pathsep!r}:"
            " use `glia xla enable` instead"
        )
    given = env.get("PYTHONPATH")
    others = [entry for entry in given.split(os.pathsep) if entry != str(SITE)] if given else []
    return {**env, "PYTHONPATH": os.pathsep.join([str(SITE), *others])}


def reach_in_wrapper() -> None:
    """Lets the `neuron_parallel_compile` script that optimum-neuron installs over Glia's start.

    It imports torch and then `torch_xla` before it calls Glia's tool. Only its own process gets the
    folder: the command that it runs must find what it would find in the real run.
    """
    is_wrapper = any(Path(name).name == "neuron_parallel_compile" for name in sys.argv[:1])
    if is_wrapper and str(SITE) not in sys.path:
        sys.path.append(str(SITE))


def is_reachable() -> bool:
    """Whether `import torch_xla` would give Glia's in this process."""
    spec = importlib.util.find_spec("torch_xla")
    return bool(spec and spec.origin and Path(spec.origin).resolve().is_relative_to(SITE))
