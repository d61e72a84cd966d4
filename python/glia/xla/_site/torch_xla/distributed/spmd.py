"""SPMD, which libraries import unasked. Using any of it raises."""

from glia.xla import _lacking

Mesh = _lacking.refused("spmd.Mesh", _lacking.NO_SPMD)
HybridMesh = _lacking.refused("spmd.HybridMesh", _lacking.NO_SPMD)
ShardingSpec = _lacking.refused("spmd.ShardingSpec", _lacking.NO_SPMD)
XLAShardedTensor = _lacking.refused("spmd.XLAShardedTensor", _lacking.NO_SPMD)
get_1d_mesh = _lacking.refused("spmd.get_1d_mesh", _lacking.NO_SPMD)
get_global_mesh = _lacking.refused("spmd.get_global_mesh", _lacking.NO_SPMD)
set_global_mesh = _lacking.refused("spmd.set_global_mesh", _lacking.NO_SPMD)
mark_sharding = _lacking.refused("spmd.mark_sharding", _lacking.NO_SPMD)
clear_sharding = _lacking.refused("spmd.clear_sharding", _lacking.NO_SPMD)
xla_distribute_module = _lacking.refused("spmd.xla_distribute_module", _lacking.NO_SPMD)
xla_distribute_tensor = _lacking.refused("spmd.xla_distribute_tensor", _lacking.NO_SPMD)

__getattr__ = _lacking.attributes(__name__)
