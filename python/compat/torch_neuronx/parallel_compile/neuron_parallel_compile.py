"""The tool of this name. optimum-neuron installs a script over Glia's, which calls `main`."""

from glia import _lacking
from glia.cli import _neuron_parallel_compile as main
from glia.cli.neuron_parallel_compile import LOGGER

__getattr__ = _lacking.attributes(__name__)
