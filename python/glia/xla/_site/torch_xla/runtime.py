"""The job and its devices."""

from glia import _lacking
from glia.xla._device_module import is_bf16_supported
from glia.xla._runtime import device_count as addressable_device_count
from glia.xla._runtime import device_count as addressable_runtime_device_count
from glia.xla._runtime import (
    device_type,
    get_master_ip,
    global_device_count,
    global_ordinal,
    initialize_cache,
    is_spmd,
    local_device_count,
    local_ordinal,
    local_process_count,
    use_spmd,
    world_size,
)
from glia.xla._runtime import global_device_count as global_runtime_device_count
from glia.xla._runtime import global_ordinal as process_index
from glia.xla._runtime import world_size as process_count

__getattr__ = _lacking.attributes(__name__)
