"""Annotations for a kernel's arguments."""

# ruff: noqa: F401
from glia.nki._typing import mutable_tensor, tensor
