"""The dtype of a legacy result."""

from typing import Any

import numpy as np

from glia.nki import _dtypes, _trace
from glia.nki._dtypes import SIZES
from glia.nki._trace import is_number
from glia.nki.legacy.views import as_view


def dtype_of(value: Any) -> str:
    if not is_number(value):
        return as_view(value).tensor.dtype
    if isinstance(value, np.generic) and value.dtype.itemsize <= 4:
        return _trace.dtype_name(value.dtype)
    if isinstance(value, bool):
        return "uint8"
    return "int32" if hasattr(value, "__index__") else "float32"


def promote(x: Any, y: Any) -> str:
    """The narrowest dtype that holds both; a float wins over an integer."""
    a, b = dtype_of(x), dtype_of(y)
    if a == b or (a in _dtypes.INTEGERS) != (b in _dtypes.INTEGERS):
        return b if a in _dtypes.INTEGERS else a
    if a in _dtypes.INTEGERS:
        both = np.promote_types(a, b)
        return both.name if both.itemsize <= 4 else "float32"
    if SIZES[a] == SIZES[b]:
        return "bfloat16" if SIZES[a] == 1 else "float32"
    return max(a, b, key=SIZES.__getitem__)
