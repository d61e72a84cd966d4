"""What libraries import of the experimental parts."""

from glia.xla import _lacking

__getattr__ = _lacking.attributes(__name__)
