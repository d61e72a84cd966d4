"""ZeRO-1."""

from glia import _lacking
from glia.xla._zero import ZeroRedundancyOptimizer

__all__ = ["ZeroRedundancyOptimizer"]

__getattr__ = _lacking.attributes(__name__)
