"""Random programs give the same values queued, blocking, without passes, and on the CPU.

Values are small whole numbers and halves, so every order of summation is exact and results must be
equal. A seed fixes a program's structure. Its variants change only the constants, which inputs are
aliases, and which results are still alive at a read: what a cached program must not mistake. Some
stretches are captured as `torch.compile` captures them, and so go through the passes twice.
"""

import math
import random

import pytest
import torch
import torch.nn.functional as F
from runtime_modes import run_captured, settings

SHAPES = [(6, 4), (4, 6), (24,), (2, 3, 4), (4,), (6, 1), (), (4, 4), (3, 200), (150, 128)]
DTYPES = [torch.float32] * 4 + [torch.bfloat16, torch.int64, torch.float64, torch.int32]
LIMIT = 30


@pytest.fixture(autouse=True)
def _save_no_graphs(monkeypatch):
    monkeypatch.setenv("TORCH_NEURONX_NEFF_DISABLE_CACHE", "1")


class Program:
    def __init__(self, seed, variant, device, draws):
        self.structure = random.Random(seed)
        self.constants, self.aliasing, self.liveness = (
            random.Random(f"{seed} {name} {variant if variant % 4 == turn else 0}")
            for turn, name in enumerate(("constants", "aliasing", "liveness"), start=1)
        )
        self.data = torch.Generator().manual_seed(seed + variant)
        self.device, self.draws = device, draws
        self.pool, self.bystanders, self.reads = [], [], []
        self.nested = False
        torch.manual_seed(seed)

    def constant(self):
        return self.constants.choice([-2, -1, 1, 1, 2, 2, 3])

    def pick(self):
        recent = self.structure.random() < 0.6
        return self.structure.choice(self.pool[-2:] if recent else self.pool)

    def fresh(self, shape, dtype):
        if self.nested:  # a capture cannot upload
            return (
                (torch.arange(math.prod(shape), device=self.device) % 7 - 3).view(shape).to(dtype)
            )
        return torch.randint(-4, 5, shape, generator=self.data).to(dtype).to(self.device)

    def partner(self, x):
        """A tensor that broadcasts to x, if possible one that the program already has."""
        fitting = [
            y
            for y in self.pool
            if y.dim() <= x.dim()
            and all(n in (1, m) for n, m in zip(y.shape[::-1], x.shape[::-1], strict=False))
        ]
        if fitting and self.structure.random() < 0.85:
            return self.structure.choice(fitting)
        shape = [n if self.structure.random() < 0.7 else 1 for n in x.shape]
        return self.fresh(shape, x.dtype)

    def upload(self):
        shape, dtype = self.structure.choice(SHAPES), self.structure.choice(DTYPES)
        first, second = self.fresh(shape, dtype), self.fresh(shape, dtype)
        self.pool.append(first)
        return first if self.aliasing.random() < 0.3 else second

    def view(self):
        x = self.pick()
        if x.dim() == 0:
            return x[None]
        d = self.structure.randrange(x.dim())
        start = self.structure.randrange(x.shape[d])
        kind = self.structure.randrange(6)
        if kind == 0:
            return x.transpose(0, d)
        if kind == 1:
            return x.narrow(d, start, self.structure.randint(1, x.shape[d] - start))
        if kind == 2:
            return x[(slice(None),) * d + (slice(start % 2, None, 2),)]
        if kind == 3:
            return x.select(d, start)
        return x.reshape((2, -1) if kind == 4 and x.numel() % 2 == 0 else -1)

    def pointwise(self):
        x, c = self.pick(), self.constant()
        y = self.partner(x)
        return self.structure.choice(
            [
                lambda: x + c,
                lambda: (x * c).clamp(-LIMIT, LIMIT),
                lambda: (x * y).clamp(-LIMIT, LIMIT),
                lambda: torch.add(x, y, alpha=c).clamp(-LIMIT, LIMIT),
                lambda: torch.where(x > y, x, -y),
                lambda: (x + c).abs() - (x + self.constant()),
                lambda: x.relu().to(self.structure.choice(DTYPES)),
                lambda: x.clone(),
                lambda: torch.full_like(x, c),
                lambda: torch.stack([x, -x], self.structure.randint(0, x.dim()))[..., :300],
            ][: 10 if x.dim() < 4 and x.numel() < 20000 else 9]
        )()

    def write(self):
        x, c = self.pick(), self.constant()
        y = self.partner(x)
        if x.dim() and x.shape[0] > 1 and self.structure.random() < 0.3:
            x, y = self.structure.choice([(x[1:], x[:-1]), (x[:-1], x[1:]), (x, x[0])])
        elif x.dim() == 2 and x.shape[0] == x.shape[1] and self.structure.random() < 0.5:
            y = x.t()
        y = y.to(x.dtype)
        update = self.structure.choice(
            [
                lambda y: x.add_(y, alpha=c).clamp_(-LIMIT, LIMIT),
                lambda y: x.sub_(y).mul_(c).clamp_(-LIMIT, LIMIT),
                lambda y: x.copy_(y),
                lambda y: x.fill_(c),
                lambda y: torch.maximum(y, x.neg(), out=x),
            ]
        )
        # PyTorch refuses the overlaps that it can see, and leaves the others undefined.
        shared = x.untyped_storage().data_ptr() == y.untyped_storage().data_ptr()
        if shared and (self.device == "cpu" or (x.is_contiguous() or y.is_contiguous())):
            y = y.clone()
        with torch.no_grad():
            saved = x.clone() if shared else None
            try:
                update(y)
            except RuntimeError as error:
                assert "single memory location" in str(error)
                x.copy_(saved)
                update(y.clone())

    def reduce(self):
        x = self.pick()
        dims = [d for d in range(x.dim()) if self.structure.random() < 0.6] or None
        keep = self.structure.random() < 0.5
        if self.structure.random() < 0.3:
            return x.amax(dims or [], keep)
        return x.double().float().sum(dims, keep).remainder(17)

    def multiply(self):
        x = self.pick()
        if x.dim() != 2:
            return None
        x = x.float().clamp(-LIMIT, LIMIT)
        y = x.t() if x.shape[0] < 200 else self.fresh((x.shape[1], 4), x.dtype)
        product = x @ y
        if self.structure.random() < 0.5:
            self.bystanders.append(product)
        return product.remainder_(13) if self.structure.random() < 0.5 else product.remainder(13)

    def look_up(self):
        x = self.pick()
        if x.dim() == 0:
            return None
        index = torch.randint(0, x.shape[0], (3,), generator=self.data).to(self.device)
        return x[index] if self.structure.random() < 0.5 else x.index_add(0, index, x[index])

    def matrix(self):
        x = self.pick()
        if x.dim() < 2 or x.numel() > 1000 or x.shape[-1] < 2:
            return self.fresh((4, 6), torch.float32)
        return x.flatten(0, -2).float().clamp_(-LIMIT, LIMIT).floor_()

    def indices(self, count, bound):
        return torch.randint(0, bound, (count,), generator=self.data).to(self.device)

    def stretch(self, function, *inputs):
        """Runs a function that returns its result, and then values that may stay alive too."""
        kept = self.liveness.random() < 0.3

        def run(*inputs):
            return function(*inputs)[: None if kept else 1]

        captured = self.structure.random() < 0.4 and self.device != "cpu"
        result, *others = run_captured(run, inputs) if captured else run(*inputs)
        self.bystanders += others
        return result

    def join(self):
        """For the pass `split`."""
        x, c = self.matrix(), self.constant()
        cut, kind = self.structure.randrange(1, x.shape[1]), self.structure.randrange(4)

        def function(x, y):
            turned = torch.cat([-x[:, cut:], x[:, :cut] * c], 1)
            padded = torch.full_like(x, c)
            part = slice(cut, None) if kind % 2 else slice(-cut)
            padded[:, part] = x[:, cut:]
            result = turned.add_(padded) if kind < 2 else turned * y + padded
            return [result.clamp(-LIMIT, LIMIT), padded]

        return self.stretch(function, x, self.partner(x))

    def convert(self):
        """For `casts` and `epilogue`."""
        x, c = self.matrix(), self.constant()
        narrow = self.structure.choice([torch.bfloat16, torch.float16, torch.float32])
        changed = self.structure.randrange(4)

        def function(x, weight):
            wide = x.to(torch.float32, copy=True)
            if changed < 2:
                (x, wide)[changed].add_(c)
            product = wide @ weight
            return [product.to(narrow, copy=True).remainder(13), wide, product]

        return self.stretch(function, x.to(narrow), self.fresh((x.shape[1], 4), torch.float32))

    def scatter(self):
        """For `scatter`."""
        x, start = self.matrix(), self.constants.choice([0, 0, 1])
        kind = self.structure.randrange(4)

        def function(x, index, rows):
            table = torch.full(x.shape, float(start), device=x.device).index_add_(0, index, rows)
            if kind == 0:
                rows.neg_()
            return [x.add_(table) if kind < 2 else table + x.abs(), table]

        rows = self.fresh((3, x.shape[1]), x.dtype)
        return self.stretch(function, x, self.indices(3, x.shape[0]), rows)

    def lose(self):
        """For `loss`. Logits are so far apart that each probability is exactly 0 or 1."""
        x, c = self.matrix(), self.constant()
        changed = self.structure.randrange(4)

        def function(x, target):
            logits = ((x * x.shape[1] + torch.arange(x.shape[1], device=x.device)) * 128).detach()
            scores = logits.requires_grad_().log_softmax(1)
            if changed == 0:
                logits.detach().neg_()
            loss = F.nll_loss(scores, target, reduction="none", ignore_index=1)
            if changed == 1:
                logits.detach().neg_()
            with torch.autograd.set_multithreading_enabled(False):
                (grad,) = torch.autograd.grad(loss, logits, x[:, 0] * c)
            return [(grad + loss.detach()[:, None] / 128).remainder(17), scores.detach()]

        return self.stretch(function, x, self.indices(*x.shape))

    def reinterpret(self):
        """Clears the signs of a new float32 tensor through a view of another type."""
        x = self.pick().float().neg().reshape(-1)
        if self.structure.random() < 0.5:
            x.view(torch.int32).bitwise_and_(0x7FFFFFFF)
        else:
            x.view(torch.int16)[1::2].bitwise_and_(0x7FFF)
        return x

    def nest(self):
        """A whole random program as one graph, which may change and return views of its inputs."""
        inputs = {x.untyped_storage().data_ptr(): x for x in (self.pick(), self.pick())}
        outer = self.pool, self.bystanders

        def function(*inputs):
            self.pool, self.bystanders = list(inputs), []
            self.act(16, self.plain_actions())
            return self.pool + self.bystanders

        self.nested = True
        inputs = list(inputs.values())
        results = function(*inputs) if self.device == "cpu" else run_captured(function, inputs)
        self.nested = False
        self.pool, self.bystanders = outer
        self.pool += results[:2]
        self.bystanders += results[2:]

    def draw(self):
        x = self.pick().float()
        if not self.draws:
            return x
        if self.structure.random() < 0.5:
            return F.dropout(x, 0.5).clamp(-LIMIT, LIMIT)
        return (torch.rand_like(x) * 8).floor()

    def free(self):
        if len(self.pool) > 2:
            x = self.pool.pop(self.structure.randrange(len(self.pool)))
            if self.liveness.random() < 0.3:
                self.bystanders.append(x)

    def read(self):
        self.reads.append(self.pick().to("cpu", copy=True))

    def plain_actions(self):
        return {
            self.view: 4, self.pointwise: 9, self.write: 6, self.reduce: 2, self.multiply: 2,
            self.reinterpret: 0.5, self.draw: 1, self.free: 18,
        }  # fmt: skip

    def act(self, count, weights):
        for _ in range(count):
            (action,) = self.structure.choices(list(weights), list(weights.values()))
            result = action()
            if result is not None and math.prod(result.shape) > 0:
                self.pool.append(result)
            del result

    def run(self):
        rare = self.upload, self.look_up, self.join, self.convert, self.scatter, self.lose
        self.pool.append(self.upload())
        self.act(
            60, self.plain_actions() | dict.fromkeys(rare, 1) | {self.read: 0.7, self.nest: 0.7}
        )
        return self.reads + [x.to("cpu", copy=True) for x in self.pool + self.bystanders]


def run_all(seeds, device, draws):
    return {(s, v): Program(s, v, device, draws).run() for s in seeds for v in range(4)}


def check(seeds, draws):
    expected = None if draws else run_all(seeds, "cpu", draws)
    for mode in (
        {"NEURON_LAUNCH_BLOCKING": "1"},
        {"GLIA_DISABLE_PASSES": "all"},
        {},
        {"GLIA_THREADS": "3"},
    ):
        with settings(**mode):
            found = run_all(seeds, "neuron", draws)
        expected = expected or found
        for case, tensors in found.items():
            for i, (got, want) in enumerate(zip(tensors, expected[case], strict=True)):
                assert got.dtype == want.dtype, (mode, case, i)
                assert torch.equal(got, want), (mode, case, i)


@pytest.mark.parametrize("draws", [False, True])
def test_every_way_of_running_a_program_agrees(draws):
    check(range(1000 * draws, 1000 * draws + 30), draws)


@pytest.mark.slow
@pytest.mark.parametrize("first", range(2000, 4000, 100))
def test_many_more_programs_agree(first):
    check(range(first, first + 100), draws=first % 400 == 0)
