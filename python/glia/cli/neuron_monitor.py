"""Stream the counters of your Glia processes as JSON, one report a line.

The reports and the configuration file have the format of AWS's tool. The hardware is emulated.
"""

import argparse
import json
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from glia import _chips
from glia.cli import _monitor_config, _reports
from glia.cli._monitor_config import SYSTEM_GROUPS, Metric
from glia.cli._reports import Json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-c", "--config-file", type=Path, help="what to report (default: everything, every 5 s)"
    )
    parser.add_argument(
        "--verbose",
        type=int,
        choices=range(5),
        default=0,
        help="from 1: list the metric groups on standard error",
    )


def _updates(periods: set[float]) -> Iterator[tuple[Json, dict[float, Json]]]:
    """The newest report, and the latest for each period. The first update has them all."""
    before = dict.fromkeys(periods, _reports.Sample())
    start = time.monotonic()
    due = dict.fromkeys(periods, start + min(periods))
    latest = {}
    while True:
        time.sleep(max(0, min(due.values()) - time.monotonic()))
        now = time.monotonic() + 0.001  # what is due all but together comes together
        sample = _reports.Sample()
        for period in [period for period in periods if due[period] <= now]:
            newest = latest[period] = sample.since(before[period])
            before[period] = sample
            due[period] = start + ((now - start) // period + 1) * period
        yield newest, latest


def _process(process: Json, metrics: list[Metric], latest: dict[float, Json]) -> Json:
    groups: Json = {}
    for metric in metrics:
        for earlier in latest[metric.period]["neuron_runtime_data"]:
            if earlier["pid"] == process["pid"] and earlier["report"]:
                groups.setdefault(metric.group, earlier["report"][metric.group])
    return {key: value for key, value in process.items() if key != "command"} | {"report": groups}


def _select(metrics: list[Metric], newest: Json, latest: dict[float, Json]) -> Json:
    system = [metric for metric in metrics if metric.group in SYSTEM_GROUPS]
    runtime = [metric for metric in metrics if metric.group not in SYSTEM_GROUPS]
    processes = [
        _process(process, wanted, latest)
        for process in newest["neuron_runtime_data"]
        if (wanted := [m for m in runtime if m.tag_filter.search(process["neuron_runtime_tag"])])
    ]
    return {
        "neuron_runtime_data": processes,
        "system_data": {m.group: latest[m.period]["system_data"][m.group] for m in system},
    }


def run(args: argparse.Namespace) -> int:
    path = args.config_file
    metrics = _monitor_config.read(path) if path else _monitor_config.DEFAULT
    machine = _chips.monitor_fields()
    if args.verbose:
        for metric in metrics:
            tags = (
                f" of tags like {metric.tag_filter.pattern!r}" if metric.tag_filter.pattern else ""
            )
            print(
                f"neuron-monitor: {metric.group}{tags}, every {metric.period:g} s", file=sys.stderr
            )
    _reports.join()
    for newest, latest in _updates({metric.period for metric in metrics}):
        report = _select(metrics, newest, latest) | machine
        print(json.dumps(report, separators=(",", ":")), flush=True)
    return 0
