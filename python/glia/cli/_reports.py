"""What the user's processes publish, as libglia reports it (src/monitor/report.h)."""

import ctypes
import json
import weakref
from typing import Any

from glia import _library, _programs
from glia._text import printable
from glia.cli import _instance

Json = dict[str, Any]

INSTANCE_ID = "i-00000000000000000"
NOTICE = "This hardware is emulated by Glia on the host's CPUs; GLIA_TARGET chooses the instance."

# The chip's type and version and the core's version, where AWS has published them.
_GENERATIONS = {
    "trn1": ("trainium", "v2", "v2"),
    "trn2": ("trainium2", "v4", "v3"),
    "trn3": ("trainium3", "", "v4"),
}


class Sample:
    """The counters of the machine and of the user's processes at one moment."""

    def __init__(self) -> None:
        library = _library.load()
        self._handle = ctypes.c_void_p()
        _library.check(library.glia_monitor_sample(ctypes.byref(self._handle)))
        weakref.finalize(self, library.glia_monitor_sample_free, self._handle)

    def since(self, before: "Sample") -> Json:
        report = _library.load().glia_monitor_report
        text = _programs.take_text(lambda out: report(before._handle, self._handle, out))
        result: Json = json.loads(text.decode(errors="replace"))
        return result


def join() -> None:
    """Lets `neuron-ls --show-all-procs` see this tool."""
    _library.load().glia_monitor_join()


def hardware() -> Json:
    """AWS's `neuron_hardware_info`, for the tool's own GLIA_TARGET."""
    instance = _instance.describe()
    chip, chip_version, core_version = _GENERATIONS[_instance.platform()]
    return {
        "neuron_device_type": chip,
        "neuron_device_version": chip_version,
        "neuroncore_version": core_version + ("d" if instance.logical_nc_config == 2 else ""),
        "neuron_device_count": instance.chips,
        "neuron_device_memory_size": instance.chip_memory,
        "neuroncore_per_device_count": instance.cores_per_chip,
        "logical_neuroncore_config": instance.logical_nc_config or 1,
        "error": "",
    }


def remark(process: Json, instance: _instance.Instance) -> str:
    """Why a process's figures are missing or are not for this instance; or nothing."""
    if process["error"]:
        return f"Process {process['pid']}: {process['error']}."
    name, lnc = process["glia"]["instance_type"], process["glia"]["logical_neuroncore_config"]
    if name != instance.instance_type.decode():
        return f"Process {process['pid']} has its cores on a {printable(name)}."
    if lnc != (instance.logical_nc_config or 1):
        return f"Process {process['pid']} numbers its cores by NEURON_LOGICAL_NC_CONFIG={lnc}."
    return ""
