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


def test_the_rounding_seed_fixes_a_run(run_python):
    program = "import torch; print(torch.full((64,), 1.004).to('neuron').bfloat16().tolist())"
    first, again, other = (
        run_python(program, NEURON_RT_STOCHASTIC_ROUNDING_SEED=seed, **STOCHASTIC).stdout
        for seed in (0, 0, 1)
    )
    assert first == again != other


@pytest.mark.parametrize(("setting", "size", "calls"), [("1", 256, 1), ("1", 64, 0), ("0", 256, 0)])
def test_large_bfloat16_products_can_go_to_the_cpus_matrix_unit(setting, size, calls):
    x = torch.randint(-1, 2, (size, size)).bfloat16()
    with settings(GLIA_DELEGATE_BF16_MATMUL=setting):
        glia.reset_counters()
        product = x.to("neuron") @ x.to("neuron")
        assert sum(glia.delegated_ops().values()) == calls
    assert torch.equal(product.cpu().float(), x.float() @ x.float())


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
