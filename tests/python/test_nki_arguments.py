"""What a kernel does to its arguments and their gradients, on each device, eager and compiled."""

import contextlib
import dataclasses
import importlib
import os
import pickle
import random
import types

import numpy as np
import pytest
import torch
from nki_helpers import hbm, same, to_hbm
from torch.autograd import forward_ad
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import neuronxcc.nki
import neuronxcc.nki.language as legacy
import nki
import nki.isa as nisa
import nki.language as nl
from torch_neuronx import nki_op, wrap_nki

GAIN, ROWS = 1.0, 1


def slow(*values):
    return [pytest.param(value, marks=pytest.mark.slow) for value in values]


@pytest.fixture(params=["numpy", "cpu", "neuron", "numpy debugged", "neuron debugged", "compiled"])
def place(request, monkeypatch):
    """`put` moves an array to where kernels run, and `run` calls a function there."""
    monkeypatch.setenv("GLIA_NKI_DEBUG", str("debugged" in request.param))
    device = request.param.replace("compiled", "neuron").split()[0]
    return types.SimpleNamespace(
        put=np.array if device == "numpy" else lambda array: torch.tensor(array).to(device),
        run=lambda f, *args: (compiled(f) if request.param == "compiled" else f)(*args),
    )


def compiled(function, fullgraph=True):
    torch.compiler.reset()
    return torch.compile(lambda *args: function(*args), backend="neuron", fullgraph=fullgraph)


def ones(**options):
    return torch.ones(2, 2, device="neuron", **options)


def scaled(x, factor):
    return to_hbm(nl.multiply(nl.load(x), factor))


double = nki.jit(lambda x: scaled(x, 2.0))


@nki.jit
def fill_first_row(x, value):
    nl.store(x[0:1], nl.full((1, x.shape[1]), value, x.dtype))


@nki.jit
def write_both(a, b):
    nl.store(a[0:1], nl.full((1, 2), 5, a.dtype))
    nl.store(b[1:2], nl.full((1, 2), 7, b.dtype))


@neuronxcc.nki.jit
def add_into(total, x):
    legacy.store(total, legacy.load(total) + legacy.load(x))
    return total


# ---- Values ----


def test_float64_keeps_its_bits_exactly_where_the_kernel_does_not_write(place):
    x = place.put(np.array([[1 + 1e-12, 0.3], [0.1, 1e-60]]))
    place.run(lambda x: fill_first_row(x, 1.0), x)
    assert x.tolist() == [[1, 1], [0.1, 1e-60]]


def test_rows_that_a_transfer_skips_keep_their_bits(place):
    @nki.jit
    def kernel(x, rows):
        picked, skip = nl.load(rows), nisa.oob_mode.skip
        nisa.dma_copy(x[:2].vector_select(0, picked), nl.zeros((2, 1), x.dtype), oob_mode=skip)
        nisa.dma_copy(x[2:], x[:2].vector_select(0, picked), oob_mode=skip)

    x = place.put(np.full((4, 1), 0.1))
    place.run(kernel, x, place.put(np.array([[9], [0]])))
    assert x.flatten().tolist() == [0, 0.1, 0.1, 0]


@pytest.mark.parametrize("value", [2**40 + 7, -(2**31) - 1, 1e300])
def test_a_value_that_does_not_fit_32_bits_is_refused_where_it_is_read(place, value):
    @nki.jit
    def add_to_rows(x, rows):
        zeros = nl.zeros((1, 2), x.dtype)
        nisa.dma_copy(x.vector_select(0, nl.load(rows)), zeros, dst_rmw_op=nl.add)

    x = place.put(np.array([[value, 1], [value, 3]]))
    rows = [place.put(np.array([[row]])) for row in (0, 1)]
    error = OverflowError if isinstance(x, np.ndarray) else (OverflowError, RuntimeError)
    place.run(lambda x, rows: (fill_first_row(x, 2), add_to_rows(x, rows)), x, rows[0])
    for read in lambda x, rows: double(x), add_to_rows:
        with pytest.raises(error, match=r"arguments.py:\d+: .*no 64-bit types"):
            result = place.run(read, x, rows[1])
            (x if result is None else result).tolist()
    assert x.tolist() == [[2, 2], [value, 3]]


def test_a_returned_view_of_a_64_bit_argument_is_not_narrowed(place):
    x = place.put(np.array([[1, 2], [2**40, 3]]))
    assert place.run(nki.jit(lambda x: x[1]), x).tolist() == [2**40, 3]
    with pytest.raises((AssertionError, RuntimeError), match="64-bit argument as another dtype"):
        place.run(nki.jit(lambda x: x.view(nl.float32)), x)


def test_a_float8_e4m3_that_is_not_finite_stays_so(place):
    kernel = nki.jit(lambda x: to_hbm(nl.copy(nl.load(x), dtype=nl.float8_e4m3)))
    y = place.run(kernel, place.put(np.float32([[240, -0.5, 1e3, -np.inf, np.nan]])))
    y = (y.astype(np.float32) if isinstance(y, np.ndarray) else y.cpu().float().numpy())[0]
    assert y[:2].tolist() == [240, -0.5] and not np.isfinite(y[2:]).any()


def test_a_written_bool_is_true_or_false(place):
    x = place.put(np.zeros((2, 2), bool))
    place.run(lambda x: fill_first_row(x, 2), x)
    assert x.view(np.uint8 if isinstance(x, np.ndarray) else torch.uint8).sum() == 2


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_equal_and_interleaved_views_keep_all_writes(place, dtype):
    x = place.put(np.ones((2, 6), dtype))
    place.run(lambda x: (write_both(x[:, :2], x[:, :2]), write_both(x[:, 2::2], x[:, 3::2])), x)
    assert x.tolist() == [[5, 5, 5, 1, 5, 1], [7, 7, 1, 7, 1, 7]]


def test_a_write_to_a_view_that_overlaps_another_or_itself_is_refused(place):
    x = place.put(np.ones((2, 3), np.float32))
    with pytest.raises((ValueError, RuntimeError), match="argument 0, which overlaps argument 1"):
        place.run(lambda x: write_both(x[:, :2], x[:, 1:]), x)
    if isinstance(x, np.ndarray):
        windows = np.lib.stride_tricks.sliding_window_view(x[0], 2, writeable=True)
    else:
        windows = x[0].unfold(0, 2, 1)
    with pytest.raises((ValueError, RuntimeError), match="share memory with one another"):
        place.run(lambda x: fill_first_row(x, 0), windows)
    assert x.tolist() == [[1] * 3] * 2
    assert place.run(double, windows).tolist() == [[2, 2]] * 2


def test_a_write_to_a_dtype_that_is_converted_with_loss_is_refused():
    with pytest.raises(TypeError, match=r"NKI has no torch\.float8_e4m3fnuz"):
        fill_first_row(torch.ones(2, 2).to(torch.float8_e4m3fnuz), 0)


# ---- Gradients ----


@nki_op("glia_test::double")
def double_op(x: torch.Tensor, others: list[torch.Tensor], *, unused: int = 0) -> torch.Tensor:
    return double(x)


@nki_op("glia_test::accumulate", mutates_args={"total"})
def accumulate_op(total: torch.Tensor, x: torch.Tensor) -> None:
    add_into(total, x)


def written(write, start, view=lambda total: total):
    def function(x):
        total = start(x)
        write(view(total), view(x))
        return total

    return function


WITHOUT_GRADIENT = {
    "result": double,
    "wrapped": lambda x: wrap_nki(double)(x.T).mul_(1),
    "view of a result": nki.jit(lambda x: scaled(x, 2.0).reshape((4,)).reshape((2, 2))[:, :]),
    "bits": nki.jit(lambda x: to_hbm(nl.load(scaled(x, 2.0)).view(nl.int32)).view(nl.float32)),
    "operator": lambda x: double_op(x, [x], unused=1),
    "written": written(add_into, lambda x: x * 1),
    "written constant": written(add_into, lambda x: torch.ones_like(x), lambda total: total.T),
    "written by an operator": written(accumulate_op, lambda x: torch.ones_like(x)),
}


@pytest.mark.parametrize("mode", ["neuron", "cpu", "debugged", "compiled"])
@pytest.mark.parametrize("name", WITHOUT_GRADIENT)
def test_backward_through_a_kernel_raises_and_forward_works(monkeypatch, name, mode):
    monkeypatch.setenv("GLIA_NKI_DEBUG", str(mode == "debugged"))
    x = torch.ones(2, 2, device="cpu" if mode == "cpu" else "neuron", requires_grad=True)

    def function(x):
        return x + WITHOUT_GRADIENT[name](x), 5 * x

    function = compiled(function) if mode == "compiled" else function
    through = function(x)[0]
    assert through.tolist() == [[3, 3]] * 2
    with pytest.raises(RuntimeError, match="has no gradient"):
        through.sum().backward()
    function(x)[1].sum().backward()
    assert x.grad.tolist() == [[5, 5]] * 2


@pytest.mark.parametrize("compiles", [False, True])
def test_a_function_gives_a_kernel_its_gradient_and_a_view_has_its_own(compiles):
    class Double(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return double(x)

        @staticmethod
        def backward(ctx, gradient):
            return double(gradient)

    last_row = nki.jit(lambda x: x[1])

    def function(x):
        return Double.apply(x) + double(x.detach()) + last_row(x)

    x = ones(requires_grad=True)
    (compiled(function) if compiles else function)(x).sum().backward()
    assert x.grad.tolist() == [[2, 2], [4, 4]]


noise_kernel = nki.jit(lambda x: to_hbm(nl.rand(x.shape)))


@nki_op("glia_test::noise")
def noise_op(x: torch.Tensor) -> torch.Tensor:
    return noise_kernel(x)


@nki_op("glia_test::add_noise", mutates_args={"x"})
def add_noise_op(x: torch.Tensor) -> None:
    add_into(x, noise_kernel(x))


NOISES = {
    "kernel": noise_kernel,
    "operator": noise_op,
    "operator that writes": lambda x: (add_noise_op(y := x * 0), y)[1],
}


@pytest.mark.parametrize("name", NOISES)
def test_compiled_draws_are_not_merged(name):
    noise = NOISES[name]
    function = compiled(lambda x, w: (noise(x) * w, noise(x) * w))
    first, second = function(ones(), ones(requires_grad=True))
    assert first.tolist() != second.tolist()


@pytest.mark.parametrize("is_checkpointed", [False, True])
@pytest.mark.parametrize("name", NOISES)
def test_a_compiled_backward_pass_does_not_draw_a_kernels_numbers_again(name, is_checkpointed):
    noise = NOISES[name]

    def block(x):
        return x * noise(x.detach())

    function = compiled(
        lambda x: checkpoint(block, x, use_reentrant=False) if is_checkpointed else block(x)
    )
    x = ones(requires_grad=True)
    with torch._functorch.config.patch(activation_memory_budget=float(is_checkpointed)):
        y = function(x)
        y.sum().backward()
    assert x.grad.tolist() == y.tolist()


def test_eager_checkpointing_needs_a_kernel_that_draws_to_set_its_seed():
    @nki.jit
    def noise(x, seed):
        if seed:
            nl.random_seed(seed)
        return to_hbm(nl.rand(x.shape))

    x = ones(requires_grad=True)
    seeded, unseeded = (
        checkpoint(lambda x, seed: x * noise(x.detach(), seed), x, seed, use_reentrant=False)
        for seed in (7, None)
    )
    seeded.sum().backward()
    assert x.grad.tolist() == seeded.tolist()
    with pytest.raises(RuntimeError, match="would draw other random numbers"):
        unseeded.sum().backward()


def test_a_parameter_is_written_only_without_gradients():
    x = ones(requires_grad=True)
    for write in add_into, accumulate_op:
        with pytest.raises(RuntimeError, match="leaf tensor that requires grad"):
            write(x, ones())
        with torch.no_grad():
            write(x, ones())
    assert x.is_leaf and x.tolist() == [[3, 3]] * 2


def test_forward_mode_differentiation_is_refused():
    with forward_ad.dual_level(), pytest.raises(RuntimeError, match="has no gradient"):
        double(forward_ad.make_dual(torch.ones(2, 2), torch.ones(2, 2)))


# ---- Python's state ----


@dataclasses.dataclass
class Held:
    gain: float
    calls: int = 0


def as_operator(name, kernel):
    def function(x: torch.Tensor) -> torch.Tensor:
        return kernel(x)

    return nki_op(f"glia_test::{name}", function)


def test_a_compiled_kernel_sees_each_change(monkeypatch):
    tensor, dropout = torch.tensor(1.0), torch.nn.Dropout(1.0)
    on_device, optimizer = torch.ones((), device="neuron"), torch.optim.SGD([torch.ones(1)], lr=1.0)
    reads = [lambda: GAIN, lambda: float(os.environ["TEST_GAIN"]), tensor.item, on_device.item]
    reads += lambda: dropout.p, lambda: optimizer.param_groups[0]["lr"]
    kernels = [nki.jit(lambda x, read=read: scaled(x, read())) for read in reads]
    kernels.append(as_operator("gain", kernels[0]))
    function = compiled(lambda x: [kernel(x) for kernel in kernels])
    for value in 1.0, 0.5:
        monkeypatch.setitem(globals(), "GAIN", value)
        monkeypatch.setenv("TEST_GAIN", str(value))
        tensor[()] = on_device[()] = dropout.p = optimizer.param_groups[0]["lr"] = value
        with torch.compiler.set_stance("default" if value == 1 else "fail_on_recompile"):
            assert [y[0, 0].item() for y in function(ones())] == [value] * len(kernels)


@pytest.mark.parametrize("is_operator", [False, True])
def test_a_graph_is_compiled_again_when_a_kernels_results_change_shape(monkeypatch, is_operator):
    rows = torch.tensor(1)
    watched, unwatched = nki.jit(lambda x: hbm(ROWS)), nki.jit(lambda x: hbm(rows.item()))
    if is_operator:
        watched, unwatched = as_operator("watched", watched), as_operator("unwatched", unwatched)
    function = compiled(lambda x: [(len(y), y) for y in (watched(x), unwatched(x))])

    def lengths():
        return tuple(length for length, _ in function(ones()))

    assert lengths() == (1, 1)
    monkeypatch.setitem(globals(), "ROWS", 2)
    assert lengths() == (2, 1)
    rows += 2
    with contextlib.suppress(RuntimeError):
        assert lengths() == (2, 3)
    assert lengths() == (2, 3)


@pytest.mark.parametrize("requires_grad", [False, True])
def test_a_graph_that_uses_only_an_operators_shape_notices_a_change(requires_grad):
    rows = torch.tensor(1)
    operator = as_operator("shape", nki.jit(lambda x: hbm(rows.item())))
    function, x = (
        compiled(lambda x: x * len(operator(x.detach()))),
        ones(requires_grad=requires_grad),
    )
    assert function(x)[0, 0].item() == 1
    rows += 2
    with pytest.raises(RuntimeError, match="has changed since its graph"):
        function(x)
    assert function(x)[0, 0].item() == 3


def test_a_compiled_kernel_is_traced_once_for_each_run_and_calls_are_not_merged():
    numbers = random.Random(0)
    kernel = nki.jit(lambda x: scaled(x, numbers.random()))
    function = compiled(lambda x, w: (kernel(x) * w, kernel(x) * w))
    function(ones(), ones(requires_grad=True))
    numbers.seed(0)
    drawn = [y[0, 0].item() for _ in range(2) for y in function(ones(), ones(requires_grad=True))]
    numbers.seed(0)
    assert_close(drawn, [numbers.random() for _ in range(4)], rtol=1e-6, atol=0)


@pytest.mark.parametrize("state", ["global", *slow("attribute", "item", "closure", "tensor")])
def test_a_kernel_sees_what_the_compiled_function_changed_before_it(monkeypatch, state):
    monkeypatch.setitem(globals(), "GAIN", 1.0)
    held, items, captured, tensor = Held(1.0), [1.0], 1.0, ones()
    kernel = nki.jit(
        lambda x: scaled(x, GAIN * held.gain * items[0] * captured * float(tensor[0, 0]))
    )

    def function(x):
        global GAIN
        nonlocal captured
        if state == "global":
            GAIN = 2.0
        elif state == "attribute":
            held.gain = 2.0
        elif state == "item":
            items[0] = 2.0
        elif state == "closure":
            captured = 2.0
        else:
            tensor.fill_(2.0)
        return kernel(x)

    with pytest.raises(RuntimeError, match="has changed before it"):
        compiled(function)(ones())
    assert compiled(function, fullgraph=False)(ones())[0, 0].item() == 2


def test_other_changes_leave_a_graph_whole():
    held, total = Held(2.0), ones()
    kernel = nki.jit(lambda x: scaled(x, held.gain))

    def function(x):
        held.calls += 1
        result = kernel(total.add_(x))
        held.gain = 3.0
        return result

    function = compiled(function)
    assert [function(ones())[0, 0].item() for _ in range(2)] == [4, 9]


def test_a_compiled_call_follows_slots_and_leaves_other_arguments_to_eager_mode():
    slots = dataclasses.make_dataclass("Slots", ["gain"], slots=True)(1.0)
    listed = type("Listed", (list,), {})()
    kernel = nki.jit(lambda x, held: scaled(x, getattr(held, "gain", 0.0)))
    for held in slots, listed:
        function = compiled(kernel, fullgraph=held is slots)
        for held.gain in 2.0, 3.0:
            assert function(ones(), held)[0, 0].item() == held.gain


@pytest.mark.filterwarnings("ignore")
def test_torchscript_and_inference_mode_see_the_kernel():
    assert torch.jit.trace(lambda x: double(x), torch.ones(2, 2))(torch.eye(2)).sum() == 4
    with torch.inference_mode():
        assert compiled(lambda x: double(x.mul_(2)))(ones()).sum().item() == 16


def test_a_compiled_call_tells_markers_apart():
    class Marker:
        pass

    first, second = Marker(), Marker()
    function = compiled(nki.jit(lambda x, marker: scaled(x, 1 + (marker is second))), False)
    assert [function(ones(), marker)[0, 0].item() for marker in (first, second)] == [1, 2]


def test_a_compiled_function_tells_kernels_apart():
    function = compiled(lambda kernel, x: kernel(x))
    for gain in 2, 3:
        kernel = nki.jit(lambda x, gain=gain: scaled(x, gain))
        for each in kernel, wrap_nki(kernel):
            same(function(each, ones()).cpu().numpy(), np.full((2, 2), gain))


@pytest.mark.parametrize("module", ["nki.language", "neuronxcc.nki.language"])
def test_operators_can_be_sent_to_another_process(module):
    language = importlib.import_module(module)
    for op in (language.add, language.exp, language.sum):
        assert pickle.loads(pickle.dumps(op)) is op
