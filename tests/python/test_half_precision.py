"""What is special to bfloat16 and float16: rounding, and who multiplies the matrices."""

import math

import pytest
import torch
import torch.nn.functional as F
from runtime_modes import settings
from torch.testing import assert_close

import glia

STOCHASTIC = {"NEURON_RT_STOCHASTIC_ROUNDING_EN": "1"}


def add_halves(add):
    x = torch.full((256,), 1024.0, dtype=torch.float16, device="neuron")
    for _ in range(2048):
        x = add(x)
    return x.float().cpu()


def test_small_updates_are_lost_when_rounding_to_nearest():
    assert add_halves(lambda x: x.add_(0.5)).unique().tolist() == [1024]


@pytest.mark.parametrize("compiled", [False, True])
def test_small_updates_add_up_with_stochastic_rounding(compiled):
    def add(x):
        return x + 0.5

    with settings(**STOCHASTIC):
        x = add_halves(torch.compile(add, backend="neuron") if compiled else add)
    assert abs(x.mean() - 2048) < 8
    assert 15 < x.std() < 35  # each step is a fair coin: sqrt(2048) / 2


@pytest.mark.parametrize(
    ("dtype", "low", "step"),
    [(torch.bfloat16, 1, 2**-7), (torch.float16, -2, -(2**-9)), (torch.float16, 2**-22, 2**-24)],
)
def test_casts_products_and_sums_round_to_a_neighbour_without_bias(dtype, low, step):
    count = 40_000
    terms = torch.tensor([low, step], dtype=dtype).expand(count, 2).to("neuron")
    weights = torch.tensor([1, 0.25], dtype=dtype).to("neuron")
    with settings(**STOCHASTIC):
        results = [
            torch.full((count,), low + step / 4).to("neuron").to(dtype),
            terms @ weights,
            torch.stack([terms[:, 0]] * 3 + [terms.sum(1)]).mean(0),
        ]
    for result in results:
        steps = (result.cpu().double() - low) / step
        assert steps.unique().tolist() == [0, 1]
        assert abs(steps.mean() - 0.25) < 0.01


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_stochastic_rounding_keeps_exact_and_special_values(dtype):
    x = torch.tensor([0.0, -0.0, 1.5, -1024, math.inf, -math.inf, math.nan]).repeat(100)
    with settings(**STOCHASTIC):
        assert_close(x.to("neuron").to(dtype).cpu(), x.to(dtype), rtol=0, atol=0, equal_nan=True)


@pytest.mark.slow
def test_the_rounding_seed_fixes_a_run(run_python):
    program = "import torch; print(torch.full((64,), 1.004).to('neuron').bfloat16().tolist())"
    first, again, other = (
        run_python(program, NEURON_RT_STOCHASTIC_ROUNDING_SEED=seed, **STOCHASTIC).stdout
        for seed in (0, 0, 1)
    )
    assert first == again != other


@pytest.mark.parametrize(("setting", "size", "calls"), [("1", 256, 2), ("1", 64, 0), ("0", 256, 0)])
def test_large_bfloat16_products_can_go_to_the_cpus_matrix_unit(setting, size, calls):
    x = torch.randint(-1, 2, (size, size)).bfloat16()
    with settings(GLIA_DELEGATE_BF16_MATMUL=setting):
        glia.reset_counters()
        y = x.to("neuron")
        product = (y @ y).relu().addmm_(y, y).cpu()
        assert sum(glia.delegated_ops().values()) == calls
    square = x.float() @ x.float()
    assert torch.equal(product.float(), square.relu() + square)


@pytest.mark.parametrize(
    "product",
    [
        lambda x, w, bias: x @ w,
        lambda x, w, bias: F.linear(x.T.contiguous().T, w.T.contiguous(), bias),
        lambda x, w, bias: x.repeat_interleave(2, 1)[:, ::2] @ w[:, :1].expand(w.shape),
        lambda x, w, bias: torch.bmm(x.view(2, -1, len(w)), w.expand(2, *w.shape)).flatten(0, 1),
    ],
)
def test_a_product_on_the_matrix_unit_is_not_rounded_before_an_adapter_is_added(product):
    generator = torch.Generator().manual_seed(0)
    x, w, bias = (
        torch.randint(5, s, generator=generator) for s in [(260, 257), (257, 255), (255,)]
    )
    want = product(x.float(), w.float(), bias.float()) + 0.25
    assert not torch.equal(want, (want - 0.25).bfloat16() + 0.25)
    operands = [t.to("neuron", torch.bfloat16) for t in (x, w, bias)]
    with settings(GLIA_DELEGATE_BF16_MATMUL="1"):
        glia.reset_counters()
        got = (product(*operands) + torch.full(want.shape, 0.25, device="neuron")).cpu()
        assert glia.delegated_ops() == {"aten::bmm": 1}
    assert torch.equal(got, want)


def test_a_compiled_step_uses_the_matrix_unit_without_a_fused_head():
    def loss(x, weight):
        return F.cross_entropy(F.linear(x, weight).float(), torch.arange(256, device=x.device))

    grads = []
    for setting in "01":
        x = torch.eye(256, dtype=torch.bfloat16, device="neuron").requires_grad_()
        with settings(GLIA_DELEGATE_BF16_MATMUL=setting):
            torch.compiler.reset()
            glia.reset_counters()
            torch.compile(loss, backend="neuron")(x, x.detach().roll(1, 0)).backward()
            grads.append(x.grad.cpu())
            assert sum(glia.delegated_ops().values()) == 2 * int(setting)
    assert_close(*grads)


@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_linear_cross_entropy_runs_on_the_device(dtype, chunked):
    def step(device, dtype):
        generator = torch.Generator().manual_seed(0)
        x, weight = (
            (torch.randn(shape, generator=generator) / 2)
            .bfloat16()
            .to(device, dtype)
            .requires_grad_()
            for shape in ((24, 16), (300, 16))
        )
        target = torch.randint(0, 300, (24,), generator=generator).to(device)
        options = torch.nn.LinearCrossEntropyOptions(batch_chunk_size=10) if chunked else None
        loss = F.linear_cross_entropy(x, weight, target, options=options)
        loss.backward()
        return [t.detach().cpu().float() for t in (loss, x.grad, weight.grad)]

    glia.reset_counters()
    found = step("neuron", dtype)
    assert glia.delegated_ops() == {}
    # In bfloat16 the logits, which reach 4, are rounded to steps of 1/64.
    tolerance = {"atol": 2e-3, "rtol": 2e-2} if dtype == torch.bfloat16 else {}
    assert_close(found, step("cpu", torch.float32), **tolerance)


def test_mean_loss_over_more_targets_than_float16_can_count_has_a_gradient():
    x = torch.zeros(2**16, 2, dtype=torch.float16, device="neuron", requires_grad=True)
    target = torch.zeros(2**16, dtype=torch.int64, device="neuron")
    (F.cross_entropy(x, target) * 1024).backward()
    assert_close(x.grad.cpu(), torch.tensor([-1, 1]).half().expand(2**16, 2) / 128)


@pytest.mark.parametrize(("dtype", "count"), [(torch.bfloat16, 1024), (torch.float16, 4096)])
@pytest.mark.parametrize(
    "add",
    [
        lambda x, index, terms: x.index_add_(0, index, terms),
        lambda x, index, terms: x.index_put_((index,), terms, accumulate=True),
        lambda x, index, terms: x.scatter_add_(0, index[:, None].expand(-1, 2), terms),
    ],
)
def test_scattered_sums_keep_growing(add, dtype, count):
    whole = torch.full((3, 5), 8, dtype=dtype, device="neuron")
    index = torch.tensor([3] * count + [0]).to("neuron")
    add(whole.t()[1:, 1:], index, torch.ones(count + 1, 2, dtype=dtype, device="neuron"))
    assert whole.tolist() == [[8] * 5] + [[8, 9, 8, 8, count + 8]] * 2


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize(
    "call",
    [
        lambda x: F.avg_pool3d(x, 2),
        lambda x: F.interpolate(x, size=3, mode="bilinear", antialias=True),
        lambda x: F.interpolate(x, size=3, mode="bicubic", antialias=True),
        lambda x: F.multi_margin_loss(x[0, 0], torch.arange(4, device=x.device)),
        lambda x: F.multilabel_margin_loss(x[0, 0, 0], torch.tensor([2, -1, 0, 0]).to(x.device)),
        lambda x: F.rrelu(x, 0.25, 0.25, training=True),
        lambda x: F.rrelu(x.clone(), 0.25, 0.25, training=True, inplace=True),
    ],
)
def test_operators_whose_cpu_kernels_lack_half_precision(call, dtype):
    def run(x):
        y = call(x.requires_grad_())
        return y, torch.autograd.grad(y.sum(), x)[0]

    host = torch.randn(1, 2, 4, 4, generator=torch.Generator().manual_seed(0)).to(dtype)
    want = [result.to(dtype) for result in run(host.float())]
    assert_close(run(host.to("neuron")), want, check_device=False)


@pytest.mark.parametrize("mode", ["floor", "trunc"])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_whole_quotients_with_a_number_are_those_of_the_cpu(dtype, mode):
    def quotients(x):
        numbers = 0.7, torch.tensor(0.3, device=x.device), x.new_full([1], 0.3).expand_as(x)
        pairs = [pair for n in (*numbers, x.flip(0)) for pair in ((x, n), (n, x))]
        return torch.stack([torch.div(*pair, rounding_mode=mode) for pair in pairs])

    x = (torch.arange(1, 1025) / 20).to(dtype)
    assert_close(quotients(x.to("neuron")).cpu(), quotients(x), rtol=0, atol=0)


def test_stand_in_for_an_output_is_resized_and_returned():
    out = torch.empty(0, dtype=torch.bfloat16, device="neuron")
    assert torch._C._nn.avg_pool3d(out.new_ones(1, 2, 2, 4), 2, out=out) is out
    assert out.tolist() == [[[[1, 1]]]]


def test_distributions_are_sampled_in_half_precision():
    ones = torch.ones(4096, dtype=torch.bfloat16, device="neuron")
    kinds = torch.distributions
    for kind in (kinds.Gamma(ones, ones), kinds.Beta(ones, ones), kinds.Binomial(2, ones / 2)):
        sample = kind.sample()
        assert sample.dtype == torch.bfloat16
        assert abs(sample.float().mean() - kind.mean[0]) < 0.1
