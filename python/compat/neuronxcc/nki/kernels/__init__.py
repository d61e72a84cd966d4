"""The kernels that come with AWS's compiler, of which flash attention is here."""

from glia import _lacking

from .attention import flash_attn_bwd, flash_fwd

__getattr__ = _lacking.attributes(__name__)
