"""Every optimizer of torch.optim, in each of its implementations, takes the CPU's steps."""

import inspect
import math

import pytest
import torch
from parity import DEVICE
from torch import optim

import glia

SETTINGS = [
    (optim.Adadelta, {"weight_decay": 0.1}),
    (optim.Adafactor, {"weight_decay": 0.1}),
    (optim.Adagrad, {"weight_decay": 0.1, "lr_decay": 0.1}),
    (optim.Adam, {}),
    (optim.Adam, {"weight_decay": 0.1, "amsgrad": True, "maximize": True}),
    (optim.AdamW, {}),
    (optim.AdamW, {"weight_decay": 0.5, "amsgrad": True}),
    (optim.Adamax, {"weight_decay": 0.1}),
    (optim.ASGD, {"weight_decay": 0.1, "t0": 1}),
    (optim.NAdam, {"weight_decay": 0.1}),
    (optim.RAdam, {"weight_decay": 0.1, "betas": (0.9, 0.5)}),
    (optim.RMSprop, {"momentum": 0.9, "centered": True}),
    (optim.Rprop, {}),
    (optim.SGD, {}),
    (optim.SGD, {"momentum": 0.9, "dampening": 0.2, "maximize": True}),
    (optim.SGD, {"momentum": 0.9, "nesterov": True, "weight_decay": 0.1}),
]
CASES = [
    pytest.param(kind, settings, how, id="-".join([kind.__name__, *settings, how]))
    for kind, settings in SETTINGS
    for how in ("single", "foreach", "fused")
    if how == "single" or how in inspect.signature(kind).parameters
]
# Fused Adagrad is PyTorch's CPU kernel.
DELEGATING = {(optim.Adagrad, "fused")}


def make_parameters(device, dtype=torch.float32):
    seeded = torch.Generator().manual_seed(0)
    values = [torch.randn(shape, generator=seeded) for shape in [(5, 7), (33,), (), (4, 6)]]
    values[-1] = values[-1].t()
    return [torch.nn.Parameter(value.to(dtype).to(device)) for value in values]


def set_gradients(parameters, step, scale=1.0):
    seeded = torch.Generator().manual_seed(step + 1)
    for p in parameters:
        p.grad = torch.empty_like(p).copy_(torch.randn(p.shape, generator=seeded) * scale)


def train(device, kind, dtype=torch.float32, lr=0.05, **settings):
    parameters = make_parameters(device, dtype)
    optimizer = kind(parameters, lr=lr, **settings)
    for step in range(6):
        set_gradients(parameters, step)
        torch.nn.utils.clip_grad_norm_(parameters, 5.0)
        optimizer.step()
    return [p.detach().cpu() for p in parameters]


@pytest.mark.parametrize(("kind", "settings", "how"), CASES)
def test_steps_agree_with_cpu(kind, settings, how):
    glia.reset_counters()
    choice = {"foreach": False} if how == "single" else {how: True}
    got = train(DEVICE, kind, **settings, **choice)
    torch.testing.assert_close(got, train("cpu", kind, **settings, foreach=False))
    assert (kind, how) in DELEGATING or not glia.delegated_ops()


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16], ids=str)
@pytest.mark.parametrize("kind", [optim.AdamW, optim.SGD])
def test_fused_steps_in_other_types(kind, dtype):
    # Six steps each round the parameter to 8 bits.
    tolerance = {"rtol": 2**-6, "atol": 2**-6} if dtype == torch.bfloat16 else {}
    got, want = train(DEVICE, kind, dtype, fused=True), train("cpu", kind, dtype)
    torch.testing.assert_close(got, want, **tolerance)


@pytest.mark.parametrize("kind", [optim.AdamW, optim.SGD])
def test_learning_rate_may_be_a_tensor(kind):
    for place in ("cpu", DEVICE):
        got = train(DEVICE, kind, lr=torch.tensor(0.05, device=place), fused=True)
        torch.testing.assert_close(got, train("cpu", kind))


@pytest.mark.parametrize("kind", [optim.AdamW, optim.SGD])
def test_fused_step_pairs_elements_across_layouts(kind):
    def step(device, **how):
        p = torch.nn.Parameter(torch.zeros(3, 5, device=device).t())
        p.grad = torch.linspace(-2, 3, 15).view(5, 3).to(device)
        kind([p], lr=0.125, **how).step()
        return p.detach().cpu()

    torch.testing.assert_close(step(DEVICE, fused=True), step("cpu", foreach=False))


@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize("kind", [optim.AdamW, optim.SGD])
def test_gradient_scaler_skips_overflows_and_adapts(kind, fused):
    def run(device):
        parameters = make_parameters(device)
        optimizer = kind(parameters, lr=0.05, fused=fused)
        scaler = torch.amp.GradScaler(device, init_scale=64.0, growth_interval=2)
        scaler.scale(torch.ones((), device=device))
        scales = []
        for step in range(7):
            set_gradients(parameters, step, scaler.get_scale())
            if step in (1, 4):
                parameters[1].grad[3] = math.inf if step == 1 else math.nan
            scaler.step(optimizer)
            scaler.update()
            scales.append(scaler.get_scale())
        return scales, [p.detach().cpu() for p in parameters]

    glia.reset_counters()
    torch.testing.assert_close(run(DEVICE), run("cpu"))
    assert not glia.delegated_ops()


def test_lists_of_thousands():
    values = list(torch.arange(6000.0).view(3000, 2).to(DEVICE))
    glia.reset_counters()
    torch._foreach_mul_(values, [float(i % 3) for i in range(3000)])
    norms = torch.stack(torch._foreach_norm(values, 1)).cpu()
    assert not glia.delegated_ops()
    assert norms.tolist() == [(4 * i + 1) * (i % 3) for i in range(3000)]
