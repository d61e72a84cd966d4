"""Training on several cores."""

from glia.xla import _lacking

__getattr__ = _lacking.attributes(__name__)
