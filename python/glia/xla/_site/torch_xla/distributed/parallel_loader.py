"""Loaders that sync before each batch."""

from glia import _lacking
from glia.xla._loaders import MpDeviceLoader, ParallelLoader, PerDeviceLoader

__getattr__ = _lacking.attributes(__name__)
