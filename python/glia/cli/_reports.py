"""What the user's processes publish, as libglia reports it (src/analysis/monitor/report.h)."""

import ctypes
import json
import weakref
from typing import Any

from glia import _binding, _library
from glia._text import printable
from glia.cli import _instance

Json = dict[str, Any]


class Sample:
    """The counters of the machine and of the user's processes at one moment."""

    def __init__(self) -> None:
        library = _library.load()
        self._handle = ctypes.POINTER(_binding.glia_sample)()
        _library.check(library.glia_monitor_sample(self._handle))
        weakref.finalize(self, library.glia_monitor_sample_free, self._handle)

    def since(self, before: "Sample") -> Json:
        report = _library.load().glia_monitor_report
        text = _library.take_text(lambda out: report(before._handle, self._handle, out))
        result: Json = json.loads(text.decode(errors="replace"))
        return result


def join() -> None:
    """Lets `neuron-ls --show-all-procs` see this tool."""
    _library.load().glia_monitor_join()


def remark(process: Json, instance: _instance.Instance) -> str:
    """Why a process's figures are missing or are not for this instance; or nothing."""
    if process["error"]:
        return f"Process {process['pid']}: {process['error']}."
    name, lnc = process["glia"]["instance_type"], process["glia"]["logical_neuroncore_config"]
    if name != instance.name:
        return f"Process {process['pid']} has its cores on a {printable(name)}."
    if lnc != instance.lnc:
        return f"Process {process['pid']} numbers its cores by NEURON_LOGICAL_NC_CONFIG={lnc}."
    return ""
