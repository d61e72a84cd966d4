"""The `xla` back end of `torch.distributed`, which importing `torch_xla` registers."""

from glia import _lacking
from glia.xla._world import ProcessGroupXla

__getattr__ = _lacking.attributes(__name__)
