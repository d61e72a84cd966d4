"""Each pass does what it is for, and leaves alone what it must."""

import copy
import math

import pytest
import torch
import torch.nn.functional as F
from runtime_modes import block_bytes, opcodes, program_of, settings, temporaries
from torch.testing import assert_close

from glia import _programs


def values(*shape, dtype=torch.float32, grad=False):
    generator = torch.Generator().manual_seed(sum(shape))
    return torch.randn(shape, generator=generator).to(dtype).requires_grad_(grad)


def test_work_whose_result_is_freed_does_not_run():
    def wasteful(x):
        (x @ x).softmax(1)
        return x + 1

    assert opcodes(program_of(wasteful, values(8, 8))[1]) == ["map"]


def test_a_repeated_product_runs_once():
    result, program = program_of(lambda x: (x @ x).sum(0) + (x @ x).sum(1), values(8, 8))
    assert opcodes(program).count("matmul") == 1
    square = values(8, 8) @ values(8, 8)
    assert_close(result.cpu(), square.sum(0) + square.sum(1))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("sizes", [(37, 2, 5, 19), (9, 1, 3, 4), (5, 4, 17, 1), (2, 9, 3, 16)])
def test_batches_that_share_their_right_factor_run_as_rows(sizes, dtype):
    batches, rows, depth, columns = sizes

    def products(x, weight, bias):
        x, shared = x.transpose(0, 1), weight.expand(batches, -1, -1)
        activated = (x.bmm(shared) + bias).relu()
        return torch.stack([activated, bias.baddbmm(x, shared), (bias * 2).baddbmm_(x, shared)])

    shapes = (rows, batches, depth), (depth, columns), (batches, rows, columns)
    inputs = [values(*shape).round().to(dtype) for shape in shapes]
    result, program = program_of(products, *inputs)
    assert torch.equal(result.cpu(), products(*inputs))
    assert f"[{min(batches, rows)},{max(batches, rows)},{columns}]" in str(program)


def test_constants_that_were_equal_once_are_not_taken_for_equal():
    x = values(16)
    for a, b in ((2.0, 2.0), (2.0, 3.0), (5.0, 5.0)):
        result, _ = program_of(lambda x, a=a, b=b: (x * a).cumsum(0) - (x * b).cumsum(0), x)
        assert_close(result.cpu(), (x * a).cumsum(0) - (x * b).cumsum(0))


def test_a_chain_and_its_reduction_are_one_group_without_temporaries():
    def chain(x, bias):
        return ((x + bias).view(-1).relu() * 2).view(4, 6, 10).square().sum(2)

    inputs = values(24, 10), values(10)
    result, program = program_of(chain, *inputs)
    assert (opcodes(program), temporaries(program)) == (["map"], [])
    assert_close(result.cpu(), chain(*inputs))


def test_a_small_addend_is_not_lost_to_a_products_rounding():
    # The product is 257, between two values of bfloat16, and a tie that rounds down.
    x, weight, addend = torch.ones(4, 257).bfloat16(), torch.ones(257, 3), torch.full((4, 3), 0.25)
    cases = {
        258: lambda x, weight, addend: (x @ weight.bfloat16() + addend).bfloat16(),
        256: lambda x, weight, addend: ((x.float() @ weight).bfloat16() + addend).bfloat16(),
        256.25: lambda x, weight, addend: (x @ weight.bfloat16()).float() + addend,
    }
    with settings(GLIA_DELEGATE_BF16_MATMUL="0"):
        for want, function in cases.items():
            assert program_of(function, x, weight, addend)[0].unique().tolist() == [want]


def test_an_activation_runs_in_the_epilogue_of_its_product():
    def layer(x, weight, skip):
        return F.linear(x, weight).tanh() + skip

    inputs = values(3, 70, 40), values(600, 40), values(3, 70, 600)
    result, program = program_of(layer, *inputs)
    assert (opcodes(program), temporaries(program)) == (["matmul"], [])
    assert_close(result.cpu(), layer(*inputs), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_fusion_keeps_casts_infinities_and_nans(dtype):
    def chain(x):
        return (x * 300).to(dtype).mul(300).div(300).float() + x * 0

    x = torch.tensor([1.001, 3.14159, -2.0, math.inf, math.nan, 1e-9, 0.37])
    result, program = program_of(chain, x)
    assert opcodes(program) == ["map"]
    assert_close(result.cpu(), chain(x), rtol=0, atol=0, equal_nan=True)


def test_a_float32_product_does_not_become_one_of_two_bfloat16_factors():
    """Some CPUs would take their subnormal numbers for zero."""
    x = torch.full((16, 64), 2.0**-130, dtype=torch.bfloat16)
    weight = torch.full((64, 32), 2.0**100, dtype=torch.bfloat16)
    result, program = program_of(lambda x, weight: x.float() @ weight.float(), x, weight)
    assert opcodes(program) == ["map", "matmul"]
    assert block_bytes(program) < weight.float().nbytes
    assert result.unique().tolist() == [2.0**-24]


GELUS = {
    "gpt2": lambda x, k: (
        0.5 * x * (1.0 + torch.tanh(math.sqrt(2.0 / math.pi) * (x + k * torch.pow(x, 3.0))))
    ),
    "factored": lambda x, k: x * 0.5 * (1.0 + torch.tanh(0.79788456 * x * (1 + k * x * x))),
}


@pytest.mark.parametrize("spelling", GELUS)
def test_gelu_and_its_gradient_are_found_and_guarded(spelling):
    def step(x, weight, k):
        (GELUS[spelling](x @ weight, k) @ weight).sum().backward()
        return x.grad

    inputs = values(16, 16, grad=True), values(16, 16)
    for k in (0.044715, 0.3):
        result, program = program_of(lambda x, w, k=k: step(x, w, k), *inputs)
        assert ("gelu_tanh_grad(" in program) == (k == 0.044715)
        assert_close(result.cpu(), step(*copy.deepcopy(inputs), k), atol=1e-4, rtol=1e-4)


def test_a_rounding_by_adding_and_subtracting_is_no_part_of_gelu():
    def rounded(x):
        return (GELUS["gpt2"](x, 0.044715) + 1.5 * 2**23) - 1.5 * 2**23

    x = torch.tensor([-1.0, 0.3, 1.0, 2.3, 7.7])
    assert program_of(rounded, x)[0].tolist() == rounded(x).tolist() == [0, 0, 1, 2, 8]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_the_loss_makes_no_copy_of_the_logits(dtype):
    def step(logits, labels):
        loss = F.cross_entropy(logits.float().view(-1, 1000), labels)
        loss.backward()
        return loss.detach(), logits.grad

    inputs = values(2, 4, 1000, dtype=dtype, grad=True), torch.tensor([1, 2, -100, 999] * 2)
    (loss, grad), program = program_of(step, *inputs)
    assert {"cross_entropy", "cross_entropy_backward"} <= set(opcodes(program))
    assert "KiB" not in program.partition("temporaries:")[2]
    assert_close((loss.cpu(), grad.cpu()), step(*inputs))


@pytest.mark.parametrize("options", [{"foreach": True}, {"foreach": False}, {"fused": True}])
@pytest.mark.parametrize("optimizer", [torch.optim.AdamW, torch.optim.Adam])
def test_clipping_and_adam_are_one_kernel_whatever_the_rate(optimizer, options):
    def train(device):
        weight = values(40, 30).to(device).requires_grad_()
        stepper = optimizer([weight], **options)
        for step in range(6):
            if step == 3 and device == "neuron":
                compiled = _programs.counter("programs_compiled")
            stepper.param_groups[0]["lr"] = 0.1 / (step + 1)
            (weight @ values(30, 2).to(device)).square().sum().backward()
            torch.nn.utils.clip_grad_norm_([weight], 1.0)
            stepper.step()
            stepper.zero_grad()
            result = weight.detach().cpu()
        assert device == "cpu" or _programs.counter("programs_compiled") == compiled
        return result

    assert_close(train("neuron"), train("cpu"))
    assert opcodes(_programs.explain_latest()).count("adamw") == 1


def test_a_loop_that_never_reads_repeats_one_program():
    layer = torch.nn.Linear(8, 8).to("neuron")
    optimizer = torch.optim.SGD(layer.parameters(), lr=0.01)
    x = values(4, 8).to("neuron")
    for step in range(50):
        if step == 5:
            before = [_programs.counter(f"programs_{what}") for what in ("compiled", "run")]
        layer(x).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
    after = [_programs.counter(f"programs_{what}") for what in ("compiled", "run")]
    assert after == [before[0], before[1] + 45]


def test_temporaries_share_memory():
    def deep(x):
        for _ in range(40):
            x = x.softmax(1)
        return x

    assert "9.75 MiB, sharing 512" in program_of(deep, values(256, 256))[1]


def test_activations_lie_where_the_gradients_will():
    def step(x, *weights):
        for weight in weights:
            x = (x @ weight).tanh()
        return torch.autograd.grad(x.sum(), weights)

    inputs = (
        values(128, 128),
        *(values(128, 128).div(8).roll(i).requires_grad_() for i in range(24)),
    )
    found, program = program_of(step, *inputs)
    assert block_bytes(program) < 5 * inputs[0].nbytes
    assert_close([x.cpu() for x in found], list(step(*inputs)), atol=1e-3, rtol=1e-3)


def test_tensors_that_grow_from_turn_to_turn_leave_no_gaps():
    def generate(x):
        kept = [x[:n].softmax(1).softmax(1) for n in range(32, 64)]
        return sum(each.cumsum(0)[-1] for each in kept)

    x = values(64, 1024)
    found, program = program_of(generate, x)
    assert block_bytes(program) < 1.15 * sum(x[:n].nbytes for n in range(32, 64))
    assert_close(found.cpu(), generate(x))


def test_checkpointed_work_is_really_done_again():
    def block(x):
        for _ in range(20):
            x = (x @ x).softmax(1)
        return x

    def step(x):
        loss = torch.utils.checkpoint.checkpoint(block, x, use_reentrant=False).sum()
        loss.backward()
        return loss, x.grad

    assert opcodes(program_of(step, values(8, 8, grad=True))[1]).count("softmax") >= 39


@pytest.mark.parametrize(
    ("middle", "overwrites"),
    [
        (lambda t: t * 2 + 1, True),
        (lambda t: (t * 2).cumsum(0) * t.cumsum(0), False),
        (lambda t: t + t.T, False),
        (lambda t: t - t[0], False),
        (lambda t: t.double() + 1, False),
    ],
)
def test_a_map_overwrites_only_what_it_has_finished_reading(middle, overwrites):
    def run(x):
        return middle(x.cumsum(1)).cumsum(1)

    x = values(40, 40).round()
    result, program = program_of(run, x)
    assert_close(result.cpu(), run(x))
    assert (len(temporaries(program)) == 1) == overwrites


def test_a_pass_can_be_switched_off():
    with settings(GLIA_DISABLE_PASSES="fuse, epilogue"):
        assert opcodes(program_of(lambda x: (x @ x + 1) * 2, values(4, 4))[1]) == [
            "matmul",
            "map",
            "map",
        ]


def test_an_unknown_pass_names_the_valid_ones(run_python):
    run_python(
        """
        import pytest, torch
        with pytest.raises(RuntimeError, match="'fusion'.*all, dead, simplify.*fuse"):
            torch.ones(1, device="neuron")
        """,
        GLIA_DISABLE_PASSES="fusion",
    )


def test_the_rotary_embedding_and_its_gradient_need_no_temporaries():
    def step(q, cos, sin, grad):
        heads = q.transpose(1, 2)
        rotated = torch.cat((-heads[..., 4:], heads[..., :4]), dim=-1)
        result = heads * cos + rotated * sin
        return result.detach(), torch.autograd.grad(result, q, grad)[0]

    inputs = values(2, 5, 3, 8, grad=True), values(5, 8), values(1, 5, 8), values(2, 3, 5, 8)
    found, program = program_of(step, *inputs)
    assert_close([x.cpu() for x in found], list(step(*inputs)))
    assert len(opcodes(program)) <= 6, program
    assert len(temporaries(program)) <= 3, program


@pytest.mark.parametrize("accumulating", [False, True])
def test_an_embeddings_gradient_is_scattered_into_the_other(accumulating):
    def step(table, ids):
        for _ in range(1 + accumulating):
            rows = F.embedding(ids, table)
            (rows if accumulating else F.linear(rows, table)).square().sum().backward()
        return table.grad

    inputs = values(500, 8, grad=True), torch.tensor([3, 499, 3])
    grad, program = program_of(step, *inputs)
    assert "15.62 KiB at" not in program
    assert_close(grad.cpu(), step(*inputs), atol=1e-3, rtol=1e-5)


@pytest.mark.parametrize("threads", ["1", "2", "3"])
def test_the_team_shares_maps_and_reductions_of_every_layout(threads):
    def work(x):
        y = x.transpose(1, 2) + 1
        sums = [(y * 2).sum(dims) for dims in ((0, 1, 2), 0, 1, 2, (0, 1), (0, 2), (1, 2))]
        return [*sums, y.contiguous(), y[:, :3].amax(2), x.view(3, -1).amin(1), x.long().sum(1)]

    x = torch.randint(-3, 3, (3, 1031, 517), generator=torch.Generator().manual_seed(0)).float()
    with settings(GLIA_THREADS=threads):
        found, _ = program_of(work, x)
    assert_close([t.cpu() for t in found], work(x), rtol=0, atol=0)
