"""XLA's FSDP, which scripts import unasked. Using any of it raises."""

from glia.xla import _lacking

XlaFullyShardedDataParallel = _lacking.refused("fsdp.XlaFullyShardedDataParallel", _lacking.NO_FSDP)
checkpoint_module = _lacking.refused("fsdp.checkpoint_module", _lacking.NO_FSDP)
consolidate_sharded_model_checkpoints = _lacking.refused(
    "fsdp.consolidate_sharded_model_checkpoints", _lacking.NO_FSDP
)
consolidate_sharded_state_dicts = _lacking.refused(
    "fsdp.consolidate_sharded_state_dicts", _lacking.NO_FSDP
)

__getattr__ = _lacking.attributes(__name__)
