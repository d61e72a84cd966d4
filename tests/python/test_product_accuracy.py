"""Matrix products of awkward operands against float64, by default and with a lower precision."""

import contextlib
import math
import os
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from runtime_modes import opcodes, program_of, settings

M, K, N = 133, 300, 150


@pytest.fixture(autouse=True, scope="module")
def _own_products():
    # A team would cut products of this size into pieces that are too small for fixed point.
    with settings(GLIA_DELEGATE_BF16_MATMUL="0", GLIA_THREADS="1"):
        yield


@contextlib.contextmanager
def precision(name):
    torch.set_float32_matmul_precision(name)
    try:
        yield
    finally:
        torch.set_float32_matmul_precision("highest")


def normal(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def plain(a, b):
    pass


def one_hot(a, b):
    a.copy_(F.one_hot(a.argmax(1), K))
    b[::7] *= 1e6


def outliers(a, b):
    a[:, 5] *= 300
    b[5] = b[5].sign()


def masked_outliers(a, b):
    a[:, 5] = 1e6
    b[5] = 0


def outliers_under_a_triangle(a, b):
    a[range(0, M, 5), range(3, M + 3, 5)] = 1e6
    b.copy_(torch.ones(K, N).triu())


def outliers_that_meet_small_weights(a, b):
    a[:, 5] *= 1e6
    b[5] *= 1e-6


def scattered_outliers(a, b):
    a[a.abs() > 3] *= 1e6
    b[b.abs() > 3] *= 1e6


def softmax_of_growing_values(a, b):
    a.copy_((30 * a).softmax(1))
    b *= torch.logspace(-4, 4, K)[:, None]


def cancellation(a, b):
    a[:, 1::2] = a[:, ::2] * (1 + 1e-3 * a[:, 1::2])
    b[1::2] = -b[::2]


def zero_rows(a, b):
    a[10:30] = b[:, 40:110] = a[77] = b[:, 3] = 0


def disjoint(a, b):
    a[::2, ::2] = b[1::2, ::2] = 0


def uneven_rows(a, b):
    a *= torch.logspace(-24, 20, M)[:, None]


def not_finite(a, b):
    zero_rows(a, b)
    a[50, 7], a[60, 270], b[9, 20], b[299, 140] = math.nan, math.inf, -math.inf, math.nan


CASES = [
    plain, one_hot, outliers, masked_outliers, outliers_under_a_triangle,
    outliers_that_meet_small_weights, scattered_outliers, softmax_of_growing_values, cancellation,
    zero_rows, disjoint, uneven_rows, not_finite,
]  # fmt: skip


def multiply(case, dtype, transposed):
    """Returns the device's error, the exact product, and the operands in float64."""
    a, b = normal(M, K), normal(K, N, seed=1)
    case(a, b)
    a, b = (x.to(dtype) for x in ((b.T, a.T) if transposed else (a, b)))
    got = (a.to("neuron") @ b.to("neuron")).cpu().double()
    a, b = a.double(), b.double()
    want = a @ b
    finite = want.isfinite()
    torch.testing.assert_close(got[~finite], want[~finite], equal_nan=True)
    a, b = a.nan_to_num(0, 0, 0), b.nan_to_num(0, 0, 0)
    assert not got[finite & (a.abs() @ b.abs() == 0)].any()
    return (got - want).where(finite, 0).abs(), want.where(finite, 0), a, b


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("case", CASES)
def test_by_default_each_element_is_as_accurate_as_a_float32_sum(case, dtype, transposed):
    error, want, a, b = multiply(case, dtype, transposed)
    summing = K * 2**-24 * (a.abs() @ b.abs())
    assert (error <= summing + torch.finfo(dtype).eps / 2 * want.abs()).all()


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_a_lower_precision_is_close_to_tensorfloat32(case, transposed):
    with precision("high"):
        error, _, a, b = multiply(case, torch.float32, transposed)
    # Rounding both factors to 11 bits gives each product an error of about this size.
    typical = 3e-4 * (a.square() @ b.square()).sqrt()
    for dim in (0, 1):
        assert (error.norm(dim=dim) <= 4 * typical.norm(dim=dim)).all()
    assert (error > 100 * typical).double().mean() < 0.001


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_a_lower_precision_counts_exactly(dtype):
    chosen, triangle = (normal(M, K) > 0).to(dtype), torch.ones(K, K, dtype=dtype).triu()
    with precision("high"):
        counts = chosen.to("neuron") @ triangle.to("neuron")
    assert torch.equal(counts.cpu().long(), chosen.long().cumsum(1))


@pytest.mark.parametrize("transposed", [False, True])
def test_a_lower_precision_picks_out_small_probabilities_exactly(transposed):
    probabilities = (3 * normal(M, K)).sigmoid()
    picks = F.one_hot(torch.arange(N), K).T.float()
    a, b = (picks.T, probabilities.T) if transposed else (probabilities, picks)
    with precision("high"):
        picked = a.to("neuron") @ b.to("neuron")
    assert torch.equal(picked.cpu(), a @ b)


def has_fixed_point():
    flags = Path("/proc/cpuinfo").read_text().split()
    needed = "avx512_vnni" if "avx512f" in flags else "avx2"
    return needed in flags and "GLIA_ISA" not in os.environ


def linear(x, weight, labels):
    return [F.linear(x, weight).relu()]


def head(x, weight, labels):
    F.cross_entropy(F.linear(x, weight), labels).backward()
    return [x.grad, weight.grad]


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize(("function", "kernel"), [(linear, "matmul"), (head, "head")])
def test_accuracy_is_traded_only_while_the_script_allows_it(function, kernel, compiled):
    if not has_fixed_point():
        pytest.skip("this CPU multiplies integers no faster than floats")
    x, weight = normal(M, 128).requires_grad_(), (normal(K, 128, seed=1) / 11).requires_grad_()
    inputs = x, weight, torch.arange(M)
    want = function(*inputs)
    x.grad = weight.grad = None
    run = torch.compile(function, backend="neuron", dynamic=False) if compiled else function
    for name in ("high", "highest", "medium"):
        with precision(name):
            got, program = program_of(run, *inputs)
        assert kernel in opcodes(program)
        for ours, exact in zip(got, want, strict=True):
            error = (ours.cpu() - exact).norm() / exact.norm()
            assert error < 2e-6 if name == "highest" else 2e-5 < error < 3e-4
