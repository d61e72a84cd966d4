"""The instructions of a NeuronCore."""

# ruff: noqa: F401
from glia import _lacking
from glia.nki._isa import (
    engine,
    get_nc_version,
    gpsimd_engine,
    nc_version,
    oob_mode,
    reduce_cmd,
    scalar_engine,
    tensor_engine,
    unknown_engine,
    vector_engine,
)
from glia.nki.legacy.isa import (
    activation,
    activation_reduce,
    affine_select,
    bn_aggr,
    bn_stats,
    dge_mode,
    dma_copy,
    dma_transpose,
    dropout,
    iota,
    local_gather,
    max8,
    memset,
    nc_find_index8,
    nc_match_replace8,
    nc_matmul,
    nc_stream_shuffle,
    nc_transpose,
    range_select,
    reciprocal,
    scalar_tensor_tensor,
    select_reduce,
    sequence_bounds,
    tensor_copy,
    tensor_copy_dynamic_dst,
    tensor_copy_dynamic_src,
    tensor_copy_predicated,
    tensor_partition_reduce,
    tensor_reduce,
    tensor_scalar,
    tensor_scalar_cumulative,
    tensor_scalar_reduce,
    tensor_tensor,
    tensor_tensor_scan,
)

from . import constants

__getattr__ = _lacking.attributes(__name__)
