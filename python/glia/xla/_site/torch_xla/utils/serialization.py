"""Checkpoints with a file for each tensor."""

from glia import _lacking
from glia.xla._saving import TensorReference
from glia.xla._saving import load_pieces as load
from glia.xla._saving import save_in_pieces as save
from glia.xla._saving import tensor_file as _get_tensor_file
from glia.xla._saving import tensors_folder as _get_tensors_folder

__getattr__ = _lacking.attributes(__name__)
