"""Random numbers."""

from typing import Any

from glia.nki import _enums
from glia.nki._isa._arguments import Name, engine_number
from glia.nki._tensor import NkiTensor
from glia.nki._trace import NkiInstruction, emit


def dropout(dst: NkiTensor, data: NkiTensor, prob: Any, name: Name = None) -> NkiInstruction:
    """Zeroes each element with probability prob, and does not rescale the rest."""
    return emit("dropout", (dst, data, prob))


def rng(dst: NkiTensor, engine: Any = _enums.engine.vector, name: Name = None) -> NkiInstruction:
    """Random bits."""
    return emit("rng", (dst,), (), engine_number(engine))


def rand2(dst: NkiTensor, min: Any, max: Any, name: Name = None) -> NkiInstruction:
    """Uniform random numbers between two columns."""
    return emit("rand2", (dst, min, max))


def set_rng_seed(src_seeds: NkiTensor, name: Name = None) -> NkiInstruction:
    """Seeds the Vector engine from a (1, 1) tile."""
    return emit("set_rng_seed", (src_seeds,))


def rand_set_state(
    src_seeds: NkiTensor, engine: Any = _enums.engine.gpsimd, name: Name = None
) -> NkiInstruction:
    """Sets each partition's random state: 6 words on GpSimd, 24 on the Vector engine."""
    return emit("rand_set_state", (src_seeds,), (), engine_number(engine))


def rand_get_state(
    dst: NkiTensor, engine: Any = _enums.engine.gpsimd, name: Name = None
) -> NkiInstruction:
    """Reads what rand_set_state sets."""
    return emit("rand_get_state", (dst,), (), engine_number(engine))
