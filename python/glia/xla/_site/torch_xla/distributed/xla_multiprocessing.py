"""A process for each core."""

from glia import _lacking
from glia.xla._launching import MpModelWrapper, MpSerialExecutor, spawn

__getattr__ = _lacking.attributes(__name__)
