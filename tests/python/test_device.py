"""The device's tensors: copies, views, storages, saving, and the modules that need its help."""

import copy
import io
import pickle

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.autograd import forward_ad
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.testing import assert_close

import glia

DEVICE = torch.device("neuron:0")


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def assert_same(got, want):
    assert got.device.type == "neuron"
    assert_close(got.cpu(), want, rtol=0, atol=0)


@pytest.mark.parametrize(
    "dtype",
    [torch.bool, torch.uint8, torch.int64, torch.bfloat16, torch.float64, torch.complex64],
)
def test_round_trip_keeps_values_and_strides(dtype):
    host = torch.randint(0, 2, (2, 3, 4)).to(dtype).permute(2, 0, 1)
    moved = host.to("neuron")
    assert (moved.device, moved.stride()) == (DEVICE, host.stride())
    assert_same(moved, host)
    assert_same(moved.clone(), host)
    assert moved[1, 1, 1].item() == host[1, 1, 1].item()
    assert moved.tolist() == host.tolist()


def test_tensors_print_with_their_device():
    assert repr(torch.tensor([1.5, 2], device="neuron")) == (
        "tensor([1.5000, 2.0000], device='neuron:0')"
    )


def test_copies_broadcast_cast_and_spare_the_rest():
    def fill(target):
        target[1].copy_(torch.arange(4))
        target[:, ::3].copy_(torch.tensor([[0.5], [1.5], [2.5]]))
        target[2, 1] = 7
        target.as_strided((2,), (1,), 1).copy_(torch.tensor(9.0))
        return target

    assert_same(fill(torch.ones(3, 4, device="neuron")), fill(torch.ones(3, 4)))


def test_upload_waits_for_queued_readers():
    target = torch.ones(4, device="neuron")
    doubled = target * 2
    target.copy_(torch.zeros(4))
    assert_same(doubled, torch.full((4,), 2.0))
    assert_same(target, torch.zeros(4))


def test_refused_upload_leaves_the_contents():
    target = torch.ones(4, device="neuron") + 1
    with pytest.raises(RuntimeError, match="size"):
        target.copy_(torch.zeros(5))
    assert_same(target, torch.full((4,), 2.0))


def test_copies_between_devices():
    host = torch.randn(5)
    for original in (host, host * 1j):
        second = original.to("neuron:0").to("neuron:1")
        assert second.device == (second + 1).device == torch.device("neuron:1")
        assert_same(second, original)


def test_conjugated_and_negated_views():
    host = torch.randn(3, 3, dtype=torch.complex64)
    moved = host.to("neuron")
    assert_same(moved.conj().clone(), host.conj().resolve_conj())
    assert_same(moved.conj().imag + 0, -host.imag)
    assert_same(host.conj().to("neuron"), host.conj().resolve_conj())
    assert_close((moved.mH @ moved).cpu(), host.mH @ host)
    assert moved.conj()[0, 1].item() == host[0, 1].conj().item()


def test_more_dimensions_than_a_view_holds():
    host = torch.randn([2] * 10)
    assert_same(host.to("neuron").transpose(0, 9).contiguous() * 2, host.transpose(0, 9) * 2)


def test_resize_keeps_contents_and_views():
    tensor = torch.arange(4.0, device="neuron")
    view = tensor[2:]
    tensor.resize_(2, 500)
    assert_same(tensor[0, :4], torch.arange(4.0))
    view.fill_(9)
    assert_same(tensor[0, :4], torch.tensor([0.0, 1, 9, 9]))


def test_set_shares_and_grows_a_storage():
    owner = torch.arange(6.0, device="neuron")
    other = torch.empty(0, device="neuron").set_(owner.untyped_storage(), 1, (2, 2), (1, 2))
    assert_same(other, torch.tensor([[1.0, 3], [2, 4]]))
    other.set_(owner.untyped_storage(), 4, (8,))
    assert owner.untyped_storage().nbytes() == 48
    assert_same(other[:2], torch.tensor([4.0, 5]))
    assert other.set_(owner).is_set_to(owner)
    assert other.set_().shape == (0,)


def test_storage_can_be_freed_and_restored():
    tensor = torch.ones(8, device="neuron")
    tensor.untyped_storage().resize_(0)
    for use in (lambda: tensor + 1, tensor.cpu, lambda: tensor.copy_(torch.ones(8))):
        with pytest.raises(RuntimeError, match="storage"):
            use()
    tensor.untyped_storage().resize_(32)
    assert_same(tensor.fill_(3), torch.full((8,), 3.0))


def test_storage_slices_clones_and_byteswap():
    tensor = torch.tensor([1, 2, 3], dtype=torch.int16, device="neuron")
    storage = tensor.untyped_storage()
    assert storage[2:4].tolist() == [2, 0]
    storage[4:6].fill_(1)
    assert storage.clone().tolist() == [1, 0, 2, 0, 1, 1]
    storage.byteswap(torch.int16)
    assert tensor.tolist() == [256, 512, 257]


def _save_and_load(value, **options):
    file = io.BytesIO()
    torch.save(value, file, **options)
    file.seek(0)
    return torch.load(file)


@pytest.mark.parametrize(
    "duplicate",
    [
        copy.deepcopy,
        _save_and_load,
        lambda value: _save_and_load(value, _use_new_zipfile_serialization=False),
    ],
)
def test_duplicates_keep_device_and_sharing(duplicate):
    base = torch.arange(6.0, device="neuron:1") + 1
    whole, part = duplicate([base, base[2:4]])
    assert whole.device == base.device
    part.zero_()
    assert_same(whole, torch.tensor([1.0, 2, 0, 0, 5, 6]))
    assert_same(base, torch.arange(6.0) + 1)


def test_pickle_and_map_location(tmp_path):
    assert_same(pickle.loads(pickle.dumps(torch.ones(2, device="neuron"))), torch.ones(2))
    torch.save(torch.ones(2), tmp_path / "ones.pt")
    assert_same(torch.load(tmp_path / "ones.pt", map_location="neuron", mmap=True), torch.ones(2))


def test_torchscript_still_knows_save(tmp_path):
    def keep(x: torch.Tensor, path: str):
        torch.save(x, path)

    torch.jit.script(keep)(torch.ones(2), str(tmp_path / "ones.pt"))
    assert torch.load(tmp_path / "ones.pt").tolist() == [1, 1]


def test_pinned_memory():
    pinned = torch.arange(8.0).pin_memory()
    assert pinned.is_pinned()
    assert pinned[3:].is_pinned()
    assert not torch.arange(8.0).is_pinned()
    assert_same(pinned.to("neuron", non_blocking=True), torch.arange(8.0))
    torch.accelerator.empty_host_cache()
    assert pinned.is_pinned()


def test_delegated_calls_are_counted_by_name():
    matrix = torch.eye(3, device="neuron")
    glia.reset_counters()
    for _ in range(2):
        torch.special.bessel_j0(matrix)
    with pytest.raises(RuntimeError):
        torch.histc(matrix, bins=-1)
    assert glia.delegated_ops() == {"aten::special_bessel_j0": 2}
    glia.reset_counters()
    assert glia.delegated_ops() == {}


def test_delegated_operator_resizes_and_returns_its_output():
    host = torch.randn(7)
    values = torch.empty(0, device="neuron")
    places = torch.empty(0, dtype=torch.long, device="neuron")
    result = torch.cummax(host.to("neuron"), 0, out=(values, places))
    assert result.values is values
    assert_same(values, host.cummax(0).values)
    found = torch.empty(0, dtype=torch.long, device="neuron")
    assert_same(torch.nonzero(host.to("neuron") > 0, out=found), torch.nonzero(host > 0))


def test_delegated_write_waits_for_queued_readers():
    host = torch.rand(4) + 1
    tensor = host.to("neuron")
    before = tensor + 0
    tensor.lgamma_()
    assert_same(before, host)
    assert_close(tensor.cpu(), host.lgamma())

    norm = nn.BatchNorm1d(4).to("neuron")
    before = norm.running_mean + 0
    norm(torch.randn(8, 4, device="neuron") + 5)
    assert_same(before, torch.zeros(4))


def test_custom_operator_with_only_a_cpu_kernel():
    kept = torch.ones(2)
    with torch.library._scoped_library("glia_test", "FRAGMENT") as library:
        library.define("kept(Tensor x) -> Tensor")
        library.impl("kept", lambda x: kept, "CPU")
        result = torch.ops.glia_test.kept(torch.ones(2, device="neuron"))
    assert_same(result.add_(1), torch.full((2,), 2.0))
    assert kept.tolist() == [1, 1]


@pytest.mark.parametrize(
    "call",
    [
        lambda x: x.to_sparse(),
        lambda x: x.cpu().to_sparse().to("neuron"),
        lambda x: F.embedding(x.long(), x.requires_grad_(), sparse=True).sum().backward(),
        lambda x: torch.empty(2, dtype=torch.qint8, device="neuron"),
        lambda x: torch.nested.as_nested_tensor([x[0], x[1, 1:]]) + 1,
    ],
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_tensors_that_are_not_dense_are_refused(call):
    with pytest.raises(NotImplementedError, match="holds only dense tensors"):
        call(torch.eye(2, device="neuron"))


@pytest.mark.parametrize(
    "call",
    [
        lambda x: torch.choose_qparams_optimized(x, 60, 2, 0.1, 4)[0],
        lambda x: torch._saturate_weight_to_fp16(x.view(2, 30) * 1e5),
        lambda x: torch._sobol_engine_initialize_state_(x.view(2, 30).long() * 0, 2),
    ],
)
def test_composite_kernels_that_read_memory_are_delegated(call):
    host = torch.randn(60)
    assert_same(call(host.to("neuron")), call(host))


@pytest.mark.parametrize("device", ["cpu", "neuron"])
def test_data_parallel_runs_its_module_whole(device):
    layer, inputs = nn.Linear(2, 3, device=device), torch.randn(8, 2, device=device)
    assert torch.equal(nn.DataParallel(layer)(inputs), layer(inputs))


@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (lambda: nn.Conv2d(2, 3, 3, padding=1), (2, 2, 5, 5)),
        (lambda: nn.ConvTranspose1d(2, 3, 3), (2, 2, 5)),
        (lambda: nn.LSTM(3, 4, num_layers=2, bidirectional=True), (5, 2, 3)),
        (lambda: nn.GRU(3, 4), (5, 2, 3)),
        (lambda: nn.GRU(3, 4, bias=False), (5, 2, 3)),
        (lambda: nn.RMSNorm(6), (4, 6)),
    ],
)
def test_layers_match_the_cpu(make, shape):
    def run(layer, inputs):
        output = layer(inputs)
        output = output[0] if isinstance(output, tuple) else output
        gradients = torch.autograd.grad(output.sin().sum(), list(layer.parameters()))
        with torch.inference_mode():
            again = layer(inputs)
        return output, gradients, again

    layer, inputs = make(), torch.randn(shape)
    got = run(copy.deepcopy(layer).to("neuron"), inputs.to("neuron"))
    assert_close(got, run(layer, inputs), check_device=False, rtol=1e-4, atol=1e-5)


def test_transformer_encoder_evaluates_a_padded_batch():
    encoder = nn.TransformerEncoder(
        nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), 1
    ).eval()
    batch, padding = torch.randn(2, 3, 8), torch.tensor([[False] * 3, [False, False, True]])
    want = encoder(batch, src_key_padding_mask=padding)
    with torch.no_grad():
        got = encoder.to("neuron")(batch.to("neuron"), src_key_padding_mask=padding.to("neuron"))
    assert_close(got.cpu()[~padding], want[~padding])


def _attention_inputs(q=(2, 4, 5, 8), kv=(2, 4, 6, 8), dtype=torch.float32):
    return [torch.randn(shape, dtype=dtype) for shape in (q, kv, kv)]


@pytest.mark.parametrize(
    ("shapes", "options", "fused"),
    [
        ({}, {}, True),
        ({}, {"is_causal": True}, True),
        ({}, {"attn_mask": torch.arange(6.0)[None]}, True),
        ({"kv": (2, 2, 6, 8)}, {"enable_gqa": True}, True),
        ({"kv": (1, 4, 6, 8)}, {}, False),
        ({"kv": (2, 1, 6, 8)}, {}, False),
        ({"q": (4, 5, 8), "kv": (4, 6, 8)}, {}, False),
        ({"q": (2, 4, 0, 8)}, {}, False),
        ({"dtype": torch.float64}, {}, False),
        ({}, {"dropout_p": 1.0}, False),
        ({}, {"attn_mask": torch.ones(5, 6, requires_grad=True)}, False),
    ],
)
def test_attention_is_fused_where_it_can_be(shapes, options, fused):
    host = _attention_inputs(**shapes)
    inputs = [tensor.to("neuron") for tensor in host]
    moved = {k: v.to("neuron") if torch.is_tensor(v) else v for k, v in options.items()}
    choice = SDPBackend(torch._fused_sdp_choice(*inputs, **moved))
    assert choice == (SDPBackend.OVERRIDEABLE if fused else SDPBackend.MATH)
    got = F.scaled_dot_product_attention(*inputs, **moved)
    assert_close(got.cpu(), F.scaled_dot_product_attention(*host, **options))


def test_attention_formula_can_be_asked_for():
    inputs = [tensor.to("neuron") for tensor in _attention_inputs()]
    with sdpa_kernel(SDPBackend.MATH):
        assert SDPBackend(torch._fused_sdp_choice(*inputs)) == SDPBackend.MATH


def _forward_derivative(function, x):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(function(forward_ad.make_dual(x, x.cos()))).tangent


@pytest.mark.parametrize(
    "transform",
    [
        lambda f, x: torch.vmap(f)(x),
        lambda f, x: torch.vmap(torch.func.grad(lambda one: f(one).sin().sum()))(x),
        lambda f, x: torch.func.jacrev(f)(x[0]),
        lambda f, x: _forward_derivative(f, x[0]),
    ],
)
def test_attention_under_function_transforms(transform):
    def attend(x):
        return F.scaled_dot_product_attention(x, x, x, is_causal=True)

    host = torch.randn(2, 1, 2, 3, 4)
    got = transform(attend, host.to("neuron"))
    with sdpa_kernel(SDPBackend.MATH):
        assert_close(got.cpu(), transform(attend, host))


def test_autocast_follows_the_lists_of_cuda():
    matrix = torch.rand(4, 4, device="neuron")
    with torch.autocast("neuron", dtype=torch.bfloat16):
        product = matrix @ matrix
        assert product.dtype == product.relu().dtype == torch.bfloat16
        assert product.softmax(0).dtype == product.exp().dtype == torch.float32
        assert torch.addcmul(product, matrix, matrix).dtype == torch.float32
        assert (matrix.cpu() @ matrix.cpu()).dtype == torch.float32
        with pytest.raises(RuntimeError, match="unsafe to autocast"):
            F.binary_cross_entropy(matrix, matrix)


def test_autocast_promotes_by_the_required_tensors_alone():
    x, weight = (torch.ones(shape, device="neuron") for shape in [(1, 3), (2, 3, 3)])
    bias, low = torch.ones(2, device="neuron"), x.bfloat16()
    with torch.autocast("neuron", dtype=torch.bfloat16):
        assert F.bilinear(low, low, weight.bfloat16(), bias).dtype == torch.bfloat16
        assert F.bilinear(low, low, weight, bias.bfloat16()).dtype == torch.float32


@pytest.mark.parametrize("fused", [False, True])
def test_grad_scaler_skips_an_overflowing_step(fused):
    weight = nn.Parameter(torch.ones(2, device="neuron"))
    optimizer = torch.optim.AdamW([weight], lr=0.5, weight_decay=0, fused=fused)
    scaler = torch.amp.GradScaler("neuron", init_scale=4.0)
    for factor, want in ((float("inf"), 1.0), (3.0, 0.5)):
        optimizer.zero_grad()
        scaler.scale((weight * factor).sum()).backward()
        scaler.step(optimizer)
        scaler.update()
        assert_close(weight.cpu(), torch.full((2,), want))
    assert scaler.get_scale() == 2.0


def test_forward_mode_differentiation():
    point, weight = torch.randn(2, 3).to("neuron")
    _, slope = torch.func.jvp(lambda x: x * weight, (point,), (torch.ones_like(point),))
    assert_same(slope, weight.cpu())


def test_composite_kernels_that_know_only_pytorchs_devices_are_delegated():
    assert torch.equal(torch.kaiser_window(9, device="neuron").cpu(), torch.kaiser_window(9))
    out = (torch.empty(0, device="neuron"), torch.empty(0, dtype=torch.int64, device="neuron"))
    assert torch.mode(torch.tensor([1.0, 2, 2]).to("neuron"), out=out).values.item() == 2
