"""neuron-monitor's configuration file: which metric groups, of which processes, how often."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

RUNTIME_GROUPS = (
    "neuroncore_counters",
    "memory_used",
    "neuron_runtime_vcpu_usage",
    "execution_stats",
)
SYSTEM_GROUPS = ("vcpu_usage", "memory_info", "neuron_hw_counters")

_DEFAULT_PERIOD, _SHORTEST_PERIOD, _LONGEST_PERIOD = 5.0, 0.01, 86400.0
_MAX_BYTES = 1 << 20
_UNITS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_TERM = re.compile(rf"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)({'|'.join(_UNITS)})")
_ANY_TAG = re.compile("")


class Metric(NamedTuple):
    group: str
    period: float  # seconds
    tag_filter: re.Pattern[str] = _ANY_TAG


DEFAULT = [Metric(group, _DEFAULT_PERIOD) for group in RUNTIME_GROUPS + SYSTEM_GROUPS]


def _wrong(place: str, value: object, expected: str) -> ValueError:
    return ValueError(f"{place or 'the file'} is {json.dumps(value)[:80]}; expected {expected}")


def _member(place: str, name: str) -> str:
    return f"{place}.{name}" if place else name


def _object(value: object, place: str, *names: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise _wrong(place, value, "an object")
    for name in value:
        if name not in names:
            raise _wrong(f"a key of {place or 'the file'}", name, " or ".join(names))
    return value


def _elements(parent: dict[str, Any], place: str, name: str) -> Iterator[tuple[str, object]]:
    place, values = _member(place, name), parent.get(name)
    if not isinstance(values, list | None):
        raise _wrong(place, values, "an array")
    return ((f"{place}[{index}]", value) for index, value in enumerate(values or []))


def _period(parent: dict[str, Any], place: str, inherited: float) -> float:
    if "period" not in parent:
        return inherited
    text = parent["period"]
    if isinstance(text, str) and len(text) < 100 and not _TERM.sub("", text):
        seconds = sum(float(count) * _UNITS[unit] for count, unit in _TERM.findall(text))
        if _SHORTEST_PERIOD <= seconds <= _LONGEST_PERIOD:
            return seconds
    raise _wrong(_member(place, "period"), text, 'from "10ms" to "24h", such as "1s" or "1m30s"')


def _metric(value: object, place: str, groups: tuple[str, ...], period: float) -> Metric:
    metric = _object(value, place, "type", "period")
    if metric.get("type") not in groups:
        raise _wrong(f"{place}.type", metric.get("type"), " or ".join(groups))
    return Metric(metric["type"], _period(metric, place, period))


def _tag_filter(runtime: dict[str, Any], place: str) -> re.Pattern[str]:
    pattern = runtime.get("tag_filter", "")
    try:
        return re.compile(pattern)
    except (re.error, TypeError, OverflowError) as error:
        raise _wrong(f"{place}.tag_filter", pattern, f"a regular expression ({error})") from None


def _metrics(document: object) -> Iterator[Metric]:
    root = _object(document, "", "period", "neuron_runtimes", "system_metrics")
    period = _period(root, "", _DEFAULT_PERIOD)
    for place, value in _elements(root, "", "neuron_runtimes"):
        runtime = _object(value, place, "tag_filter", "period", "metrics")
        tag_filter, own_period = _tag_filter(runtime, place), _period(runtime, place, period)
        for inner, metric in _elements(runtime, place, "metrics"):
            yield _metric(metric, inner, RUNTIME_GROUPS, own_period)._replace(tag_filter=tag_filter)
    for place, value in _elements(root, "", "system_metrics"):
        yield _metric(value, place, SYSTEM_GROUPS, period)


def read(path: Path) -> list[Metric]:
    """Raises RuntimeError, naming the place, for a file that is wrong."""
    with path.open("rb") as file:
        data = file.read(_MAX_BYTES + 1)
    try:
        if len(data) > _MAX_BYTES:
            raise ValueError("the file is larger than 1 MiB")
        metrics = list(_metrics(json.loads(data)))  # which takes a byte-order mark, and UTF-16
    except json.JSONDecodeError as error:
        raise RuntimeError(
            f"{path}:{error.lineno}:{error.colno}: {error.msg}. The file must be one JSON object,"
            " with no comments or trailing commas"
        ) from None
    except (ValueError, RecursionError) as error:
        raise RuntimeError(f"{path}: {error}") from None
    if not metrics:
        raise RuntimeError(f"{path}: neither neuron_runtimes nor system_metrics names a metric")
    return metrics
