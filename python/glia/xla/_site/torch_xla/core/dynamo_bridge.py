"""What PyTorch's `openxla` back end calls."""

from glia import _lacking
from glia.xla._steps import extract_compiled_graph

__getattr__ = _lacking.attributes(__name__)
