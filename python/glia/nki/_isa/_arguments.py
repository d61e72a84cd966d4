"""What the instructions share: defaults, and the numbers of their options."""

from typing import Any

import numpy as np

from glia.nki import _enums
from glia.nki._enums import member
from glia.nki._sites import fail
from glia.nki._tensor import tensor
from glia.nki._trace import is_number

Name = str | None

FLOAT32_MIN = float(np.finfo(np.float32).min)

ANY_ENGINE = _enums.engine.unknown
IDLE, RESET_REDUCE = _enums.reduce_cmd.idle, _enums.reduce_cmd.reset_reduce


def engine_number(engine: Any) -> int:
    return 0 if engine is ANY_ENGINE or engine is None else member(_enums.engine, engine).value


def command_number(reduce_cmd: Any) -> int:
    return 0 if reduce_cmd is IDLE else member(_enums.reduce_cmd, reduce_cmd).value


def flag(value: Any) -> bool:
    """Refuses what is true only by accident, as an operator given one place too early is."""
    if value is not None and not is_number(value):
        fail(f"an option that is True or False is given {value!r}")
    return bool(value)


def shape_of(value: Any) -> tuple[int, ...]:
    return tensor(value).shape
