"""The instructions of a NeuronCore."""

from glia.nki._isa import *  # noqa: F403

from . import constants as constants
