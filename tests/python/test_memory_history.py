"""Memory snapshots, as PyTorch's own tools read them."""

import gc
import inspect
import pickle
import re
import threading

import pytest
import torch
from torch.cuda import _memory_viz

import torch_neuronx

MIB = 1 << 20


@pytest.fixture(autouse=True)
def _quiet_device():
    gc.collect()
    yield
    torch.neuron._record_memory_history(None)


def allocate(size):
    return torch.empty(size, dtype=torch.uint8, device="neuron"), inspect.currentframe().f_lineno


def events(*actions):
    trace = torch.neuron._snapshot()["device_traces"][0]
    return [event for event in trace if event["action"] in actions]


def live_block(size):
    blocks = (
        block for segment in torch.neuron._snapshot()["segments"] for block in segment["blocks"]
    )
    (block,) = (block for block in blocks if block["requested_size"] == size)
    return block


def test_events_have_their_sizes_and_lines():
    older, _ = allocate(3001)
    torch.neuron._record_memory_history()
    kept, line = allocate(5 * MIB + 1)
    kept[:1001] + 1
    del older
    found = events("alloc", "free_completed")
    assert [(event["action"], event["size"]) for event in found] == [
        ("alloc", 5 * MIB + 1),
        ("alloc", 1001),
        ("free_completed", 1001),
        ("free_completed", 3001),
    ]
    assert found[0]["frames"][0] == {"filename": __file__, "name": "allocate", "line": line}
    assert found[3]["frames"][0]["name"] == "test_events_have_their_sizes_and_lines"
    assert found[1]["addr"] == found[2]["addr"] != found[3]["addr"]
    block = live_block(5 * MIB + 1)
    assert (block["address"], block["size"]) == (found[0]["addr"], 6 * MIB)
    assert block["frames"] == found[0]["frames"]


def test_segments_add_up_to_the_statistics_without_any_recording():
    kept = [allocate(size) for size in (1, 3 * MIB + 7, 20 * MIB)]
    segments = [s for s in torch_neuronx._snapshot()["segments"] if s["device"] == 0]
    assert sum(s["total_size"] for s in segments) == torch.neuron.memory_reserved()
    assert sum(s["allocated_size"] for s in segments) == torch.neuron.memory_allocated()
    assert live_block(kept[1][0].nbytes)["frames"] == []


def test_pytorchs_tools_read_a_training_steps_snapshot(tmp_path):
    model = torch.nn.Linear(64, 64).to("neuron")
    torch_neuronx._record_memory_history(max_entries=10_000)
    model(torch.randn(8, 64, device="neuron")).cumprod(0).sum().backward()
    torch_neuronx._dump_snapshot(tmp_path / "step.pickle")
    snapshot = pickle.loads((tmp_path / "step.pickle").read_bytes())
    assert "total_reserved" in _memory_viz.segsum(snapshot)
    assert "= MEM[" not in _memory_viz.trace(snapshot) and "del " in _memory_viz.trace(snapshot)
    assert "Active Memory Timeline" in _memory_viz.trace_plot(snapshot)
    assert "Allocator State History" in _memory_viz.segment_plot(snapshot)
    assert "test_memory_history.py" in _memory_viz.segments(snapshot, format_flamegraph=str)


def test_comparing_snapshots_shows_only_what_changed():
    torch.neuron._record_memory_history()
    tensors = {size: allocate(size) for size in (4001, 4002, 4003)}
    before = torch.neuron._snapshot()["segments"]
    tensors[4004] = allocate(4004)
    del tensors[4001]
    after = torch.neuron._snapshot()["segments"]
    changes = _memory_viz.compare(before, after, format_flamegraph=str)
    found = re.findall(r"^(only_\w+);.*allocate (\d+)$", changes, re.MULTILINE)
    assert found == [("only_before", "4001"), ("only_after", "4004")]


def test_only_the_latest_entries_are_kept():
    torch.neuron._record_memory_history(max_entries=5)
    for size in range(1, 100):
        allocate(size)
    assert [event["size"] for event in events("alloc", "free_completed")] == [99, 99]
    assert len(torch.neuron._snapshot()["device_traces"][0]) == 5
    assert sum(row[0] != 0 for row in torch.ops.glia.memory_entries()[0]) == 5
    torch.neuron._record_memory_history(None)
    assert events("alloc") == []


@pytest.mark.parametrize(
    ("enabled", "context", "expected"),
    [
        ("all", None, [False, False, False]),
        ("all", "state", [True, False, False]),
        ("all", "alloc", [True, True, False]),
        ("state", "all", [True]),
    ],
)
def test_context_chooses_what_has_a_stack(enabled, context, expected):
    torch.neuron._record_memory_history(enabled, context=context)
    kept, _ = allocate(7001)
    block = live_block(7001)
    del kept
    assert [bool(e["frames"]) for e in (block, *events("alloc", "free_completed"))] == expected


def test_threads_record_while_others_run_host_calls():
    x = torch.ones(16, 16, device="neuron")
    compiled = torch.compile(lambda x: x.cumprod(0) + 1, backend="neuron")
    compiled(x)
    torch.neuron._record_memory_history()
    totals = []

    def work():
        totals.extend(compiled(x).sum().item() for _ in range(50))

    threads = [threading.Thread(target=work) for _ in range(3)]
    for thread in threads:
        thread.start()
    torch.neuron._snapshot()
    for thread in threads:
        thread.join()
    assert totals == [512] * 150
    assert len(events("alloc")) == len(events("free_completed")) == 300


@pytest.mark.parametrize(
    "setting", [{"enabled": "on"}, {"context": "free"}, {"stacks": None}, {"max_entries": -1}]
)
def test_bad_settings_are_refused(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        torch.neuron._record_memory_history(**setting)
