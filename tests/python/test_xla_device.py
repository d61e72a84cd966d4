"""The lazy device: when it runs its graph, what makes a graph new, and its values."""

import copy
import io

import pytest
import ranks
import torch
import torch.distributed as dist
from torch import nn
from torch.nn import functional as F

import glia
from glia import _library, _programs
from glia.xla import _graphs, _metrics, _native


@pytest.fixture(autouse=True)
def graphs():
    """The graphs that have run since the test began."""
    _native.register()
    torch.manual_seed(0)
    _native.sync()
    seen = []
    _graphs.observe(seen.append)
    yield seen
    _graphs.forget(seen.append)
    _native.sync()


def test_a_graph_is_its_structure_shapes_and_types(graphs):
    def run(size, formula, dtype=torch.float32):
        values = torch.rand(3, 1, size).to(dtype)
        count = len(graphs)
        pending = formula(values.to("xla"))
        assert len(graphs) == count
        torch.testing.assert_close(pending.cpu(), formula(values))
        return graphs[count].is_new

    assert run(41, lambda t: t * t + 2.5)
    assert not run(41, lambda t: t * t + 3.5)
    assert run(41, lambda t: t * t * t)
    assert run(43, lambda t: t * t + 2.5)
    assert run(41, lambda t: t * t + 2.5, torch.float64)
    assert run(41, torch.atan)
    assert not run(41, torch.atan)
    assert run(41, torch.asinh)
    assert [graph.cause for graph in graphs] == ["read"] * 8


@pytest.mark.parametrize(
    "formula",
    [
        lambda t: t[:, 0],
        lambda t: torch.select_scatter(t, t[1], 0, 0),
        lambda t: torch.slice_scatter(t, t[:1], 0, 1, 2),
        torch.diag_embed,
    ],
)
def test_composite_operators_join_the_graph(graphs, formula):
    def run(values):
        values = values.requires_grad_()
        result = formula(values * 2)
        return [result, *torch.autograd.grad(result.square().sum(), values)]

    values = torch.rand(3, 4)
    found = run(values.to("xla"))
    assert graphs == []
    torch.testing.assert_close(found, run(values), check_device=False)


def test_only_a_value_that_the_graph_computes_runs_it(graphs):
    given = torch.arange(4.0).to("xla")
    doubled = given * 2
    assert given.tolist() == [0, 1, 2, 3]
    assert torch.tensor(7).to("xla").item() == 7
    given.copy_(torch.ones(4))  # which the pending product must not see
    given[1:3] = torch.tensor([5.0, 6.0])
    tripled = given * 3
    assert graphs == []
    assert (doubled.tolist(), tripled.tolist()) == ([0, 2, 4, 6], [3, 15, 18, 3])
    assert len(graphs) == 2
    assert repr(doubled) == "tensor([0., 2., 4., 6.], device='xla:0')"


def test_delegated_operators_wait_in_the_graph(graphs):
    host = torch.rand(5, 5) + 1
    x = host.to("xla")

    def compute(x):
        y = x.clone()
        y.atan_()
        return [y, x.cummax(1).values + 1, x.cumprod(0), torch.atan2(x, y, out=x.new_empty(0))]

    results = compute(x)
    assert graphs == []
    _native.sync()
    torch.testing.assert_close([result.cpu() for result in results], compute(host))
    assert len(graphs) == 1


def test_an_operator_that_pytorch_xla_lacks_ends_a_graph_and_still_waits(graphs):
    _metrics.clear_all()
    runs = _programs.counter("programs_run")
    coins = torch.poisson(torch.ones(5, 5).to("xla") * 50)
    assert [graph.cause for graph in graphs] == ["fallback"]
    assert _metrics.executed_fallback_ops() == ["aten::poisson"]
    assert _programs.counter("programs_run") == runs
    assert coins.cpu().unique().numel() > 5


def test_a_shape_that_depends_on_data_is_a_fallback(graphs):
    _metrics.clear_all()
    assert (torch.arange(5).to("xla") % 2).nonzero().flatten().tolist() == [1, 3]
    assert graphs[0].cause == "fallback"
    assert _metrics.executed_fallback_ops() == ["aten::nonzero"]
    assert "Counter: aten::nonzero\n  Value: 1" in _metrics.short_metrics_report()
    assert _metrics.metric_data("ExecuteTime")[0] == len(graphs)


def test_errors_name_their_cause():
    x = torch.ones(3, device="xla")
    with pytest.raises(RuntimeError, match="must match the size"):
        torch.hypot(x, torch.ones(4, device="xla"))
    with pytest.raises(RuntimeError, match="doesn't match the broadcast shape"):
        x.fmod_(torch.ones(2, 3, device="xla"))
    assert x.shape == (3,)
    with pytest.raises(RuntimeError, match="xla:0 and neuron:0"):
        x + torch.ones(3, device="neuron")
    with pytest.raises(RuntimeError, match="xla:0 and cpu"):
        torch.maximum(x, torch.ones(3))
    picked = x[torch.tensor([5]).to("xla")]
    with pytest.raises(IndexError, match="index 5 is out of bounds"):
        picked.cpu()
    assert (x.to("neuron") + 1).to("xla").tolist() == [2, 2, 2]


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(11, 16)
        self.norm = nn.RMSNorm(16)
        self.mix = nn.Linear(16, 48)
        self.convolution = nn.Conv1d(16, 16, 3, padding=1)
        self.head = nn.Linear(16, 11, bias=False)
        self.head.weight = self.embedding.weight

    def forward(self, ids):
        x = self.embedding(ids)
        q, k, v = self.mix(self.norm(x)).view(2, 6, 3, 2, 8).permute(2, 0, 3, 1, 4)
        allowed = torch.ones(6, 6, dtype=torch.bool, device=ids.device).tril()
        mixed = F.scaled_dot_product_attention(q, k, v, allowed).transpose(1, 2).flatten(2)
        x = x + self.convolution(mixed.mT).mT
        return F.cross_entropy(self.head(F.gelu(x)).flatten(0, 1), ids.flatten())


@pytest.mark.parametrize("make", [torch.optim.SGD, torch.optim.AdamW])
def test_a_training_step_is_one_graph_with_the_cpus_values(graphs, make):
    model, batches = Block(), torch.randint(11, (5, 2, 6))

    def train(model, device):
        optimizer, losses = make(model.to(device).parameters(), lr=0.01), []
        for step, ids in enumerate(batches):
            optimizer.param_groups[0]["lr"] = 0.01 / (1 + step)
            loss = model(ids.to(device))
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()
            _native.sync()
            losses.append(loss.item())
        return losses

    glia.reset_counters()
    torch.testing.assert_close(
        train(copy.deepcopy(model), "xla"), train(model, "cpu"), rtol=1e-5, atol=1e-5
    )
    assert [graph.cause for graph in graphs] == ["sync"] * 5
    assert not any(graph.is_new for graph in graphs[2:])
    assert glia.delegated_ops() == {}
    assert "attention_backward" in _programs.explain_latest()


def test_dropout_repeats_from_a_generators_state():
    x, generator = torch.ones(4096, device="xla"), _native.generator(0)
    state = generator.get_state()
    first, second = F.dropout(x, 0.25), F.dropout(x, 0.25)
    generator.set_state(state)
    with torch.inference_mode():
        assert torch.equal(F.dropout(x, 0.25).cpu(), first.cpu())
    assert not torch.equal(first.cpu(), second.cpu())
    assert (first == 0).float().mean().item() == pytest.approx(0.25, abs=0.03)


def test_autocast_has_cudas_lists():
    layer, x = nn.Linear(4, 4).to("xla"), torch.rand(2, 4).to("xla")
    with torch.autocast("xla", dtype=torch.bfloat16):
        y = layer(x)
        results = [y, y.softmax(1), y.exp(), y.relu(), torch.addcmul(y, x, y), y.norm()]
        assert y.sum(dtype=torch.bfloat16).dtype == torch.bfloat16
    low, full = torch.bfloat16, torch.float32
    assert [result.dtype for result in results] == [low, full, full, low, full, full]
    y.sum().backward()
    torch.testing.assert_close(layer.bias.grad.cpu(), torch.full((4,), 2.0))


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
def test_recurrent_layers_match_the_cpu(kind):
    def run(layer, x):
        y = layer(x)[0]
        return y, torch.autograd.grad(y.sin().sum(), list(layer.parameters()))

    layer, x = kind(3, 4), torch.randn(5, 2, 3)
    got = run(copy.deepcopy(layer).to("xla"), x.to("xla"))
    torch.testing.assert_close(got, run(layer, x), check_device=False)


def test_a_save_holds_the_pending_values():
    file = io.BytesIO()
    torch.save({"x": torch.ones(3, device="xla") * 4}, file)
    file.seek(0)
    assert torch.load(file, map_location="cpu")["x"].tolist() == [4, 4, 4]


@pytest.mark.parametrize(("size", "steps"), [(1, 60_000), (2**21, 100)])
def test_a_loop_that_never_syncs_is_warned_and_stays_bounded(graphs, size, steps):
    total, batch = torch.zeros(size, device="xla"), torch.ones(size)
    used = _programs.counter("host_bytes_used")
    with pytest.warns(RuntimeWarning, match="has not been synced") as caught:
        for _ in range(steps):
            total = total + batch.to("xla") * 2
    assert caught[0].filename == __file__
    assert _programs.counter("host_bytes_used") - used < 300 * 2**20
    assert total[0].item() == 2 * steps
    assert [graph.cause for graph in graphs] == ["size"]
    _native.sync()
    assert (total + 1)[0].item() == 2 * steps + 1
    assert graphs[-1].cause == "read"


def test_a_read_leaves_the_rest_pending_and_computes_nothing_twice(graphs):
    noise = torch.rand(7, device="xla")
    total, runs = noise.sum(), _programs.counter("programs_run")
    assert total.item() == total.item() == pytest.approx(sum(noise.tolist()))
    _native.sync()
    assert [graph.cause for graph in graphs] == ["read", "read", "read", "sync"]
    assert _programs.counter("programs_run") == runs + 1


def test_a_loop_that_reads_and_never_syncs_is_warned_and_stays_bounded(graphs, monkeypatch):
    monkeypatch.setenv("NEURON_CC_FLAGS", "--no_cache")
    total = torch.zeros(3, device="xla")
    with pytest.warns(RuntimeWarning, match="has not been synced"):
        for step in range(1, 101):
            for _ in range(100):
                total += 2
            assert total.sum().item() == 600 * step
    assert all(graph.is_new for graph in graphs[1:])
    assert graphs[-1].cause == "size" and len(graphs) < 90


def test_a_loop_that_reads_its_results_forgets_them(graphs):
    weight, x = torch.ones(11).to("xla") * 2, torch.ones(11)
    for _ in range(40):
        y = x.to("xla")
        for _ in range(500):  # so that the nodes are collected several times
            y = y + weight[:]
        assert y.tolist() == [1001] * 11
    assert [graph.is_new for graph in graphs] == [True] + [False] * 39


@pytest.fixture
def settings(monkeypatch):
    def change(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        _library.resume(_library.load().glia_runtime_restart)

    yield change
    monkeypatch.undo()
    change()


def count_up():
    total = torch.full((64,), 256.0, device="xla")
    for _ in range(512):
        total += 0.5
    return total.cpu()


@pytest.mark.parametrize("name", ["XLA_USE_BF16", "XLA_DOWNCAST_BF16"])
def test_float32_is_held_as_bfloat16_and_rounded_stochastically(settings, name):
    settings(**{name: "1"})
    host = torch.rand(8, 8)
    x = host.to("xla")
    assert x.dtype == torch.float32
    assert torch.equal(x.cpu(), host.bfloat16().float())
    for result in (x @ x, x.exp(), x.sum(0), x.lgamma(), F.layer_norm(x, (8,))):
        assert torch.equal(result.cpu(), result.cpu().bfloat16().float())
    torch.testing.assert_close((x @ x).cpu(), host @ host, rtol=2**-6, atol=0)
    third = (torch.ones(1, dtype=torch.float64).to("xla") / 3).item()
    assert abs(third - 1 / 3) < (2**-9 if name == "XLA_USE_BF16" else 2**-25)
    assert (
        third == torch.tensor(third).to(torch.bfloat16 if "USE" in name else torch.float32).item()
    )
    assert count_up().mean().item() == pytest.approx(512, abs=10)
    assert (host.to("neuron") / 3).cpu().equal(host / 3)

    settings(NEURON_RT_STOCHASTIC_ROUNDING_EN="0")
    assert count_up().unique().tolist() == [256]


def collectives_wait_in_the_graph(rank, join):
    _native.register()
    join("neuron")
    seen = []
    _graphs.observe(seen.append)
    x = torch.full((4,), rank + 1.0).to("xla") * 2
    dist.all_reduce(x)
    gathered = x.new_empty(8)
    dist.all_gather_into_tensor(gathered, x + rank)
    piece = x.new_empty(4)
    dist.reduce_scatter_tensor(piece, gathered, async_op=True).wait()
    pair = [torch.empty_like(x) for _ in range(2)]
    dist.all_gather(pair, piece)
    assert seen == []
    if rank == 0:  # the other rank's next call must not overtake its part of the graph
        assert piece.tolist() == [12] * 4
    names = [None, None]
    dist.all_gather_object(names, f"rank {rank}")
    assert names == ["rank 0", "rank 1"]
    assert [each.tolist() for each in pair] == [[12] * 4, [14] * 4]
    assert len(seen) == (3 if rank == 0 else 2)  # one for each read

    dist.all_reduce(x, dist.ReduceOp.MAX)
    if rank == 0:
        dist.send(x + 1, 1)
    else:
        dist.recv(x, 0)
        assert x.tolist() == [7] * 4
    dist.broadcast(x, 1)
    if rank == 0:  # the other rank leaves without a sync
        assert x.tolist() == [7] * 4


def test_collectives_wait_in_the_graph_and_keep_their_order():
    ranks.run(2, collectives_wait_in_the_graph, backend=None)


@pytest.mark.parametrize(
    "call",
    [
        lambda x: x[:, :0].max(dim=1),
        lambda x: x[:, :0].argmin(dim=1),
        lambda x: x.uniform_(3, -1),
        lambda x: torch.multinomial(x, 9),
        lambda x: torch.bucketize(x, x),
        lambda x: x.index_add(0, x.new_zeros(2).long(), x[:, :2]),
        lambda x: F.conv1d(x, x[None], dilation=0),
    ],
)
def test_wrong_arguments_raise_at_the_call(call):
    with pytest.raises((IndexError, RuntimeError)) as expected:
        call(torch.ones(2, 3))
    with pytest.raises(expected.type):
        call(torch.ones(2, 3).to("xla"))
    _native.sync()


def test_a_kernel_that_refuses_zeros_still_waits_in_the_graph(graphs):
    drawn = torch.zeros(3, 1, dtype=torch.int64, device="xla")
    torch.multinomial(torch.eye(3, device="xla"), 1, out=drawn)  # this form is delegated
    assert not graphs
    assert drawn.tolist() == [[0], [1], [2]]


def test_a_run_has_one_sample_though_another_thread_samples_it_too(graphs, monkeypatch):
    (torch.ones(2).to("xla") * 2).cpu()
    _metrics.clear_all()
    _metrics.count_graph(graphs[-1])
    counter = _programs.counter

    def count_after_another_thread(name):
        monkeypatch.undo()
        _metrics.metric_data("ExecuteTime")
        return counter(name)

    monkeypatch.setattr(_programs, "counter", count_after_another_thread)
    assert _metrics.metric_data("ExecuteTime")[0] == 1


def test_a_wrong_call_raises_in_a_script_whose_name_is_not_utf_8(run_python):
    program = r"""
        import torch
        from glia.xla import _native

        _native.register()
        x = torch.ones(3, 4).to("xla")
        try:
            exec(compile("x @ x", "caf\udce9.py", "exec"))
        except RuntimeError as error:
            print(error)
    """
    assert "cannot be multiplied" in run_python(program).stdout
