"""The enumerations of nki.isa and nki.language."""

import enum
from typing import Any, TypeVar

from glia.nki._sites import fail

_Member = TypeVar("_Member", bound=enum.Enum)


class engine(enum.Enum):
    unknown = 0
    tensor = 1
    scalar = 2
    gpsimd = 3
    dma = 4
    vector = 5
    sync = 6


class reduce_cmd(enum.Enum):
    idle = 0
    reset = 1
    reduce = 2
    reset_reduce = 3
    load_reduce = 4


class dge_mode(enum.Enum):
    unknown = 0
    swdge = 1
    hwdge = 2
    none = 3


class oob_mode(enum.Enum):
    error = 0
    skip = 1


class dma_engine(enum.Enum):
    dma = 1
    gpsimd_dma = 2


class matmul_perf_mode(str, enum.Enum):
    none = "none"
    double_row = "double_row"


class nc_version(enum.IntEnum):
    gen2 = 2
    gen3 = 3
    gen4 = 4


class MemoryRegion(str, enum.Enum):
    sbuf = "sbuf"
    psum = "psum"
    private_hbm = "private_hbm"
    shared_hbm = "shared_hbm"
    hbm = private_hbm

    def __str__(self) -> str:
        return self.name


SBUF, PSUM, PRIVATE_HBM, SHARED_HBM = MemoryRegion


def member(kind: type[_Member], value: Any) -> _Member:
    """A member, which may be given by its value or its name, as older versions of NKI allow."""
    if type(value) is kind:
        return value
    name = getattr(value, "name", value)
    if isinstance(name, str) and name in kind.__members__:
        return kind[name]
    if isinstance(value, int) and value in [choice.value for choice in kind]:
        return kind(value)
    fail(f"{value!r} is no {kind.__name__}; the valid values are {', '.join(kind.__members__)}")
