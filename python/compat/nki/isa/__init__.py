"""The instructions of a NeuronCore."""

from glia.nki._isa import *

from . import constants
