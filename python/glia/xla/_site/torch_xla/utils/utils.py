"""Small helpers."""

from glia.xla import _lacking
from glia.xla._utilities import SampleGenerator, check_env_flag, eprint, getenv_as

__getattr__ = _lacking.attributes(__name__)
