"""neuronxcc.nki.isa: the instructions of nki.isa, returning their results and taking masks.

That module exports every public name here, which is why this package's own modules are private.
"""

from glia.nki.legacy.isa._elementwise import (
    activation,
    activation_reduce,
    affine_select,
    dropout,
    iota,
    range_select,
    reciprocal,
    scalar_tensor_tensor,
    select_reduce,
    tensor_scalar,
    tensor_scalar_reduce,
    tensor_tensor,
)
from glia.nki.legacy.isa._masking import dge_mode
from glia.nki.legacy.isa._matmul import nc_matmul
from glia.nki.legacy.isa._movement import (
    dma_copy,
    dma_transpose,
    local_gather,
    memset,
    nc_stream_shuffle,
    nc_transpose,
    tensor_copy,
    tensor_copy_dynamic_dst,
    tensor_copy_dynamic_src,
    tensor_copy_predicated,
)
from glia.nki.legacy.isa._reductions import (
    bn_aggr,
    bn_stats,
    max8,
    nc_find_index8,
    nc_match_replace8,
    sequence_bounds,
    tensor_partition_reduce,
    tensor_reduce,
    tensor_scalar_cumulative,
    tensor_tensor_scan,
)
