"""Each way to train in parallel gives the weights of one CPU process."""

import contextlib
import copy
import functools
import os
import shutil
import subprocess
import sys
import textwrap

import pytest
import ranks
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as checkpoint
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks
from torch.distributed.checkpoint import state_dict as states
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import FullyShardedDataParallel, MixedPrecisionPolicy, fully_shard
from torch.distributed.optim import ZeroRedundancyOptimizer
from torch.distributed.tensor import DTensor, Replicate, Shard, distribute_tensor
from torch.distributed.tensor.experimental import _attention, context_parallel
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

import glia

adamw = functools.partial(torch.optim.AdamW, lr=1e-2, eps=1e-4)


def problem():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(24, 40), nn.GELU(), nn.Linear(40, 7), nn.LayerNorm(7))
    return model, torch.randn(16, 24), torch.randint(0, 7, (16,))


def train(model, optimizer, x, y, steps=3):
    for _ in range(steps):
        nn.functional.cross_entropy(model(x).float(), y).backward()
        optimizer.step()
        optimizer.zero_grad()


def share(mesh, *tensors):
    return [x.chunk(mesh.size())[mesh.get_local_rank()].to("neuron") for x in tensors]


def assert_same_weights(model, reference, **tolerance):
    got = states.get_model_state_dict(model, options=states.StateDictOptions(full_state_dict=True))
    tolerance = {"rtol": 1e-4, "atol": 1e-5} | tolerance
    torch.testing.assert_close(got, dict(reference.state_dict()), check_device=False, **tolerance)


def ddp(model, mesh, **options):
    return nn.parallel.DistributedDataParallel(model, device_mesh=mesh["data"], **options)


def hooked_ddp(model, mesh):
    model = ddp(model, mesh, find_unused_parameters=True, gradient_as_bucket_view=True)
    model.register_comm_hook(mesh["data"].get_group(), default_hooks.allreduce_hook)
    return model


def fsdp1(model, mesh):
    here = torch.device("neuron", torch.neuron.current_device())
    return FullyShardedDataParallel(model, device_id=here, use_orig_params=True)


def fsdp2(model, mesh, **options):
    for layer in (model[0], model[2], model):
        fully_shard(layer, mesh=mesh["data"], **options)
    return model


def tensor_parallel(model, mesh):
    return parallelize_module(
        model, mesh["model"], {"0": ColwiseParallel(), "2": RowwiseParallel()}
    )


def compiled(model):
    model.compile(backend="neuron")
    return model


STRATEGIES = {
    "ddp": ((2, 1), ddp),
    "ddp with a hook": ((2, 1), hooked_ddp),
    "compiled ddp": ((2, 1), lambda *given: compiled(ddp(*given))),
    "zero": ((2, 1), ddp),
    "fsdp1": ((2, 1), fsdp1),
    "fsdp2": ((3, 1), fsdp2),
    "tensor parallel": ((1, 2), tensor_parallel),
    "compiled tensor parallel": ((1, 2), lambda *given: compiled(tensor_parallel(*given))),
    "fsdp2 with tensor parallel": ((2, 2), lambda x, mesh: fsdp2(tensor_parallel(x, mesh), mesh)),
}


def trains_like_one_process(rank, size, name):
    shape, spread = STRATEGIES[name]
    mesh = init_device_mesh("neuron", shape, mesh_dim_names=("data", "model"))
    reference, x, y = problem()
    x, y = x[:12], y[:12]
    model = spread(copy.deepcopy(reference).to("neuron"), mesh)
    train(reference, adamw(reference.parameters()), x, y)
    if name == "zero":
        optimizer = ZeroRedundancyOptimizer(model.parameters(), torch.optim.AdamW, **adamw.keywords)
    else:
        # PyTorch's foreach operators take no mixture of plain and distributed tensors.
        optimizer = adamw({"params": [weight]} for weight in model.parameters())
    glia.reset_counters()
    train(model, optimizer, *share(mesh["data"], x, y))
    assert glia.delegated_ops() == {}
    assert_same_weights(model, reference)


@pytest.mark.parametrize("name", STRATEGIES)
def test_strategy_matches_one_process(name):
    data, model = STRATEGIES[name][0]
    ranks.run(data * model, trains_like_one_process, name)


def mixes_precisions(rank, size):
    mesh = init_device_mesh("neuron", (size,), mesh_dim_names=("data",))
    reference, x, y = problem()
    policy = MixedPrecisionPolicy(param_dtype=torch.bfloat16, reduce_dtype=torch.float32)
    model = fsdp2(copy.deepcopy(reference).to("neuron"), mesh, mp_policy=policy)
    nn.functional.cross_entropy(reference(x), y).backward()
    x, y = share(mesh, x, y)
    logits = model(x)
    assert logits.dtype == torch.bfloat16
    nn.functional.cross_entropy(logits.float(), y).backward()
    norms = [nn.utils.clip_grad_norm_(each.parameters(), 0.5) for each in (model, reference)]
    # bfloat16 has 8 bits, and the gradient passes through three layers of it.
    torch.testing.assert_close(norms[0].full_tensor().cpu(), norms[1], rtol=2e-2, atol=0)
    for got, want in zip(model.parameters(), reference.parameters(), strict=True):
        torch.testing.assert_close(got.grad.full_tensor().cpu(), want.grad, rtol=0, atol=2e-3)


def test_fsdp2_with_mixed_precision():
    ranks.run(2, mixes_precisions)


def normalizes_across_ranks(rank, size):
    torch.manual_seed(0)
    # bfloat16 has 8 bits, and these results are up to 10.
    cases = [((5, 3, 2, 4), 2, torch.float32, 1e-5), ((4, 3), 0, torch.float32, 1e-5)]
    for shape, cut, dtype, tolerance in [*cases, ((5, 3, 7), 4, torch.bfloat16, 4e-2)]:
        reference = (nn.BatchNorm2d if len(shape) == 4 else nn.BatchNorm1d)(3)
        for weight in reference.parameters():
            nn.init.normal_(weight)
        norm = nn.SyncBatchNorm.convert_sync_batchnorm(copy.deepcopy(reference)).to("neuron")
        x, grad = ((torch.randn(shape) + 1).to(dtype) for _ in range(2))
        own = slice(cut, None) if rank else slice(cut)
        whole, part = x.float().requires_grad_(), x[own].detach().to("neuron").requires_grad_()
        (want := reference(whole)).backward(grad.float())
        (got := norm(part)).backward(grad[own].to("neuron"))
        assert got.dtype == dtype
        pairs = [(got, want[own]), *zip(norm.buffers(), reference.buffers(), strict=True)]
        pairs += [(part.grad, whole.grad[own])] if len(part) else []
        for mine, theirs in zip(norm.parameters(), reference.parameters(), strict=True):
            dist.all_reduce(total := mine.grad if len(part) else torch.zeros_like(mine))
            pairs.append((total, theirs.grad))
        for mine, theirs in pairs:
            torch.testing.assert_close(mine.cpu().to(theirs), theirs, rtol=1e-5, atol=tolerance)


def test_sync_batch_norm():
    ranks.run(2, normalizes_across_ranks)


def attends(rank, size):
    mesh = init_device_mesh("neuron", (size,))
    torch.manual_seed(0)

    def results(q, k, v, mask):
        inputs = [x.detach().requires_grad_() for x in (q, k, v)]
        out = nn.functional.scaled_dot_product_attention(
            *inputs, mask, is_causal=mask is None, enable_gqa=True
        )
        return [out, *torch.autograd.grad(out, inputs, out)]

    for placement, key_heads, mask in (
        (Shard(0), 4, torch.randn(2, 1, 8, 8)),
        (Shard(1), 2, torch.randn(4, 8, 8)),
        (Shard(1), 2, torch.randn(8, 8)),
        (Shard(1), 1, None),
        (Shard(2), 4, None),
    ):
        qkv = [torch.randn(2, heads, 8, 4) for heads in (4, key_heads, key_heads)]
        want = results(*qkv, mask)
        got = results(
            *(distribute_tensor(x.to("neuron"), mesh, [placement]) for x in qkv),
            None if mask is None else distribute_tensor(mask.to("neuron"), mesh),
        )
        assert mask is None or got[0].placements == (placement,)
        torch.testing.assert_close([x.full_tensor().cpu() for x in got], want)

    parts = [x.to("neuron") for x in qkv]
    with context_parallel(mesh, buffers=parts, buffer_seq_dims=[2] * 3):
        got = _attention.context_parallel_unshard(mesh, results(*parts, None), [2] * 4)
    torch.testing.assert_close([x.cpu() for x in got], want)


def test_attention_on_shards_and_in_a_ring():
    ranks.run(2, attends)


def draws(rank, size):
    mesh = init_device_mesh("neuron", (size,))
    torch.manual_seed(0)
    for placement in (Shard(0), Replicate()):
        x = DTensor.from_local(torch.empty(500, device="neuron"), mesh, [placement])
        first, second = (x.normal_().to_local().clone() for _ in range(2))
        dist.all_gather(parts := [torch.empty_like(first) for _ in range(size)], first)
        shared = torch.isin(parts[0].cpu(), parts[1].cpu()).float().mean()
        assert shared == 1 if placement.is_replicate() else shared < 0.05
        assert torch.isin(second.cpu(), torch.cat(parts).cpu()).float().mean() < 0.05


def test_shards_draw_different_numbers_and_replicas_the_same():
    ranks.run(2, draws)


def continues_from_checkpoint(rank, size, folder, resumes):
    mesh = init_device_mesh("neuron", (size,), mesh_dim_names=("data",))
    reference, x, y = problem()
    model = fsdp2(copy.deepcopy(reference).to("neuron"), mesh)
    optimizer = adamw(model.parameters())

    def state():
        return dict(
            zip(("model", "optimizer"), states.get_state_dict(model, optimizer), strict=True)
        )

    if resumes:
        checkpoint.load(saved := state(), checkpoint_id=folder)
        states.set_state_dict(
            model, optimizer, model_state_dict=saved["model"], optim_state_dict=saved["optimizer"]
        )
    else:
        train(model, optimizer, *share(mesh, x, y))
        saving = checkpoint.async_save(state(), checkpoint_id=folder)
    train(model, optimizer, *share(mesh, x, y))
    if not resumes:
        saving.result()
    train(reference, adamw(reference.parameters()), x, y, steps=6)
    assert_same_weights(model, reference)


def test_checkpoint_reloads_at_another_world_size(tmp_path):
    ranks.run(2, continues_from_checkpoint, tmp_path, False)
    ranks.run(4, continues_from_checkpoint, tmp_path, True)


# ---- Launchers ----

DDP_SCRIPT = """
    import torch, torch.distributed as dist
    dist.init_process_group("neuron")
    torch.manual_seed(dist.get_rank())
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(3, 1).to("neuron"))
    model(torch.full((1, 3), float(dist.get_rank()), device="neuron")).backward()
    shared = "glia-collectives" in open("/proc/self/maps").read()
    print(f"gradient {model.module.weight.grad.tolist()}, shared {shared};", flush=True)
    dist.irecv(torch.empty(1))  # and nothing is cleaned up
"""


def script(folder, text):
    path = folder / "train.py"
    path.write_text(textwrap.dedent(text))
    return str(path)


def output_of(*commands, **environment):
    options = {"stdout": subprocess.PIPE, "text": True, "env": os.environ | environment}
    processes = [subprocess.Popen(command, **options) for command in commands]
    try:
        output = "".join(process.communicate(timeout=200)[0] for process in processes)
    finally:
        for process in processes:
            process.terminate()
    assert [process.returncode for process in processes] == [0] * len(commands)
    return output


TORCHRUN = (sys.executable, "-m", "torch.distributed.run")


@pytest.mark.slow
def test_torchrun(tmp_path):
    command = (*TORCHRUN, "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2")
    output = output_of((*command, script(tmp_path, DDP_SCRIPT)), GLOO_SOCKET_IFNAME="lo")
    assert output.count("gradient [[0.5, 0.5, 0.5]], shared True;") == 2


@contextlib.contextmanager
def two_hosts():
    """Network namespaces at 10.0.0.1 and 10.0.0.2, joined by a cable and by nothing else."""
    names = [f"glia-test-{os.getpid()}-{number}" for number in (1, 2)]

    def ip(command):
        return subprocess.run(["ip", *command.split()], capture_output=True, check=False).returncode

    try:
        if not shutil.which("ip") or any(ip(f"netns add {name}") for name in names):
            pytest.skip("network namespaces need root and iproute2")
        assert not ip(f"link add cable netns {names[0]} type veth peer name cable netns {names[1]}")
        for number, name in enumerate(names, 1):
            for step in (
                f"addr add 10.0.0.{number}/24 dev cable",
                "link set cable up",
                "link set lo up",
            ):
                assert not ip(f"-n {name} {step}")
        yield [("ip", "netns", "exec", name) for name in names]
    finally:
        for name in names if shutil.which("ip") else []:
            ip(f"netns delete {name}")


@pytest.mark.slow
def test_torchrun_across_two_hosts(tmp_path):
    flags = ("--nnodes=2", "--nproc-per-node=2", "--master-addr=10.0.0.1")
    path = script(tmp_path, DDP_SCRIPT)
    with two_hosts() as hosts:
        commands = [
            (*host, *TORCHRUN, *flags, f"--node-rank={n}", path) for n, host in enumerate(hosts)
        ]
        output = output_of(*commands, GLOO_SOCKET_IFNAME="cable")
    assert output.count("gradient [[1.5, 1.5, 1.5]], shared False;") == 4
