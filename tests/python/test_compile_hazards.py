"""torch.compile gives eager mode's values where AOTAutograd alone would not: inputs that overlap,
conjugate and negative views, and random operators that are merged or recomputed."""

import functools
import itertools

import pytest
import torch
import torch.nn.functional as F
from test_compile import compile_whole, plain_calls  # noqa: F401
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint, create_selective_checkpoint_contexts


@pytest.fixture(autouse=True)
def _fresh():
    torch.manual_seed(0)
    torch.compiler.reset()


def update(written, read):
    before = read * 1
    written.add_(10)
    return before, read * 2


@pytest.mark.parametrize("device", ["neuron", "cpu"])
@pytest.mark.parametrize("first", [None, (0, 2), (0, 0), (0, 4)])
def test_inputs_may_overlap_differently_in_each_call(first, device):
    def run(function, device, starts):
        base = torch.arange(8.0).to(device)
        if starts is None:
            return function(base[:3], base[:3].clone()), base
        return function(*(base[start : start + 3] for start in starts)), base

    compiled = compile_whole(update)
    for starts in (first, *itertools.product(range(5), repeat=2), None):
        assert_close(run(compiled, device, starts), run(update, "cpu", starts), check_device=False)


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_an_input_may_come_to_be_a_view_of_a_modules_buffer(mode):
    def run(wrap, device):
        module = torch.nn.BatchNorm1d(2, affine=False).to(device)
        step = wrap(lambda x, other: module(x).sum(0) + other)
        x = torch.arange(6.0).view(3, 2).to(device)
        with mode():
            return [step(x, other) for other in (x[0] * 1, module.running_mean[:], x[0])]

    assert_close(run(compile_whole, "neuron"), run(lambda f: f, "cpu"), check_device=False)


@pytest.mark.parametrize("device", ["neuron", "cpu"])
def test_inputs_may_come_to_interleave(device):
    def run(function, device, start):
        base = torch.arange(8.0).to(device)
        other = base.clone() if start is None else base
        return function(base[:6:2], other[start:][:6:2]), base

    compiled = compile_whole(update)
    for start in (None, 1, 2):
        assert_close(run(compiled, device, start), run(update, "cpu", start), check_device=False)


def test_overlapping_inputs_may_have_different_types():
    def run(function, device):
        base = torch.arange(4.0).to(device)
        return function(base, base.view(torch.int32))

    assert_close(run(compile_whole(update), "neuron"), run(update, "cpu"), check_device=False)


def test_gradients_pass_through_inputs_that_come_to_overlap():
    def scale(written, read):
        return written.mul_(3).sum() + read.sin().sum()

    def run(function, device, start):
        leaf = torch.arange(6.0).to(device).requires_grad_()
        base = leaf * 1
        function(base[:3], (leaf * 1)[3:] if start is None else base[start : start + 3]).backward()
        return leaf.grad

    compiled = compile_whole(scale)
    for start in (None, 1, 3):
        assert_close(run(compiled, "neuron", start), run(scale, "cpu", start), check_device=False)


def test_inputs_that_share_a_storage_but_no_bytes_stay_compiled(plain_calls):  # noqa: F811
    base = torch.zeros(6).to("neuron")
    compiled = compile_whole(update)
    compiled(base[:3], base[3:])
    assert plain_calls
    assert compiled(base[3:], base[:3])[1].tolist() == [20] * 3


def complex_of(x):
    return torch.view_as_complex(x)


LAZY_VIEWS = {
    "imag": lambda x: complex_of(x).conj().imag * 2,
    "returned": lambda x: complex_of(x * 2).conj().imag,
    "reshaped": lambda x: complex_of(x).conj().imag.t().reshape(-1).cumsum(0),
    "product": lambda x: (complex_of(x).mH @ complex_of(x)).imag + 1,
    "negative": lambda x: torch._neg_view(x.sin()).sum(0) + x,
    "resolved": lambda x: torch.view_as_real(complex_of(x).t().conj().resolve_conj()) * 3,
}


@pytest.mark.parametrize("trains", [False, True])
@pytest.mark.parametrize("name", LAZY_VIEWS)
def test_conjugate_and_negative_views(name, trains):
    def run(function, device):
        x = torch.arange(12.0).view(2, 3, 2).to(device).requires_grad_(trains)
        y = function(x)
        return y.cpu(), torch.autograd.grad(y.sin().sum(), x)[0].cpu() if trains else None

    function = LAZY_VIEWS[name]
    assert_close(run(compile_whole(function), "neuron"), run(function, "cpu"), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("function", [lambda x: x * 2 + 1, lambda x: x.add_(1) * 2, torch.t])
def test_inputs_may_come_with_a_conjugate_or_negative_bit(function):
    compiled = compile_whole(lambda x: function(x))
    for view in (lambda z: z.imag, lambda z: z.conj().imag, lambda z: z, torch.conj):
        host = torch.randn(2, 3, dtype=torch.complex64)
        device = host.to("neuron")
        assert_close(compiled(view(device)).cpu(), function(view(host)))
        assert_close(device.cpu(), host)


def attend(x):
    zeros = x.new_zeros(1, 1, 16, 16)
    values = torch.eye(16, device=x.device).view_as(zeros)
    return F.scaled_dot_product_attention(zeros, zeros, values, dropout_p=0.5).view_as(x)


DRAWS = {
    "dropout": lambda x: F.dropout(torch.ones_like(x), 0.5),
    "attention": attend,
    "rand_like": torch.rand_like,
    "randn_like": torch.randn_like,
    "rand": lambda x: torch.rand(x.shape, device=x.device),
    "on the CPU": lambda x: torch.rand(x.shape).to(x.device),
    "bernoulli": lambda x: torch.bernoulli(torch.full_like(x, 0.5)),
    "bernoulli_": lambda x: torch.zeros_like(x).bernoulli_(0.5),
    "exponential_": lambda x: torch.zeros_like(x).exponential_(),
    "randint_like": lambda x: torch.randint_like(x, 9),
}


def checkpointed(function, **options):
    return lambda x: checkpoint(function, x, **{"use_reentrant": False, **options})


def selectively(function):
    saved = [torch.ops.aten.native_dropout.default, torch.ops.aten.rand_like.default]
    contexts = functools.partial(create_selective_checkpoint_contexts, saved)
    return checkpointed(function, context_fn=contexts)


def twice(first, second):
    return lambda x: second(first(x))


ARRANGEMENTS = {
    "compiled": compile_whole,
    "checkpoint inside": lambda f: compile_whole(twice(checkpointed(f), checkpointed(f))),
    "selective": lambda f: compile_whole(selectively(f)),
    "checkpoint outside": lambda f: checkpointed(compile_whole(f)),
    "reentrant outside": lambda f: checkpointed(compile_whole(f), use_reentrant=True),
}
QUICK = {
    ("dropout", "compiled", 0),
    ("attention", "compiled", 0),
    ("bernoulli", "compiled", 0.3),
    ("rand_like", "selective", 0),
    ("randn_like", "checkpoint inside", 0),
    ("dropout", "checkpoint outside", 1),
}


@pytest.mark.parametrize(
    ("draw", "arrangement", "budget"),
    [
        pytest.param(*case, marks=() if case in QUICK else pytest.mark.slow)
        for case in itertools.product(DRAWS, ARRANGEMENTS, (0, 0.3, 1))
    ],
)
def test_backward_sees_the_numbers_that_forward_drew(draw, arrangement, budget):
    """At x = 1, the gradient of x times some draws equals the output."""
    make = DRAWS[draw]
    step = ARRANGEMENTS[arrangement](lambda x: x * make(x.detach()) * make(x.detach()))
    x = torch.ones(16, 16, device="neuron", requires_grad=True)
    with torch._functorch.config.patch(activation_memory_budget=budget):
        y = step(x)
        y.sum().backward()
    assert y.unique().numel() > 1
    assert_close(x.grad, y)


@pytest.mark.parametrize("draw", ["randn_like", "attention", "exponential_"])
def test_equal_calls_of_a_random_operator_draw_anew(draw):
    make = DRAWS[draw]
    x = torch.ones(16, 16, device="neuron", requires_grad=True)
    y = compile_whole(lambda x, like: x * (make(like) - make(like)))(x, x.detach() * 1)
    assert y.any()
