"""A tiled matrix product, and what it would ask of a NeuronCore. Needs only NumPy."""

from typing import Any

import numpy as np

import glia.nki
import nki
import nki.isa as nisa
import nki.language as nl

DEPTH = nl.tile_size.pmax
ROWS = nl.tile_size.gemm_stationary_fmax
COLUMNS = nl.tile_size.gemm_moving_fmax


def pieces(size: int, step: int) -> list[slice]:
    return [slice(start, min(start + step, size)) for start in range(0, size, step)]


@nki.jit
def matmul(a_transposed: Any, b: Any) -> Any:
    """[K, M] and [K, N] to [M, N]. The Tensor engine sums over partitions, so K comes first."""
    (k, m), n = a_transposed.shape, b.shape[1]
    result = nl.ndarray((m, n), b.dtype, buffer=nl.shared_hbm)
    for rows in pieces(m, ROWS):
        for columns in pieces(n, COLUMNS):
            out = result[rows, columns]
            sums = nl.ndarray(out.shape, nl.float32, buffer=nl.psum)
            for depth in pieces(k, DEPTH):
                # The first product overwrites `sums`, and the others add to it.
                nisa.nc_matmul(sums, nl.load(a_transposed[depth, rows]), nl.load(b[depth, columns]))
            nl.store(out, nl.copy(sums, out.dtype))
    return result


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    a, b = (rng.standard_normal(shape, np.float32) for shape in [(300, 700), (700, 1100)])
    np.testing.assert_allclose(matmul(a.T, b), a @ b, atol=1e-3)
    print("matmul matches NumPy")
    print(glia.nki.report(matmul, a.T, b))
