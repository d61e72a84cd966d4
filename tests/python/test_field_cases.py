"""Faults that users reported against other young PyTorch devices. Each stands for a whole kind.

Each case asserts a closed form or a CPU reference; only its idea comes from the linked report.
"""

import copy
import math
import warnings

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, TensorDataset

DEVICE = "neuron"


def _rand(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


def _leaf(t, device):
    """A fresh leaf on `device`; never an alias of `t`, even on the CPU."""
    return t.detach().to(device, copy=True).requires_grad_()


def _close(got, want, tol=1e-5):
    torch.testing.assert_close(got.detach().cpu(), want.detach(), rtol=tol, atol=tol)


def _same(got, want):
    _close(got, want, tol=0)


def test_noncontiguous_optimizer_step():
    """A transposed parameter moves by -lr * sign(grad) on the first step.

    https://github.com/pytorch/pytorch/issues/118115
    https://github.com/pytorch/pytorch/issues/118117
    """
    start = _rand(3, 5)
    grad = _rand(5, 3, seed=1)
    grad += grad.sign()  # keep |grad| >= 1 so that eps is invisible
    for make in (
        lambda ps: torch.optim.Adam(ps, lr=0.125, foreach=False),
        lambda ps: torch.optim.Adam(ps, lr=0.125, foreach=True),
        lambda ps: torch.optim.AdamW(ps, lr=0.125, weight_decay=0.0, fused=True),
        lambda ps: torch.optim.Rprop(ps, lr=0.125),
    ):
        p = nn.Parameter(start.to(DEVICE, copy=True).t())
        assert not p.is_contiguous()
        (p * grad.to(DEVICE)).sum().backward()
        make([p]).step()
        _close(p, start.t() - 0.125 * grad.sign())


def test_inplace_update_invalidates_backward():
    """Changing a saved tensor in place makes backward raise, also via foreach.

    https://github.com/pytorch/pytorch/issues/53796
    """
    for mutate in (
        lambda t: t.mul_(2),
        lambda t: t.lgamma_(),
        lambda t: torch._foreach_mul_([t], 2),
        lambda t: torch._foreach_lgamma_([t]),
        lambda t: torch.optim.AdamW([t], fused=True).step(),
        lambda t: torch.optim.SGD([t], fused=True).step(),
    ):
        w = _leaf(torch.ones(4), DEVICE)
        w.grad = torch.ones_like(w)
        loss = (w * w).sum()
        with torch.no_grad():
            mutate(w)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()


def test_tied_weights_survive_to():
    """Tied weights stay one parameter across cpu -> device -> cpu -> device.

    https://github.com/pytorch/xla/issues/7042
    https://github.com/Lightning-AI/pytorch-lightning/issues/2705
    """
    ref = nn.Sequential(nn.Embedding(7, 4), nn.Linear(4, 7, bias=False))
    ref[0].weight = ref[1].weight = nn.Parameter(_rand(7, 4))
    net = copy.deepcopy(ref).to(DEVICE)
    ids = torch.tensor([1, 5, 5, 2])
    runs = [
        (m, torch.optim.SGD(m.parameters(), lr=0.1), d) for m, d in ((ref, "cpu"), (net, DEVICE))
    ]
    for _ in range(2):
        for m, opt, d in runs:
            F.cross_entropy(m(ids.to(d)), ids.flip(0).to(d)).backward()
            opt.step()
            opt.zero_grad()
        net.to("cpu").to(DEVICE)  # what the AWS tutorial's save_checkpoint does
        assert net[0].weight is net[1].weight
        assert len(list(net.parameters())) == 1
        _close(net[0].weight, ref[0].weight)


def test_checkpoint_replays_dropout():
    """Recompute draws the forward mask: with x = 1, d(sum y)/dx equals y.

    https://github.com/pytorch/pytorch/pull/194478
    https://github.com/pytorch/xla/pull/4690
    """

    def block(t):  # the product makes backward depend on the recomputed mask
        return t * F.dropout(torch.ones_like(t), 0.5)

    for reentrant in (False, True):
        torch.manual_seed(3)
        x = _leaf(torch.ones(256), DEVICE)
        y = checkpoint(block, x, use_reentrant=reentrant)
        torch.rand(9, device=DEVICE)  # the stream moves on before backward
        y.sum().backward()
        assert 64 < int((y == 0).sum()) < 192
        _same(x.grad, y.cpu())


def test_rng_seed_and_state():
    """Seeding repeats a stream, draws advance it, and a saved state resumes it.

    https://github.com/pytorch/pytorch/issues/84516
    https://github.com/pytorch/pytorch/issues/78009
    https://github.com/pytorch/pytorch/issues/130613
    """

    def two_masks():
        torch.manual_seed(11)
        return torch.stack([F.dropout(torch.ones(128, device=DEVICE), 0.5) for _ in range(2)]).cpu()

    first = two_masks()
    _same(two_masks(), first)
    assert not torch.equal(first[0], first[1])

    gen = torch.Generator(device=DEVICE).manual_seed(5)
    early = torch.randn(32, device=DEVICE, generator=gen).cpu()
    resumed = torch.Generator(device=DEVICE)
    resumed.set_state(gen.get_state())
    late = torch.randn(32, device=DEVICE, generator=gen).cpu()
    assert not torch.equal(early, late)
    _same(torch.randn(32, device=DEVICE, generator=resumed), late)


def test_views_with_storage_offset():
    """Operators read and write a view at its offset, not at the storage start.

    https://github.com/pytorch/pytorch/pull/91071
    https://github.com/pytorch/pytorch/pull/109557
    """
    ref = np.arange(24, dtype=np.float32)
    flat = torch.tensor(ref).to(DEVICE)
    a, b, ref_a, ref_b = flat[3:9], flat[13:19], ref[3:9], ref[13:19]
    _same(torch.stack([b, a], dim=-1), torch.tensor(np.stack([ref_b, ref_a], axis=-1)))
    _same(a.view(2, 3) @ b.view(3, 2), torch.tensor(ref_a.reshape(2, 3) @ ref_b.reshape(3, 2)))
    _same(b.to(torch.int32), torch.tensor(ref_b.astype(np.int32)))
    assert b.sum().item() == ref_b.sum()
    flat[19:23].mul_(-1)
    ref[19:23] *= -1
    _same(flat, torch.tensor(ref))


def test_non_blocking_copy_outlives_source():
    """A non-blocking upload is right even if the source is freed and reused.

    https://github.com/pytorch/pytorch/issues/189690
    https://github.com/pytorch/pytorch/issues/139550
    """
    uploads = []
    for i in range(32):
        uploads.append(torch.full((64,), float(i)).to(DEVICE, non_blocking=True))
        torch.full((64,), math.nan)  # likely to land in the block just freed
    _same(torch.stack(uploads), torch.arange(32.0)[:, None].expand(32, 64))
    host = torch.ones(64)
    uploaded = host.to(DEVICE, copy=True)
    host.zero_()  # on a CPU-backed device, a zero-copy upload would show here
    _same(uploaded, torch.ones(64))


def test_dataloader_fork_and_pin_memory():
    """Forked workers and pin_memory work once the device has run a backward.

    https://github.com/pytorch/pytorch/issues/130610
    https://github.com/karpathy/nanoGPT/pull/120
    """
    w = _leaf(torch.ones(3), DEVICE)
    (w @ torch.ones(3, 3, device=DEVICE)).sum().backward()  # start the threads
    w.grad = None
    rows = torch.arange(24.0).view(8, 3)
    loader = DataLoader(
        TensorDataset(rows),
        batch_size=2,
        num_workers=1,
        pin_memory=True,
        multiprocessing_context="fork",
        timeout=60,
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for _ in range(2):  # the second epoch forks again
            for (batch,) in loader:
                (batch.to(DEVICE, non_blocking=True) @ w).sum().backward()
    _same(w.grad, 2 * rows.sum(0))


def test_bf16_accumulates_in_fp32():
    """Adding 1024 bf16 ones gives 1024; a bf16 running sum sticks at 256.

    https://github.com/linkedin/Liger-Kernel/pull/950
    https://github.com/tenstorrent/tt-metal/pull/53386
    """
    n, bf16 = 1024, torch.bfloat16
    ones = torch.ones(n, 4, dtype=bf16, device=DEVICE)
    want = torch.full((4,), float(n), dtype=bf16)
    _same(ones.sum(0), want)
    _same(ones.mean(0), want / n)
    _same((ones.t() @ ones)[0], want)
    _same(ones.cumsum(0)[-1], want)
    weight, bias, gain = (_leaf(torch.ones(s, dtype=bf16), DEVICE) for s in ((4, 4), 4, 4))
    F.linear(ones, weight, bias).backward(ones)
    F.rms_norm(ones, (4,), gain, eps=1e-6).backward(ones)
    for grad in (weight.grad[0], bias.grad, gain.grad):
        _same(grad, want)


def test_attention_fully_masked_row():
    """A query that may attend to nothing gives zeros and finite gradients.

    https://github.com/pytorch/pytorch/issues/156707
    https://github.com/huggingface/transformers/pull/35647
    """
    keep = torch.ones(4, 4, dtype=torch.bool).tril()
    keep[:, 0] = False  # left padding: row 0 is now empty
    additive = torch.zeros(4, 4).masked_fill(~keep, -math.inf)
    qkv = [_rand(1, 2, 4, 8, seed=s) for s in range(3)]
    q, k, v = refs = [_leaf(t, "cpu") for t in qkv]
    live = (q[:, :, 1:] @ k.mT / math.sqrt(8) + additive[1:]).softmax(-1) @ v
    live.square().sum().backward()
    for mask in (keep, additive):
        ins = [_leaf(t, DEVICE) for t in qkv]
        out = F.scaled_dot_product_attention(*ins, attn_mask=mask.to(DEVICE))
        _close(out, F.pad(live, (0, 0, 1, 0)))
        (out.square().sum() + out[:, :, 0].sum()).backward()
        for got, want in zip(ins, refs, strict=True):
            _close(got.grad, want.grad, tol=1e-4)


def test_out_of_range_label_raises():
    """A bad label or token id is an error by the time the value is read.

    https://github.com/pytorch/xla/issues/4552
    https://github.com/pytorch/pytorch/issues/108148
    """
    table = torch.zeros(4, 4, device=DEVICE)
    for bad in (-1, 4):
        ids = torch.tensor([0, 1, bad, 2]).to(DEVICE)
        with pytest.raises(IndexError):
            F.cross_entropy(table, ids).item()
        with pytest.raises(IndexError):
            F.embedding(ids, table).cpu()


def test_bf16_embedding_grad():
    """A token seen 1024 times gets gradient 1024. Stock CPU gives 256.

    https://github.com/tenstorrent/tt-metal/pull/53386
    """
    table = _leaf(torch.ones(2, 4, dtype=torch.bfloat16), DEVICE)
    F.embedding(torch.zeros(1024, dtype=torch.long).to(DEVICE), table).sum().backward()
    _same(table.grad[0], torch.full((4,), 1024.0, dtype=torch.bfloat16))


@pytest.mark.parametrize("kind", ["AdamW", "Adam", "SGD", "Adagrad"])
def test_fused_optimizer_with_mixed_layouts(kind):
    """A fused step is right when an assigned .grad has other strides than its parameter.

    Same class of error as https://github.com/pytorch/pytorch/issues/118115
    """
    moved = []
    for device, fused in ((DEVICE, True), ("cpu", False)):
        p = nn.Parameter(torch.zeros(3, 5, device=device).t())
        p.grad = _rand(5, 3).to(device)
        getattr(torch.optim, kind)([p], lr=0.125, fused=fused).step()
        moved.append(p)
    _close(*moved)
