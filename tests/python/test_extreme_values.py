"""Results are the CPU's at the ends of the range, for equal values, and beside infinities."""

import math

import pytest
import torch
import torch.nn.functional as F
from parity import DEVICE
from test_operators import normal
from torch.testing import assert_close
from torch.utils._pytree import tree_map

STATISTICS = [torch.std, torch.var, torch.std_mean, torch.var_mean]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize(
    ("scale", "offset"), [(1e18, 0), (1e37, 0), (1e36, 2e38), (1e-25, 0), (1e-36, 0), (1, 1e5)]
)
def test_statistics_at_the_ends_of_the_range(scale, offset, dtype):
    """The CPU works in float64 along a dimension, but not over a whole tensor."""
    x = (normal(6, 1000) * scale + offset).to(dtype)
    rtol = torch.finfo(dtype).eps
    for statistic in STATISTICS:
        for dim in (0, 1, None):
            got, want = statistic(x.to(DEVICE), dim), statistic(x.double(), dim)
            want = tree_map(lambda exact: exact.to(dtype), want)
            assert_close(got, want, rtol=rtol, atol=1e-44, check_device=False)


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("value", [0.1, 12345.678, 3e38])
def test_equal_values_have_no_spread(value, dtype):
    x = torch.full((7, 1000), value, dtype=dtype)
    for dim in (0, 1, None):
        spread, mean = torch.std_mean(x.to(DEVICE), dim)
        assert not spread.any()
        assert mean.unique().tolist() == [x[0, 0].item()]


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32], ids=str)
@pytest.mark.parametrize("value", [0.1, 12345.678, 1e34])
def test_equal_values_are_normalized_to_zero(value, dtype):
    x = torch.full((3, 4, 1000), value, dtype=dtype).to(DEVICE)
    assert not F.layer_norm(x, [1000]).any()
    assert not F.group_norm(x, 2).any()
    assert not F.instance_norm(x).any()
    assert not F.batch_norm(x, None, None, training=True).any()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16], ids=str)
@pytest.mark.parametrize(
    "function",
    [
        lambda x: x**0.5,
        lambda x: x**-0.5,
        lambda x: x + 1e5,
        lambda x: x - 0.3,
        lambda x: 1e5 - x,
        lambda x: x + torch.tensor(1e5, device=x.device),
        lambda x: x * 1e5,
        lambda x: torch.addmm(x, x.new_ones(1, 0), x.new_ones(0, len(x)), alpha=math.inf),
    ],
)
def test_numbers_are_rounded_and_infinities_kept_as_on_the_cpu(function, dtype):
    x = torch.tensor([-math.inf, -0.0, -60000, 0.25, 4, 60000, math.inf], dtype=dtype)
    got, want = function(x.to(DEVICE)).cpu(), function(x)
    assert_close(got, want, rtol=2e-7, atol=0, equal_nan=True)


def test_the_smallest_probabilities_have_a_logarithm():
    x = torch.tensor([[0.0, -50, -86, -88, -95, -200], [0, 0, 0, 0, -86.5, -math.inf]])
    assert_close(x.to(DEVICE).softmax(1).log().cpu(), x.softmax(1).log(), rtol=1e-5, atol=0)


def convolution_and_gradients(x, w, grad, device):
    x, w = (t.to(device, copy=True).requires_grad_() for t in (x, w))
    y = F.conv2d(x, w, padding=1)
    return [t.cpu() for t in (y, *torch.autograd.grad(y, (x, w), grad.to(device)))]


def test_pixels_under_taps_of_zero_reach_no_result():
    x, grad, w = normal(3, 64, 16, 16), normal(3, 64, 16, 16, seed=1), normal(64, 64, 3, 3, seed=2)
    w[:, :, 2] = 0
    grad[:, :, 9:] = 0
    changed = x.clone()
    changed[:, :, 9:] *= 1e6
    y, grad_x, grad_w = convolution_and_gradients(x, w, grad, DEVICE)
    other_y, _, other_grad_w = convolution_and_gradients(changed, w, grad, DEVICE)
    assert torch.equal(y[:, :, :9], other_y[:, :, :9])
    assert torch.equal(grad_w[:, :, :2], other_grad_w[:, :, :2])
    assert not grad_x[:, :, 9:].any()


@pytest.mark.parametrize("operand", [0, 2])
def test_an_infinity_in_a_convolution_does_not_become_nan(operand):
    operands = [torch.ones(3, 64, 16, 16), torch.ones(64, 64, 3, 3), torch.ones(3, 64, 16, 16)]
    operands[operand][1, 2, 5, 6] = math.inf
    assert_close(*(convolution_and_gradients(*operands, device) for device in (DEVICE, "cpu")))


@pytest.mark.parametrize("queries", [1, 40])
@pytest.mark.parametrize("large", [0, 300])
def test_attention_keeps_a_tiny_weight_on_a_huge_value(queries, large):
    q, k, v = normal(1, 2, queries, 16), normal(1, 2, 301, 16), normal(1, 2, 301, 16, seed=1)
    mask = torch.zeros(queries, 301)
    mask[:, large], v[:, :, large] = -65, 1e32

    def attend(*where):
        inputs = [t.to(*where, copy=True).requires_grad_() for t in (q, k, v)]
        out = F.scaled_dot_product_attention(*inputs, mask.to(*where))
        return [t.cpu().double() for t in (out, *torch.autograd.grad(out.sum(), inputs))]

    for got, want in zip(attend(DEVICE), attend(torch.float64), strict=True):
        assert_close(got, want, rtol=0, atol=1e-4 * want.abs().max().item())
    assert (torch.full((4,), 2.0**-126).to(DEVICE) / 2).all(), "attention left flushing on"
