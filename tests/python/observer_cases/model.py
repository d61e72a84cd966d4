"""Trains one small model in the mode that is named, with the observer in a library listening."""

import ctypes
import sys

import torch

from glia.torch import _tracing

library, mode = sys.argv[1:]
device = "neuron"
if mode == "lazy":
    import torch_xla

    device = torch_xla.device()


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first = torch.nn.Linear(12, 20)
        self.second = torch.nn.Linear(20, 7, bias=False)

    def forward(self, x):
        hidden = self.first(x).relu()  # product: first
        scores = (hidden @ hidden.transpose(1, 2)).softmax(-1)  # product: scores
        mixed = scores @ hidden  # product: mixed
        return self.second(mixed).square().mean()  # product: second


def train(steps):
    for _ in range(steps):
        run(torch.ones(3, 5, 12).to(device)).backward()
        optimizer.step()
        optimizer.zero_grad()
        if mode == "lazy":
            torch_xla.sync()


def launch_kernel():
    import nki
    import nki.isa as nisa
    import nki.language as nl

    @nki.jit
    def top_rows(x):
        out = nl.ndarray((2, 8), dtype=x.dtype, buffer=nl.shared_hbm)
        nisa.dma_copy(dst=out, src=x[:2])
        return out

    def launch(x):
        return top_rows(x)  # kernel

    if mode.startswith("compiled"):
        launch = torch.compile(launch, backend="neuron", fullgraph=True)
    launch(torch.ones(4, 8, dtype=torch.bfloat16, device=device))


def reduce():
    torch.distributed.init_process_group(
        "neuron", store=torch.distributed.HashStore(), rank=0, world_size=1
    )
    torch.distributed.all_reduce(torch.ones(4, 8, device=device))  # collective
    torch.distributed.destroy_process_group()


model = Model().to(device)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
run = torch.compile(model, backend="neuron") if mode.startswith("compiled") else model
if mode == "compiled before":
    train(1)
ctypes.CDLL(library).listen_to_products()
_tracing.start()
train(2)
launch_kernel()
if mode == "eager":
    reduce()
