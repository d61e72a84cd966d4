"""The policies of XLA's FSDP. Using one raises."""

from glia.xla import _lacking

size_based_auto_wrap_policy = _lacking.refused("wrap.size_based_auto_wrap_policy", _lacking.NO_FSDP)
transformer_auto_wrap_policy = _lacking.refused(
    "wrap.transformer_auto_wrap_policy", _lacking.NO_FSDP
)

__getattr__ = _lacking.attributes(__name__)
