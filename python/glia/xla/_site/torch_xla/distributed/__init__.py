"""Training on several cores."""

from glia import _lacking

__getattr__ = _lacking.attributes(__name__)
