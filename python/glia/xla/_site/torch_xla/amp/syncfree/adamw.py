"""The module that defines `AdamW` in PyTorch/XLA."""

from glia import _lacking
from glia.xla._amp import AdamW

__getattr__ = _lacking.attributes(__name__)
