"""What a program is told when it asks for a part of `torch_xla` that Glia does not have."""

import dis
import importlib
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import PathFinder
from typing import Any, NoReturn


def _message(name: str) -> str:
    return f"Glia's torch_xla lacks {name}. Its manual's page on XLA lists what it has"


def attributes(module: str) -> Callable[[str], Any]:
    """A `__getattr__` for the module, which also imports a package's submodules on demand."""

    def find(name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        whole = f"{module}.{name}"
        folders = vars(sys.modules[module]).get("__path__")
        if folders and PathFinder.find_spec(whole, folders):
            return importlib.import_module(whole)
        # `from module import name` would replace an AttributeError's message with its own.
        caller = sys._getframe(1)
        if caller.f_code.co_code[caller.f_lasti] == dis.opmap["IMPORT_FROM"]:
            raise ImportError(_message(whole), name=module)
        raise AttributeError(_message(whole))

    return find


class _LastFinder:
    """Is asked for a module after every other finder has failed."""

    @staticmethod
    def find_spec(name: str, _path: Sequence[str] | None, _target: object = None) -> None:
        if not name.startswith("torch_xla."):
            return
        # A program that only asks whether the module exists expects None.
        if sys._getframe(2).f_globals.get("__name__") != "importlib.util":
            raise ModuleNotFoundError(_message(name), name=name)


def explain_missing_modules() -> None:
    if _LastFinder not in sys.meta_path:
        sys.meta_path.append(_LastFinder)


def refused(name: str, advice: str) -> Any:
    """A class or function that libraries import whether or not they use it. Using it raises."""

    def refuse(*_args: object, **_kwargs: object) -> NoReturn:
        raise NotImplementedError(f"Glia's torch_xla lacks {name}: {advice}")

    return type(name.rpartition(".")[2], (), {"__new__": refuse, "__doc__": "Not implemented."})


NO_SPMD = "it has no SPMD mode. Run one process for each core, with torchrun or torch_xla.launch"
NO_FSDP = "use ZeroRedundancyOptimizer, or PyTorch's own FSDP on the neuron device"
NO_PALLAS = "Pallas kernels are for TPUs. Use scaled_dot_product_attention, or an NKI kernel"
