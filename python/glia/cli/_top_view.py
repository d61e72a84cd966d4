"""neuron-top's screen: a report and what the keys have chosen, as lines of text.

Processes' own texts pass through `printable`, and nothing is read as markup.
"""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from rich.text import Text

import glia
from glia import _chips
from glia._text import format_bytes, printable
from glia.cli import _instance, _reports
from glia.cli._reports import Json

_HOST_KINDS = {"tensors": "Tensors", "application_memory": "App. Memory"}
_DEVICE_KINDS = {
    "tensors": "Tensors",
    "model_code": "Model Code",
    "model_shared_scratchpad": "Model Scratchpad",
}
_KEYS = "q quit  F percent or FLOP/s  arrows move  x fold  1-9 a d tabs"
_CORE_WIDTH = 38  # at least, with its label and figure
_LINES_BESIDE_CORES = 16


class _Row(NamedTuple):
    """A line of the tree of memory."""

    path: tuple[int, ...]  # a process, one of its cores, one of that core's programs
    label: str
    model_id: str = ""
    host: str = ""
    device: str = ""
    folds: bool = False


def _bytes(count: float) -> str:
    return format_bytes(count, decimals=1)


def _flops(rate: float) -> str:
    return f"{rate / 1e12:.2f} TFLOP/s" if rate >= 1e12 else f"{rate / 1e9:.2f} GFLOP/s"


def _heading(title: str) -> Text:
    return Text(title, style="bold cyan")


def _fit(text: str, width: int) -> str:
    fitted = Text(text)
    fitted.truncate(width, overflow="ellipsis", pad=True)
    return fitted.plain


def _used(process: Json) -> Json:
    used: Json = process["report"]["memory_used"]["neuron_runtime_used_bytes"]
    return used


class View:
    def __init__(self, unfolded: bool = False) -> None:
        self._instance = _instance.describe()
        self._core_version = _chips.core_version()
        self._report: Json = {}
        self._tab = 0  # a process's id, or 0 for all
        self._shows_flops = False
        self._cores_unfolded = unfolded
        self._toggled: set[tuple[int, ...]] = set()
        self._cursor = 0

    def update(self, report: Json) -> None:
        self._report = report
        if self._tab not in self._tabs():
            self._tab = 0
        self._toggled = {path for path in self._toggled if path[0] in self._tabs()}

    def press(self, key: str) -> None:
        tabs, rows = list(self._tabs()), list(self._rows())
        if key in ("f", "F"):
            self._shows_flops = not self._shows_flops
        elif key in ("a", "d"):
            self._tab = tabs[(tabs.index(self._tab) + (1 if key == "d" else -1)) % len(tabs)]
        elif "1" <= key <= "9" and int(key) <= len(tabs):
            self._tab = tabs[int(key) - 1]
        elif key == "x":
            self._cores_unfolded = not self._cores_unfolded
            self._toggled.clear()
        elif rows:
            step = {"up": -1, "down": 1}.get(key, 0)
            self._cursor = max(0, min(self._cursor + step, len(rows) - 1))
            path = rows[self._cursor].path
            if key == ("left" if self._is_unfolded(path) else "right"):
                self._toggled ^= {path}

    def lines(self, width: int, height: int | None) -> list[Text]:
        """With no height, all of it and no keys. On a small screen the first lines stay."""
        name = self._instance.name
        lines = [Text(f"neuron-top {glia.__version__}  {name}, emulated by Glia on CPUs", "bold")]
        lines += self._core_lines(width, height)
        remarks = (_reports.remark(process, self._instance) for process in self._selected())
        lines += [Text(remark, "yellow") for remark in remarks if remark][:3]
        lines += [*self._cpu_lines(), *self._memory_lines()]
        if height is None:
            lines += self._tree_lines(width, None)
        else:
            foot = [self._tab_line(width), Text(_KEYS, "dim")] if height >= 8 else []
            room = height - len(foot)
            lines += self._tree_lines(width, room - len(lines))
            lines = (lines + [Text()] * room)[:room] + foot
        for line in lines:  # a number that was cut must not pass for a smaller one
            line.rstrip()
            line.truncate(width, overflow="ellipsis")
        return lines

    # ---- Tabs ----

    def _tabs(self) -> dict[int, str]:
        processes = self._report["neuron_runtime_data"]
        return {0: "all"} | {p["pid"]: printable(p["neuron_runtime_tag"])[:24] for p in processes}

    def _selected(self) -> list[Json]:
        return [p for p in self._report["neuron_runtime_data"] if self._tab in (0, p["pid"])]

    def _measured(self) -> list[Json]:
        return [process for process in self._selected() if process["report"]]

    def _tab_line(self, width: int) -> Text:
        tabs = [
            Text(f" [{number}] {name} ", "reverse" if pid == self._tab else "")
            for number, (pid, name) in enumerate(self._tabs().items(), 1)
        ]
        first, chosen = 0, list(self._tabs()).index(self._tab)
        while first < chosen and sum(tab.cell_len for tab in tabs[first : chosen + 1]) > width:
            first += 1
        return Text().join(tabs[first:])

    # ---- Panes ----

    def _core_lines(self, width: int, height: int | None) -> Iterator[Text]:
        percent: Counter[int] = Counter()
        flops: Counter[int] = Counter()
        for process in self._measured():
            in_use = process["report"]["neuroncore_counters"]["neuroncores_in_use"]
            for core, used in in_use.items():
                percent[int(core)] += used["neuroncore_utilization"]
                flops[int(core)] += used["flops"]
        cores = sorted({*range(self._instance.cores), *percent})
        columns = max(1, min(width // _CORE_WIDTH, len(cores)))
        room = columns * max(2, height - _LINES_BESIDE_CORES) if height else len(cores)
        shown = sorted(sorted(cores, key=lambda core: core not in percent)[:room])
        title = f"NeuronCore {self._core_version} Utilization"
        left_out = f"  ({len(shown)} of {len(cores)} cores)" if len(shown) < len(cores) else ""
        yield _heading(title) + Text(
            f"  total {_flops(flops.total())}{left_out}", "not bold default"
        )
        for start in range(0, len(shown), columns):
            yield Text().join(
                self._core(core, min(percent[core], 100), flops[core], width // columns)
                for core in shown[start : start + columns]
            )

    def _core(self, core: int, percent: float, flops: float, width: int) -> Text:
        label = f"NC{core}".ljust(6)
        figure = f"{_flops(flops):>15} " if self._shows_flops else f"{percent:6.1f}% "
        length = width - len(label) - len(figure) - 2
        if length < 4:
            return Text(label + figure.strip())
        bar = ("|" * round(length * percent / 100)).ljust(length)
        return Text.assemble(label, "[", (bar, "green"), "]", figure)

    def _cpu_lines(self) -> Iterator[Text]:
        yield _heading("vCPU Utilization")
        group = self._report["system_data"]["vcpu_usage"]
        if group["error"]:
            yield Text(group["error"])
            return
        machine = group["average_usage"]
        own = [p["report"]["neuron_runtime_vcpu_usage"]["vcpu_usage"] for p in self._measured()]
        for name, user, system in (
            ("System", machine["user"] + machine["nice"], machine["system"]),
            ("Runtime", sum(usage["user"] for usage in own), sum(usage["system"] for usage in own)),
        ):
            yield Text(f"{name:8}user {user:5.1f}%  system {system:5.1f}%")

    def _memory_lines(self) -> Iterator[Text]:
        yield _heading("Memory Usage Summary")
        host: Counter[str] = Counter()
        device: Counter[str] = Counter()
        for process in self._measured():
            breakdown = _used(process)["usage_breakdown"]
            host.update(breakdown["host"])
            for kinds in breakdown["neuroncore_memory_usage"].values():
                device.update(kinds)
        for name, sizes, labels in (("Host", host, _HOST_KINDS), ("Device", device, _DEVICE_KINDS)):
            parts = [f"{label} {_bytes(sizes[kind])}" for kind, label in labels.items()]
            yield Text(f"{name:8}Total {_bytes(sizes.total())}")
            yield Text(" " * 8 + "  ".join(parts))

    # ---- The tree ----

    def _is_unfolded(self, path: tuple[int, ...]) -> bool:
        return (len(path) == 1 or self._cores_unfolded) != (path in self._toggled)

    def _rows(self) -> Iterator[_Row]:
        for process in self._measured():
            pid, used = process["pid"], _used(process)
            label = f"{pid} {printable(process['command'])}"
            yield _Row((pid,), label, "", _bytes(used["host"]), _bytes(used["neuron_device"]), True)
            if self._is_unfolded((pid,)):
                for core, kinds in used["usage_breakdown"]["neuroncore_memory_usage"].items():
                    yield from self._core_rows(process, int(core), kinds)

    def _core_rows(self, process: Json, core: int, kinds: Json) -> Iterator[_Row]:
        path = (process["pid"], core)
        models = [
            model
            for model in process["report"]["memory_used"]["loaded_models"]
            if model["subgraphs"]["sg_00"]["neuroncore_index"] == core
        ]
        label = f"NC{core}, programs: {len(models)}"
        yield _Row(path, label, device=_bytes(sum(kinds.values())), folds=True)
        if not self._is_unfolded(path):
            return
        yield _Row((*path, 0), "tensors", device=_bytes(kinds["tensors"]))
        yield _Row((*path, 0), "scratchpad", device=_bytes(kinds["model_shared_scratchpad"]))
        for model in sorted(models, key=lambda model: model["model_id"]):
            size = _bytes(model["subgraphs"]["sg_00"]["memory_used_bytes"]["neuron_device"])
            label = f"{model['name'].removeprefix('program of ')}, runs: {model['runs']}"
            yield _Row((*path, model["model_id"]), label, str(model["model_id"]), device=size)

    def _tree_lines(self, width: int, height: int | None) -> Iterator[Text]:
        def line(label: str, model_id: str, host: str, device: str) -> str:
            return f"{_fit(label, max(20, width - 37))}{model_id:>9}{host:>13}{device:>15}"

        yield _heading(line("Memory Usage Details", "Model ID", "Host Memory", "Device Memory"))
        rows = list(self._rows())
        if not self._selected():
            yield Text("None of your processes is using a NeuronCore.")
        self._cursor = max(0, min(self._cursor, len(rows) - 1))
        room = len(rows) if height is None else max(0, height - 1)
        first = max(0, self._cursor - room + 1)
        for index, row in enumerate(rows[first : first + room], first):
            mark = ("[-] " if self._is_unfolded(row.path) else "[+] ") if row.folds else "    "
            label = "  " * (len(row.path) - 1) + mark + row.label
            style = "reverse" if height and index == self._cursor else ""
            yield Text(line(label, row.model_id, row.host, row.device), style)
