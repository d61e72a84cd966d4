"""Activation checkpointing."""

from glia import _lacking
from glia.xla._amp import checkpoint

__getattr__ = _lacking.attributes(__name__)
