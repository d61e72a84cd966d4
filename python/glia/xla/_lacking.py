"""What a program is told when it asks for a part of `torch_xla` that Glia does not have."""

import dis
import importlib
import importlib.abc
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any, NoReturn

NO_SPMD = "it has no SPMD mode. Run one process for each core, with torchrun or torch_xla.launch"
_NO_FSDP = "use ZeroRedundancyOptimizer, or PyTorch's own FSDP on the neuron device"
_NO_PALLAS = "Pallas kernels are for TPUs. Use scaled_dot_product_attention, or an NKI kernel"

# Modules that only need to import, since libraries import them whether or not they use them. Each
# has its names, and the advice that using one of them raises with.
IMPORT_ONLY: dict[str, tuple[list[str], str]] = {
    "torch_xla.distributed.spmd": (
        [
            "Mesh",
            "HybridMesh",
            "ShardingSpec",
            "XLAShardedTensor",
            "get_1d_mesh",
            "get_global_mesh",
            "set_global_mesh",
            "mark_sharding",
            "clear_sharding",
            "xla_distribute_module",
            "xla_distribute_tensor",
        ],
        NO_SPMD,
    ),
    "torch_xla.distributed.fsdp": (
        [
            "XlaFullyShardedDataParallel",
            "checkpoint_module",
            "consolidate_sharded_model_checkpoints",
            "consolidate_sharded_state_dicts",
        ],
        _NO_FSDP,
    ),
    "torch_xla.distributed.fsdp.wrap": (
        ["size_based_auto_wrap_policy", "transformer_auto_wrap_policy"],
        _NO_FSDP,
    ),
    "torch_xla.experimental": ([], ""),
    "torch_xla.experimental.custom_kernel": (["flash_attention"], _NO_PALLAS),
}


def _message(name: str) -> str:
    return f"Glia's torch_xla lacks {name}. Its manual's page on XLA lists what it has"


def attributes(module: str) -> Callable[[str], Any]:
    """A `__getattr__` for the module, which also imports a package's submodules on demand."""

    def find(name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        whole = f"{module}.{name}"
        folders = vars(sys.modules[module]).get("__path__")
        if whole in IMPORT_ONLY or (folders and PathFinder.find_spec(whole, folders)):
            return importlib.import_module(whole)
        # `from module import name` would replace an AttributeError's message with its own.
        caller = sys._getframe(1)
        if caller.f_code.co_code[caller.f_lasti] == dis.opmap["IMPORT_FROM"]:
            raise ImportError(_message(whole), name=module)
        raise AttributeError(_message(whole))

    return find


def _refused(name: str, advice: str) -> type:
    """It stands for a class or a function."""

    def refuse(*_args: object, **_kwargs: object) -> NoReturn:
        raise NotImplementedError(f"Glia's torch_xla lacks {name}: {advice}")

    return type(name.rpartition(".")[2], (), {"__new__": refuse, "__doc__": "Not implemented."})


class _ImportOnlyLoader(importlib.abc.Loader):
    def exec_module(self, module: ModuleType) -> None:
        names, advice = IMPORT_ONLY[module.__name__]
        short = module.__name__.rpartition(".")[2]
        vars(module).update({name: _refused(f"{short}.{name}", advice) for name in names})
        vars(module)["__getattr__"] = attributes(module.__name__)


class _LastFinder:
    """Is asked for a module after every other finder has failed."""

    @staticmethod
    def find_spec(
        name: str, _path: Sequence[str] | None, _target: object = None
    ) -> ModuleSpec | None:
        if name in IMPORT_ONLY:
            return ModuleSpec(name, _ImportOnlyLoader(), is_package=True)
        if not name.startswith("torch_xla."):
            return None
        # A program that only asks whether the module exists expects None.
        if sys._getframe(2).f_globals.get("__name__") != "importlib.util":
            raise ModuleNotFoundError(_message(name), name=name)
        return None


def serve_missing_modules() -> None:
    if _LastFinder not in sys.meta_path:
        sys.meta_path.append(_LastFinder)
