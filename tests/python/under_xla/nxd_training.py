"""NxD on four ranks, against one dense process on the CPU. test_nxd_training.py starts the ranks.

Two ranks split the layers and the sequence, and two such pairs split the batch and share out the
optimizer's state. The arguments are a folder for checkpoints, a seed, and `async` or `sync` for
how they are written.
"""

import shutil
import subprocess
import sys
from pathlib import Path

import neuronx_distributed as nxd
import torch
import torch.distributed as dist
import torch_xla
import torch_xla.core.xla_model as xm
from neuronx_distributed.parallel_layers import layer_norm, layers, mappings, parallel_state
from neuronx_distributed.parallel_layers.loss_functions import parallel_cross_entropy
from torch import nn
from torch.nn import functional
from torch.testing import assert_close

WORDS, WIDTH, HEAD, LENGTH, BATCH = 32, 16, 4, 8, 4
STEPS, SAVED_AT, MAX_NORM = 6, 3, 0.25
# Adam divides a gradient by its own size. With the usual eps, that would blow up the rounding error
# of one that is nearly 0, in any two runs that add in different orders.
ADAM = {"lr": 1e-2, "eps": 1e-5, "weight_decay": 0.1}
FOLDER, SEED, IS_ASYNC = Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3] == "async"


class Model(nn.Module):
    """One transformer layer, on [sequence, batch, width]."""

    def __init__(self, is_split):
        super().__init__()
        self.is_split = is_split
        on = {"sequence_parallel_enabled": True}

        def norm():
            return layer_norm.LayerNorm(WIDTH, **on) if is_split else nn.LayerNorm(WIDTH)

        def by_column(outputs):
            if is_split:
                return layers.ColumnParallelLinear(WIDTH, outputs, gather_output=False, **on)
            return nn.Linear(WIDTH, outputs)

        def by_row(inputs):
            if is_split:
                return layers.RowParallelLinear(inputs, WIDTH, False, input_is_parallel=True, **on)
            return nn.Linear(inputs, WIDTH, False)

        self.embed = (layers.ParallelEmbedding if is_split else nn.Embedding)(WORDS, WIDTH)
        self.norms = nn.ModuleList(norm() for _ in range(3))
        self.qkv, self.out = by_column(3 * WIDTH), by_row(WIDTH)
        self.up, self.down = by_column(4 * WIDTH), by_row(4 * WIDTH)
        self.head = by_column(WORDS)

    def forward(self, words, labels):
        x = self.embed(words)
        if self.is_split:
            x = mappings.scatter_to_sequence_parallel_region(x)
        heads = self.qkv(self.norms[0](x)).unflatten(2, (-1, 3, HEAD)).permute(3, 1, 2, 0, 4)
        mixed = functional.scaled_dot_product_attention(*heads, is_causal=True)
        x = x + self.out(mixed.permute(2, 0, 1, 3).flatten(2))
        x = x + self.down(functional.gelu(self.up(self.norms[1](x))))
        logits = self.head(self.norms[2](x))
        if self.is_split:
            return parallel_cross_entropy(logits, labels).mean()
        return functional.cross_entropy(logits.flatten(0, 1), labels.flatten())


def batch(step):
    generator = torch.Generator().manual_seed(SEED * STEPS + step)
    words = torch.randint(WORDS, (LENGTH + 1, BATCH), generator=generator)
    return words[:-1], words[1:]


def dense_model(seed):
    torch.manual_seed(seed)
    return Model(is_split=False)


def train_dense():
    """Each step's loss and gradient norm, and the trained model."""
    model, history = dense_model(SEED), []
    optimizer = torch.optim.AdamW(model.parameters(), **ADAM)
    for step in range(STEPS):
        optimizer.zero_grad()
        (loss := model(*batch(step))).backward()
        history.append([loss.item(), nn.utils.clip_grad_norm_(model.parameters(), MAX_NORM).item()])
        optimizer.step()
    return torch.tensor(history), model


def own_parts(dense, split):
    """This rank's part of each of the dense model's parameters, in the split model's order."""
    rank = parallel_state.get_tensor_model_parallel_rank()
    return [
        whole.detach().chunk(2, part.partition_dim)[rank]
        if part.shape != whole.shape
        else whole.detach()
        for whole, part in zip(dense.parameters(), split.parameters(), strict=True)
    ]


def start(config, seed):
    def make():
        model = Model(is_split=True)
        for part, value in zip(
            model.parameters(), own_parts(dense_model(seed), model), strict=True
        ):
            part.detach().copy_(value)
        return model

    model = nxd.initialize_parallel_model(config, make)
    # NxD does not hand its own max_grad_norm to the ZeRO-1 optimizer.
    return model, nxd.initialize_parallel_optimizer(
        config, torch.optim.AdamW, model.parameters(), max_norm=MAX_NORM, **ADAM
    )


def train(model, optimizer, steps):
    rank, history = parallel_state.get_data_parallel_rank(), []
    for step in steps:
        loss = model(*(each.chunk(2, 1)[rank].to("xla") for each in batch(step)))
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        mean = xm.all_reduce("sum", loss.detach(), 1 / dist.get_world_size())
        history.append(torch.stack([mean.float(), optimizer.grad_norm.float().reshape(())]))
        torch_xla.sync()
    return torch.stack(history).cpu()


def weights(model):
    return [each.detach().cpu() for each in model.parameters()]


def recut(source, target):
    """NxD's tool joins the optimizer's slices and cuts them again."""
    shutil.copytree(source, target)
    tool = [sys.executable, "-m", "neuronx_distributed.optimizer.convert_zero_checkpoints"]
    options = ["--input_dir", source, "--output_dir", target, "--dp_size", "2"]
    subprocess.run([*tool, *options, "--convert_to_sharded"], check=True)


def main():
    dist.init_process_group("xla")
    config = nxd.neuronx_distributed_config(
        tensor_parallel_size=2,
        sequence_parallel=True,
        optimizer_config={"zero_one_enabled": True, "grad_clipping": True},
    )
    model, optimizer = start(config, SEED)
    before = train(model, optimizer, range(SAVED_AT))
    for tag in ("plain", "xser", "masters"):
        optimizer.optimizer.save_master_weights = tag == "masters"
        options = {"use_xser": tag != "plain", "async_save": IS_ASYNC}
        nxd.save_checkpoint(str(FOLDER), tag, model, optimizer, **options)
    after = train(model, optimizer, range(SAVED_AT, STEPS))
    nxd.finalize_checkpoint()

    history, dense = train_dense()
    assert history[:, 1].min() > MAX_NORM, "every step must clip"
    found = [torch.cat([before, after]), *weights(model)]
    pairs = zip(found, [history, *own_parts(dense, model)], strict=True)
    largest = xm.mesh_reduce("largest", max((a - b).abs().max().item() for a, b in pairs), max)
    xm.master_print(f"largest difference: {largest}", flush=True)

    if xm.is_master_ordinal():
        recut(FOLDER / "xser", FOLDER / "recut")
    xm.rendezvous("recut")
    for tag in ("plain", "xser", "masters", "recut"):
        resumed = start(config, SEED + 1)
        if tag != "masters":  # NxD loads the optimizer first, which then slices the old weights
            nxd.load_checkpoint(str(FOLDER), tag, resumed[0])
        nxd.load_checkpoint(str(FOLDER), tag, *resumed)
        assert_close(train(*resumed, range(SAVED_AT, STEPS)), after, rtol=0, atol=0)
        assert_close(weights(resumed[0]), weights(model), rtol=0, atol=0)
        xm.master_print(f"resumed from {tag}", flush=True)


if __name__ == "__main__":
    main()
