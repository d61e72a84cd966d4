"""The classic PyTorch/XLA training loop, on one core or on several.

    glia run --xla -- python examples/xla_classic.py
    glia run --xla -- torchrun --nproc_per_node 2 examples/xla_classic.py

The images are generated, so nothing is downloaded: each class is a 28 x 28 pattern under noise.
The ranks share each batch, so the losses do not depend on how many there are.
"""

import argparse

import torch
import torch_xla.core.xla_model as xm
import torch_xla.debug.metrics as met
import torch_xla.distributed.parallel_loader as pl
import torch_xla.distributed.xla_multiprocessing as xmp
import torch_xla.runtime as xr
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

BATCH = 64


def report(epoch: int, loss: torch.Tensor) -> None:
    xm.master_print(f"epoch {epoch}  loss {loss.item():.6f}")


def train(_index: int, args: argparse.Namespace) -> None:
    device, ranks = xm.xla_device(), xr.world_size()

    torch.manual_seed(0)  # every rank makes the same data and the same first weights
    patterns, labels = torch.randn(10, 784), torch.randint(10, (args.steps * BATCH,))
    data = TensorDataset(0.2 * patterns[labels] + torch.randn(len(labels), 784), labels)
    model = nn.Sequential(nn.Linear(784, 128), nn.GELU(), nn.Linear(128, 10)).to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05)

    sampler: DistributedSampler[int] = DistributedSampler(data, ranks, xr.global_ordinal())
    # A smaller last batch would be another graph to compile.
    loader = DataLoader(data, BATCH // ranks, sampler=sampler, drop_last=True)

    for epoch in range(args.epochs):
        sampler.set_epoch(epoch)
        total = torch.zeros((), device=device)
        for images, labels in pl.MpDeviceLoader(loader, device):  # runs the step before
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(model(images), labels)
            loss.backward()
            xm.optimizer_step(optimizer)  # averages the gradients over the ranks first
            total += loss.detach()
        mean = xm.all_reduce(xm.REDUCE_SUM, total, scale=1 / (ranks * len(loader)))
        xm.add_step_closure(report, (epoch, mean))  # reads it once it has been computed
    xm.mark_step()

    xm.master_print(f"{met.metric_data('CompileTime')[0]} graphs compiled")
    if args.output:
        xm.save(model.state_dict(), args.output)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--steps", type=int, default=50, help="in each epoch")
    parser.add_argument("--output", help="a file for the trained weights")
    xmp.spawn(train, args=(parser.parse_args(),))
