"""The first generation of NKI. It never imports `nki`, which a script of that name would hide."""

from glia import _lacking
from glia import startup as _startup
from glia.nki._typing import tensor
from glia.nki.legacy.kernel import baremetal, benchmark, jit, profile, simulate_kernel
from glia.nki.legacy.kernel import jit as trace

from . import compiler, isa, language, typing

__getattr__ = _lacking.attributes(__name__)

_startup.start_nki()
