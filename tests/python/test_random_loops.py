"""The passes cost a random loop neither memory nor accuracy.

A mistake that is harmless once, such as keeping a batch for a little longer or adding a term
straight into a total, grows with every turn of a loop.
"""

import random

import pytest
import torch
import torch.nn.functional as F
from runtime_modes import block_bytes, program_of, run_captured, settings

ALL_BUT_THE_PLAN = (
    "dead,simplify,share,loss,scatter,widen,casts,fuse,split,recompute,epilogue,overwrite"
)
MIB = 2**20
ROWS, WIDTH, TURNS = 64, 4096, 12  # a batch takes 1 MiB


@pytest.fixture(autouse=True)
def _save_no_graphs(monkeypatch):
    monkeypatch.setenv("TORCH_NEURONX_NEFF_DISABLE_CACHE", "1")


def counting(count, bound, like):
    return torch.arange(count, device=like.device) % bound


# From a turn's input [ROWS, 8] and the weight [8, WIDTH] to a batch.
MAKERS = {
    "product": lambda x, w: x @ w,
    "activation": lambda x, w: (x @ w).relu(),
    "maps": lambda x, w: (x[:, :1] + w[0]).abs(),
    "softmax": lambda x, w: (x @ w).softmax(1),
    "lookup": lambda x, w: w[x.argmax(1)],
    "widened": lambda x, w: (x.bfloat16() @ w.bfloat16()).float(),
    "adapted": lambda x, w: x.bfloat16() @ w.bfloat16() + w[0],
    "turned": lambda x, w: torch.cat([-(y := x @ w)[:, 64:], y[:, :64]], 1),
}

# What a turn keeps of its batch.
KEEPERS = {
    "copy": lambda y: y[-2:].clone(),
    "columns": lambda y: y[:, ::64] * 2,
    "cast": lambda y: y[-2:].bfloat16(),
    "mask": lambda y: y > 0,
    "two slices": lambda y: y[:2] - y[2:4],
    "sums": lambda y: y.sum(0, keepdim=True) / y.amax(),
    "argmax": lambda y: y.argmax(1, keepdim=True),
    "scores": lambda y: y[-2:].log_softmax(1),
    "product": lambda y: y[:2, :8] @ y[:8],
    "table": lambda y: y.new_zeros(2, WIDTH).index_add_(0, counting(ROWS, 2, y), y),
    "all": lambda y: y,
}


def add_in_place(kept):
    total = torch.zeros_like(kept[0], dtype=torch.float32)
    for each in kept:
        total += each
    return total


# What becomes of that after the loop.
JOINERS = {
    "cat": torch.cat,
    "sum": lambda kept: sum(kept[::-1]),
    "in place": add_in_place,
    "two readers": lambda kept: sum(k * 2 for k in kept) + sum(k.cumsum(0) for k in kept),
    "likelihood": lambda kept: sum(F.nll_loss(k.float(), counting(len(k), 1, k)) for k in kept),
}


def run_keeping_loop(seed, keeper, joiner):
    choose = random.Random(f"{seed} {keeper} {joiner}")
    makers = choose.choices(list(MAKERS), k=choose.randint(1, 2))
    captured, grows = choose.random() < 0.3, choose.random() < 0.3 and joiner == "cat"

    def loop(x, w):
        kept = []
        for turn in range(TURNS):
            rows = x[: ROWS - 2 * (TURNS - turn)] if grows and keeper != "table" else x
            kept.append(KEEPERS[keeper](MAKERS[makers[turn % len(makers)]](rows + turn, w)))
        return [JOINERS[joiner](kept)]

    data = torch.Generator().manual_seed(seed)
    inputs = [torch.randint(-2, 3, s, generator=data).float() for s in ((ROWS, 8), (8, WIDTH))]
    run = (lambda *inputs: run_captured(loop, inputs)) if captured else loop
    (result,), program = program_of(run, *inputs)
    return result.cpu(), block_bytes(program), (makers, captured)


@pytest.mark.parametrize("keeper", KEEPERS)
@pytest.mark.parametrize(
    "seeds", [[0], pytest.param(range(1, 7), marks=pytest.mark.slow)], ids=["few", "many"]
)
def test_the_passes_do_not_raise_a_loops_peak_memory(keeper, seeds):
    cases = [(seed, keeper, joiner) for seed in seeds for joiner in JOINERS]
    with settings(GLIA_DISABLE_PASSES=ALL_BUT_THE_PLAN):
        plain = [run_keeping_loop(*case) for case in cases]
    for case, (want, plain_bytes, _) in zip(cases, plain, strict=True):
        got, found_bytes, choices = run_keeping_loop(*case)
        # The footprint's slack, and as much again for the gaps that a plan leaves.
        assert found_bytes <= plain_bytes * 9 / 8 + MIB / 2, (case, choices)
        torch.testing.assert_close(got, want, msg=lambda text, c=(case, choices): f"{c}: {text}")


# ---- Running sums ----

TERMS, GROUPS, COLUMNS = 256, 512, 64


def embedding_gradient(terms, groups):
    return torch.ops.aten.embedding_dense_backward(terms, groups, GROUPS, -1, False)


def zeros(terms):
    return terms.new_zeros(GROUPS, COLUMNS)


def membership(terms, groups):
    return (counting(GROUPS, GROUPS, terms)[:, None] == groups).to(terms.dtype)


# From terms [TERMS, COLUMNS] and their groups to a batch's sums, which broadcast to the total.
SUMS = {
    "index_add": lambda t, g: zeros(t).index_add_(0, g, t),
    "index_put": lambda t, g: zeros(t).index_put_((g,), t, accumulate=True),
    "scatter_add": lambda t, g: zeros(t).scatter_add_(0, g[:, None], t[:, :1]),
    "embedding": embedding_gradient,
    "product": lambda t, g: membership(t, g) @ t,
    "sum": lambda t, _: (t * 2).sum(0),
    "turned sum": lambda t, _: (t.t().contiguous() * 2).sum(1),
    "cumsum": lambda t, _: t.cumsum(0)[-1],
}

UPDATES = {
    "in place": lambda total, sums: total.add_(sums),
    "after": lambda total, sums: total + sums,
    "before": lambda total, sums: sums + total,
}


def run_summing_loop(seed, kind, device, dtype, turns):
    choose = random.Random(f"{seed} {kind}")
    update, captured = UPDATES[choose.choice(list(UPDATES))], choose.random() < 0.3
    data = torch.Generator().manual_seed(seed)
    terms = (torch.rand(TERMS, COLUMNS, generator=data) + 0.5).to(device, dtype)
    groups = torch.randint(0, choose.randint(1, 3), (TERMS,), generator=data).to(device)
    # As it is late in a long run: one term is under half of its last place, and a batch is not.
    total = torch.full((GROUPS, COLUMNS), 2.0**25, device=device, dtype=dtype)

    def ten_turns(total, terms, groups):
        total = total.clone()
        for turn in range(10):
            total = update(total, SUMS[kind](terms + turn / 32, groups))
        return [total]

    for _ in range(turns // 10):
        inputs = [total, terms, groups]
        (total,) = (
            run_captured(ten_turns, inputs) if captured and device != "cpu" else ten_turns(*inputs)
        )
    return total.cpu().double()


@pytest.mark.parametrize("kind", SUMS)
@pytest.mark.parametrize(
    ("seeds", "turns"),
    [(range(3), 100), pytest.param(range(3, 9), 300, marks=pytest.mark.slow)],
    ids=["few", "many"],
)
def test_a_running_sum_is_rounded_once_a_turn(kind, seeds, turns):
    for seed in seeds:
        exact = run_summing_loop(seed, kind, "cpu", torch.float64, turns)
        found = run_summing_loop(seed, kind, "neuron", torch.float32, turns)
        # Half of the total's last place for each addition, and the batches' own errors.
        bound = turns * 2.0 + TERMS * 2.0**-24 * (exact - 2.0**25)
        assert ((found - exact).abs() <= bound).all(), (seed, (found - exact).abs().max())
