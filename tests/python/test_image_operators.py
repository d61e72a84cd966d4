"""Convolution, channel norms, pooling, upsampling and experts, with gradients, against the CPU."""

import itertools
import math
import random

import pytest
import torch
import torch.nn.functional as F
from parity import DEVICE
from test_operators import assert_lowered, normal, with_gradients

import glia
from glia import _programs

aten = torch.ops.aten
FORMATS = [torch.contiguous_format, torch.channels_last]
FLOATS = [torch.float32, torch.bfloat16, torch.float16]


def integers(*shape, dtype=torch.float32, seed=0):
    generator = torch.Generator().manual_seed(seed)
    return torch.randint(-2, 3, shape, generator=generator).to(dtype)


def with_exact_gradients(function):
    """Small integers sum alike in any order. The CPU's sums are made in float32."""

    def run(*args):
        dtype = torch.float32 if args[0].is_cpu else args[0].dtype
        inputs = [a.detach().to(dtype).requires_grad_() for a in args]
        y = function(*inputs)
        gradients = torch.autograd.grad(y, inputs, integers(*y.shape, seed=9).to(y))
        return [t.to(args[0].dtype) for t in (y, *gradients)]

    return run


def assert_exact(function, *args, strides=False):
    assert_lowered(with_exact_gradients(function), *args, rtol=0, atol=0, strides=strides)


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("dims", [1, 2])
def test_random_convolutions_are_exact(dims, transposed):
    rng = random.Random(dims + 2 * transposed)

    def per_axis(*choices):
        return [rng.choice(choices) for _ in range(dims)]

    for _ in range(40):
        dtype, groups = rng.choice(FLOATS), rng.choice([1, 1, 3])
        inner, outer = rng.choice([(1, 1), (1, 2), (3, 5), (18, 9)])
        taps, padding = per_axis(1, 2, 3), per_axis(0, 1, 3)
        if rng.random() < 0.3:
            taps, padding = [1] * dims, [0] * dims
        stride, dilation = per_axis(1, 1, 2, 3), per_axis(1, 1, 2)
        extra = [rng.randrange(s) * transposed for s in stride]
        channels = inner if not transposed else outer
        x = integers(2, groups * channels, *per_axis(8, 13, 26), dtype=dtype)
        w = integers(groups * outer, inner, *taps, dtype=dtype, seed=1)
        bias = integers(groups * (inner + outer - channels), dtype=dtype, seed=2)
        if dims == 2:
            x, w = (t.contiguous(memory_format=rng.choice(FORMATS)) for t in (x, w))
        options = (stride, padding, dilation, transposed, extra, groups)
        with torch.backends.mkldnn.flags(enabled=False):
            assert_exact(lambda *t, o=options: torch.convolution(*t, *o), x, w, bias)


@pytest.mark.parametrize("memory_format", FORMATS, ids=str)
@pytest.mark.parametrize(("taps", "stride"), [(1, 1), (1, 2), (3, 1), (3, 2)])
@pytest.mark.parametrize("size", [7, 24])
def test_wide_convolutions_are_exact_and_keep_the_layout(size, taps, stride, memory_format):
    x = integers(3, 72, size, size + 1).contiguous(memory_format=memory_format)

    def convolve(x, w, bias):
        return F.conv2d(x, w, bias, stride, taps // 2)

    assert_exact(convolve, x, integers(80, 72, taps, taps, seed=1), integers(80, seed=2))
    y = convolve(x.to(DEVICE), torch.ones(80, 72, taps, taps, device=DEVICE), None)
    assert y.is_contiguous(memory_format=memory_format)


@pytest.fixture
def _lower_precision():
    torch.set_float32_matmul_precision("high")
    yield
    torch.set_float32_matmul_precision("highest")


@pytest.mark.parametrize(
    ("shape", "padding", "dtype"),
    [((5, 64, 29, 30), (0, 2), torch.float32), ((2, 64, 17, 16), 1, torch.bfloat16)],
)
@pytest.mark.parametrize("function", [F.conv2d, F.conv_transpose2d])
@pytest.mark.usefixtures("_lower_precision")
def test_winograd_is_exact_on_integers(function, shape, padding, dtype):
    operands = integers(*shape), integers(64, 64, 3, 3, seed=1), integers(64, seed=2)
    assert_exact(lambda *t: function(*t, padding=padding), *(t.to(dtype) for t in operands))


@pytest.mark.usefixtures("_lower_precision")
def test_winograd_is_as_accurate_as_the_cpu():
    x, w = normal(2, 96, 16, 16).relu(), normal(80, 96, 3, 3, seed=1) / 30
    assert_lowered(with_gradients(lambda x, w: F.conv2d(x, w, padding=1)), x, w)


@pytest.mark.usefixtures("_lower_precision")
def test_winograd_is_used_only_while_the_script_allows_it():
    x, w = normal(2, 64, 16, 16).to(DEVICE), normal(64, 64, 3, 3).to(DEVICE)
    for precision in ("high", "highest", "medium"):
        torch.set_float32_matmul_precision(precision)
        F.conv2d(x, w, padding=1).cpu()
        assert ("matmul" in _programs.explain_latest()) == (precision != "highest")


def test_a_convolution_in_three_dimensions_is_left_to_pytorch():
    x, w = integers(1, 2, 4, 4, 4), integers(3, 2, 2, 2, 2)
    assert torch.equal(F.conv3d(x.to(DEVICE), w.to(DEVICE)).cpu(), F.conv3d(x, w))


@pytest.mark.parametrize("memory_format", FORMATS, ids=str)
@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.bfloat16], ids=str)
def test_channel_norms_and_their_gradients(dtype, memory_format):
    x = (normal(3, 6, 5, 7) + 2).to(dtype).contiguous(memory_format=memory_format)
    weight, bias = normal(2, 6, dtype=torch.promote_types(dtype, torch.float32), seed=1)
    group_norm = with_gradients(lambda x, w, b: F.group_norm(x, 2, w, b))
    assert_lowered(group_norm, x, weight, bias, strides=False)

    def batch_norm(x, weight, bias, mean, variance, training):
        def apply(x, weight, bias):
            return F.batch_norm(x, mean, variance, weight, bias, training)

        return with_gradients(apply)(x, weight, bias)

    for training in (False, True):
        assert_lowered(batch_norm, x, weight, bias, bias / 2, weight.abs(), training)
    assert_lowered(batch_norm, x, weight, bias, None, None, True)


def test_batch_norms_of_compiled_graphs_leave_their_arguments_alone():
    x, (weight, bias, mean, variance) = normal(4, 3, 5), normal(4, 3, seed=1).abs()
    arguments = (x, weight, bias, mean, variance)
    assert_lowered(aten._native_batch_norm_legit_functional, *arguments, True, 0.1, 1e-5)
    assert_lowered(
        lambda *a: aten._native_batch_norm_legit_no_training(*a, 0.1, 1e-5)[0], *arguments
    )


@pytest.mark.parametrize("memory_format", FORMATS, ids=str)
def test_max_pooling_picks_as_the_cpu_does(memory_format):
    x = integers(2, 3, 11, 9).contiguous(memory_format=memory_format)
    special = x.masked_fill(x < 1, -math.inf).masked_fill(normal(*x.shape) > 1.5, math.nan)
    special = special.contiguous(memory_format=memory_format)
    for taps, stride, padding, dilation, ceil in itertools.product(
        (2, (3, 4)), (1, (2, 3)), (0, 1), (1, 2), (False, True)
    ):

        def pool(x, options=(taps, stride, padding, dilation, ceil), indices=False):
            return F.max_pool2d(x, *options, return_indices=indices)

        assert_exact(pool, x, strides=True)
        assert_lowered(lambda x: pool(x, indices=True), special)


@pytest.mark.parametrize("place", [4, -1, 2**63 - 1, -(2**63)])
def test_max_pooling_backward_stays_inside_the_image(place):
    x = torch.ones(1, 2, 2, device=DEVICE)
    index = torch.tensor([[[place]]], device=DEVICE)
    with pytest.raises((IndexError, RuntimeError)):
        aten.max_pool2d_with_indices_backward(x[:, :1, :1], x, 2, 2, 0, 1, False, index).cpu()


@pytest.mark.parametrize("memory_format", FORMATS, ids=str)
@pytest.mark.parametrize(
    "function",
    [
        lambda x: F.avg_pool2d(x, 2),
        lambda x: F.avg_pool2d(x, 3, 2, 1, ceil_mode=True),
        lambda x: F.avg_pool2d(x, (3, 2), 1, 1, count_include_pad=False),
        lambda x: F.avg_pool2d(x, 3, divisor_override=4),
        lambda x: F.adaptive_avg_pool2d(x, (4, 23)),
        lambda x: F.interpolate(x, scale_factor=2.0),
        lambda x: F.interpolate(x, (23, 4)),
        lambda x: F.interpolate(x, scale_factor=1.7, mode="nearest-exact"),
        lambda x: F.interpolate(x, scale_factor=(0.6, 2.5), mode="bilinear"),
        lambda x: F.interpolate(x, (17, 1), mode="bilinear", align_corners=True),
    ],
)
def test_resampling_and_its_gradient(function, memory_format):
    x = normal(2, 5, 10, 7).contiguous(memory_format=memory_format)
    assert_lowered(with_gradients(function), x, strides=False)
    assert function(x.to(DEVICE)).is_contiguous(memory_format=memory_format)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize(
    "shapes",
    [
        ((64, 16), (4, 16, 24)),
        ((4, 8, 16), (16, 64)),
        ((8, 64), (64, 16)),
        ((4, 8, 16), (4, 16, 8)),
    ],
)
def test_grouped_products_and_their_gradients(shapes, dtype):
    def multiply(a, b):
        ends = torch.tensor([8, 8, 48, 64], dtype=torch.int32, device=a.device)
        return torch._grouped_mm(a, b, ends if min(a.ndim, b.ndim) == 2 else None)

    assert_exact(multiply, *(integers(*s, dtype=dtype, seed=i) for i, s in enumerate(shapes)))


def test_integers_are_counted_like_floats():
    values = torch.arange(-3, 20).repeat(3)
    for bins, low, high in ((16, 0, 15), (3, -1, 8), (1, 0, 0)):
        counts = torch.histc(values.int().to(DEVICE), bins, low, high)
        assert counts.dtype == torch.int32
        assert counts.tolist() == torch.histc(values.float(), bins, low, high).tolist()


@pytest.mark.parametrize("dtype", [torch.int32, torch.int64])
@pytest.mark.parametrize("counts", [[5], [0, 0, 3, 1, 0, 2, 0], [1] * 70])
def test_counts_become_indices(counts, dtype):
    strided = torch.tensor(counts, dtype=dtype, device=DEVICE).repeat_interleave(2)[::2]
    before = glia.delegated_ops()
    indices = torch.repeat_interleave(strided, output_size=sum(counts))
    assert indices.dtype == dtype and glia.delegated_ops() == before
    assert indices.tolist() == torch.repeat_interleave(torch.tensor(counts)).tolist()


@pytest.mark.parametrize("counts", [[1, 2], [3, 2], [5, -1], [2**63 - 1] * 2 + [6]])
def test_counts_that_miss_the_size_are_refused(counts):
    with pytest.raises(RuntimeError, match="must add up to output_size, 4"):
        torch.repeat_interleave(torch.tensor(counts, device=DEVICE), output_size=4).tolist()


@pytest.mark.parametrize(
    "arrange", [lambda x: x.flatten(2).mT, lambda x: x[..., ::2], lambda x: x.transpose(0, 3)]
)
def test_group_norm_takes_any_strides(arrange):
    def differentiate(x):
        y = torch.nn.functional.group_norm(arrange(x.requires_grad_()), 2)
        return y.detach().cpu(), torch.autograd.grad(y.sin().sum(), x)[0].cpu()

    x = torch.randn(2, 8, 4, 4, generator=torch.Generator().manual_seed(0))
    glia.reset_counters()
    got = differentiate(x.to("neuron"))
    assert not glia.delegated_ops()
    torch.testing.assert_close(got, differentiate(x))
