"""The enumerations of nki.isa and nki.language."""

import enum
from typing import Any, TypeVar

from glia import _binding
from glia.nki._sites import fail

_Member = TypeVar("_Member", bound=enum.Enum)


class engine(enum.Enum):
    unknown = _binding.GLIA_NKI_ANY_ENGINE
    tensor = _binding.GLIA_NKI_TENSOR
    scalar = _binding.GLIA_NKI_SCALAR
    gpsimd = _binding.GLIA_NKI_GPSIMD
    dma = _binding.GLIA_NKI_DMA
    vector = _binding.GLIA_NKI_VECTOR
    sync = _binding.GLIA_NKI_SYNC


class reduce_cmd(enum.Enum):
    idle = _binding.GLIA_NKI_IDLE
    reset = _binding.GLIA_NKI_RESET
    reduce = _binding.GLIA_NKI_REDUCE
    reset_reduce = _binding.GLIA_NKI_RESET_REDUCE
    load_reduce = _binding.GLIA_NKI_LOAD_REDUCE


class dge_mode(enum.Enum):
    unknown = _binding.GLIA_NKI_DGE_UNKNOWN
    swdge = _binding.GLIA_NKI_DGE_SOFTWARE
    hwdge = _binding.GLIA_NKI_DGE_HARDWARE
    none = _binding.GLIA_NKI_DGE_NONE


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
