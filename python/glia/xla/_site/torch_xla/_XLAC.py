"""The one private function of PyTorch/XLA's that libraries call."""

from glia.xla import _lacking
from glia.xla._runtime import tensor_id as _xla_get_tensor_id

__getattr__ = _lacking.attributes(__name__)
