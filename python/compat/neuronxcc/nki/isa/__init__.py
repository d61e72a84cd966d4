"""The instructions of a NeuronCore."""

from glia import _lacking
from glia.nki._isa import (
    engine,
    get_nc_version,
    gpsimd_engine,
    nc_version,
    oob_mode,
    reduce_cmd,
    scalar_engine,
    tensor_engine,
    unknown_engine,
    vector_engine,
)
from glia.nki.legacy.isa import *

from . import constants

__getattr__ = _lacking.attributes(__name__)
