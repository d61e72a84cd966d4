"""Memory statistics of the emulated cores, in the terms of AWS's allocator.

Active bytes are those asked for, allocated bytes the same after rounding, and reserved bytes those
of whole segments. None of them is the memory that Glia takes on the host.
"""

from typing import Any

from glia import _binding, _library
from glia.torch import _devices
from glia.torch._devices import Device

__all__ = [
    "empty_cache",
    "max_memory_allocated",
    "max_memory_reserved",
    "memory_allocated",
    "memory_reserved",
    "memory_stats",
    "memory_stats_as_nested_dict",
    "memory_summary",
    "peak_memory_stats",
    "reset_accumulated_memory_stats",
    "reset_peak_memory_stats",
    "segment_pool_analysis",
    "segment_pool_analysis_summary",
]

_KINDS = ("allocated_bytes", "reserved_bytes", "active_bytes")
_POOLS = {"small_pool": _binding.GLIA_POOL_SMALL, "large_pool": _binding.GLIA_POOL_LARGE}
_FIGURES = ("current", "peak", "allocated", "freed")
_COUNTERS = ("num_alloc_retries", "num_ooms", "num_tensor_frees", "allocation_requests")

_SUMMARY_WIDTH = 75


def memory_stats(device: Device = None) -> dict[str, int]:
    """Every statistic, under keys such as "allocated_bytes.all.peak" and "num_ooms"."""
    found = _binding.glia_memory_stats_t()
    _library.check(_library.load().glia_device_memory_stats(_devices.device_index(device), found))
    stats = {name: getattr(found, name) for name in _COUNTERS}
    for kind in _KINDS:
        for pool, number in {"all": _binding.GLIA_POOL_ALL, **_POOLS}.items():
            figures = getattr(found, kind)[number]
            stats |= {f"{kind}.{pool}.{name}": getattr(figures, name) for name in _FIGURES}
    return dict(sorted(stats.items()))


def memory_stats_as_nested_dict(device: Device = None) -> dict[str, Any]:
    """The same as `memory_stats`, with a level of dictionaries for each part of a key."""
    nested: dict[str, Any] = {}
    for key, value in memory_stats(device).items():
        *path, last = key.split(".")
        level = nested
        for part in path:
            level = level.setdefault(part, {})
        level[last] = value
    return nested


def peak_memory_stats(device: Device = None) -> dict[str, int]:
    """The peaks among `memory_stats`."""
    return {key: value for key, value in memory_stats(device).items() if key.endswith(".peak")}


def memory_allocated(device: Device = None) -> int:
    """The bytes that tensors take up."""
    return memory_stats(device)["allocated_bytes.all.current"]


def max_memory_allocated(device: Device = None) -> int:
    """The peak of `memory_allocated`."""
    return memory_stats(device)["allocated_bytes.all.peak"]


def memory_reserved(device: Device = None) -> int:
    """The bytes of the segments that tensors are placed in."""
    return memory_stats(device)["reserved_bytes.all.current"]


def max_memory_reserved(device: Device = None) -> int:
    """The peak of `memory_reserved`."""
    return memory_stats(device)["reserved_bytes.all.peak"]


def reset_peak_memory_stats(device: Device = None) -> None:
    """Lowers each peak to the current value."""
    index = _devices.device_index(device)
    _library.check(_library.load().glia_device_reset_peak_stats(index))


def reset_accumulated_memory_stats(device: Device = None) -> None:
    """Sets the counters, and the totals of allocated and freed bytes, to zero."""
    index = _devices.device_index(device)
    _library.check(_library.load().glia_device_reset_accumulated_stats(index))


def empty_cache() -> None:
    """Gives up the segments that hold no tensor, and the host memory that is kept for reuse."""
    _library.load().glia_devices_release_segments()
    _library.load().glia_host_memory_trim()


def segment_pool_analysis(device: Device = None) -> dict[str, dict[str, int]]:
    """For each pool, its current bytes of each kind, and the reserved ones that are free."""
    stats = memory_stats(device)
    pools = {pool: {k: stats[f"{k}.{pool}.current"] for k in _KINDS} for pool in _POOLS}
    for pool in pools.values():
        pool["free_bytes"] = pool["reserved_bytes"] - pool["allocated_bytes"]
    return pools


def _format_bytes(count: int) -> str:
    """As the summaries of PyTorch and of AWS do: whole numbers of up to five digits."""
    for unit in ("B", "KiB", "MiB", "GiB", "TiB"):
        if count < 100_000:
            return f"{count} {unit}"
        count //= 1024
    return f"{count} PiB"


def segment_pool_analysis_summary(device: Device = None) -> str:
    """`segment_pool_analysis` as text."""
    return "\n".join(
        f"{name}: {_format_bytes(pool['allocated_bytes'])} allocated and"
        f" {_format_bytes(pool['free_bytes'])} free, of {_format_bytes(pool['reserved_bytes'])}"
        for name, pool in segment_pool_analysis(device).items()
    )


def memory_summary(device: Device = None, abbreviated: bool = False) -> str:
    """A table of the statistics. Abbreviated, it leaves out the rows for each pool."""
    stats = memory_stats(device)

    def row(label: str, cells: list[str]) -> str:
        return f" {label:<20}" + "".join(f"|{cell:>11} " for cell in cells)

    def figures(label: str, prefix: str) -> str:
        return row(label, [_format_bytes(stats[f"{prefix}.{figure}"]) for figure in _FIGURES])

    rule = "-" * (_SUMMARY_WIDTH - 2)
    lines = [
        rule,
        f"Neuron Memory Summary, Device {_devices.device_index(device)}",
        rule,
        f"Allocations: {stats['allocation_requests']}   Frees: {stats['num_tensor_frees']}",
        f"OOMs: {stats['num_ooms']}   Alloc Retries: {stats['num_alloc_retries']}",
        rule,
        row("", [figure.title() for figure in _FIGURES]),
    ]
    for kind in _KINDS:
        lines += [rule, figures(f"{kind.removesuffix('_bytes').title()} Memory", f"{kind}.all")]
        if not abbreviated:
            lines += [figures(f"  {p.replace('_', ' ')}", f"{kind}.{p}") for p in _POOLS]
    return "".join(f"|{line.center(len(rule))}|\n" for line in [*lines, rule])
