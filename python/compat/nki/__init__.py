"""Glia under the import name of AWS's package. It is not AWS's, and drives no Trainium chip."""

from glia import startup as _startup
from glia.nki._kernel import Kernel, jit, simulate

from . import collectives, dtype, isa, language, typing

__version__ = "0.6.0"  # of the interface

_startup.start_nki()
