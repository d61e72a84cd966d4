"""Glia under the import name of AWS's compiler, of which only `nki` is here."""

from glia import _lacking

__getattr__ = _lacking.attributes(__name__)
