"""LSTM and GRU cells, whose fused operators the CPU lacks, against the CPU's layers."""

import copy

import pytest
import torch
from torch import nn
from torch.testing import assert_close

import glia

aten = torch.ops.aten

# The CPU's results are in float64. bfloat16 has 8 bits, and these gradients are up to about 4.
TOLERANCES = {torch.float32: 1e-5, torch.float64: 1e-12, torch.bfloat16: 5e-2}
each_cell = pytest.mark.parametrize("kind", [nn.LSTMCell, nn.GRUCell])
each_bias = pytest.mark.parametrize("bias", [True, False])


def two_steps(cell, x):
    state = cell(x[1], cell(x[0]))
    return state if isinstance(state, tuple) else (state,)


def with_gradients(run, cell, x, used=slice(None), **options):
    x = x.detach().requires_grad_()
    states = run(cell, x)
    loss = sum(state.sin().sum() for state in states[used])
    return *states, *torch.autograd.grad(loss, [x, *cell.parameters()], **options)


def compare(cell, work, dtype=torch.float32, batch=3):
    torch.manual_seed(0)
    cell.reset_parameters()
    cell, x = cell.to(dtype), torch.randn(2, batch, 5).to(dtype)
    glia.reset_counters()
    got = work(copy.deepcopy(cell).to("neuron"), x.to("neuron"))
    assert {each.dtype for each in got} == {dtype}
    assert set(glia.delegated_ops()) <= ({"aten::mm"} if dtype == torch.float64 else set())
    want = work(cell.double(), x.double())
    assert_close([each.cpu().double() for each in got], list(want), rtol=0, atol=TOLERANCES[dtype])


@each_cell
@each_bias
@pytest.mark.parametrize("dtype", TOLERANCES, ids=str)
@pytest.mark.parametrize("batch", [3, 0])
def test_cell_and_its_gradients_match_the_cpu(kind, bias, dtype, batch):
    compare(kind(5, 7, bias), lambda cell, x: with_gradients(two_steps, cell, x), dtype, batch)


@pytest.mark.parametrize("used", [slice(1), slice(1, 2)], ids=["hidden", "cell"])
def test_lstm_takes_a_gradient_of_one_state_alone(used):
    compare(nn.LSTMCell(5, 7), lambda cell, x: with_gradients(two_steps, cell, x, used))


@each_cell
def test_second_derivatives_match_the_cpu(kind):
    def work(cell, x):
        last = with_gradients(two_steps, cell, x, create_graph=True)[-1]
        return torch.autograd.grad(last.square().mean(), list(cell.parameters()))

    compare(kind(5, 7), work)


@each_cell
@each_bias
def test_cell_compiles_whole(kind, bias):
    torch.compiler.reset()
    compiled = torch.compile(two_steps, backend="neuron", fullgraph=True)
    compare(
        kind(5, 7, bias), lambda c, x: with_gradients(two_steps if x.is_cpu else compiled, c, x)
    )


@each_cell
def test_autocast_gives_both_operands_one_type(kind):
    cell, x = kind(5, 7), torch.randn(2, 3, 5)
    want = two_steps(cell, x)
    with torch.autocast("neuron", torch.bfloat16):
        got = two_steps(cell.to("neuron"), x.to("neuron"))
    assert got[0].dtype == torch.bfloat16
    assert_close(got[0].cpu().float(), want[0], rtol=0, atol=TOLERANCES[torch.bfloat16])


@pytest.mark.parametrize(
    ("operator", "gates"), [(aten._thnn_fused_lstm_cell, 4), (aten._thnn_fused_gru_cell, 3)]
)
def test_shapes_that_do_not_fit_are_refused(operator, gates):
    shapes = [(2, gates * 3), (2, gates * 3), (2, 3), (gates * 3,), (gates * 3,)]
    right = [torch.ones(shape, device="neuron") for shape in shapes]
    assert operator(*right)[0].shape == (2, 3)
    for i, tensor in enumerate(right):
        with pytest.raises(NotImplementedError, match="with these arguments"):
            operator(*right[:i], tensor[..., 1:], *right[i + 1 :])


@each_cell
@each_bias
@pytest.mark.parametrize("dtype", [torch.float32, torch.complex64])
def test_forward_derivatives_and_complex_numbers_match_the_cpu(kind, bias, dtype):
    torch.manual_seed(0)
    cell, x = kind(5, 7, bias=bias, dtype=dtype), torch.randn(2, 3, 5, dtype=dtype)
    expected = cell(x[0]), torch.func.jvp(cell, (x[0],), (x[1],))
    cell, x = cell.to("neuron"), x.to("neuron")
    found = cell(x[0]), torch.func.jvp(cell, (x[0],), (x[1],))
    assert_close(found, expected, check_device=False)
