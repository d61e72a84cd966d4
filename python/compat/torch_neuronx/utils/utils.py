"""The module that defines `get_platform_target` in AWS's package."""

from glia import _lacking
from glia.torch._devices import get_platform_target

__getattr__ = _lacking.attributes(__name__)
