"""Makes PrivateUse1 the `neuron` device while torch is imported, or says why not and steps aside.

This cannot wait for the device's first use: once PrivateUse1 has a name, even programs that stay
on the CPU need its hooks.
"""

import functools
import importlib.util
import sys
from pathlib import Path

import torch
from torch.utils import backend_registration

from glia import _library, _settings, check
from glia.torch import _build, _shim, _tracking


class _Unavailable(Exception):
    """Its message completes "the neuron device is not available, because ..."."""


def _check_alone() -> None:
    spec = importlib.util.find_spec("torch_neuronx")
    origin = Path(spec.origin) if spec is not None and spec.origin else None
    if origin and origin.name == "__init__.py" and b"glia" not in origin.read_bytes():
        raise _Unavailable(
            f"{origin.parent} is not Glia's: AWS's torch-neuronx seems to be installed over it."
            " Give each its own environment. To keep Glia in this one, run `pip uninstall"
            " torch-neuronx`, then install Glia again with `--force-reinstall --no-deps`"
        )
    owner = torch._C._get_privateuse1_backend_name()
    if owner != "privateuseone":
        raise _Unavailable(
            f"PyTorch has room for one outside device, and {owner!r} has taken it. Uninstall that"
            " device's package to use Glia, or set GLIA_DISABLE=1 to silence this"
        )


def _register(libraries: list[Path]) -> None:
    # These reach into PyTorch, so under one that is not supported they may not even import.
    from glia.torch import _distributed, _libraries, _memory, _neuron, _patches

    _shim.load(*libraries)
    backend_registration.rename_privateuse1_backend("neuron")
    torch._register_device_module("neuron", _neuron)
    sys.modules["torch.neuron.memory"] = _memory
    backend_registration.generate_methods_for_privateuse1_backend(for_storage=True)
    _patches.apply()
    _distributed.register()
    _libraries.adapt_safetensors()
    _tracking.report_at_exit()
    if check.is_on:
        from glia.check import _watching

        _watching.start()


def _install() -> None:
    _check_alone()
    _library.load().glia_protect_files()  # if that fails, so does the first use of the device
    libraries = _build.build(retry=False)
    try:
        _register(libraries)
    except Exception as error:
        raise _Unavailable(f"{error}{_build.untested_torch_advice()}") from error


@functools.cache
def start() -> None:
    try:
        if _settings.flag("GLIA_DISABLE"):
            _shim.set_unavailable("GLIA_DISABLE is set")
        else:
            _install()
    except Exception as error:  # whatever goes wrong, `import torch` must work
        _shim.set_unavailable(str(error))
        print(f"glia: {_shim.unavailable_message()}", file=sys.stderr)
