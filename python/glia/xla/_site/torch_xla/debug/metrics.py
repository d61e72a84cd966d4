"""Counts and times of compilations and runs."""

from glia import _lacking
from glia.xla._metrics import (
    clear_all,
    clear_counters,
    clear_metrics,
    counter_names,
    counter_value,
    executed_fallback_ops,
    metric_data,
    metric_names,
    metrics_report,
    short_metrics_report,
)

__getattr__ = _lacking.attributes(__name__)
