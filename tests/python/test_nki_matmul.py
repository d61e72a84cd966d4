"""The Tensor engine against NumPy: products, PSUM's accumulation, and the MX formats."""

import ml_dtypes
import numpy as np
import pytest
from nki_helpers import integers, into, normal, on_tiles, psum, same, tile

import nki.isa as nisa
import nki.language as nl

X = normal(128, 300)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16", "float8_e4m3", "float8_e5m2"])
@pytest.mark.parametrize(("k", "m", "n"), [(128, 128, 512), (1, 1, 1), (77, 5, 131)])
def test_nc_matmul(dtype, k, m, n):
    a, b = integers(k, m), integers(k, n, seed=1)
    same(into((m, n), nisa.nc_matmul, a.astype(dtype), b.astype(dtype), buffer=nl.psum), a.T @ b)


def test_nc_matmul_takes_strided_and_repeated_operands():
    a, b = integers(16, 4, 6), integers(16, 1)

    def body(a, b):
        out = psum(24, 2, 10)
        nisa.nc_matmul(out[:, :, ::2], a.permute((0, 2, 1)), b.broadcast(1, 10))
        return nl.copy(out[:, :, ::2])

    product = a.transpose(0, 2, 1).reshape(16, 24).T @ b.repeat(10, 1)
    same(on_tiles(body, a, b), product.reshape(24, 2, 5))


def test_psum_adds_where_a_matmul_has_written():
    a, b = integers(8, 4), integers(8, 6, seed=1)

    def body(a, b):
        out, forced = psum(4, 9), psum(4, 6)
        nisa.memset(out, 100)
        nisa.nc_matmul(out[:, :6], a, b)
        nisa.nc_matmul(out[:, 3:], a, b)
        for accumulate in None, None, False, True:
            nisa.nc_matmul(forced, a, b, accumulate=accumulate)
        return out, forced

    out, forced = on_tiles(body, a, b, target="trn2")
    same(out, np.pad(a.T @ b, ((0, 0), (0, 3))) + np.pad(a.T @ b, ((0, 0), (3, 0))))
    same(forced, 2 * a.T @ b)


def test_psum_tiles_at_one_address_each_start_afresh():
    a, b = integers(8, 4), integers(8, 6, seed=1)

    def body(a, b):
        results = []
        for out in [psum(4, 6, address=(0, 2048)) for _ in range(2)]:
            nisa.nc_matmul(out, a, b)
            results.append(nl.copy(out))
        return tuple(results)

    for result in on_tiles(body, a, b):
        same(result, a.T @ b)


def test_bfloat16_psum_rounds_after_each_addition():
    def run(dst, one, large):
        nisa.nc_matmul(dst, one, large)
        for _ in range(4):
            nisa.nc_matmul(dst, one, one)

    one = np.ones((1, 1), "bfloat16")
    same(into((1, 1), run, one, one * 256, dtype=nl.bfloat16, buffer=nl.psum), [[256]])


def test_double_row():
    a, b = integers(64, 2, 20), integers(64, 2, 30, seed=1)

    def run(dst, a, b):
        nisa.nc_matmul(dst, a, b, perf_mode=nisa.matmul_perf_mode.double_row)

    result = into((20, 30), run, a.astype("float8_e4m3"), b.astype("float8_e4m3"), buffer=nl.psum)
    same(result, np.einsum("krm,krn->mn", a, b))


def test_a_matmul_that_transposes_keeps_infinities():
    x = X[:40, :50].copy()
    x[3, 4] = np.inf

    def run(dst, x):
        nisa.nc_matmul(dst, x, nl.shared_identity_matrix(40, nl.float32), is_transpose=True)

    same(into((50, 40), run, x, buffer=nl.psum), x.T)


SCALE_ROWS = [32 * (p // 32) + p % 32 // 8 for p in range(64)]


@pytest.mark.parametrize(("dtype", "largest"), [("float8_e4m3fn", 8), ("float8_e5m2", 15)])
def test_quantize_mx(dtype, largest):
    x = (normal(64, 24) * 2.0 ** integers(64, 24)).astype("bfloat16")
    x[:8, :4] = 0

    def body(x):
        data, scales = tile(64, 6, dtype=dtype + "_x4"), nl.zeros((64, 6), nl.uint8)
        nisa.quantize_mx(data, x, scales[4:])
        return data.view(dtype), scales

    data, scales = on_tiles(body, x)
    groups = np.abs(x.astype(np.float64)).reshape(8, 8, 6, 4).max((1, 3)).repeat(8, 0)
    exponents = np.where(groups, np.frexp(groups)[1] - largest, -127)
    same(scales[4:][SCALE_ROWS], exponents + 127)
    same(data, (x.astype(np.float64) / 2.0 ** exponents.repeat(4, 1)).astype(dtype))


def test_nc_matmul_mx():
    a, b = integers(64, 6, 4), integers(64, 10, 4, seed=1)
    a_scales, b_scales = (integers(64, n, low=125, high=130, dtype="uint8") for n in (6, 10))
    nibbles = b.astype(ml_dtypes.float4_e2m1fn).view(np.uint8)
    packed = nibbles[..., ::2] | nibbles[..., 1::2] << 4

    def run(dst, a, b, *scales):
        nisa.nc_matmul_mx(dst, a.view(nl.float8_e5m2_x4), b.view(nl.float4_e2m1fn_x4), *scales)

    result = into((6, 10), run, a.astype("float8_e5m2"), packed, a_scales, b_scales, buffer=nl.psum)
    scaled = [
        x * 2.0 ** (s[SCALE_ROWS, :, None] - 127.0) for x, s in ((a, a_scales), (b, b_scales))
    ]
    same(result, np.einsum("kml,knl->mn", *scaled))


@pytest.mark.parametrize("accumulate", [None, True])
def test_a_transposing_matmul_can_begin_a_sum(accumulate):
    def body(x):
        total, identity = psum(4, 2), nl.shared_identity_matrix(2, nl.float32)
        nisa.nc_matmul(total, x, identity, is_transpose=True, accumulate=False)
        nisa.nc_matmul(total, x, identity, accumulate=accumulate)
        return total

    same(on_tiles(body, integers(2, 4), target="trn2"), 2 * integers(2, 4).T)
