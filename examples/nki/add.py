"""Adds two matrices of any size, a tile at a time. Needs only NumPy."""

from typing import Any

import numpy as np

import nki
import nki.isa as nisa
import nki.language as nl

TILE_COLUMNS = 512


@nki.jit
def add(a: Any, b: Any) -> Any:
    rows, columns = a.shape
    result = nl.ndarray(a.shape, a.dtype, buffer=nl.shared_hbm)
    for row in nl.affine_range(0, rows, nl.tile_size.pmax):
        for column in nl.affine_range(0, columns, TILE_COLUMNS):
            part = (
                slice(row, min(row + nl.tile_size.pmax, rows)),
                slice(column, min(column + TILE_COLUMNS, columns)),
            )
            left, right = nl.load(a[part]), nl.load(b[part])
            nisa.tensor_tensor(left, left, right, nl.add)
            nl.store(result[part], left)
    return result


if __name__ == "__main__":
    a, b = np.random.default_rng(0).standard_normal((2, 300, 1000)).astype(np.float16)
    np.testing.assert_array_equal(add(a, b), a + b)
    print("add matches NumPy")
