"""Flash attention."""

from glia import _lacking
from glia import startup as _startup
from glia.torch._flash import FlashConfig, flash_attn_bwd, flash_fwd

__getattr__ = _lacking.attributes(__name__)

_startup.ask()
