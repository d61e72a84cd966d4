"""Checkpoints with a file for each tensor."""

from glia.xla import _lacking
from glia.xla._saving import TensorReference
from glia.xla._saving import load_pieces as load
from glia.xla._saving import save_in_pieces as save

__getattr__ = _lacking.attributes(__name__)
