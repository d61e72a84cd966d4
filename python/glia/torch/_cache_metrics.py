"""`torch_neuronx.metrics`: how the caches of programs have done, while metrics were enabled.

The in-memory cache holds the programs of the queue, and the persistent one the graphs of
`torch.compile`. `Hits` counts both. `Misses`, like the times and sizes, counts only graphs that had
to be compiled, so it stays 0 in a second process. The queue's programs are never saved, and every
process has some `InMemoryMisses`.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

from glia import _programs, _settings
from glia.torch._samples import Metric

_PREFIX = "CompilationCache."
_COUNTER_NAMES = {
    _PREFIX + cache + event
    for cache in ("", "InMemory", "Persistent")
    for event in ("Hits", "Misses")
}
_TIME, _SIZE = f"{_PREFIX}CompilationTime", f"{_PREFIX}NeffSize"
_UNITS = {_TIME: "ns", _SIZE: "B"}

_enabled: bool | None = None  # what `set_enabled` was told
_counters: Counter[str] = Counter()
_metrics: dict[str, Metric] = defaultdict(Metric)
_collected: Counter[str] = Counter()  # libglia's own counters, when they were last read


def _count(event: str, times: int = 1) -> None:
    if times and is_enabled():
        _counters[_PREFIX + event] += times


def _growth(name: str) -> int:
    growth = _programs.counter(name) - _collected[name]
    _collected[name] += growth
    return growth


def _collect() -> None:
    misses = _growth("programs_compiled")
    hits = _growth("programs_run") - misses
    _count("Hits", hits)
    _count("InMemoryHits", hits)
    _count("InMemoryMisses", misses)


def note_graph(from_cache: bool, cache_is_on: bool, nanoseconds: int, size: int) -> None:
    event = "Hits" if from_cache else "Misses"
    _count(event)
    if cache_is_on:
        _count(f"Persistent{event}")
    if not from_cache and is_enabled():
        _metrics[_TIME].add(nanoseconds)
        _metrics[_SIZE].add(size)


def is_enabled() -> bool:
    """False unless `set_enabled` or TORCH_NEURONX_METRICS_ENABLED=1 says otherwise."""
    return _settings.flag("TORCH_NEURONX_METRICS_ENABLED") if _enabled is None else _enabled


def set_enabled(enabled: bool) -> None:
    """Starts or stops counting."""
    global _enabled
    _collect()
    _enabled = bool(enabled)


def get_counter_names() -> list[str]:
    """The counters that have counted something."""
    _collect()
    return sorted(_counters)


def get_counter_value(name: str) -> int | None:
    """None for a counter that does not exist."""
    _collect()
    return _counters[name] if name in _COUNTER_NAMES else None


def get_metric_names() -> list[str]:
    """The metrics that have samples."""
    return sorted(_metrics)


def get_metric_data(name: str) -> dict[str, Any] | None:
    """A metric's sum, its number of samples and the latest of them as (time, value); or None."""
    if (metric := _metrics.get(name)) is None:
        return None
    return {
        "accumulator": metric.total,
        "total_samples": metric.count,
        "repr": f"{metric.total} {_UNITS[name]}",
        "samples": list(metric.latest),
    }


def get_metrics_dict(prefix: str | None = None) -> dict[str, Any]:
    """The value of each counter and the data of each metric whose name starts with `prefix`."""
    _collect()
    found = {**_counters, **{name: get_metric_data(name) for name in _metrics}}
    return {name: found[name] for name in sorted(found) if name.startswith(prefix or "")}


def report_filtered(
    counter_names: Iterable[str] | None = None, metric_names: Iterable[str] | None = None
) -> str:
    """The named counters and metrics as text. None names all."""
    lines = []
    for name in get_metric_names() if metric_names is None else metric_names:
        if data := get_metric_data(name):
            lines.append(f"Metric: {name}\n  TotalSamples: {data['total_samples']}\n")
            lines.append(f"  Accumulator: {data['repr']}\n")
    for name in get_counter_names() if counter_names is None else counter_names:
        if value := get_counter_value(name):
            lines.append(f"Counter: {name}\n  Value: {value}\n")
    return "".join(lines)


def report() -> str:
    """Every counter and metric as text."""
    return report_filtered()


def clear_counters() -> None:
    """Forgets what the counters have counted."""
    _collect()
    _counters.clear()


def clear_metrics() -> None:
    """Forgets the metrics' samples."""
    _metrics.clear()


def clear_all() -> None:
    """Forgets the counts and the samples."""
    clear_counters()
    clear_metrics()
