"""Mixed precision."""

from glia import _lacking
from glia.xla._amp import GradScaler, autocast

__getattr__ = _lacking.attributes(__name__)
