"""AWS's flash kernels, against attention in float64. test_flash_kernels.py runs these."""

import pytest
import torch
import torch_xla
import torch_xla.debug.metrics as met
from torch.testing import assert_close

import neuronxcc.nki.language as nl
from neuronxcc.nki.kernels import flash_attn_bwd, flash_fwd
from neuronxcc.nki.kernels.attention import FlashConfig

LENGTH = 512
SHORT = FlashConfig(seq_tile_size=LENGTH)


def operands(heads=2, key_heads=2, queries=LENGTH, keys=LENGTH, dtype=torch.float32):
    """q, k, v and the output's gradient, each [batch, heads, length, depth]."""
    generator = torch.Generator().manual_seed(0)
    sizes = [(heads, queries), (key_heads, keys), (key_heads, keys), (heads, queries)]
    return [torch.randn(2, *size, 24, generator=generator).to(dtype) for size in sizes]


def seed_of(number):
    return torch.tensor([number], dtype=torch.int32).to("xla")


def reference(q, k, v, dy, causal=True, scale=None, bias=0, kept=1):
    """The output, the log-sum-exps, and the three gradients."""
    q, k, v = (each.double().requires_grad_() for each in (q, k, v))
    keys, values = (each.repeat_interleave(q.shape[1] // k.shape[1], 1) for each in (k, v))
    scores = q @ keys.mT * (scale or q.shape[3] ** -0.5) + bias
    if causal:
        scores = scores.masked_fill(torch.ones_like(scores).triu(1).bool(), -torch.inf)
    out = (scores.softmax(-1) * kept) @ values
    return out, scores.logsumexp(-1), *torch.autograd.grad(out, (q, k, v), dy.double())


def kernels(q, k, v, dy, causal=True, scale=None, bias=None, seed=None, p=0.0, config=SHORT):
    """The same, still on the device."""
    given = v.to("xla")
    q, k, v, dy = (each.mT.contiguous().to("xla") for each in (q, k, v, dy))
    bias = None if bias is None else bias.to("xla")
    options = {"use_causal_mask": causal, "softmax_scale": scale, "dropout_p": p}
    grid = k.shape[:2]
    given = v if config.should_transpose_v else given
    out, lse = flash_fwd[grid](q, k, given, seed, bias, config=config, **options)
    gradients = flash_attn_bwd[grid](q, k, v, out.mT, dy, lse, seed, bias, **options)
    assert lse.shape == (*q.shape[:2], 128, q.shape[3] // 128)
    return out, lse.mT.flatten(2), *(gradient.mT for gradient in gradients)


def assert_all_close(found, expected, **tolerances):
    for one, other in zip(found, expected, strict=True):
        assert_close(one.cpu(), other.detach().to(one.dtype), **tolerances)


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(
    ("sizes", "scale"),
    [({}, None), ({"heads": 6}, 0.1), ({"key_heads": 1, "queries": 256, "keys": 1024}, None)],
    ids=["plain", "grouped", "more keys"],
)
def test_values_and_gradients(transposed, causal, sizes, scale):
    given = operands(**sizes)
    config = FlashConfig(seq_tile_size=LENGTH, should_transpose_v=transposed)
    assert_all_close(
        kernels(*given, causal, scale, config=config), reference(*given, causal, scale)
    )


def test_a_bias_adds_to_the_causal_mask():
    given, bias = operands(), torch.randn(1, 1, LENGTH, LENGTH)
    assert_all_close(kernels(*given, bias=bias), reference(*given, bias=bias))


def test_bfloat16():
    given = operands(dtype=torch.bfloat16)
    found = kernels(*given)
    assert [each.dtype.itemsize for each in found] == [2, 4, 2, 2, 2]
    # Backward reads the rounded output, so a gradient near 0 is off by a rounding of a larger term.
    assert_all_close(found, reference(*given), rtol=2**-7, atol=2**-6)
    config = FlashConfig(seq_tile_size=LENGTH, lse_dtype="bfloat16")
    assert torch.equal(kernels(*given, config=config)[1].cpu(), found[1].cpu().bfloat16())


def dropout_mask(seed, p):
    """With equal scores, values that are rows of the identity show which weights were kept."""
    zeros = torch.zeros(2, 2, 128, LENGTH, device="xla")
    options = {"use_causal_mask": False, "dropout_p": p, "config": SHORT}
    parts = [
        flash_fwd[2, 2](zeros, zeros, part.repeat(2, 2, 1, 1).to("xla"), seed, **options)[0]
        for part in torch.eye(LENGTH).split(128, 1)
    ]
    return torch.cat(parts, -1).cpu() > 0


@pytest.mark.parametrize("causal", [False, True])
def test_backward_draws_the_mask_of_forward_again(causal):
    given, kept = operands(), dropout_mask(seed_of(-7), 0.25)
    found = kernels(*given, causal, seed=seed_of(-7), p=0.25)
    assert_all_close(found, reference(*given, causal, kept=kept.double() / 0.75))


def test_the_mask_follows_from_the_seed_alone():
    state = torch_xla.core.xla_model.get_rng_state()
    kept = dropout_mask(seed_of(1), 0.25)
    assert torch_xla.core.xla_model.get_rng_state() == state
    assert kept.float().mean().item() == pytest.approx(0.75, abs=0.005)
    torch_xla.manual_seed(5)
    assert torch.equal(kept, dropout_mask(seed_of(0) + 1, 0.25))
    independent = pytest.approx(0.75**2 + 0.25**2, abs=0.005)
    for one, other in [(kept, dropout_mask(seed_of(2), 0.25)), kept, kept.unbind(1)]:
        assert (one == other).float().mean().item() == independent


def test_a_step_is_one_graph_whatever_its_seed():
    def step(seed):
        before = [(met.metric_data(name) or [0])[0] for name in ("CompileTime", "ExecuteTime")]
        held = kernels(*operands(heads=4), seed=seed_of(seed) * 3, p=0.5)
        torch_xla.sync()
        after = [met.metric_data(name)[0] for name in ("CompileTime", "ExecuteTime")]
        return [new - old for new, old in zip(after, before, strict=True)], held

    torch_xla.sync()
    assert [step(seed)[0] for seed in (1, 2, 3)] == [[1, 1], [0, 1], [0, 1]]


def test_inference_on_two_cores_returns_only_the_output():
    q, k, v, dy = operands()
    config = FlashConfig(seq_tile_size=LENGTH, training=False)
    given = [each.to("xla") for each in (q.mT, k.mT, v)]
    out = flash_fwd[2, nl.nc(2) * 1](*given, None, config=config)
    assert_all_close([out], reference(q, k, v, dy)[:1])


def test_in_a_compiled_function():
    q, k, v, dy = operands()

    @torch.compile(backend="openxla")
    def attend(q, k, v):
        return flash_fwd[2, 2](q.mT * 2, k.mT, v, None, config=SHORT)[0] + 1

    out = attend(*(each.to("xla") for each in (q, k, v)))
    assert_all_close([out], [reference(q * 2, k, v, dy)[0] + 1])


def test_autograd_does_not_silently_skip_the_kernel():
    q = torch.ones(1, 1, 8, LENGTH, device="xla", requires_grad=True)
    out, _ = flash_fwd[1, 1](q, q, q.mT, None, config=SHORT)
    with pytest.raises(RuntimeError, match="derivative for glia::flash_attention"):
        out.sum().backward()


def empty(*shape, dtype=torch.float32):
    return torch.empty(shape, dtype=dtype, device="xla")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"config": None}, "length of k must be a multiple of 2048, not 512"),
        ({"config": FlashConfig(seq_tile_size=256)}, "seq_tile_size must be 512 or more"),
        ({"config": FlashConfig(LENGTH, should_transpose_v=True)}, "v must have shape"),
        ({"config": FlashConfig(LENGTH, lse_dtype="half")}, "lse_dtype must be one of"),
        ({"config": FlashConfig(LENGTH, training=False), "seed": seed_of(1)}, "only training"),
        ({"q": empty(1, 4, 8, 100)}, "length of q must be a multiple of 128"),
        ({"q": empty(1, 3, 8, LENGTH)}, "3 query heads do not divide into 2 groups"),
        ({"q": empty(1, 4, 9, LENGTH)}, "k must have shape"),
        ({"q": empty(4, 8, LENGTH)}, "q must have 4 sizes"),
        ({"k": empty(1, 0, 8, LENGTH)}, "k must have 4 sizes above 0"),
        ({"q": empty(1, 4, 8, LENGTH, dtype=torch.float64)}, "q must be one of"),
        (
            {"q": empty(1, 2, 129, 512), "k": empty(1, 2, 129, 512), "v": empty(1, 2, 512, 129)},
            "at most 128 deep, not 129",
        ),
        ({"grid": (1, 4)}, r"grid must be the batch and the key heads, \[1, 2\], not \[1, 4\]"),
        ({"grid": 2}, "launch grid"),
        ({"logit_bias": empty(1, 4, LENGTH, LENGTH)}, "logit_bias must have shape"),
        ({"dropout_p": 0.1}, "dropout needs a seed"),
        ({"dropout_p": 1.0, "seed": seed_of(1)}, "below 1"),
        ({"seed": empty(2, dtype=torch.int32)}, "seed must have shape"),
    ],
)
def test_forward_refuses(change, message):
    given = {"q": empty(1, 4, 8, LENGTH), "k": empty(1, 2, 8, LENGTH), "v": empty(1, 2, LENGTH, 8)}
    given |= {"seed": None, "config": SHORT, "grid": (1, 2)} | change
    with pytest.raises(AssertionError, match=message):
        flash_fwd[given.pop("grid")](**given)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"dy_ref": empty(1, 2, 8, LENGTH, dtype=torch.bfloat16)}, "dy is torch.bfloat16"),
        ({"o_ref": empty(1, 2, LENGTH, 8)}, "o must have shape"),
        ({"v_ref": empty(1, 2, LENGTH, 8)}, "v must have shape"),
        ({"lse_ref": empty(1, 2, 4, 128)}, "lse must have shape"),
        (dict.fromkeys(["k_ref", "v_ref"], empty(1, 2, 8, 640)), "multiple of 512, not 640"),
    ],
)
def test_backward_refuses(change, message):
    given = dict.fromkeys(["q_ref", "k_ref", "v_ref", "o_ref", "dy_ref"], empty(1, 2, 8, LENGTH))
    given |= {"lse_ref": empty(1, 2, 128, 4), "seed_ref": None} | change
    with pytest.raises(AssertionError, match=message):
        flash_attn_bwd[1, 2](**given)


def test_cpu_tensors_are_refused():
    with pytest.raises(TypeError, match="q must be an xla or neuron tensor, not one on cpu"):
        flash_fwd[2, 2](*operands()[:3], None)


@pytest.mark.parametrize("transposed", [False, True])
def test_through_nxd(transposed):
    attend = pytest.importorskip("neuronx_distributed.kernels.flash_attn").nki_flash_attn_func
    *given, dy = operands(queries=2048, keys=2048)
    leaves = [each.to("xla").requires_grad_() for each in given]
    arranged = [each.mT if transposed else each for each in leaves]
    out = attend(*arranged, transpose_nki_inputs=transposed)
    expected, _, *gradients = reference(*given, dy)
    assert_all_close([out, *torch.autograd.grad(out, leaves, dy.to("xla"))], [expected, *gradients])

    first, second = (
        attend(*arranged, dropout_p=0.5, transpose_nki_inputs=transposed) for _ in "12"
    )
    assert not torch.equal(first, second)
    # The output is linear in v, so this holds only if backward has the mask of forward.
    (gradient,) = torch.autograd.grad(first, leaves[2], dy.to("xla"))
    products = gradient.cpu().double() * given[2], first.detach().cpu().double() * dy
    assert_close(products[0].sum(), products[1].sum(), rtol=1e-4, atol=0)
