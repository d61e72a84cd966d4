"""The private API of libglia and of the shim. `make binding` writes this from their headers.

Where C takes a pointer, pass the ctypes object itself, without `byref`, so that mypy can check it.
"""

# ruff: noqa
# fmt: off
from __future__ import annotations

import ctypes as c
from typing import TYPE_CHECKING, Any, Final

if TYPE_CHECKING:
    from collections.abc import Callable
    from ctypes import _CData, _Pointer as Pointer
    from typing import Generic, ParamSpec, Protocol, TypeAlias, TypeVar

    _P = ParamSpec("_P")
    _R = TypeVar("_R")
    _T = TypeVar("_T", bound=_CData)
    Bytes: TypeAlias = bytes  # which a field may be called
    Ref: TypeAlias = _T | Pointer[_T] | c.Array[_T] | None
    Address: TypeAlias = int | _CData | None

    class _Type(type):
        def __mul__(cls, length: int) -> Any: ...

    # Without ctypes' own __getattr__, so that a misspelt field is an error.
    class _Struct(_CData, metaclass=_Type):
        _fields_: Any
        _anonymous_: Any
        def __init__(self, *args: Any, **kwargs: Any) -> None: ...

    class _Union(_Struct): ...

    class _Callback(_CData, Generic[_P, _R], metaclass=_Type):
        def __init__(self, function: Callable[_P, _R] = ...) -> None: ...
        def __call__(self, *args: _P.args, **kwargs: _P.kwargs) -> _R: ...
else:
    _Struct, _Union = c.Structure, c.Union

GLIA_OK: Final = 0
GLIA_INVALID: Final = 1
GLIA_OUT_OF_MEMORY: Final = 2
GLIA_BAD_INDEX: Final = 3
GLIA_BAD_VALUE: Final = 4
GLIA_UNSUPPORTED: Final = 5
GLIA_PAUSED: Final = 6
GLIA_SYSTEM: Final = 7
GLIA_TYPE_FLOAT32: Final = 1
GLIA_TYPE_FLOAT64: Final = 2
GLIA_TYPE_BFLOAT16: Final = 3
GLIA_TYPE_FLOAT16: Final = 4
GLIA_TYPE_INT64: Final = 5
GLIA_TYPE_INT32: Final = 6
GLIA_TYPE_INT16: Final = 7
GLIA_TYPE_INT8: Final = 8
GLIA_TYPE_UINT8: Final = 9
GLIA_TYPE_BOOL: Final = 10
GLIA_MAX_RANK: Final = 8
GLIA_ARG_NONE: Final = 0
GLIA_ARG_TENSOR: Final = 1
GLIA_ARG_INT: Final = 2
GLIA_ARG_REAL: Final = 3
GLIA_ARG_TYPE: Final = 4
GLIA_ARG_STRING: Final = 5
GLIA_ARG_INTS: Final = 6
GLIA_ARG_TENSORS: Final = 7
GLIA_F32: Final = 0
GLIA_F64: Final = 1
GLIA_I64: Final = 2
GLIA_BOOL: Final = 3
GLIA_BF16: Final = 4
GLIA_F16: Final = 5
GLIA_I32: Final = 6
GLIA_I16: Final = 7
GLIA_I8: Final = 8
GLIA_U8: Final = 9
GLIA_DTYPE_COUNT: Final = 10
GLIA_LANE_COUNT: Final = 4
GLIA_CACHE_LINE: Final = 64
GLIA_MAX_DIMS: Final = 8
GLIA_ABSENT: Final = -1
GLIA_POSITIONS: Final = -2
GLIA_E4M3FN: Final = 10
GLIA_FNUZ: Final = 11
GLIA_COMPLEX: Final = 12
GLIA_OTHER_DTYPE: Final = 13
GLIA_VALUE_NONE: Final = 0
GLIA_VALUE_BOOL: Final = 1
GLIA_VALUE_INT: Final = 2
GLIA_VALUE_REAL: Final = 3
GLIA_VALUE_DTYPE: Final = 4
GLIA_VALUE_DEVICE: Final = 5
GLIA_VALUE_STRING: Final = 6
GLIA_VALUE_TENSOR: Final = 7
GLIA_VALUE_HOST: Final = 8
GLIA_VALUE_LIST: Final = 9
GLIA_VALUE_OPAQUE: Final = 10
GLIA_OWNER_USER: Final = 0
GLIA_OWNER_LIBRARY: Final = 1
GLIA_OWNER_FRAMEWORK: Final = 2
GLIA_MODE_EAGER: Final = 0
GLIA_MODE_COMPILED: Final = 1
GLIA_MODE_LAZY: Final = 2
GLIA_CALL_FULL_GRAPH: Final = 1
GLIA_CALL_AUTOCAST: Final = 2
GLIA_CALL_OWN_GENERATOR: Final = 4
GLIA_CALL_FROM_OUTSIDE_INFERENCE: Final = 64
GLIA_GRAPH_FORWARD: Final = 0
GLIA_GRAPH_BACKWARD: Final = 1
GLIA_GRAPH_LAZY: Final = 2
GLIA_GRAPH_NKI: Final = 3
GLIA_CAUSE_SYNC: Final = 0
GLIA_CAUSE_READ: Final = 1
GLIA_CAUSE_FALLBACK: Final = 2
GLIA_CAUSE_SIZE: Final = 3
GLIA_ORDER_SELECT: Final = 0
GLIA_ORDER_RECORD: Final = 1
GLIA_ORDER_WAIT: Final = 2
GLIA_ORDER_FINISH_STREAM: Final = 3
GLIA_ORDER_FINISH_MARK: Final = 4
GLIA_ORDER_FINISH_ALL: Final = 5
GLIA_SPAN_HOST_KERNEL: Final = 0
GLIA_SPAN_COPY: Final = 1
GLIA_SPAN_NKI: Final = 2
GLIA_POOL_ALL: Final = 0
GLIA_POOL_SMALL: Final = 1
GLIA_POOL_LARGE: Final = 2
GLIA_POOL_COUNT: Final = 3
GLIA_MAX_CHIP_LINKS: Final = 4
GLIA_LAZY_TRACE_NS: Final = 20000
GLIA_HOST_TRIP_NS: Final = 100000
GLIA_HOST_BYTES_PER_NS: Final = 8
GLIA_COLLECTIVE_NS: Final = 58000
GLIA_RING_HOP_NS: Final = 12000
GLIA_NETWORK_HOP_NS: Final = 15000
GLIA_MASK_TILE: Final = 128
GLIA_TILE_PLAIN: Final = -1
GLIA_TILE_HIDDEN: Final = -2
GLIA_MESSAGE_BYTES: Final = 1024
GLIA_BLOCK_HIDDEN: Final = 0
GLIA_BLOCK_PARTIAL: Final = 1
GLIA_BLOCK_FULL: Final = 2
GLIA_FLEX_BATCH: Final = 0
GLIA_FLEX_HEAD: Final = 1
GLIA_FLEX_QUERY: Final = 2
GLIA_FLEX_KEY: Final = 3
GLIA_FLEX_DIMS: Final = 4
GLIA_MAX_RESULTS: Final = 12
GLIA_COLLECTIVE_BARRIER: Final = 0
GLIA_COLLECTIVE_BROADCAST: Final = 1
GLIA_COLLECTIVE_ALL_GATHER: Final = 2
GLIA_COLLECTIVE_GATHER: Final = 3
GLIA_COLLECTIVE_SCATTER: Final = 4
GLIA_COLLECTIVE_ALL_TO_ALL: Final = 5
GLIA_COLLECTIVE_ALL_REDUCE: Final = 6
GLIA_COLLECTIVE_REDUCE: Final = 7
GLIA_COLLECTIVE_REDUCE_SCATTER: Final = 8
GLIA_COLLECTIVE_COUNT: Final = 9
GLIA_COMBINE_SUM: Final = 0
GLIA_COMBINE_AVG: Final = 1
GLIA_COMBINE_PRODUCT: Final = 2
GLIA_COMBINE_MIN: Final = 3
GLIA_COMBINE_MAX: Final = 4
GLIA_COMBINE_BAND: Final = 5
GLIA_COMBINE_BOR: Final = 6
GLIA_COMBINE_BXOR: Final = 7
GLIA_COMBINE_PREMUL_SUM: Final = 8
GLIA_COMBINE_COUNT: Final = 9
GLIA_TYPE_NAME_BYTES: Final = 24
GLIA_MAX_GROUP_SIZE: Final = 1024
GLIA_LAZY_SYNC: Final = 0
GLIA_LAZY_COMPUTE: Final = 1
GLIA_LAZY_DOWNLOAD: Final = 2
GLIA_LAZY_ITEM: Final = 3
GLIA_LAZY_KNOWN: Final = 0
GLIA_LAZY_COMPILED: Final = 1
GLIA_LAZY_LOADED: Final = 2
GLIA_LAZY_SKIPPED: Final = 3
GLIA_LAZY_TEXT_BYTES: Final = 256
GLIA_SDK_2_32: Final = 0
GLIA_SDK_2_33: Final = 1
GLIA_SDK_2_34: Final = 2
GLIA_SDK_COUNT: Final = 3
GLIA_STACK_ANY: Final = 0
GLIA_STACK_NATIVE: Final = 1
GLIA_STACK_XLA: Final = 2
GLIA_DOCUMENTED: Final = 0
GLIA_DEFECT: Final = 1
GLIA_UNCONFIRMED: Final = 2
GLIA_ESTIMATE: Final = 3
GLIA_OBSERVED: Final = 4
GLIA_BASIS_COUNT: Final = 5
GLIA_PARTITIONS: Final = 128
GLIA_PSUM_BANK_BYTES: Final = 2048
GLIA_PSUM_BANKS: Final = 8
GLIA_DMA_ENGINES: Final = 16
GLIA_PSUM_BYTES: Final = 16384
GLIA_RESERVED_SBUF_BYTES: Final = 16392
GLIA_MICROCODE_BYTES: Final = 100663296
GLIA_MAX_SBUF_BYTES: Final = 262144
GLIA_RATE_32: Final = 0
GLIA_RATE_16: Final = 1
GLIA_RATE_8: Final = 2
GLIA_RATE_MX: Final = 3
GLIA_RATE_COUNT: Final = 4
GLIA_TRN1: Final = 0
GLIA_TRN2: Final = 1
GLIA_TRN3: Final = 2
GLIA_CHIP_COUNT: Final = 3
GLIA_MAX_CORES: Final = 128
GLIA_NKI_MAX_INSTRUCTIONS: Final = 2097152
GLIA_NKI_SBUF: Final = 0
GLIA_NKI_PSUM: Final = 1
GLIA_NKI_PRIVATE_HBM: Final = 2
GLIA_NKI_SHARED_HBM: Final = 3
GLIA_NKI_BUFFER_COUNT: Final = 4
GLIA_NKI_ANY_ENGINE: Final = 0
GLIA_NKI_TENSOR: Final = 1
GLIA_NKI_SCALAR: Final = 2
GLIA_NKI_GPSIMD: Final = 3
GLIA_NKI_DMA: Final = 4
GLIA_NKI_VECTOR: Final = 5
GLIA_NKI_SYNC: Final = 6
GLIA_NKI_ENGINE_COUNT: Final = 7
GLIA_NKI_ABSENT: Final = 0
GLIA_NKI_INTEGER: Final = 1
GLIA_NKI_REAL: Final = 2
GLIA_NKI_REGISTER: Final = 3
GLIA_NKI_VIEW: Final = 4
GLIA_NKI_DIRECT: Final = 0
GLIA_NKI_BY_SCALAR: Final = 1
GLIA_NKI_BY_VECTOR: Final = 2
GLIA_NKI_BY_COLUMNS: Final = 3
GLIA_NKI_IDLE: Final = 0
GLIA_NKI_RESET: Final = 1
GLIA_NKI_REDUCE: Final = 2
GLIA_NKI_RESET_REDUCE: Final = 3
GLIA_NKI_LOAD_REDUCE: Final = 4
GLIA_NKI_AS_WRITTEN: Final = 0
GLIA_NKI_COMPOSED: Final = 1
GLIA_NKI_IMPLIED: Final = 2
GLIA_NKI_DGE_UNKNOWN: Final = 0
GLIA_NKI_DGE_SOFTWARE: Final = 1
GLIA_NKI_DGE_HARDWARE: Final = 2
GLIA_NKI_DGE_NONE: Final = 3
GLIA_NKI_UNPLACED: Final = 0
GLIA_NKI_PLACED: Final = 1
GLIA_NKI_NOMINAL: Final = 2
GLIA_QUIRK_LACKS_HALF: Final = 1
GLIA_QUIRK_COMPOSITE_ON_CPU: Final = 2
GLIA_QUIRK_IGNORES_STRIDES: Final = 4
GLIA_QUIRK_META_DIFFERS: Final = 8
GLIA_QUIRK_TRUSTS_CTC_TARGETS: Final = 16
GLIA_QUIRK_TRUSTS_PIVOTS: Final = 32
GLIA_QUIRK_MIXES_FLOATS: Final = 64
GLIA_QUIRK_UPLOADS: Final = 128
GLIA_QUIRK_WRITTEN: Final = 256
GLIA_QUIRK_MAY_BE_ON_CPU: Final = 512
GLIA_QUIRK_STEP_COUNTS: Final = 1024
GLIA_QUIRK_GIVES_TYPE: Final = 2048
GLIA_AUTOCAST_LOWER: Final = 0
GLIA_AUTOCAST_FLOAT32: Final = 1
GLIA_AUTOCAST_FLOAT32_RESULT: Final = 2
GLIA_AUTOCAST_WIDEST: Final = 3
GLIA_AUTOCAST_UNSAFE: Final = 4
GLIA_AUTOCAST_POLICY_COUNT: Final = 5
GLIA_PHASE_PLAIN: Final = 0
GLIA_PHASE_REPEATABLE: Final = 1
GLIA_PHASE_BACKWARD: Final = 2
GLIA_ACCESS_READ: Final = 0
GLIA_ACCESS_UPDATE: Final = 1
GLIA_ACCESS_REPLACE: Final = 2
GLIA_LABEL_BYTES: Final = 64
GLIA_STACKS_NONE: Final = 0
GLIA_STACKS_OF_LIVE: Final = 1
GLIA_STACKS_OF_ALLOCATIONS: Final = 2
GLIA_STACKS_OF_ALL: Final = 3
GLIA_HISTORY_LIVE: Final = 0
GLIA_HISTORY_ALLOCATED: Final = 1
GLIA_HISTORY_FREED: Final = 2
GLIA_TALLY_DELEGATED: Final = 0
GLIA_TALLY_LAZY_FALLBACKS: Final = 1
GLIA_TALLY_ON_DEVICE: Final = 2
GLIA_TALLY_ON_HOST: Final = 3
GLIA_TALLY_COUNT: Final = 4
GLIA_MAX_LINKS: Final = 4
GLIA_TOPOLOGY_SWITCHED: Final = 0
GLIA_TOPOLOGY_TORUS: Final = 1
GLIA_GROUPED_MM_ROWS: Final = 128
GLIA_MAX_INSTRUCTIONS: Final = 5000000
GLIA_LONGEST_COMPILED_SORT: Final = 16384
GLIA_EVENT_CALL_BEGINS: Final = 0
GLIA_EVENT_CALL_ENDS: Final = 1
GLIA_EVENT_CALL_REFUSED: Final = 2
GLIA_EVENT_LAZY_VIEW: Final = 3
GLIA_EVENT_GRAPH: Final = 4
GLIA_EVENT_STEP_ENDS: Final = 5
GLIA_EVENT_ORDER: Final = 6
GLIA_EVENT_SPAN_BEGINS: Final = 7
GLIA_EVENT_SPAN_ENDS: Final = 8
GLIA_EVENT_BUFFER_MADE: Final = 9
GLIA_EVENT_BUFFER_FREED: Final = 10
GLIA_EVENT_BUFFER_TOO_LARGE: Final = 11
GLIA_EVENT_HOST_MEMORY: Final = 12
GLIA_EVENT_ADDITION_PROPOSED: Final = 13
GLIA_EVENT_ADDITION_ACCEPTED: Final = 14
GLIA_EVENT_PROGRAM_LOADED: Final = 15
GLIA_EVENT_PROGRAM_UNLOADED: Final = 16
GLIA_EVENT_RUN_REQUESTED: Final = 17
GLIA_EVENT_RUN_REFUSED: Final = 18
GLIA_EVENT_RUN_BEGINS: Final = 19
GLIA_EVENT_RUN_RESUMES: Final = 20
GLIA_EVENT_TASK_BEGINS: Final = 21
GLIA_EVENT_TASK_ENDS: Final = 22
GLIA_EVENT_RUN_PAUSES: Final = 23
GLIA_EVENT_RUN_ENDS: Final = 24
GLIA_EVENT_COUNT: Final = 25
GLIA_SDK_OLDEST: Final = 0
GLIA_SDK_NEWEST: Final = 2
GLIA_SDK_LAST_XLA: Final = 0
GLIA_SDK_FIRST_NATIVE: Final = 1
GLIA_STRIDED_MAX_BYTES: Final = 576460752303423488

class glia_tensor_t(_Struct):
    id: int

class glia_tensor_info_t(_Struct):
    type: int
    rank: int
    shape: c.Array[c.c_int64]
    strides: c.Array[c.c_int64]
    offset: int

class glia_arg_t(_Struct):
    kind: int
    tensor: glia_tensor_t
    integer: int
    real: float
    type: int
    string: Bytes | None
    integers: Pointer[c.c_int64]
    tensors: Pointer[glia_tensor_t]
    count: int

class glia_arg_1(_Union):
    tensor: glia_tensor_t
    integer: int
    real: float
    type: int
    string: Bytes | None
    integers: Pointer[c.c_int64]
    tensors: Pointer[glia_tensor_t]

class glia_compiled_t(_Struct):
    id: int

class glia_view_t(_Struct):
    buffer: int
    dtype: int
    ndim: int
    offset: int
    shape: c.Array[c.c_int64]
    stride: c.Array[c.c_int64]

class glia_value_t(_Struct):
    kind: int
    dtype: int
    count: int
    integer: int
    real: float
    string: Bytes | None
    tensor: Pointer[glia_view_t]
    items: Pointer[glia_value_t]

class glia_value_3(_Union):
    integer: int
    real: float
    string: Bytes | None
    tensor: Pointer[glia_view_t]
    items: Pointer[glia_value_t]

class glia_random_state_t(_Struct):
    seed: int
    offset: int

class glia_site_t(_Struct):
    file: Bytes | None
    library_file: Bytes | None
    line: int
    library_line: int
    backward: bool

class glia_traced_parameter_t(_Struct):
    name: Bytes | None
    is_written: bool
    is_data: bool

class glia_traced_operator_t(_Struct):
    name: Bytes | None
    overload: Bytes | None
    is_composite: bool
    parameters: Pointer[glia_traced_parameter_t]

class glia_traced_tensor_t(_Struct):
    view: glia_view_t
    position: int
    is_written: bool

class glia_traced_collective_t(_Struct):
    function: Bytes | None
    members: Pointer[c.c_uint64]
    group_size: int
    group_rank: int
    is_on_side_stream: bool
    reduce_op: int
    is_of_xla: bool

class glia_traced_call_t(_Struct):
    op: Pointer[glia_traced_operator_t]
    collective: Pointer[glia_traced_collective_t]
    mode: int
    flags: int
    device: int
    site: glia_site_t
    arguments: Pointer[glia_value_t]
    results: Pointer[glia_value_t]
    argument_count: int
    result_count: int
    step: int
    depth: int
    tensors: Pointer[glia_traced_tensor_t]
    input_count: int
    tensor_count: int

class glia_traced_lazy_t(_Struct):
    operations: int
    has_new_work: bool
    communicates: bool

class glia_traced_operand_t(_Struct):
    dtype: Bytes | None
    shape: Pointer[c.c_int64]
    ndim: int
    is_written: bool

class glia_traced_launch_t(_Struct):
    kernel: Pointer[glia_nki_kernel_t]
    operands: Pointer[glia_traced_operand_t]
    argument_count: int
    operand_count: int
    physical_cores: int

class glia_nki_kernel_t(_Struct): ...

class glia_traced_graph_t(_Struct):
    kind: int
    mode: int
    name: Bytes | None
    identity: int
    detail: Bytes | None
    cause: int
    lazy: glia_traced_lazy_t
    launch: Pointer[glia_traced_launch_t]
    site: glia_site_t
    step: int

class glia_traced_order_t(_Struct):
    kind: int
    device: int
    stream: int
    mark: int

class glia_traced_span_t(_Struct):
    kind: int
    name: Bytes | None
    device: int
    is_in_program: bool
    start: int
    end: int

class glia_device_properties_t(_Struct):
    instance_type: Bytes | None
    platform: Bytes | None
    core: int
    total_memory: int

class glia_memory_stat_t(_Struct):
    current: int
    peak: int
    allocated: int
    freed: int

class glia_memory_stats_t(_Struct):
    allocated_bytes: c.Array[glia_memory_stat_t]
    reserved_bytes: c.Array[glia_memory_stat_t]
    active_bytes: c.Array[glia_memory_stat_t]
    num_alloc_retries: int
    num_ooms: int
    num_tensor_frees: int
    allocation_requests: int

class glia_pool_analysis_t(_Struct):
    allocated_bytes: int
    reserved_bytes: int
    active_bytes: int
    total_hbm: int
    address_span: int
    total_free: int
    nrt_free: int
    cached_free: int
    largest_free: int
    internal_fragmentation: int
    external_fragmentation: int
    free_chunks: int
    num_segments: int
    fragmentation_index: float
    memory_density: float

class glia_instance_info_t(_Struct):
    instance_type: Bytes | None
    chips: int
    cores_per_chip: int
    logical_nc_config: int
    chip_memory: int
    is_torus: bool

class glia_chip_info_t(_Struct):
    pci_bus: int
    numa_node: int
    first_cpu: int
    last_cpu: int
    link_count: int
    links: c.Array[c.c_int64]

class glia_stack_rates_t(_Struct):
    product_efficiency: float
    flash_efficiency: float
    eager_efficiency: float
    exposed_vector: float
    exposed_traffic: float
    exposed_collective: float
    eager_launch_ns: float
    graph_launch_ns: float

class glia_block_lists_t(_Struct):
    counts: Pointer[c.c_int32]
    columns: Pointer[c.c_int32]
    batch: int
    heads: int
    rows: int
    width: int

class glia_flex_t(_Struct):
    batch: int
    heads: int
    kv_heads: int
    queries: int
    keys: int
    query_block: int
    key_block: int
    by_batch: bool
    by_head: bool
    has_bias: bool
    is_dense: bool
    blocks: Pointer[c.c_uint8]

class glia_flex_piece_t(_Struct):
    begin: c.Array[c.c_int64]
    end: c.Array[c.c_int64]
    tiles: int
    is_masked: bool

class glia_host_call_t(_Struct):
    name: Bytes | None
    run: glia_host_call_run
    release: glia_host_call_release
    communicates: bool
    holds: int

class glia_call_t(_Struct):
    op: int
    argument_count: int
    arguments: Pointer[glia_value_t]
    default_float: int
    random: Pointer[glia_random_state_t]
    lazy: bool
    may_trade_accuracy: bool
    has_cpu_shapes: bool
    results: c.Array[glia_value_t]

class glia_operator_info_t(_Struct):
    name: Bytes | None
    draws: bool
    trades_accuracy: bool

class glia_compiled_graph_t(_Struct): ...

class glia_compile_report_t(_Struct):
    from_cache: bool
    cache_is_on: bool
    nanoseconds: int
    program_bytes: int
    source_instructions: int
    instructions: int

class glia_span_t(_Struct):
    data: int | None
    count: int

class glia_call_terms_t(_Struct):
    kind: int
    root: int
    element_bytes: int
    type_name: Bytes
    dtype: int
    combiner: int
    factor: float

class glia_collective_t(_Struct):
    terms: glia_call_terms_t
    send: Pointer[glia_span_t]
    receive: Pointer[glia_span_t]

class glia_network_t(_Struct):
    exchange: glia_network_exchange
    context: int | None

class glia_host_place_t(_Struct):
    local_rank: int
    local_size: int
    shares_memory: bool

class glia_communicator_t(_Struct): ...

class glia_role_t(_Struct):
    sends: bool
    receives: bool

class glia_lazy_call_t(_Struct):
    op: Pointer[glia_lazy_operator]
    arguments: Pointer[glia_value_t]
    results: Pointer[glia_value_t]
    argument_count: int
    result_count: int
    written: int
    outs: int
    draws: bool
    communicates: bool
    needs_host: bool

class glia_lazy_operator(_Struct): ...

class glia_lazy_graph_t(_Struct):
    identity: int
    operations: int
    cause: int
    wants_files: bool
    outcome: int
    compile_ns: int
    difference: Bytes
    differs_from_cached: bool
    cache_error: Bytes

class glia_lazy_files_t(_Struct):
    source: Bytes | None
    program: Bytes | None
    outlines: Pointer[c.c_char_p]
    outline_count: int

class glia_sample(_Struct): ...

class glia_releases_t(_Struct):
    stack: int
    first: int
    last: int

class glia_evidence_t(_Struct):
    basis: int
    sdk: int
    source: Bytes | None

class glia_core_rates_t(_Struct):
    tensor_ghz: float
    vector_ghz: float
    scalar_ghz: float
    dma_bytes_per_ns: float
    dma_efficiency: float
    dma_piece_ns: float
    dma_latency_ns: float
    dma_issue_ns: float
    dma_trigger_ns: float
    dma_software_ns: float
    handover_ns: float
    launch_ns: float
    is_measured: bool

class glia_chip_t(_Struct):
    name: Bytes | None
    device_type: Bytes | None
    device_version: Bytes | None
    generation: int
    physical_cores: int
    max_lnc: int
    stacks: int
    stack_bytes: int
    sbuf_bytes: int
    teraflops: c.Array[c.c_double]
    hbm_terabytes_per_second: float
    core: glia_core_rates_t
    bus_bytes_per_ns: float
    evidence: glia_evidence_t

class glia_chip_name_t(_Struct):
    name: Bytes | None
    chip: Pointer[glia_chip_t]
    is_compiler_target: bool

class glia_nki_work_t(_Struct):
    instructions: c.Array[c.c_int64]
    elements: c.Array[c.c_int64]
    flops: c.Array[c.c_int64]
    hbm_read_bytes: int
    hbm_written_bytes: int
    on_chip_dma_bytes: int

class glia_nki_machine_t(_Struct): ...

class glia_nki_target_info_t(_Struct):
    generation: int
    cores: int
    sbuf_bytes: int
    usable_sbuf_bytes: int
    psum_bytes: int
    sdk: int

class glia_nki_timing_t(_Struct): ...

class glia_quirk_row_t(_Struct):
    name: Bytes | None
    parameter: Bytes | None
    quirk: int

class glia_strided_t(_Struct):
    start: int
    element_bytes: int
    stride_bytes: int
    ndim: int
    shape: Pointer[c.c_int64]
    strides: Pointer[c.c_int64]

class glia_extent_t(_Struct):
    below: int
    size: int

class glia_buffer_place_t(_Struct):
    buffer: int
    device: int
    offset: int
    bytes: int

class glia_profile_event_t(_Struct):
    label: Bytes
    origin: Bytes | None
    start: int
    end: int
    flops: float
    correlation: int
    device: int
    thread: int

class glia_timeline_t(_Struct):
    events: Pointer[glia_profile_event_t]
    count: int
    dropped: int

class glia_block_t(_Struct):
    requested_bytes: int
    bytes: int
    device_allocated: int
    device_reserved: int
    device: int
    is_small: bool

class glia_stack_t(_Struct):
    destroy: glia_stack_destroy
    references: int

class glia_history_entry_t(_Struct):
    action: int
    buffer: int
    block: glia_block_t
    microseconds: int
    stack: Pointer[glia_stack_t]

class glia_snapshot_t(_Struct):
    items: Pointer[glia_history_entry_t]
    count: int
    capacity: int

class glia_counters_t(_Struct):
    programs_run: int
    programs_compiled: int
    program_compile_ns: int
    program_cache_bytes: int
    instructions_queued: int
    instructions_run: int
    graphs_compiled: int
    graphs_loaded: int
    graph_compile_ns: int
    lazy_run_ns: int
    results_reused: int
    host_bytes_spare: int
    host_bytes_used: int
    host_bytes_kept: int

class glia_instance_t(_Struct):
    name: Bytes | None
    chip: Pointer[glia_chip_t]
    chip_count: int
    topology: int
    cpus: int
    numa_nodes: int
    evidence: glia_evidence_t

class glia_observer_t(_Struct):
    notify: glia_observer_notify
    events: int
    needs_attributions: bool
    next: Pointer[glia_observer_t]

glia_tensor_t._fields_ = [("id", c.c_uint64)]
glia_tensor_info_t._fields_ = [("type", c.c_uint), ("rank", c.c_int), ("shape", c.c_int64 * 8), ("strides", c.c_int64 * 8), ("offset", c.c_int64)]
glia_arg_1._fields_ = [("tensor", glia_tensor_t), ("integer", c.c_int64), ("real", c.c_double), ("type", c.c_uint), ("string", c.c_char_p), ("integers", c.POINTER(c.c_int64)), ("tensors", c.POINTER(glia_tensor_t))]
glia_arg_t._anonymous_ = ['_1']
glia_arg_t._fields_ = [("kind", c.c_uint), ("_1", glia_arg_1), ("count", c.c_size_t)]
glia_compiled_t._fields_ = [("id", c.c_uint64)]
if TYPE_CHECKING:
    class glia_build_fn(_Callback[[int | None, Pointer[glia_tensor_t], Pointer[glia_tensor_t]], int]): ...
else:
    glia_build_fn = c.CFUNCTYPE(c.c_uint, c.c_void_p, c.POINTER(glia_tensor_t), c.POINTER(glia_tensor_t))
glia_view_t._fields_ = [("buffer", c.c_int32), ("dtype", c.c_uint8), ("ndim", c.c_uint8), ("offset", c.c_int64), ("shape", c.c_int64 * 8), ("stride", c.c_int64 * 8)]
glia_value_3._fields_ = [("integer", c.c_int64), ("real", c.c_double), ("string", c.c_char_p), ("tensor", c.POINTER(glia_view_t)), ("items", c.POINTER(glia_value_t))]
glia_value_t._anonymous_ = ['_3']
glia_value_t._fields_ = [("kind", c.c_uint), ("dtype", c.c_uint), ("count", c.c_int64), ("_3", glia_value_3)]
glia_random_state_t._fields_ = [("seed", c.c_uint64), ("offset", c.c_uint64)]
glia_site_t._fields_ = [("file", c.c_char_p), ("library_file", c.c_char_p), ("line", c.c_int32), ("library_line", c.c_int32), ("backward", c.c_bool)]
glia_traced_parameter_t._fields_ = [("name", c.c_char_p), ("is_written", c.c_bool), ("is_data", c.c_bool)]
glia_traced_operator_t._fields_ = [("name", c.c_char_p), ("overload", c.c_char_p), ("is_composite", c.c_bool), ("parameters", c.POINTER(glia_traced_parameter_t))]
glia_traced_tensor_t._fields_ = [("view", glia_view_t), ("position", c.c_int), ("is_written", c.c_bool)]
glia_traced_collective_t._fields_ = [("function", c.c_char_p), ("members", c.POINTER(c.c_uint64)), ("group_size", c.c_int), ("group_rank", c.c_int), ("is_on_side_stream", c.c_bool), ("reduce_op", c.c_int), ("is_of_xla", c.c_bool)]
glia_traced_call_t._fields_ = [("op", c.POINTER(glia_traced_operator_t)), ("collective", c.POINTER(glia_traced_collective_t)), ("mode", c.c_uint), ("flags", c.c_int), ("device", c.c_int), ("site", glia_site_t), ("arguments", c.POINTER(glia_value_t)), ("results", c.POINTER(glia_value_t)), ("argument_count", c.c_int), ("result_count", c.c_int), ("step", c.c_int64), ("depth", c.c_int), ("tensors", c.POINTER(glia_traced_tensor_t)), ("input_count", c.c_int), ("tensor_count", c.c_int)]
glia_traced_lazy_t._fields_ = [("operations", c.c_int64), ("has_new_work", c.c_bool), ("communicates", c.c_bool)]
glia_traced_operand_t._fields_ = [("dtype", c.c_char_p), ("shape", c.POINTER(c.c_int64)), ("ndim", c.c_int), ("is_written", c.c_bool)]
glia_traced_launch_t._fields_ = [("kernel", c.POINTER(glia_nki_kernel_t)), ("operands", c.POINTER(glia_traced_operand_t)), ("argument_count", c.c_int), ("operand_count", c.c_int), ("physical_cores", c.c_int)]
glia_traced_graph_t._fields_ = [("kind", c.c_uint), ("mode", c.c_uint), ("name", c.c_char_p), ("identity", c.c_uint64), ("detail", c.c_char_p), ("cause", c.c_uint), ("lazy", glia_traced_lazy_t), ("launch", c.POINTER(glia_traced_launch_t)), ("site", glia_site_t), ("step", c.c_int64)]
glia_traced_order_t._fields_ = [("kind", c.c_uint), ("device", c.c_int), ("stream", c.c_int64), ("mark", c.c_int64)]
glia_traced_span_t._fields_ = [("kind", c.c_uint), ("name", c.c_char_p), ("device", c.c_int), ("is_in_program", c.c_bool), ("start", c.c_int64), ("end", c.c_int64)]
glia_device_properties_t._fields_ = [("instance_type", c.c_char_p), ("platform", c.c_char_p), ("core", c.c_int64), ("total_memory", c.c_int64)]
glia_memory_stat_t._fields_ = [("current", c.c_int64), ("peak", c.c_int64), ("allocated", c.c_int64), ("freed", c.c_int64)]
glia_memory_stats_t._fields_ = [("allocated_bytes", glia_memory_stat_t * 3), ("reserved_bytes", glia_memory_stat_t * 3), ("active_bytes", glia_memory_stat_t * 3), ("num_alloc_retries", c.c_int64), ("num_ooms", c.c_int64), ("num_tensor_frees", c.c_int64), ("allocation_requests", c.c_int64)]
glia_pool_analysis_t._fields_ = [("allocated_bytes", c.c_int64), ("reserved_bytes", c.c_int64), ("active_bytes", c.c_int64), ("total_hbm", c.c_int64), ("address_span", c.c_int64), ("total_free", c.c_int64), ("nrt_free", c.c_int64), ("cached_free", c.c_int64), ("largest_free", c.c_int64), ("internal_fragmentation", c.c_int64), ("external_fragmentation", c.c_int64), ("free_chunks", c.c_int64), ("num_segments", c.c_int64), ("fragmentation_index", c.c_double), ("memory_density", c.c_double)]
glia_instance_info_t._fields_ = [("instance_type", c.c_char_p), ("chips", c.c_int64), ("cores_per_chip", c.c_int64), ("logical_nc_config", c.c_int64), ("chip_memory", c.c_int64), ("is_torus", c.c_bool)]
glia_chip_info_t._fields_ = [("pci_bus", c.c_int64), ("numa_node", c.c_int64), ("first_cpu", c.c_int64), ("last_cpu", c.c_int64), ("link_count", c.c_int64), ("links", c.c_int64 * 4)]
glia_stack_rates_t._fields_ = [("product_efficiency", c.c_double), ("flash_efficiency", c.c_double), ("eager_efficiency", c.c_double), ("exposed_vector", c.c_double), ("exposed_traffic", c.c_double), ("exposed_collective", c.c_double), ("eager_launch_ns", c.c_double), ("graph_launch_ns", c.c_double)]
glia_block_lists_t._fields_ = [("counts", c.POINTER(c.c_int32)), ("columns", c.POINTER(c.c_int32)), ("batch", c.c_int64), ("heads", c.c_int64), ("rows", c.c_int64), ("width", c.c_int64)]
glia_flex_t._fields_ = [("batch", c.c_int64), ("heads", c.c_int64), ("kv_heads", c.c_int64), ("queries", c.c_int64), ("keys", c.c_int64), ("query_block", c.c_int64), ("key_block", c.c_int64), ("by_batch", c.c_bool), ("by_head", c.c_bool), ("has_bias", c.c_bool), ("is_dense", c.c_bool), ("blocks", c.POINTER(c.c_uint8))]
glia_flex_piece_t._fields_ = [("begin", c.c_int64 * 4), ("end", c.c_int64 * 4), ("tiles", c.c_int64), ("is_masked", c.c_bool)]
if TYPE_CHECKING:
    class glia_host_call_run(_Callback[[Pointer[glia_host_call_t], Pointer[glia_view_t], Pointer[c.c_void_p], int, Pointer[c.c_char], int], int]): ...
else:
    glia_host_call_run = c.CFUNCTYPE(c.c_uint, c.POINTER(glia_host_call_t), c.POINTER(glia_view_t), c.POINTER(c.c_void_p), c.c_int, c.POINTER(c.c_char), c.c_size_t)
if TYPE_CHECKING:
    class glia_host_call_release(_Callback[[Pointer[glia_host_call_t]], None]): ...
else:
    glia_host_call_release = c.CFUNCTYPE(None, c.POINTER(glia_host_call_t))
glia_host_call_t._fields_ = [("name", c.c_char_p), ("run", glia_host_call_run), ("release", glia_host_call_release), ("communicates", c.c_bool), ("holds", c.c_int)]
glia_call_t._fields_ = [("op", c.c_int), ("argument_count", c.c_int), ("arguments", c.POINTER(glia_value_t)), ("default_float", c.c_uint), ("random", c.POINTER(glia_random_state_t)), ("lazy", c.c_bool), ("may_trade_accuracy", c.c_bool), ("has_cpu_shapes", c.c_bool), ("results", glia_value_t * 12)]
glia_operator_info_t._fields_ = [("name", c.c_char_p), ("draws", c.c_bool), ("trades_accuracy", c.c_bool)]
glia_compile_report_t._fields_ = [("from_cache", c.c_bool), ("cache_is_on", c.c_bool), ("nanoseconds", c.c_int64), ("program_bytes", c.c_int64), ("source_instructions", c.c_int64), ("instructions", c.c_int64)]
glia_span_t._fields_ = [("data", c.c_void_p), ("count", c.c_int64)]
glia_call_terms_t._fields_ = [("kind", c.c_uint), ("root", c.c_int32), ("element_bytes", c.c_int64), ("type_name", c.c_char * 24), ("dtype", c.c_uint), ("combiner", c.c_uint), ("factor", c.c_double)]
glia_collective_t._fields_ = [("terms", glia_call_terms_t), ("send", c.POINTER(glia_span_t)), ("receive", c.POINTER(glia_span_t))]
if TYPE_CHECKING:
    class glia_network_exchange(_Callback[[int | None, Pointer[glia_span_t], Pointer[glia_span_t], int], Bytes | None]): ...
else:
    glia_network_exchange = c.CFUNCTYPE(c.c_char_p, c.c_void_p, c.POINTER(glia_span_t), c.POINTER(glia_span_t), c.c_int64)
glia_network_t._fields_ = [("exchange", glia_network_exchange), ("context", c.c_void_p)]
glia_host_place_t._fields_ = [("local_rank", c.c_int), ("local_size", c.c_int), ("shares_memory", c.c_bool)]
glia_role_t._fields_ = [("sends", c.c_bool), ("receives", c.c_bool)]
glia_lazy_call_t._fields_ = [("op", c.POINTER(glia_lazy_operator)), ("arguments", c.POINTER(glia_value_t)), ("results", c.POINTER(glia_value_t)), ("argument_count", c.c_int), ("result_count", c.c_int), ("written", c.c_uint64), ("outs", c.c_uint64), ("draws", c.c_bool), ("communicates", c.c_bool), ("needs_host", c.c_bool)]
glia_lazy_graph_t._fields_ = [("identity", c.c_uint64), ("operations", c.c_int64), ("cause", c.c_uint), ("wants_files", c.c_bool), ("outcome", c.c_uint), ("compile_ns", c.c_int64), ("difference", c.c_char * 256), ("differs_from_cached", c.c_bool), ("cache_error", c.c_char * 256)]
glia_lazy_files_t._fields_ = [("source", c.c_char_p), ("program", c.c_char_p), ("outlines", c.POINTER(c.c_char_p)), ("outline_count", c.c_int)]
glia_releases_t._fields_ = [("stack", c.c_uint), ("first", c.c_uint), ("last", c.c_uint)]
glia_evidence_t._fields_ = [("basis", c.c_uint), ("sdk", c.c_uint), ("source", c.c_char_p)]
glia_core_rates_t._fields_ = [("tensor_ghz", c.c_double), ("vector_ghz", c.c_double), ("scalar_ghz", c.c_double), ("dma_bytes_per_ns", c.c_double), ("dma_efficiency", c.c_double), ("dma_piece_ns", c.c_double), ("dma_latency_ns", c.c_double), ("dma_issue_ns", c.c_double), ("dma_trigger_ns", c.c_double), ("dma_software_ns", c.c_double), ("handover_ns", c.c_double), ("launch_ns", c.c_double), ("is_measured", c.c_bool)]
glia_chip_t._fields_ = [("name", c.c_char_p), ("device_type", c.c_char_p), ("device_version", c.c_char_p), ("generation", c.c_int), ("physical_cores", c.c_int), ("max_lnc", c.c_int), ("stacks", c.c_int), ("stack_bytes", c.c_int64), ("sbuf_bytes", c.c_int64), ("teraflops", c.c_double * 4), ("hbm_terabytes_per_second", c.c_double), ("core", glia_core_rates_t), ("bus_bytes_per_ns", c.c_double), ("evidence", glia_evidence_t)]
glia_chip_name_t._fields_ = [("name", c.c_char_p), ("chip", c.POINTER(glia_chip_t)), ("is_compiler_target", c.c_bool)]
glia_nki_work_t._fields_ = [("instructions", c.c_int64 * 7), ("elements", c.c_int64 * 7), ("flops", c.c_int64 * 4), ("hbm_read_bytes", c.c_int64), ("hbm_written_bytes", c.c_int64), ("on_chip_dma_bytes", c.c_int64)]
glia_nki_target_info_t._fields_ = [("generation", c.c_int64), ("cores", c.c_int64), ("sbuf_bytes", c.c_int64), ("usable_sbuf_bytes", c.c_int64), ("psum_bytes", c.c_int64), ("sdk", c.c_int64)]
glia_quirk_row_t._fields_ = [("name", c.c_char_p), ("parameter", c.c_char_p), ("quirk", c.c_uint)]
glia_strided_t._fields_ = [("start", c.c_uint64), ("element_bytes", c.c_int64), ("stride_bytes", c.c_int64), ("ndim", c.c_int), ("shape", c.POINTER(c.c_int64)), ("strides", c.POINTER(c.c_int64))]
glia_extent_t._fields_ = [("below", c.c_int64), ("size", c.c_int64)]
if TYPE_CHECKING:
    class glia_buffer_adopt_release(_Callback[[int | None], None]): ...
else:
    glia_buffer_adopt_release = c.CFUNCTYPE(None, c.c_void_p)
glia_buffer_place_t._fields_ = [("buffer", c.c_int32), ("device", c.c_int), ("offset", c.c_int64), ("bytes", c.c_int64)]
if TYPE_CHECKING:
    class glia_phase_fn(_Callback[[], int]): ...
else:
    glia_phase_fn = c.CFUNCTYPE(c.c_uint)
glia_profile_event_t._fields_ = [("label", c.c_char * 64), ("origin", c.c_char_p), ("start", c.c_int64), ("end", c.c_int64), ("flops", c.c_double), ("correlation", c.c_uint64), ("device", c.c_int), ("thread", c.c_int)]
glia_timeline_t._fields_ = [("events", c.POINTER(glia_profile_event_t)), ("count", c.c_int64), ("dropped", c.c_int64)]
glia_block_t._fields_ = [("requested_bytes", c.c_int64), ("bytes", c.c_int64), ("device_allocated", c.c_int64), ("device_reserved", c.c_int64), ("device", c.c_int), ("is_small", c.c_bool)]
if TYPE_CHECKING:
    class glia_stack_destroy(_Callback[[Pointer[glia_stack_t]], None]): ...
else:
    glia_stack_destroy = c.CFUNCTYPE(None, c.POINTER(glia_stack_t))
glia_stack_t._fields_ = [("destroy", glia_stack_destroy), ("references", c.c_int64)]
glia_history_entry_t._fields_ = [("action", c.c_uint), ("buffer", c.c_int32), ("block", glia_block_t), ("microseconds", c.c_int64), ("stack", c.POINTER(glia_stack_t))]
glia_snapshot_t._fields_ = [("items", c.POINTER(glia_history_entry_t)), ("count", c.c_int64), ("capacity", c.c_int64)]
glia_counters_t._fields_ = [("programs_run", c.c_int64), ("programs_compiled", c.c_int64), ("program_compile_ns", c.c_int64), ("program_cache_bytes", c.c_int64), ("instructions_queued", c.c_int64), ("instructions_run", c.c_int64), ("graphs_compiled", c.c_int64), ("graphs_loaded", c.c_int64), ("graph_compile_ns", c.c_int64), ("lazy_run_ns", c.c_int64), ("results_reused", c.c_int64), ("host_bytes_spare", c.c_int64), ("host_bytes_used", c.c_int64), ("host_bytes_kept", c.c_int64)]
glia_instance_t._fields_ = [("name", c.c_char_p), ("chip", c.POINTER(glia_chip_t)), ("chip_count", c.c_int), ("topology", c.c_uint), ("cpus", c.c_int), ("numa_nodes", c.c_int), ("evidence", glia_evidence_t)]
if TYPE_CHECKING:
    class glia_observer_notify(_Callback[[Pointer[glia_observer_t], int, int | None], None]): ...
else:
    glia_observer_notify = c.CFUNCTYPE(None, c.POINTER(glia_observer_t), c.c_uint, c.c_void_p)
glia_observer_t._fields_ = [("notify", glia_observer_notify), ("events", c.c_uint32), ("needs_attributions", c.c_bool), ("next", c.POINTER(glia_observer_t))]

# The type of each function's result, and then those of its parameters.
SIGNATURES: Final[dict[str, list[Any]]] = {
    "glia_version": [c.c_char_p],
    "glia_last_error": [c.c_char_p],
    "glia_tensor_create": [c.c_uint, c.c_uint, c.c_int, c.POINTER(c.c_int64), c.POINTER(glia_tensor_t)],
    "glia_tensor_describe": [c.c_uint, glia_tensor_t, c.POINTER(glia_tensor_info_t)],
    "glia_tensor_view": [c.c_uint, glia_tensor_t, c.POINTER(glia_tensor_info_t), c.POINTER(glia_tensor_t)],
    "glia_tensor_write": [c.c_uint, glia_tensor_t, c.c_void_p, c.c_size_t],
    "glia_tensor_read": [c.c_uint, glia_tensor_t, c.c_void_p, c.c_size_t],
    "glia_tensor_free": [c.c_uint, glia_tensor_t],
    "glia_operator_call": [c.c_uint, c.c_char_p, c.POINTER(glia_arg_t), c.c_size_t, c.POINTER(glia_tensor_t), c.c_size_t],
    "glia_operator_name": [c.c_char_p, c.c_size_t],
    "glia_seed": [c.c_uint, c.c_uint64],
    "glia_synchronize": [c.c_uint],
    "glia_compiled_create": [c.c_uint, glia_build_fn, c.c_void_p, c.POINTER(glia_tensor_t), c.c_size_t, c.c_size_t, c.POINTER(glia_compiled_t)],
    "glia_compiled_run": [c.c_uint, glia_compiled_t, c.POINTER(glia_tensor_t), c.c_size_t, c.POINTER(glia_tensor_t), c.c_size_t],
    "glia_compiled_free": [c.c_uint, glia_compiled_t],
    "glia_check_rules": [c.c_uint, c.POINTER(c.POINTER(c.c_char))],
    "glia_check_report": [c.c_uint, c.c_char_p, c.POINTER(c.POINTER(c.c_char))],
    "glia_check_start": [c.c_uint, c.c_char_p],
    "glia_check_find": [c.c_uint, c.c_char_p, c.POINTER(glia_site_t), c.c_char_p],
    "glia_check_has_made_tensor": [c.c_bool],
    "glia_check_ended_well": [None],
    "glia_check_update": [c.c_bool, c.POINTER(glia_site_t), c.c_void_p, c.c_int64, c.c_int, c.c_bool],
    "glia_check_updates_ended": [None],
    "glia_check_world": [None, c.POINTER(glia_site_t), c.c_int, c.c_int, c.c_int, c.c_int, c.c_bool],
    "glia_check_group": [None, c.POINTER(glia_site_t), c.c_int],
    "glia_check_waited": [None],
    "glia_check_collective_failed": [None, c.c_char_p],
    "glia_device_count": [c.c_uint, c.POINTER(c.c_int)],
    "glia_devices_default_to_xla": [None],
    "glia_devices_check_variables": [c.c_uint],
    "glia_devices_started": [c.c_bool],
    "glia_device_properties": [c.c_uint, c.c_int, c.POINTER(glia_device_properties_t)],
    "glia_device_memory_stats": [c.c_uint, c.c_int, c.POINTER(glia_memory_stats_t)],
    "glia_device_peak_stats": [c.c_uint, c.c_int, c.POINTER(glia_memory_stats_t), c.POINTER(c.c_int64)],
    "glia_device_pool_analysis": [c.c_uint, c.c_int, c.POINTER(glia_pool_analysis_t)],
    "glia_device_reset_peak_stats": [c.c_uint, c.c_int],
    "glia_device_reset_accumulated_stats": [c.c_uint, c.c_int],
    "glia_device_memory_info": [c.c_uint, c.c_int, c.POINTER(c.c_int64), c.POINTER(c.c_int64)],
    "glia_devices_release_segments": [None],
    "glia_instance_info": [c.c_uint, c.POINTER(glia_instance_info_t)],
    "glia_instance_chip": [c.c_uint, c.c_int, c.POINTER(glia_chip_info_t)],
    "glia_host_info": [c.c_uint, c.POINTER(c.c_int), c.POINTER(c.c_char_p)],
    "glia_is_dry": [c.c_bool],
    "glia_is_trial": [c.c_bool],
    "glia_protect_files": [c.c_uint],
    "glia_keeps_upload": [c.c_bool, c.c_bool, c.c_int64],
    "glia_buffer_forget": [c.c_uint, c.c_int32],
    "glia_buffer_is_unknown": [c.c_bool, c.c_int32],
    "glia_estimate_start": [c.c_uint, c.c_char_p],
    "glia_estimate_note_optimizer": [None, c.c_uint64],
    "glia_estimate_has_enough": [c.c_bool],
    "glia_estimate_flush": [None],
    "glia_estimate_report": [c.c_uint, c.c_void_p, c.c_int64, c.c_double, c.POINTER(c.POINTER(c.c_char))],
    "glia_estimate_spans": [c.c_uint, c.c_void_p, c.c_int64, c.c_int64, c.POINTER(c.POINTER(c.c_char))],
    "glia_estimate_rates": [glia_stack_rates_t],
    "glia_estimate_seconds": [c.c_uint, c.c_void_p, c.c_int64, c.POINTER(glia_stack_rates_t), c.POINTER(c.c_double)],
    "glia_estimate_all_reduce": [c.c_uint, c.c_char_p, c.c_int, c.c_int, c.c_double, c.POINTER(c.c_double)],
    "glia_flex_blocks": [c.c_uint, c.POINTER(glia_flex_t), c.POINTER(glia_block_lists_t), c.POINTER(glia_block_lists_t)],
    "glia_flex_pieces": [c.c_int64, c.POINTER(glia_flex_t), c.POINTER(glia_flex_piece_t), c.c_int64],
    "glia_flex_tiles": [None, c.POINTER(glia_flex_t), c.POINTER(glia_flex_piece_t), c.POINTER(c.c_int64), c.POINTER(c.c_int64)],
    "glia_capture_begin": [c.c_uint],
    "glia_capture_abandon": [None],
    "glia_queue_host_call": [c.c_uint, c.POINTER(glia_host_call_t), c.POINTER(glia_view_t), c.c_int, c.c_int, c.c_bool],
    "glia_offer_host_product": [None, c.POINTER(glia_host_call_t)],
    "glia_capture_end": [c.c_uint, c.POINTER(glia_view_t), c.c_int, c.POINTER(c.c_int32), c.c_int, c.POINTER(c.POINTER(glia_compiled_graph_t)), c.POINTER(glia_compile_report_t)],
    "glia_graph_enqueue": [c.c_uint, c.POINTER(glia_compiled_graph_t), c.c_int, c.POINTER(glia_view_t), c.POINTER(glia_random_state_t), c.POINTER(c.c_int32)],
    "glia_compiled_graph_release": [None, c.POINTER(glia_compiled_graph_t)],
    "glia_cache_settings": [c.c_uint, c.POINTER(c.POINTER(c.c_char)), c.POINTER(c.c_int64), c.POINTER(c.c_bool)],
    "glia_cache_prune": [c.c_uint, c.c_char_p],
    "glia_cache_add_module": [c.c_uint, c.c_char_p],
    "glia_compile_file": [c.c_uint, c.c_char_p, c.c_char_p],
    "glia_build_number": [c.c_uint64],
    "glia_explain_file": [c.c_uint, c.c_char_p, c.POINTER(c.POINTER(c.c_char))],
    "glia_communicator_create": [c.c_uint, c.c_int, c.c_int, c.POINTER(c.c_int), glia_network_t, c.c_int64, c.POINTER(c.POINTER(glia_communicator_t))],
    "glia_communicator_destroy": [None, c.POINTER(glia_communicator_t)],
    "glia_communicator_place": [glia_host_place_t, c.POINTER(glia_communicator_t)],
    "glia_communicator_begin": [c.c_uint, c.POINTER(glia_communicator_t), c.POINTER(glia_collective_t)],
    "glia_communicator_is_ready": [c.c_bool, c.POINTER(glia_communicator_t), c.c_int64],
    "glia_communicator_finish": [c.c_uint, c.POINTER(glia_communicator_t), c.c_int64],
    "glia_communicator_abort": [None, c.POINTER(glia_communicator_t)],
    "glia_collective_role": [glia_role_t, c.POINTER(glia_call_terms_t), c.c_int],
    "glia_collective_route": [None, c.POINTER(glia_call_terms_t), c.c_int, c.c_int, c.POINTER(glia_span_t), c.POINTER(glia_span_t)],
    "glia_collective_overwrites_input": [c.c_bool, c.POINTER(glia_collective_t), c.c_int],
    "glia_rank_take_core": [c.c_uint, c.c_int, c.c_int, c.POINTER(c.c_int)],
    "glia_ranks_fit": [c.c_uint],
    "glia_lazy_find_operator": [c.POINTER(glia_lazy_operator), c.c_char_p],
    "glia_lazy_may_fall_back": [c.c_bool, c.POINTER(glia_lazy_operator)],
    "glia_lazy_request": [c.c_uint, c.c_uint, c.POINTER(glia_view_t), c.c_int64],
    "glia_lazy_request_operands": [c.c_uint, c.POINTER(glia_lazy_call_t), c.c_bool],
    "glia_lazy_proceed": [c.c_uint],
    "glia_lazy_is_lost_in_trial": [c.c_bool, c.POINTER(glia_view_t)],
    "glia_lazy_note_call": [None, c.POINTER(glia_lazy_call_t)],
    "glia_lazy_note_upload": [None, c.POINTER(glia_view_t), c.POINTER(c.c_double)],
    "glia_lazy_note_seeding": [None],
    "glia_lazy_hold_view": [c.c_int32, c.POINTER(glia_view_t), c.POINTER(glia_view_t)],
    "glia_lazy_drop_view": [None, c.c_int32],
    "glia_lazy_read": [c.c_uint, c.c_int32],
    "glia_mirror_create": [c.c_uint, c.POINTER(glia_view_t), c.POINTER(c.c_int32)],
    "glia_mirror_family": [c.c_int32, c.c_int32],
    "glia_lazy_uses": [c.c_bool, c.c_int32],
    "glia_lazy_finish_collectives": [c.c_uint],
    "glia_lazy_precision": [c.c_uint, c.c_uint, c.POINTER(c.c_uint)],
    "glia_lazy_offered": [c.c_bool, c.POINTER(glia_lazy_graph_t)],
    "glia_lazy_outline": [c.c_uint, c.POINTER(glia_lazy_graph_t), c.POINTER(c.POINTER(c.c_char))],
    "glia_lazy_accept": [c.c_uint, c.POINTER(glia_lazy_graph_t), c.POINTER(glia_lazy_files_t), c.POINTER(glia_site_t), c.POINTER(c.c_bool)],
    "glia_lazy_decline": [None, c.POINTER(glia_lazy_graph_t)],
    "glia_lazy_want_differences": [None],
    "glia_monitor_join": [None],
    "glia_monitor_sample": [c.c_uint, c.POINTER(c.POINTER(glia_sample))],
    "glia_monitor_sample_free": [None, c.POINTER(glia_sample)],
    "glia_monitor_report": [c.c_uint, c.POINTER(glia_sample), c.POINTER(glia_sample), c.POINTER(c.POINTER(c.c_char))],
    "glia_monitor_hardware": [c.c_uint, c.POINTER(c.POINTER(c.c_char))],
    "glia_nki_name": [c.c_char_p, c.c_char_p, c.c_int],
    "glia_nki_find_target": [c.c_uint, c.c_char_p, c.c_bool, c.POINTER(glia_nki_target_info_t)],
    "glia_nki_create": [c.c_uint, c.c_int, c.c_int, c.POINTER(c.POINTER(glia_nki_kernel_t))],
    "glia_nki_destroy": [None, c.POINTER(glia_nki_kernel_t)],
    "glia_nki_add_site": [c.c_uint, c.POINTER(glia_nki_kernel_t), c.c_char_p],
    "glia_nki_declare": [c.c_uint, c.POINTER(glia_nki_kernel_t), c.c_void_p, c.c_int64, c.c_void_p, c.c_int64],
    "glia_nki_append": [c.c_uint, c.POINTER(glia_nki_kernel_t), c.c_void_p, c.c_int64],
    "glia_nki_mark_wide": [c.c_uint, c.POINTER(glia_nki_kernel_t), c.c_int64],
    "glia_nki_close": [c.c_uint, c.POINTER(glia_nki_kernel_t), c.c_int],
    "glia_nki_is_written": [c.c_bool, c.POINTER(glia_nki_kernel_t), c.c_int64],
    "glia_nki_overwrites": [c.c_uint, c.POINTER(glia_nki_kernel_t), c.POINTER(c.POINTER(c.c_char))],
    "glia_nki_peak_use": [c.c_uint, c.POINTER(glia_nki_kernel_t), c.c_int, c.c_int, c.POINTER(c.c_int64), c.POINTER(c.c_char_p)],
    "glia_nki_next_note": [c.c_bool, c.POINTER(glia_nki_kernel_t), c.POINTER(c.c_char_p), c.POINTER(c.c_char_p), c.POINTER(c.c_char_p)],
    "glia_nki_tensor_site": [c.c_char_p, c.POINTER(glia_nki_kernel_t), c.c_int64],
    "glia_nki_advice": [c.c_uint, c.c_char_p, c.c_int, c.POINTER(c.c_char_p)],
    "glia_nki_start": [c.c_uint, c.POINTER(glia_nki_kernel_t), c.POINTER(c.POINTER(glia_nki_machine_t))],
    "glia_nki_stop": [None, c.POINTER(glia_nki_machine_t)],
    "glia_nki_bind": [c.c_uint, c.POINTER(glia_nki_machine_t), c.c_int64, c.c_void_p, c.c_int64, c.c_bool],
    "glia_nki_read": [c.c_uint, c.POINTER(glia_nki_machine_t), c.c_int64, c.c_void_p, c.c_int64],
    "glia_nki_advance": [c.c_uint, c.POINTER(glia_nki_machine_t), c.POINTER(c.c_int64)],
    "glia_nki_exchange": [c.c_uint, c.POINTER(glia_nki_machine_t), c.c_int, c.c_void_p, c.c_int64],
    "glia_nki_is_idle": [c.c_bool, c.POINTER(glia_nki_machine_t), c.c_int],
    "glia_nki_has_overflowed": [c.c_bool, c.POINTER(glia_nki_machine_t)],
    "glia_nki_reduce": [c.c_uint, c.c_int, c.c_int, c.c_void_p, c.POINTER(c.c_void_p), c.c_int, c.c_int64],
    "glia_nki_round": [c.c_uint, c.c_int, c.c_void_p, c.c_void_p, c.c_int64],
    "glia_nki_prepare": [c.c_uint, c.POINTER(glia_nki_kernel_t), c.POINTER(c.c_int64), c.c_int, c.c_int, c.POINTER(c.c_int64)],
    "glia_nki_retire": [None, c.c_int64],
    "glia_nki_enqueue": [c.c_uint, c.c_int64, c.POINTER(c.c_void_p), c.c_bool],
    "glia_nki_needs_run": [c.c_uint, c.POINTER(glia_nki_kernel_t), c.POINTER(c.c_bool)],
    "glia_nki_count_work": [c.c_uint, c.POINTER(glia_nki_kernel_t), c.POINTER(glia_nki_machine_t), c.POINTER(glia_nki_work_t), c.POINTER(c.c_double)],
    "glia_nki_timing_create": [c.c_uint, c.POINTER(glia_nki_kernel_t), c.POINTER(glia_nki_machine_t), c.c_int, c.c_char_p, c.POINTER(c.POINTER(glia_nki_timing_t))],
    "glia_nki_timing_destroy": [None, c.POINTER(glia_nki_timing_t)],
    "glia_nki_timing_verdict": [c.c_uint, c.POINTER(glia_nki_timing_t), c.POINTER(c.POINTER(c.c_char))],
    "glia_nki_timing_picture": [c.c_uint, c.POINTER(glia_nki_timing_t), c.c_int64, c.POINTER(c.POINTER(c.c_char))],
    "glia_operator_quirks": [c.c_uint32, c.c_char_p],
    "glia_parameter_quirks": [c.c_uint32, c.c_char_p, c.c_char_p],
    "glia_operator_is_kernel": [c.c_bool, c.c_char_p],
    "glia_operator_quirk_row": [c.POINTER(glia_quirk_row_t), c.c_int],
    "glia_autocast_operator": [c.c_char_p, c.c_uint, c.c_int],
    "glia_writes_may_overlap": [c.c_uint, c.POINTER(glia_strided_t), c.POINTER(c.c_bool), c.c_int, c.POINTER(c.c_bool)],
    "glia_elements_may_overlap": [c.c_bool, c.POINTER(glia_strided_t)],
    "glia_buffer_create": [c.c_uint, c.c_int, c.c_int64, c.POINTER(c.c_int32)],
    "glia_buffer_adopt": [c.c_uint, c.c_int, c.c_void_p, c.c_int64, glia_buffer_adopt_release, c.c_void_p, c.POINTER(c.c_int32)],
    "glia_buffer_free": [None, c.c_int32],
    "glia_buffer_address": [c.c_void_p, c.c_int32],
    "glia_buffer_locate": [c.c_bool, c.c_void_p, c.POINTER(glia_buffer_place_t)],
    "glia_buffer_map": [c.c_uint, c.c_int32, c.c_uint, c.POINTER(c.c_void_p)],
    "glia_lowered_operator_count": [c.c_int],
    "glia_lowered_operator": [c.POINTER(glia_operator_info_t), c.c_int],
    "glia_queue_call": [c.c_uint, c.c_int, c.POINTER(glia_call_t)],
    "glia_queue_synchronize": [c.c_uint],
    "glia_queue_prepare_read": [c.c_uint, c.c_int32],
    "glia_queue_take_unraised": [c.c_uint],
    "glia_queue_is_idle": [c.c_bool],
    "glia_queue_set_phase_source": [None, glia_phase_fn],
    "glia_counter": [c.c_uint, c.c_char_p, c.POINTER(c.c_int64)],
    "glia_explain_latest": [c.c_uint, c.POINTER(c.POINTER(c.c_char))],
    "glia_text_free": [None, c.POINTER(c.c_char)],
    "glia_size_text": [c.c_uint, c.c_int64, c.c_int, c.POINTER(c.POINTER(c.c_char))],
    "glia_runtime_restart": [c.c_uint],
    "glia_host_memory_trim": [None],
    "glia_profile_start": [None, c.c_int64],
    "glia_profile_stop": [glia_timeline_t],
    "glia_timeline_release": [None, c.POINTER(glia_timeline_t)],
    "glia_profile_correlate": [None, c.c_uint64],
    "glia_profile_is_on": [c.c_bool],
    "glia_buffer_block": [c.c_bool, c.c_int32, c.POINTER(glia_block_t)],
    "glia_memory_history_set": [c.c_uint, c.c_int, c.c_uint, c.c_int64, c.POINTER(c.c_bool)],
    "glia_memory_history_wants_stack": [c.c_bool, c.POINTER(glia_history_entry_t)],
    "glia_memory_history_add": [None, c.POINTER(glia_history_entry_t)],
    "glia_snapshot_take": [c.c_uint, c.POINTER(glia_snapshot_t)],
    "glia_snapshot_release": [None, c.POINTER(glia_snapshot_t)],
    "glia_is_calling_back": [c.c_bool],
    "glia_tallies_add": [None, c.c_uint, c.c_char_p],
    "glia_tallies_note_call": [c.POINTER(c.c_int64), c.c_char_p, c.c_bool],
    "glia_tallies_read": [c.c_uint, c.c_uint, c.POINTER(c.POINTER(c.c_char))],
    "glia_tallies_clear": [None, c.c_uint],
    "glia_list_chip_names": [c.c_int, c.POINTER(c.POINTER(glia_chip_name_t))],
    "glia_list_instances": [c.c_int, c.POINTER(c.POINTER(glia_instance_t))],
    "glia_default_target": [c.c_char_p, c.c_bool],
    "glia_observer_add": [None, c.POINTER(glia_observer_t)],
    "glia_observer_remove": [None, c.POINTER(glia_observer_t)],
    "glia_is_observed": [c.c_bool],
    "glia_source_add_root": [c.c_uint, c.c_char_p, c.c_uint],
    "glia_source_file": [c.c_uint, c.c_char_p, c.POINTER(c.c_char_p)],
    "glia_report_call_begins": [None, c.POINTER(glia_traced_call_t)],
    "glia_report_call_ends": [None, c.POINTER(glia_traced_call_t)],
    "glia_report_lazy_view": [None, c.POINTER(glia_traced_call_t)],
    "glia_report_node": [None, c.POINTER(glia_site_t), c.c_bool],
    "glia_report_caller": [None, c.POINTER(glia_site_t)],
    "glia_report_graph": [None, c.POINTER(glia_traced_graph_t)],
    "glia_report_step_ends": [None],
    "glia_report_order": [None, c.POINTER(glia_traced_order_t)],
    "glia_report_span_begins": [None, c.POINTER(glia_traced_span_t)],
    "glia_report_span_ends": [None, c.POINTER(glia_traced_span_t)],
    "glia_shim_install": [c.c_char_p],
    "glia_shim_prepare_for_exit": [None],
    "glia_shim_hide_devices": [None, c.c_bool],
    "glia_shim_seed_all": [None, c.c_uint64],
    "glia_shim_release_graph": [None, c.c_int64],
    "glia_shim_profile_count": [c.c_int],
    "glia_shim_is_profiling": [c.c_bool, c.c_bool],
    "glia_shim_ranges_are_observed": [c.c_bool],
    "glia_shim_trace_calls": [None, c.c_bool],
}

if TYPE_CHECKING:
    class Library(Protocol):
        def glia_version(self, /) -> Bytes | None: ...
        def glia_last_error(self, /) -> Bytes | None: ...
        def glia_tensor_create(self, type: int, rank: int, shape: Ref[c.c_int64], out_tensor: Ref[glia_tensor_t], /) -> int: ...
        def glia_tensor_describe(self, tensor: glia_tensor_t, out_info: Ref[glia_tensor_info_t], /) -> int: ...
        def glia_tensor_view(self, base: glia_tensor_t, info: Ref[glia_tensor_info_t], out_tensor: Ref[glia_tensor_t], /) -> int: ...
        def glia_tensor_write(self, tensor: glia_tensor_t, data: Address | Bytes, bytes: int, /) -> int: ...
        def glia_tensor_read(self, tensor: glia_tensor_t, out_data: Address, bytes: int, /) -> int: ...
        def glia_tensor_free(self, tensor: glia_tensor_t, /) -> int: ...
        def glia_operator_call(self, name: Bytes | None, args: Ref[glia_arg_t], arg_count: int, out_results: Ref[glia_tensor_t], result_count: int, /) -> int: ...
        def glia_operator_name(self, index: int, /) -> Bytes | None: ...
        def glia_seed(self, seed: int, /) -> int: ...
        def glia_synchronize(self, /) -> int: ...
        def glia_compiled_create(self, build: glia_build_fn, context: Address, examples: Ref[glia_tensor_t], input_count: int, output_count: int, out_compiled: Ref[glia_compiled_t], /) -> int: ...
        def glia_compiled_run(self, compiled: glia_compiled_t, inputs: Ref[glia_tensor_t], input_count: int, out_outputs: Ref[glia_tensor_t], output_count: int, /) -> int: ...
        def glia_compiled_free(self, compiled: glia_compiled_t, /) -> int: ...
        def glia_check_rules(self, out_json: Ref[Pointer[c.c_char]], /) -> int: ...
        def glia_check_report(self, folder: Bytes | None, out_json: Ref[Pointer[c.c_char]], /) -> int: ...
        def glia_check_start(self, folder: Bytes | None, /) -> int: ...
        def glia_check_find(self, fact: Bytes | None, site: Ref[glia_site_t], text: Bytes | None, /) -> int: ...
        def glia_check_has_made_tensor(self, /) -> bool: ...
        def glia_check_ended_well(self, /) -> None: ...
        def glia_check_update(self, site: Ref[glia_site_t], address: Address | Bytes, bytes: int, element_bytes: int, has_full_rate: bool, /) -> bool: ...
        def glia_check_updates_ended(self, /) -> None: ...
        def glia_check_world(self, site: Ref[glia_site_t], rank: int, size: int, local_rank: int, local_size: int, lazy: bool, /) -> None: ...
        def glia_check_group(self, site: Ref[glia_site_t], size: int, /) -> None: ...
        def glia_check_waited(self, /) -> None: ...
        def glia_check_collective_failed(self, message: Bytes | None, /) -> None: ...
        def glia_device_count(self, out_count: Ref[c.c_int], /) -> int: ...
        def glia_devices_default_to_xla(self, /) -> None: ...
        def glia_devices_check_variables(self, /) -> int: ...
        def glia_devices_started(self, /) -> bool: ...
        def glia_device_properties(self, device: int, out_properties: Ref[glia_device_properties_t], /) -> int: ...
        def glia_device_memory_stats(self, device: int, out_stats: Ref[glia_memory_stats_t], /) -> int: ...
        def glia_device_peak_stats(self, device: int, out_stats: Ref[glia_memory_stats_t], out_time_ns: Ref[c.c_int64], /) -> int: ...
        def glia_device_pool_analysis(self, device: int, out_analysis: Ref[glia_pool_analysis_t], /) -> int: ...
        def glia_device_reset_peak_stats(self, device: int, /) -> int: ...
        def glia_device_reset_accumulated_stats(self, device: int, /) -> int: ...
        def glia_device_memory_info(self, device: int, out_free: Ref[c.c_int64], out_total: Ref[c.c_int64], /) -> int: ...
        def glia_devices_release_segments(self, /) -> None: ...
        def glia_instance_info(self, out_info: Ref[glia_instance_info_t], /) -> int: ...
        def glia_instance_chip(self, chip: int, out_info: Ref[glia_chip_info_t], /) -> int: ...
        def glia_host_info(self, out_threads: Ref[c.c_int], out_isa: Ref[c.c_char_p], /) -> int: ...
        def glia_is_dry(self, /) -> bool: ...
        def glia_is_trial(self, /) -> bool: ...
        def glia_protect_files(self, /) -> int: ...
        def glia_keeps_upload(self, is_float: bool, bytes: int, /) -> bool: ...
        def glia_buffer_forget(self, buffer: int, /) -> int: ...
        def glia_buffer_is_unknown(self, buffer: int, /) -> bool: ...
        def glia_estimate_start(self, folder: Bytes | None, /) -> int: ...
        def glia_estimate_note_optimizer(self, identity: int, /) -> None: ...
        def glia_estimate_has_enough(self, /) -> bool: ...
        def glia_estimate_flush(self, /) -> None: ...
        def glia_estimate_report(self, record: Address | Bytes, size: int, dollars: float, out_json: Ref[Pointer[c.c_char]], /) -> int: ...
        def glia_estimate_spans(self, record: Address | Bytes, size: int, most_spans: int, out_json: Ref[Pointer[c.c_char]], /) -> int: ...
        def glia_estimate_rates(self, /) -> glia_stack_rates_t: ...
        def glia_estimate_seconds(self, record: Address | Bytes, size: int, rates: Ref[glia_stack_rates_t], out_seconds: Ref[c.c_double], /) -> int: ...
        def glia_estimate_all_reduce(self, instance: Bytes | None, ranks: int, instances: int, bytes: float, out_seconds: Ref[c.c_double], /) -> int: ...
        def glia_flex_blocks(self, flex: Ref[glia_flex_t], partial: Ref[glia_block_lists_t], full: Ref[glia_block_lists_t], /) -> int: ...
        def glia_flex_pieces(self, flex: Ref[glia_flex_t], out_pieces: Ref[glia_flex_piece_t], capacity: int, /) -> int: ...
        def glia_flex_tiles(self, flex: Ref[glia_flex_t], piece: Ref[glia_flex_piece_t], out_table: Ref[c.c_int64], out_corners: Ref[c.c_int64], /) -> None: ...
        def glia_capture_begin(self, /) -> int: ...
        def glia_capture_abandon(self, /) -> None: ...
        def glia_queue_host_call(self, call: Ref[glia_host_call_t], views: Ref[glia_view_t], output_count: int, view_count: int, lazy: bool, /) -> int: ...
        def glia_offer_host_product(self, call: Ref[glia_host_call_t], /) -> None: ...
        def glia_capture_end(self, inputs: Ref[glia_view_t], input_count: int, outputs: Ref[c.c_int32], output_count: int, out_graph: Ref[Pointer[glia_compiled_graph_t]], out_report: Ref[glia_compile_report_t], /) -> int: ...
        def glia_graph_enqueue(self, graph: Ref[glia_compiled_graph_t], device: int, inputs: Ref[glia_view_t], random: Ref[glia_random_state_t], out_buffers: Ref[c.c_int32], /) -> int: ...
        def glia_compiled_graph_release(self, graph: Ref[glia_compiled_graph_t], /) -> None: ...
        def glia_cache_settings(self, out_folder: Ref[Pointer[c.c_char]], out_max_bytes: Ref[c.c_int64], out_enabled: Ref[c.c_bool], /) -> int: ...
        def glia_cache_prune(self, folder: Bytes | None, /) -> int: ...
        def glia_cache_add_module(self, folder: Bytes | None, /) -> int: ...
        def glia_compile_file(self, source_path: Bytes | None, program_path: Bytes | None, /) -> int: ...
        def glia_build_number(self, /) -> int: ...
        def glia_explain_file(self, path: Bytes | None, out_text: Ref[Pointer[c.c_char]], /) -> int: ...
        def glia_communicator_create(self, rank: int, size: int, names: Ref[c.c_int], network: glia_network_t, timeout_ms: int, out_group: Ref[Pointer[glia_communicator_t]], /) -> int: ...
        def glia_communicator_destroy(self, group: Ref[glia_communicator_t], /) -> None: ...
        def glia_communicator_place(self, group: Ref[glia_communicator_t], /) -> glia_host_place_t: ...
        def glia_communicator_begin(self, group: Ref[glia_communicator_t], call: Ref[glia_collective_t], /) -> int: ...
        def glia_communicator_is_ready(self, group: Ref[glia_communicator_t], within_ms: int, /) -> bool: ...
        def glia_communicator_finish(self, group: Ref[glia_communicator_t], timeout_ms: int, /) -> int: ...
        def glia_communicator_abort(self, group: Ref[glia_communicator_t], /) -> None: ...
        def glia_collective_role(self, terms: Ref[glia_call_terms_t], rank: int, /) -> glia_role_t: ...
        def glia_collective_route(self, terms: Ref[glia_call_terms_t], rank: int, size: int, send: Ref[glia_span_t], receive: Ref[glia_span_t], /) -> None: ...
        def glia_collective_overwrites_input(self, call: Ref[glia_collective_t], size: int, /) -> bool: ...
        def glia_rank_take_core(self, local_rank: int, local_size: int, out_core: Ref[c.c_int], /) -> int: ...
        def glia_ranks_fit(self, /) -> int: ...
        def glia_lazy_find_operator(self, name: Bytes | None, /) -> Pointer[glia_lazy_operator]: ...
        def glia_lazy_may_fall_back(self, op: Ref[glia_lazy_operator], /) -> bool: ...
        def glia_lazy_request(self, need: int, views: Ref[glia_view_t], count: int, /) -> int: ...
        def glia_lazy_request_operands(self, call: Ref[glia_lazy_call_t], runs_now: bool, /) -> int: ...
        def glia_lazy_proceed(self, /) -> int: ...
        def glia_lazy_is_lost_in_trial(self, view: Ref[glia_view_t], /) -> bool: ...
        def glia_lazy_note_call(self, call: Ref[glia_lazy_call_t], /) -> None: ...
        def glia_lazy_note_upload(self, view: Ref[glia_view_t], number: Ref[c.c_double], /) -> None: ...
        def glia_lazy_note_seeding(self, /) -> None: ...
        def glia_lazy_hold_view(self, source: Ref[glia_view_t], view: Ref[glia_view_t], /) -> int: ...
        def glia_lazy_drop_view(self, number: int, /) -> None: ...
        def glia_lazy_read(self, buffer: int, /) -> int: ...
        def glia_mirror_create(self, source: Ref[glia_view_t], out_buffer: Ref[c.c_int32], /) -> int: ...
        def glia_mirror_family(self, buffer: int, /) -> int: ...
        def glia_lazy_uses(self, buffer: int, /) -> bool: ...
        def glia_lazy_finish_collectives(self, /) -> int: ...
        def glia_lazy_precision(self, dtype: int, out_held: Ref[c.c_uint], /) -> int: ...
        def glia_lazy_offered(self, out_graph: Ref[glia_lazy_graph_t], /) -> bool: ...
        def glia_lazy_outline(self, graph: Ref[glia_lazy_graph_t], out_text: Ref[Pointer[c.c_char]], /) -> int: ...
        def glia_lazy_accept(self, graph: Ref[glia_lazy_graph_t], files: Ref[glia_lazy_files_t], site: Ref[glia_site_t], out_accepted: Ref[c.c_bool], /) -> int: ...
        def glia_lazy_decline(self, graph: Ref[glia_lazy_graph_t], /) -> None: ...
        def glia_lazy_want_differences(self, /) -> None: ...
        def glia_monitor_join(self, /) -> None: ...
        def glia_monitor_sample(self, out_sample: Ref[Pointer[glia_sample]], /) -> int: ...
        def glia_monitor_sample_free(self, sample: Ref[glia_sample], /) -> None: ...
        def glia_monitor_report(self, before: Ref[glia_sample], after: Ref[glia_sample], out_json: Ref[Pointer[c.c_char]], /) -> int: ...
        def glia_monitor_hardware(self, out_json: Ref[Pointer[c.c_char]], /) -> int: ...
        def glia_nki_name(self, table: Bytes | None, number: int, /) -> Bytes | None: ...
        def glia_nki_find_target(self, name: Bytes | None, simulates: bool, out_info: Ref[glia_nki_target_info_t], /) -> int: ...
        def glia_nki_create(self, generation: int, cores: int, out_kernel: Ref[Pointer[glia_nki_kernel_t]], /) -> int: ...
        def glia_nki_destroy(self, kernel: Ref[glia_nki_kernel_t], /) -> None: ...
        def glia_nki_add_site(self, kernel: Ref[glia_nki_kernel_t], text: Bytes | None, /) -> int: ...
        def glia_nki_declare(self, kernel: Ref[glia_nki_kernel_t], words: Address | Bytes, count: int, constant: Address | Bytes, bytes: int, /) -> int: ...
        def glia_nki_append(self, kernel: Ref[glia_nki_kernel_t], words: Address | Bytes, count: int, /) -> int: ...
        def glia_nki_mark_wide(self, kernel: Ref[glia_nki_kernel_t], tensor: int, /) -> int: ...
        def glia_nki_close(self, kernel: Ref[glia_nki_kernel_t], core: int, /) -> int: ...
        def glia_nki_is_written(self, kernel: Ref[glia_nki_kernel_t], tensor: int, /) -> bool: ...
        def glia_nki_overwrites(self, kernel: Ref[glia_nki_kernel_t], out_text: Ref[Pointer[c.c_char]], /) -> int: ...
        def glia_nki_peak_use(self, kernel: Ref[glia_nki_kernel_t], core: int, buffer: int, out_bytes: Ref[c.c_int64], out_site: Ref[c.c_char_p], /) -> int: ...
        def glia_nki_next_note(self, kernel: Ref[glia_nki_kernel_t], out_site: Ref[c.c_char_p], out_fact: Ref[c.c_char_p], out_text: Ref[c.c_char_p], /) -> bool: ...
        def glia_nki_tensor_site(self, kernel: Ref[glia_nki_kernel_t], tensor: int, /) -> Bytes | None: ...
        def glia_nki_advice(self, fact: Bytes | None, generation: int, out_advice: Ref[c.c_char_p], /) -> int: ...
        def glia_nki_start(self, kernel: Ref[glia_nki_kernel_t], out_machine: Ref[Pointer[glia_nki_machine_t]], /) -> int: ...
        def glia_nki_stop(self, machine: Ref[glia_nki_machine_t], /) -> None: ...
        def glia_nki_bind(self, machine: Ref[glia_nki_machine_t], tensor: int, memory: Address, bytes: int, has_contents: bool, /) -> int: ...
        def glia_nki_read(self, machine: Ref[glia_nki_machine_t], tensor: int, memory: Address, bytes: int, /) -> int: ...
        def glia_nki_advance(self, machine: Ref[glia_nki_machine_t], out_call: Ref[c.c_int64], /) -> int: ...
        def glia_nki_exchange(self, machine: Ref[glia_nki_machine_t], operand: int, memory: Address, bytes: int, /) -> int: ...
        def glia_nki_is_idle(self, machine: Ref[glia_nki_machine_t], core: int, /) -> bool: ...
        def glia_nki_has_overflowed(self, machine: Ref[glia_nki_machine_t], /) -> bool: ...
        def glia_nki_reduce(self, op: int, dtype: int, out: Address, parts: Ref[c.c_void_p], part_count: int, count: int, /) -> int: ...
        def glia_nki_round(self, dtype: int, out: Address, floats: Address | Bytes, count: int, /) -> int: ...
        def glia_nki_prepare(self, kernel: Ref[glia_nki_kernel_t], tensors: Ref[c.c_int64], output_count: int, count: int, out_launch: Ref[c.c_int64], /) -> int: ...
        def glia_nki_retire(self, launch: int, /) -> None: ...
        def glia_nki_enqueue(self, launch: int, addresses: Ref[c.c_void_p], lazy: bool, /) -> int: ...
        def glia_nki_needs_run(self, kernel: Ref[glia_nki_kernel_t], out_needs: Ref[c.c_bool], /) -> int: ...
        def glia_nki_count_work(self, kernel: Ref[glia_nki_kernel_t], run: Ref[glia_nki_machine_t], out_cores: Ref[glia_nki_work_t], out_least_seconds: Ref[c.c_double], /) -> int: ...
        def glia_nki_timing_create(self, kernel: Ref[glia_nki_kernel_t], run: Ref[glia_nki_machine_t], cores: int, flags: Bytes | None, out_timing: Ref[Pointer[glia_nki_timing_t]], /) -> int: ...
        def glia_nki_timing_destroy(self, timing: Ref[glia_nki_timing_t], /) -> None: ...
        def glia_nki_timing_verdict(self, timing: Ref[glia_nki_timing_t], out_text: Ref[Pointer[c.c_char]], /) -> int: ...
        def glia_nki_timing_picture(self, timing: Ref[glia_nki_timing_t], most_spans: int, out_text: Ref[Pointer[c.c_char]], /) -> int: ...
        def glia_operator_quirks(self, name: Bytes | None, /) -> int: ...
        def glia_parameter_quirks(self, name: Bytes | None, parameter: Bytes | None, /) -> int: ...
        def glia_operator_is_kernel(self, name: Bytes | None, /) -> bool: ...
        def glia_operator_quirk_row(self, index: int, /) -> Pointer[glia_quirk_row_t]: ...
        def glia_autocast_operator(self, policy: int, index: int, /) -> Bytes | None: ...
        def glia_writes_may_overlap(self, arrays: Ref[glia_strided_t], written: Ref[c.c_bool], count: int, out_overlap: Ref[c.c_bool], /) -> int: ...
        def glia_elements_may_overlap(self, array: Ref[glia_strided_t], /) -> bool: ...
        def glia_buffer_create(self, device: int, bytes: int, out_buffer: Ref[c.c_int32], /) -> int: ...
        def glia_buffer_adopt(self, device: int, memory: Address, bytes: int, release: glia_buffer_adopt_release, context: Address, out_buffer: Ref[c.c_int32], /) -> int: ...
        def glia_buffer_free(self, buffer: int, /) -> None: ...
        def glia_buffer_address(self, buffer: int, /) -> int | None: ...
        def glia_buffer_locate(self, address: Address | Bytes, out_place: Ref[glia_buffer_place_t], /) -> bool: ...
        def glia_buffer_map(self, buffer: int, access: int, out_memory: Ref[c.c_void_p], /) -> int: ...
        def glia_lowered_operator_count(self, /) -> int: ...
        def glia_lowered_operator(self, op: int, /) -> Pointer[glia_operator_info_t]: ...
        def glia_queue_call(self, device: int, call: Ref[glia_call_t], /) -> int: ...
        def glia_queue_synchronize(self, /) -> int: ...
        def glia_queue_prepare_read(self, buffer: int, /) -> int: ...
        def glia_queue_take_unraised(self, /) -> int: ...
        def glia_queue_is_idle(self, /) -> bool: ...
        def glia_queue_set_phase_source(self, phase: glia_phase_fn, /) -> None: ...
        def glia_counter(self, name: Bytes | None, out_value: Ref[c.c_int64], /) -> int: ...
        def glia_explain_latest(self, out_text: Ref[Pointer[c.c_char]], /) -> int: ...
        def glia_text_free(self, text: Ref[c.c_char], /) -> None: ...
        def glia_size_text(self, bytes: int, decimals: int, out_text: Ref[Pointer[c.c_char]], /) -> int: ...
        def glia_runtime_restart(self, /) -> int: ...
        def glia_host_memory_trim(self, /) -> None: ...
        def glia_profile_start(self, max_events: int, /) -> None: ...
        def glia_profile_stop(self, /) -> glia_timeline_t: ...
        def glia_timeline_release(self, timeline: Ref[glia_timeline_t], /) -> None: ...
        def glia_profile_correlate(self, correlation: int, /) -> None: ...
        def glia_profile_is_on(self, /) -> bool: ...
        def glia_buffer_block(self, buffer: int, out_block: Ref[glia_block_t], /) -> bool: ...
        def glia_memory_history_set(self, device: int, stacks: int, max_entries: int, out_is_on: Ref[c.c_bool], /) -> int: ...
        def glia_memory_history_wants_stack(self, entry: Ref[glia_history_entry_t], /) -> bool: ...
        def glia_memory_history_add(self, entry: Ref[glia_history_entry_t], /) -> None: ...
        def glia_snapshot_take(self, out_snapshot: Ref[glia_snapshot_t], /) -> int: ...
        def glia_snapshot_release(self, snapshot: Ref[glia_snapshot_t], /) -> None: ...
        def glia_is_calling_back(self, /) -> bool: ...
        def glia_tallies_add(self, kind: int, name: Bytes | None, /) -> None: ...
        def glia_tallies_note_call(self, name: Bytes | None, is_int64: bool, /) -> Pointer[c.c_int64]: ...
        def glia_tallies_read(self, kind: int, out_json: Ref[Pointer[c.c_char]], /) -> int: ...
        def glia_tallies_clear(self, kind: int, /) -> None: ...
        def glia_list_chip_names(self, out_rows: Ref[Pointer[glia_chip_name_t]], /) -> int: ...
        def glia_list_instances(self, out_rows: Ref[Pointer[glia_instance_t]], /) -> int: ...
        def glia_default_target(self, for_xla: bool, /) -> Bytes | None: ...
        def glia_observer_add(self, observer: Ref[glia_observer_t], /) -> None: ...
        def glia_observer_remove(self, observer: Ref[glia_observer_t], /) -> None: ...
        def glia_is_observed(self, /) -> bool: ...
        def glia_source_add_root(self, start: Bytes | None, owner: int, /) -> int: ...
        def glia_source_file(self, name: Bytes | None, out_name: Ref[c.c_char_p], /) -> int: ...
        def glia_report_call_begins(self, call: Ref[glia_traced_call_t], /) -> None: ...
        def glia_report_call_ends(self, call: Ref[glia_traced_call_t], /) -> None: ...
        def glia_report_lazy_view(self, call: Ref[glia_traced_call_t], /) -> None: ...
        def glia_report_node(self, site: Ref[glia_site_t], is_full_graph: bool, /) -> None: ...
        def glia_report_caller(self, site: Ref[glia_site_t], /) -> None: ...
        def glia_report_graph(self, graph: Ref[glia_traced_graph_t], /) -> None: ...
        def glia_report_step_ends(self, /) -> None: ...
        def glia_report_order(self, order: Ref[glia_traced_order_t], /) -> None: ...
        def glia_report_span_begins(self, span: Ref[glia_traced_span_t], /) -> None: ...
        def glia_report_span_ends(self, span: Ref[glia_traced_span_t], /) -> None: ...
    class Shim(Protocol):
        def glia_shim_install(self, /) -> Bytes | None: ...
        def glia_shim_prepare_for_exit(self, /) -> None: ...
        def glia_shim_hide_devices(self, hidden: bool, /) -> None: ...
        def glia_shim_seed_all(self, seed: int, /) -> None: ...
        def glia_shim_release_graph(self, graph: int, /) -> None: ...
        def glia_shim_profile_count(self, /) -> int: ...
        def glia_shim_is_profiling(self, continuous: bool, /) -> bool: ...
        def glia_shim_ranges_are_observed(self, /) -> bool: ...
        def glia_shim_trace_calls(self, on: bool, /) -> None: ...
