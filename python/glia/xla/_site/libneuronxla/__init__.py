"""Glia under the import name of AWS's plug-in for PyTorch/XLA. It is not AWS's."""

from glia import _lacking

__getattr__ = _lacking.attributes(__name__)
