"""Serve the reports that neuron-monitor pipes in as Prometheus metrics.

The series and labels are those of AWS's script, so that its Grafana dashboard finds them.
"""

import argparse
import json
import signal
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

from glia.cli._arguments import whole_number
from glia.cli._reports import Json

if TYPE_CHECKING:
    from prometheus_client import Metric

# A series is its name and its labels.
Series = tuple[str, tuple[tuple[str, str], ...]]
Values = Iterator[tuple[str, dict[str, str], float]]

_INSTANCE_LABELS = {
    "instance_name": "instance_name",
    "instance_id": "instance_id",
    "instance_type": "instance_type",
    "availability_zone": "instance_availability_zone",
    "region": "instance_region",
    "subnet_id": "subnet_id",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-p",
        "--port",
        type=whole_number(0, 65535),
        default=8000,
        help="default: 8000; 0 takes a free one",
    )
    parser.add_argument(
        "--host", default="127.0.0.1", help="the address to listen on (default: loopback only)"
    )


def _sound(groups: Json) -> Json:
    return {name: group for name, group in groups.items() if not group["error"]}


def _process_gauges(groups: Json) -> Values:
    if group := groups.get("neuroncore_counters"):
        for core, counters in group["neuroncores_in_use"].items():
            ratio = counters["neuroncore_utilization"] / 100
            yield "neuroncore_utilization_ratio", {"neuroncore": core}, ratio
            yield "neuroncore_flops", {"neuroncore": core}, counters["flops"]
    if group := groups.get("memory_used"):
        used = group["neuron_runtime_used_bytes"]
        for place in ("host", "neuron_device"):
            yield "neuron_runtime_memory_used_bytes", {"memory_location": place}, used[place]
        for core, kinds in used["usage_breakdown"]["neuroncore_memory_usage"].items():
            for kind in (
                "constants",
                "model_code",
                "model_shared_scratchpad",
                "runtime_memory",
                "tensors",
            ):
                yield f"neuroncore_memory_usage_{kind}", {"neuroncore": core}, kinds[kind]
    if group := groups.get("neuron_runtime_vcpu_usage"):
        for kind, percent in group["vcpu_usage"].items():
            yield "neuron_runtime_vcpu_usage_ratio", {"usage_type": kind}, percent / 100
    if group := groups.get("execution_stats"):
        for percentile, seconds in (group["latency_stats"]["total_latency"] or {}).items():
            yield "execution_latency_seconds", {"percentile": percentile}, seconds


def _process_counts(stats: Json) -> Values:
    for kind, count in stats["execution_summary"].items():
        yield "execution_status_total", {"status_type": kind}, count
    for kind, count in stats["error_summary"].items():
        yield "execution_errors_total", {"error_type": kind}, count


def _machine_gauges(report: Json) -> Values:
    groups = _sound(report["system_data"])
    if group := groups.get("vcpu_usage"):
        usage = group["average_usage"]
        system = sum(usage[state] for state in ("system", "io_wait", "irq", "soft_irq"))
        yield "system_vcpu_count", {}, len(group["usage_data"])
        yield (
            "system_vcpu_usage_ratio",
            {"usage_type": "user"},
            (usage["user"] + usage["nice"]) / 100,
        )
        yield "system_vcpu_usage_ratio", {"usage_type": "system"}, system / 100
    if group := groups.get("memory_info"):
        for name in ("memory_total", "memory_used", "swap_total", "swap_used"):
            yield f"system_{name}_bytes", {}, group[f"{name}_bytes"]
    hardware = report["neuron_hardware_info"]
    names = ("neuron_device_count", "neuroncore_per_device_count", "logical_neuroncore_config")
    yield "neuron_hardware_info", {name: str(hardware[name]) for name in names}, 1
    yield "instance_info", {}, 1


def _labelled(values: Values, common: dict[str, str]) -> dict[Series, float]:
    return {
        (name, tuple((key, _text(label)) for key, label in (common | labels).items())): float(value)
        for name, labels, value in values
    }


def _text(label: object) -> str:
    return str(label).encode(errors="replace").decode()  # JSON can spell half a surrogate pair


class _Collector:
    """The series of the latest report. Those of a process that has ended go with it."""

    def __init__(self) -> None:
        self._values: dict[Series, float] = {}
        self._counted: dict[int, Json] = {}  # each process's execution_stats, as last added

    def update(self, report: Json) -> None:
        common = {label: report["instance_info"][key] for label, key in _INSTANCE_LABELS.items()}
        values = _labelled(_machine_gauges(report), common)
        counts: dict[Series, float] = {}
        counted = {}
        for process in report["neuron_runtime_data"]:
            labels = common | {"runtime_tag": process["neuron_runtime_tag"]}
            groups = _sound(process["report"])
            # Processes that share a tag share its series.
            for series, value in _labelled(_process_gauges(groups), labels).items():
                join = max if series[0] == "execution_latency_seconds" else sum
                values[series] = join((values.get(series, 0), value))
            if stats := groups.get("execution_stats"):
                # A group with a longer period comes again unchanged, to the nanosecond.
                is_new = stats != self._counted.get(process["pid"])
                counted[process["pid"]] = stats
                for series, count in _labelled(_process_counts(stats), labels).items():
                    total = counts.get(series, self._values.get(series, 0))
                    counts[series] = total + (count if is_new else 0)
        self._values, self._counted = values | counts, counted

    def collect(self) -> Iterator["Metric"]:
        from prometheus_client import Metric

        families: dict[str, Metric] = {}
        for (name, labels), value in self._values.items():
            if name not in families:
                kind = "counter" if name.endswith("_total") else "gauge"
                text = name.replace("_", " ") + ", on hardware that Glia emulates"
                families[name] = Metric(name.removesuffix("_total"), text, kind)
            families[name].add_sample(name, dict(labels), value)
        return iter(families.values())


def run(args: argparse.Namespace) -> int:
    try:
        import prometheus_client
    except ImportError:
        raise RuntimeError(
            "prometheus_client is missing: run `pip install prometheus_client`"
        ) from None
    signal.signal(signal.SIGPIPE, signal.SIG_IGN)  # a scraper may hang up at any time
    collector, registry = _Collector(), prometheus_client.CollectorRegistry()
    registry.register(collector)
    try:
        server, _ = prometheus_client.start_http_server(args.port, args.host, registry)
    except (OSError, UnicodeError) as error:
        raise RuntimeError(f"cannot listen on {args.host!r}, port {args.port}: {error}") from None
    print(f"Serving /metrics on {args.host}, port {server.server_port}", file=sys.stderr)
    for number, line in enumerate(sys.stdin.buffer, 1):
        try:
            if line.strip():
                collector.update(json.loads(line))
        except (
            ArithmeticError,
            AttributeError,
            LookupError,
            RecursionError,
            TypeError,
            ValueError,
        ) as error:
            print(
                f"Line {number} is not a report of neuron-monitor: {error!r:.200}", file=sys.stderr
            )
    return 0
