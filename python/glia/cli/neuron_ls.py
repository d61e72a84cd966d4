"""List the chips of the emulated instance, which GLIA_TARGET names, and your processes on them.

The table and the JSON have the layout of AWS's tool, since scripts parse both.
"""

import argparse
import json
import math
import re
import sys
from collections.abc import Iterable

from rich.cells import cell_len, set_cell_size

from glia import _chips
from glia._text import printable
from glia.cli import _instance, _reports
from glia.cli._reports import Json

Row = dict[tuple[str, str], str]  # by the two lines of each column's heading

_PROCESS_HEADINGS = (("PID", ""), ("COMMAND", ""), ("RUNTIME", "VERSION"))
_INTERPRETER = re.compile(r"^.*?/(?=neuron-(ls|top|monitor)( |$))")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-j", "--json-output", action="store_true", help="print JSON, not a table")
    parser.add_argument("-w", "--wide", action="store_true", help="show more of each command")
    parser.add_argument(
        "-a", "--show-all-procs", action="store_true", help="list the monitoring tools too"
    )
    parser.add_argument("-t", "--topology", action="store_true", help="draw the chips' links too")


def _processes(jobs: list[Json], tools: list[Json], chip: int) -> list[Json]:
    versions = [
        *(
            (j, j["glia"]["version"])
            for j in jobs
            if j["report"] and chip in j["glia"]["neuron_devices"]
        ),
        *((tool | {"command": _INTERPRETER.sub("", tool["command"])}, "NA") for tool in tools),
    ]
    return [
        {"pid": process["pid"], "command": process["command"], "neuron_runtime_version": version}
        for process, version in versions
    ]


def _record(instance: _instance.Instance, index: int, processes: list[Json]) -> Json:
    chip, cores = _instance.describe_chip(index), instance.cores_per_chip
    return {
        "neuron_device": index,
        "bdf": f"0000:{chip.pci_bus:02x}:00.0",
        "cpu_affinity": f"{chip.first_cpu}-{chip.last_cpu}",
        "numa_node": str(chip.numa_node),
        "connected_to": chip.links[: chip.link_count],
        "nc_count": cores,
        "logical_neuroncore_config": instance.lnc,
        "memory_size": instance.chip_memory,
        "neuroncore_ids": list(range(index * cores, (index + 1) * cores)),
        "neuron_processes": processes,
    }


def _cells(record: Json) -> Row:
    cores = record["neuroncore_ids"]
    return {
        ("NEURON", "DEVICE"): str(record["neuron_device"]),
        ("NEURON", "CORES"): str(record["nc_count"]),
        ("NEURON", "CORE IDS"): f"{cores[0]}-{cores[-1]}",
        ("NEURON", "MEMORY"): f"{record['memory_size'] >> 30} GB",
        ("CONNECTED", "DEVICES"): ", ".join(map(str, record["connected_to"])),
        ("PCI", "BDF"): record["bdf"],
        ("CPU", "AFFINITY"): record["cpu_affinity"],
        ("NUMA", "NODE"): record["numa_node"],
    }


def _process_cells(process: Json | None, width: int) -> Row:
    if process is None:
        return dict.fromkeys(_PROCESS_HEADINGS, "")
    command = printable(process["command"])
    if cell_len(command) > width:
        command = set_cell_size(command, width - 3) + "..."
    cells = (str(process["pid"]), command, printable(process["neuron_runtime_version"]))
    return dict(zip(_PROCESS_HEADINGS, cells, strict=True))


def _rows(record: Json, command_width: int) -> list[Row]:
    """A row for each process on a chip; the first describes the chip too."""
    cells = _cells(record)
    first, *others = record["neuron_processes"] or [None]
    blank = dict.fromkeys(cells, "")
    return [
        cells | _process_cells(first, command_width),
        *(blank | _process_cells(process, command_width) for process in others),
    ]


def _table(chips: list[list[Row]]) -> str:
    rows = [row for chip in chips for row in chip]
    widths = {
        key: max(map(cell_len, [*key, *(row[key] for row in rows)]))
        for key in rows[0]
        if any(row[key] for row in rows)
    }

    def line(cells: Iterable[str]) -> str:
        return f"| {' | '.join(cells)} |"

    rule = "+" + "+".join("-" * (width + 2) for width in widths.values()) + "+"
    head = [line(f"{key[at]:^{width}}" for key, width in widths.items()) for at in (0, 1)]
    bodies = [
        "\n".join(line(set_cell_size(row[key], widths[key]) for key in widths) for row in chip)
        for chip in chips
    ]
    between = f"\n{rule}\n" if len(rows) > len(chips) else "\n"
    return "\n".join([rule, *head, rule, between.join(bodies), rule])


def _topology(instance: _instance.Instance) -> list[str]:
    boxes = [f"[{chip:^3}]" for chip in range(instance.chips)]
    if len(boxes) == 1:
        return boxes
    if not instance.is_torus:
        stems = "        ".join("|" * len(boxes))
        bus = "--------".join("+" * len(boxes))
        return ["    ".join(boxes), f"  {stems}", f"  {bus}", "", "A switch links all the chips."]
    side = math.isqrt(len(boxes))

    def marks(characters: str) -> list[str]:
        return [" " * 6 + (" " * 8).join(character * side) for character in characters]

    lines = marks("*|v")
    for first in range(0, len(boxes), side):
        lines.append(f"*-->{'<-->'.join(boxes[first : first + side])}<--*")
        lines += marks("^|v" if first + side < len(boxes) else "^|*")
    return [*lines, "", "A link that ends in * goes on at the opposite edge."]


def _report() -> Json:
    """The chips are worth listing even if the processes cannot be."""
    try:
        sample = _reports.Sample()
    except RuntimeError as error:
        print(f"neuron-ls: processes are not listed: {error}", file=sys.stderr)
        return {"neuron_runtime_data": [], "tools": []}
    return sample.since(sample)


def run(args: argparse.Namespace) -> int:
    instance = _instance.describe()
    if args.show_all_procs:
        _reports.join()
    report = _report()
    jobs, tools = report["neuron_runtime_data"], report["tools"] if args.show_all_procs else []
    records = [_record(instance, i, _processes(jobs, tools, i)) for i in range(instance.chips)]
    notes = [*filter(None, (_reports.remark(job, instance) for job in jobs)), _instance.NOTICE]
    if args.json_output:
        print(json.dumps(records, indent=4))
        print(*notes, sep="\n", file=sys.stderr)
        return 0
    print(f"instance-type: {instance.name}")
    print(f"instance-id: {_chips.monitor_fields()['instance_info']['instance_id']}")
    if instance.logical_nc_config:
        print(f"logical-neuroncore-config: {instance.logical_nc_config}")
    print(_table([_rows(record, 80 if args.wide else 40) for record in records]))
    if args.topology:
        print("", "Neuron Device Topology", "", *_topology(instance), "", sep="\n")
    print(*notes, sep="\n")
    return 0
