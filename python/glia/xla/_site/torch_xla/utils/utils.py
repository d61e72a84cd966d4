"""Small helpers."""

from glia import _lacking
from glia.xla._moving import DataWrapper
from glia.xla._utilities import (
    SampleGenerator,
    check_env_flag,
    eprint,
    get_free_tcp_ports,
    getenv_as,
)

__getattr__ = _lacking.attributes(__name__)
