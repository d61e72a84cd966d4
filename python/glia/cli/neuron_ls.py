"""List the chips of the emulated instance, which GLIA_TARGET names.

The table and the JSON have the layout of AWS's tool, since scripts parse both.
"""

import argparse
import json
import sys
from typing import Any

from glia.cli import _instance

_NOTICE = "This hardware is emulated by Glia on the host's CPUs; GLIA_TARGET chooses the instance."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-j", "--json-output", action="store_true", help="print JSON, not a table")


def _record(instance: _instance.Instance, index: int) -> dict[str, Any]:
    chip, cores = _instance.describe_chip(index), instance.cores_per_chip
    return {
        "neuron_device": index,
        "bdf": f"0000:{chip.pci_bus:02x}:00.0",
        "cpu_affinity": f"{chip.first_cpu}-{chip.last_cpu}",
        "numa_node": str(chip.numa_node),
        "connected_to": chip.links[: chip.link_count],
        "nc_count": cores,
        "logical_neuroncore_config": instance.logical_nc_config or 1,
        "memory_size": instance.chip_memory,
        "neuroncore_ids": list(range(index * cores, (index + 1) * cores)),
        "neuron_processes": [],
    }


def _cells(record: dict[str, Any]) -> dict[tuple[str, str], str]:
    """One row of the table, by the two lines of each column's heading."""
    cores = record["neuroncore_ids"]
    cells = {
        ("NEURON", "DEVICE"): str(record["neuron_device"]),
        ("NEURON", "CORES"): str(record["nc_count"]),
        ("NEURON", "CORE IDS"): f"{cores[0]}-{cores[-1]}",
        ("NEURON", "MEMORY"): f"{record['memory_size'] >> 30} GB",
        ("CONNECTED", "DEVICES"): ", ".join(map(str, record["connected_to"])),
        ("PCI", "BDF"): record["bdf"],
        ("CPU", "AFFINITY"): record["cpu_affinity"],
        ("NUMA", "NODE"): record["numa_node"],
    }
    return {heading: cell for heading, cell in cells.items() if cell}


def _table(rows: list[dict[tuple[str, str], str]]) -> str:
    widths = {key: max(map(len, [*key, *(row[key] for row in rows)])) for key in rows[0]}
    rule = "+" + "+".join("-" * (width + 2) for width in widths.values()) + "+"
    head = [[f"{key[line]:^{width}}" for key, width in widths.items()] for line in (0, 1)]
    body = [[f"{row[key]:<{width}}" for key, width in widths.items()] for row in rows]
    lines = [f"| {' | '.join(cells)} |" for cells in head + body]
    return "\n".join([rule, *lines[:2], rule, *lines[2:], rule])


def run(args: argparse.Namespace) -> int:
    instance = _instance.describe()
    records = [_record(instance, index) for index in range(instance.chips)]
    if args.json_output:
        print(json.dumps(records, indent=4))
        print(_NOTICE, file=sys.stderr)
        return 0
    print(f"instance-type: {instance.instance_type.decode()}")
    print("instance-id: i-00000000000000000")
    if instance.logical_nc_config:
        print(f"logical-neuroncore-config: {instance.logical_nc_config}")
    print(_table([_cells(record) for record in records]))
    print(_NOTICE)
    return 0
