"""Check the installation, compile the PyTorch binding ahead of time, and try a training step.

Each check returns what it found, or raises with what is wrong and what to do. Each rests on those
before it, so the first failure ends the run.
"""

import argparse
import contextlib
import importlib.util
import io
import os
import platform

import glia
from glia import _library, startup
from glia.cli import _instance


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """There are none."""


def _library_loads() -> str:
    return f"libglia {glia.__version__} in {_library.LIBRARY_PATH.parent}"


def _host_settings() -> str:
    threads, isa = _instance.threads_and_isa()
    return f"{platform.machine()}, {isa} kernels, {threads} thread{'s' * (threads != 1)}"


def _target_settings() -> str:
    name, count = _instance.describe().name, _instance.device_count()
    return f"{name} (emulated), {count} visible core{'s' * (count != 1)}"


def _torch_imports() -> str:
    if importlib.util.find_spec("torch") is None:
        raise RuntimeError("PyTorch is not installed: run `pip install torch`")
    # Loading the device is a check of its own, below.
    os.environ["TORCH_DEVICE_BACKEND_AUTOLOAD"] = "0"
    import torch

    return f"{torch.__version__} on Python {platform.python_version()}"


def _binding_builds() -> str:
    from glia.torch import _build

    return f"compiled, in {_build.build()[0].parent}"


def _device_loads() -> str:
    import torch

    from glia.torch import _shim

    with contextlib.redirect_stderr(io.StringIO()):  # it would give the same reason first
        torch._import_device_backends()  # the end of `import torch`
        needs_asking = not _shim.is_loaded()
        startup.ask()
    _shim.handle()
    if needs_asking:
        return (
            "neuron loads, but beside this machine's GPU only when asked: start a program with"
            " `glia run -- COMMAND`, set GLIA_ENABLE=1, or add `import torch_neuronx`"
        )
    return "neuron is registered"


def _training_agrees() -> str:
    import torch

    def trained_weight(device: str) -> torch.Tensor:
        torch.manual_seed(0)
        layer, inputs = torch.nn.Linear(64, 10).to(device), torch.randn(10, 64).to(device)
        torch.nn.functional.cross_entropy(layer(inputs), torch.arange(10).to(device)).backward()
        assert layer.weight.grad is not None
        return (layer.weight - layer.weight.grad).detach().cpu()

    if not torch.allclose(trained_weight("neuron"), trained_weight("cpu"), atol=1e-5):
        raise RuntimeError(
            "a step on neuron differs from the CPU's. This is a fault in Glia: please report it "
            "with the lines above. GLIA_ISA=portable may avoid it"
        )
    return "a step on neuron agrees with the CPU"


_CHECKS = {
    "library": _library_loads,
    "host": _host_settings,
    "target": _target_settings,
    "PyTorch": _torch_imports,
    "binding": _binding_builds,
    "device": _device_loads,
    "training": _training_agrees,
}


def run(args: argparse.Namespace) -> int:
    for name, check in _CHECKS.items():
        try:
            print(f"ok      {name:9} {check()}", flush=True)
        except Exception as error:  # whatever it is, naming it is this tool's job
            print(f"FAILED  {name:9} {error}")
            return 1
    return 0
