"""torch.profiler: kernels, the operators that they are charged to, and the exported trace."""

import itertools
import json
import pickle
import threading
from collections import Counter

import pytest
import torch
from nki_helpers import to_hbm
from torch.autograd import DeviceType
from torch.profiler import ProfilerActivity, profile, record_function, schedule

import nki
import nki.language as nl
from glia.xla import _native
from torch_neuronx.profiling import NeuronConfig, NeuronProfiler, ProfileMode

BOTH = [ProfilerActivity.CPU, ProfilerActivity.PrivateUse1]


@pytest.fixture
def x():
    tensor = torch.randn(32, 32, device="neuron")
    torch.neuron.synchronize()
    return tensor


def kernels(prof):
    return [event for event in prof.events() if event.device_type == DeviceType.PrivateUse1]


def charges(prof):
    """Each kernel with its operator, in the order of the calls."""
    return [(event.name, kernel.name) for event in prof.events() for kernel in event.kernels]


def test_a_kernel_is_charged_to_the_call_that_caused_it(x):
    with profile(activities=BOTH) as prof:
        with record_function("first"):
            y = (x @ x).relu()
        with record_function("second"):
            z = (x[:8] @ x).softmax(1).exp().sin()
        y.cpu()
    assert z.isfinite().all()
    assert charges(prof) == [
        ("aten::mm", "matmul 1x32x32x32 nn +epilogue"),
        ("aten::mm", "matmul 1x8x32x32 nn"),
        ("aten::_softmax", "softmax"),
        ("aten::sin", "map sin, 4 nodes"),
        ("aten::copy_", "copy to host"),
    ]
    times = [event.device_time for event in kernels(prof)]
    rows = {row.key: row for row in prof.key_averages()}
    assert min(times) > 0
    assert rows["first"].device_time_total == pytest.approx(times[0])
    assert rows["second"].device_time_total == pytest.approx(sum(times[1:4]))
    assert "Self NEURON time total" in prof.key_averages().table(sort_by="self_device_time_total")


def test_every_kernel_of_a_training_step_has_an_operator(x):
    model = torch.nn.Sequential(torch.nn.Linear(32, 8), torch.nn.LayerNorm(8)).to("neuron")
    optimizer = torch.optim.AdamW(model.parameters())
    with profile(activities=BOTH) as prof:
        model(x).square().mean().backward()
        optimizer.step()
    assert len(charges(prof)) == len(kernels(prof))
    assert ("aten::native_layer_norm_backward", "norm_backward") in charges(prof)
    rows = {row.key: row for row in prof.key_averages()}
    assert rows["Optimizer.step#AdamW.step"].device_time_total > 0


def test_a_delegated_operator_is_a_kernel_too(x):
    with profile(activities=BOTH) as prof:
        x.cumprod(0)
    assert charges(prof) == [("aten::cumprod", "host aten::cumprod")]


def test_a_compiled_graph_is_charged_with_its_kernels_and_host_calls(x):
    compiled = torch.compile(lambda x: (x @ x).cumprod(0), backend="neuron", fullgraph=True)
    compiled(x).cpu()
    with profile(activities=BOTH) as prof:
        result = compiled(x)
    assert result.shape == x.shape
    assert charges(prof) == [
        ("glia::graph_enqueue", "matmul 1x32x32x32 nn"),
        ("glia::graph_enqueue", "host aten::cumprod"),
    ]


@nki.jit
def double(x):
    return to_hbm(nl.multiply(nl.load(x), 2.0))


def test_an_nki_kernel_is_one_kernel(x):
    with profile(activities=BOTH) as prof, record_function("launch"):
        doubled = double(x)
    assert torch.equal(doubled, 2 * x)
    assert [event.name for event in kernels(prof)] == ["nki"]
    assert {row.key: row for row in prof.key_averages()}["launch"].device_time_total > 0


def test_xla_tensors_are_profiled_too():
    _native.register()
    x = torch.ones(8, 8).to("xla")
    with profile(activities=BOTH) as prof:
        assert (x @ x).cumprod(0)[1, 0].item() == 64
    assert charges(prof) == XLA_CHARGES


XLA_CHARGES = [("aten::mm", "matmul 1x8x8x8 nn"), ("aten::cumprod", "host aten::cumprod")]
XLA_PROGRAM = """
    import torch
    from glia.xla import _native
    _native.register()
    x = torch.ones(8, 8).to("xla")
    with torch.profiler.profile() as prof:
        y = (x @ x).cumprod(0)
    print([(event.name, kernel.name) for event in prof.events() for kernel in event.kernels])
"""


@pytest.mark.slow
def test_a_graph_from_the_cache_is_profiled_and_shown_by_glia_profile(run_python, tmp_path):
    for _ in range(2):
        done = run_python(XLA_PROGRAM, NEURON_COMPILE_CACHE_URL=tmp_path, GLIA_PROFILE=1)
        assert done.stdout.splitlines()[-1] == str(XLA_CHARGES)
        assert all(
            label in done.stderr for label in ("time per kernel", *dict(XLA_CHARGES).values())
        )
        assert list(tmp_path.rglob("*.neff"))


def test_each_cycle_holds_only_its_own_steps(x):
    cycles = []
    with profile(
        activities=BOTH,
        schedule=schedule(wait=1, warmup=1, active=2),
        on_trace_ready=lambda prof: cycles.append([event.name for event in kernels(prof)]),
    ) as prof:
        results = []
        for rows in range(1, 9):
            results.append(x[:rows] @ x)
            prof.step()
    assert cycles == [[f"matmul 1x{rows}x32x32 nn" for rows in pair] for pair in ((3, 4), (7, 8))]


def test_another_threads_kernels_are_shown_without_an_operator(x):
    results = []
    with profile(activities=BOTH) as prof, record_function("waiting"):
        thread = threading.Thread(target=lambda: results.append(x.sin()))
        thread.start()
        thread.join()
    assert [event.name for event in kernels(prof)] == ["map sin, 3 nodes"]
    assert charges(prof) == []


def test_a_profile_of_the_cpu_has_no_kernels(x):
    with profile(activities=[ProfilerActivity.CPU]) as prof:
        x.sin().cpu()
    assert kernels(prof) == []


def test_the_older_profiler_has_the_kernels_too(x):
    with torch.autograd.profiler.profile(use_device="neuron") as prof:
        product = x @ x
    rows = {row.key: row for row in prof.key_averages()}
    assert rows["aten::mm"].self_device_time_total > 0 < rows["aten::mm"].self_cpu_time_total
    del product


@pytest.mark.parametrize("activities", [BOTH, [ProfilerActivity.CPU]], ids=["both", "cpu"])
def test_profile_memory_counts_the_devices_bytes(x, activities):
    with profile(activities=activities, profile_memory=True) as prof:
        kept = x.sin()
    rows = {row.key: row for row in prof.key_averages()}
    assert rows["aten::sin"].self_device_memory_usage == kept.nbytes


def test_the_trace_has_the_kernels_on_a_track_of_the_device(x, tmp_path):
    config = NeuronConfig(
        modes=[ProfileMode.DEVICE, ProfileMode.RUNTIME],
        profile_output_dir=str(tmp_path / "a b;c"),
        capture_enabled_for_nc="0",
    )
    exporter = NeuronProfiler(config)
    for _ in range(2):
        with profile(
            activities=BOTH, experimental_config=config, on_trace_ready=exporter.export_trace
        ):
            (x @ x).softmax(0).cumprod(0)
    exporter.export_snapshot()
    _, latest = sorted(tmp_path.glob("*/*/*/trace.json"))
    assert pickle.loads(latest.with_name("memory_snapshot.pickle").read_bytes())["segments"]

    events = json.loads(latest.read_text())["traceEvents"]
    names = {
        (event["name"], event["pid"], event["tid"]): event["args"].get("name")
        for event in events
        if event["ph"] == "M"
    }
    calls = {e["args"]["External id"]: e for e in events if e.get("cat") == "cpu_op"}
    shown = [event for event in events if event.get("cat") == "kernel"]
    assert names["process_name", 0, 0] == "neuron:0"
    tracks = Counter(names["thread_name", event["pid"], event["tid"]] for event in shown)
    assert tracks.keys() == {"queue", "outside the queue"}
    for earlier, later in itertools.pairwise(shown):
        assert earlier["ph"] == "X" and earlier["ts"] + earlier["dur"] <= later["ts"] + 0.002
    # The clocks agree: PyTorch's kernel ran within its call. The margin is for clock conversion.
    call = calls[shown[-1]["args"]["External id"]]
    assert call["name"] == "aten::cumprod"
    assert call["ts"] - 500 < shown[-1]["ts"] < call["ts"] + call["dur"] + 500
    assert (shown[0]["args"]["operator"], shown[0]["args"]["flops"]) == ("mm", str(2 * 32**3))


def test_kernels_past_the_limit_are_dropped_with_a_warning(x, capfd, recwarn):
    with profile(activities=BOTH, experimental_config=NeuronConfig(max_events_per_nc=2)) as prof:
        results = [x[:rows] @ x for rows in range(1, 6)]
    assert len(kernels(prof)) == len(results) - 3
    assert "lacks 3 " in capfd.readouterr().err + "".join(str(w.message) for w in recwarn)


def test_bad_settings_are_refused():
    with pytest.raises(ValueError, match="at least one"):
        NeuronConfig(modes=[])
    with pytest.raises(TypeError, match="'device'"):
        NeuronConfig(modes=["device"])
    with pytest.raises(ValueError, match="positive"):
        NeuronConfig(max_events_per_nc=0)
    with pytest.raises(ValueError, match="profile_output_dir"):
        NeuronProfiler(NeuronConfig())
