"""ZeRO-1."""

from glia import _lacking
from glia.xla._zero import ZeroRedundancyOptimizer

__getattr__ = _lacking.attributes(__name__)
