"""The private functions of PyTorch/XLA's that libraries call."""

from glia import _lacking
from glia.xla._moving import sync_multi as _xla_sync_multi
from glia.xla._runtime import tensor_id as _xla_get_tensor_id

__getattr__ = _lacking.attributes(__name__)
