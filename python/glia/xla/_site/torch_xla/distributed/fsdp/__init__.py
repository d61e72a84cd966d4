"""Activation checkpointing of a whole module. XLA's FSDP itself only imports."""

from glia import _lacking
from glia.xla._amp import checkpoint_module

__getattr__ = _lacking.attributes(__name__)
