"""Optimizers whose `step` takes `found_inf`."""

from glia import _lacking
from glia.xla._amp import SGD, Adam, AdamW

__getattr__ = _lacking.attributes(__name__)
