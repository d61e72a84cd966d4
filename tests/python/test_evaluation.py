"""`torch_neuronx.trace`."""

import collections
import io

import pytest
import torch
from torch import nn
from torch.testing import assert_close

import torch_neuronx

pytestmark = pytest.mark.filterwarnings("ignore:`torch.jit")


def reloaded(module):
    file = io.BytesIO()
    torch.jit.save(module, file)
    file.seek(0)
    return torch.jit.load(file)


@pytest.fixture(params=[lambda module: module, reloaded], ids=["traced", "loaded"])
def trace(request):
    return lambda *args, **options: request.param(torch_neuronx.trace(*args, **options))


def network():
    return nn.Sequential(nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.Flatten(), nn.Linear(8, 3))


@pytest.mark.parametrize("device", ["cpu", "neuron"])
def test_it_takes_and_returns_cpu_tensors(trace, device):
    model, x = network().eval(), torch.randn(2, 1, 4, 4, requires_grad=True)
    expected = model(x)
    traced = trace(model.to(device), torch.zeros(2, 1, 4, 4, device=device))
    assert_close(traced(x), expected)
    assert_close(traced(x.mT.contiguous().mT), expected)
    assert not traced(x).requires_grad
    assert model[0].weight.device.type == device


def test_other_inputs_are_refused(trace):
    traced = trace(lambda x, unused: x + 1, (torch.zeros(2, 4), [torch.zeros(1)]))
    for _ in range(3):  # TorchScript optimises a function after its first calls
        assert_close(traced(torch.ones(2, 4), [torch.ones(1)]), torch.full((2, 4), 2.0))
    for x, unused, message in [
        (torch.zeros(3, 4), 1, r"input0 has shape \[3, 4\], but was traced with \[2, 4\]"),
        (torch.zeros(2, 4), 2, r"input1\[0\] has shape \[2\]"),
        (torch.zeros(2, 4).long(), 1, "input0 has another dtype than torch.float32"),
        (torch.zeros(2, 4, device="neuron"), 1, "takes CPU tensors"),
    ]:
        with pytest.raises(RuntimeError, match=message):
            traced(x, [torch.zeros(unused)])


def test_nested_inputs_and_results(trace):
    def function(pair, named):
        difference = named["a"] - named["it's"]
        return collections.OrderedDict(sum=pair[0] + pair[1][0], rest=(difference, None)), [pair[0]]

    a, b, c, d = torch.randn(4, 3)
    zeros = torch.zeros(3)  # one example in four places
    traced = trace(function, ((zeros, [zeros]), {"a": zeros, "it's": zeros}))
    found = traced((a, [b]), {"it's": d, "a": c})
    assert_close(found, ({"sum": a + b, "rest": (c - d, None)}, [a]))
    assert (type(found), type(found[0]), type(found[1])) == (tuple, dict, list)


@pytest.mark.parametrize("in_closure", [False, True])
def test_weights_are_fixed_at_tracing(trace, in_closure):
    model, x = network().eval(), torch.randn(2, 1, 4, 4)
    expected = model(x)
    traced = trace((lambda x: model(x)) if in_closure else model, x)
    for tensor in model.state_dict().values():
        tensor.add_(1)
    assert_close(traced(x), expected)


def test_nothing_is_changed_by_tracing_or_by_a_call(trace):
    class Counter(nn.Module):
        def __init__(self):
            super().__init__()
            self.count = nn.Buffer(torch.zeros(2))

        def forward(self, x):
            return x.add_(self.count.add_(1))

    model, x = Counter(), torch.zeros(2)
    traced = trace(model, x)
    assert [traced(x).tolist() for _ in range(3)] == [[1, 1]] * 3
    assert model.count.tolist() == x.tolist() == [0, 0]


def test_a_branch_stays_as_the_example_took_it(trace):
    with pytest.warns(torch.jit.TracerWarning, match="stays as it was for the examples"):
        traced = trace(lambda x: x * 2 if x.sum() > 0 else x * 3, torch.ones(1))
    assert traced(-torch.ones(1)).item() == -2


@pytest.mark.parametrize(
    "read",
    [
        lambda x: x.tolist()[0],
        lambda x: float(x.numpy()[0]),
        lambda x: len(x[x > 0]),
        lambda x: len(x.nonzero()),
    ],
)
def test_any_other_read_of_values_warns_too(trace, read):
    with pytest.warns(torch.jit.TracerWarning, match="stays as it was for the examples"):
        trace(lambda x: x * read(x), torch.ones(2))


@pytest.mark.filterwarnings("error::torch.jit.TracerWarning")
def test_indexing_by_integers_does_not_warn(trace):
    traced = trace(lambda x, i: x[:, i][torch.tensor([0])], (torch.eye(2), torch.tensor([0])))
    assert traced(torch.eye(2), torch.tensor([1])).item() == 0


def test_a_transformer(trace):
    transformers = pytest.importorskip("transformers")
    config = transformers.BertConfig(
        vocab_size=50, hidden_size=16, num_hidden_layers=1, num_attention_heads=2
    )
    config.initializer_range = 0.5  # so that the mask matters
    model = transformers.BertForSequenceClassification(config).eval()
    tokens, mask = torch.randint(50, (2, 6)), torch.ones(2, 6, dtype=torch.int64)
    traced = trace(model, (torch.zeros_like(tokens), mask))
    mask[1, 3:] = 0
    assert_close(traced(tokens, mask), dict(model(tokens, mask)))


def test_options_of_the_compiler_have_no_effect(tmp_path):
    options = {"compiler_workdir": tmp_path / "work", "compiler_args": ["--auto-cast", "all"]}
    traced = torch_neuronx.trace(torch.exp, torch.zeros(1), inline_weights_to_neff=False, **options)
    assert torch.equal(traced(torch.ones(1)), torch.ones(1).exp())
    assert not list(tmp_path.iterdir())


def test_what_cannot_be_traced_is_named():
    x = torch.zeros(1)
    with pytest.raises(TypeError, match="input1 is of type int"):
        torch_neuronx.trace(torch.add, (x, 1))
    with pytest.raises(TypeError, match=r"result\[1\] is of type str"):
        torch_neuronx.trace(lambda x: (x, "text"), x)
    with pytest.raises(TypeError, match="returns no tensor"):
        torch_neuronx.trace(lambda x: None, x)
    with pytest.raises(NotImplementedError, match="input_output_aliases"):
        torch_neuronx.trace(torch.exp, x, input_output_aliases={x: 0})
