"""Metrics and profiling."""

from glia import _lacking

__getattr__ = _lacking.attributes(__name__)
