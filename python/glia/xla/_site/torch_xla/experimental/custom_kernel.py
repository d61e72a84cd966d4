"""Pallas kernels, which `diffusers` imports unasked. Using one raises."""

from glia.xla import _lacking

flash_attention = _lacking.refused("custom_kernel.flash_attention", _lacking.NO_PALLAS)

__getattr__ = _lacking.attributes(__name__)
