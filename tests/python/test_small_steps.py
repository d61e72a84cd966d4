"""What makes a small model's step short changes neither its values nor what a program can see."""

import copy
import io
import pickle

import pytest
import torch
from parity import DEVICE
from runtime_modes import settings
from torch import nn
from torch.autograd.profiler import record_function
from torch.overrides import TorchFunctionMode
from torch.profiler import ExecutionTraceObserver, ProfilerActivity, profile
from torch.utils._python_dispatch import TorchDispatchMode

STEP = "Optimizer.step#SGD.step"
ZERO_GRAD = "Optimizer.zero_grad#SGD.zero_grad"


def train(model, kind, x, y):
    optimizer = kind(model.parameters())
    for _ in range(4):
        loss = nn.functional.cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    return [each.detach().cpu() for each in (loss, *model.parameters())]


@pytest.mark.parametrize("threads", ["2", "3", "16"])
@pytest.mark.parametrize(
    "kind",
    # With the default epsilon, the rounding of a gradient near zero would decide its update.
    [torch.optim.SGD, lambda parameters: torch.optim.AdamW(parameters, eps=1e-3)],
    ids=["sgd", "adamw"],
)
def test_work_in_pieces_agrees_with_the_cpu_and_repeats(kind, threads):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(701, 131), nn.Tanh(), nn.Linear(131, 10))
    x, y = torch.randn(37, 701), torch.randint(10, (37,))
    with settings(GLIA_THREADS=threads):
        first, second = (
            train(copy.deepcopy(model).to(DEVICE), kind, x.to(DEVICE), y.to(DEVICE))
            for _ in range(2)
        )
    torch.testing.assert_close(first, train(model, kind, x, y))
    torch.testing.assert_close(first, second, rtol=0, atol=0)


@pytest.fixture
def step():
    weight = torch.ones(2, device=DEVICE, requires_grad=True)
    optimizer = torch.optim.SGD([weight])

    def run():
        weight.sum().backward()
        optimizer.step()
        optimizer.zero_grad()

    run()
    return run


def test_a_profile_has_the_optimizers_ranges(step):
    with profile(activities=[ProfilerActivity.CPU]) as profiler:
        step()
    assert {STEP, ZERO_GRAD} <= {event.name for event in profiler.events()}


def test_an_observer_that_is_no_profiler_has_them_too(step, tmp_path):
    observer = ExecutionTraceObserver().register_callback(str(tmp_path / "trace.json"))
    observer.start()
    step()
    observer.unregister_callback()
    text = (tmp_path / "trace.json").read_text()
    assert STEP in text
    assert ZERO_GRAD in text


@pytest.mark.parametrize("base", [TorchDispatchMode, TorchFunctionMode])
def test_a_mode_sees_the_optimizers_ranges_begin(step, base):
    names = []

    def note(_mode, function, _types, args=(), kwargs=None):
        if "record_function_enter" in str(function):
            names.append(args[0])
        return function(*args, **kwargs or {})

    method = "__torch_dispatch__" if base is TorchDispatchMode else "__torch_function__"
    with type("Mode", (base,), {method: note})():
        step()
    assert names == [STEP, ZERO_GRAD]


def test_a_programs_own_ranges_are_as_ever(step):
    made_early = record_function("own")
    copies = copy.copy(made_early), pickle.loads(pickle.dumps(record_function(name="own")))
    assert [(type(each), each.name) for each in copies] == [(record_function, "own")] * 2
    with profile(activities=[ProfilerActivity.CPU]) as profiler:
        made_early(step)()
    assert "own" in {event.name for event in profiler.events()}
    with pytest.raises(TypeError, match="missing 1 required positional argument"):
        record_function()


@pytest.mark.filterwarnings("ignore:.*torch.jit.*is deprecated")
def test_torchscript_still_compiles_a_range():
    def double(x: torch.Tensor) -> torch.Tensor:
        with torch.autograd.profiler.record_function("scripted"):
            return x * 2

    scripted = torch.jit.script(double)
    torch.jit.save(scripted, io.BytesIO())
    assert scripted(torch.ones(())) == 2


def test_ranges_are_left_out_only_once_the_program_has_asked_for_the_device(run_python):
    run_python(f"""
        import torch
        from torch.autograd.profiler import record_function
        assert type(record_function("{STEP}")) is record_function
        torch.ones(1, device="neuron")
        assert type(record_function("{STEP}")) is not record_function
    """)
