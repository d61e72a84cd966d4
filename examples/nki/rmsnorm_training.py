"""Trains a small model through an RMSNorm whose forward and backward are NKI kernels.

The same model with PyTorch's RMSNorm trains beside it, and the two must agree.
"""

import argparse
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

import nki
import nki.isa as nisa
import nki.language as nl
from torch_neuronx import nki_op, wrap_nki

EPSILON = 1e-6
ROWS, COLUMNS = nl.tile_size.pmax, nl.tile_size.gemm_moving_fmax


def pieces(size: int, step: int) -> list[slice]:
    return [slice(start, min(start + step, size)) for start in range(0, size, step)]


def new_tile(like: Any, width: int | None = None) -> Any:
    return nl.ndarray((like.shape[0], width or like.shape[1]), nl.float32)


def in_every_partition(vector: Any) -> Any:
    return nl.load(vector.expand_dim(0).broadcast(0, ROWS), nl.float32)


def normalize(x: Any) -> Any:
    """Divides each row of a tile by its root mean square, and returns the factors."""
    factor = new_tile(x, 1)
    nisa.activation_reduce(new_tile(x), nl.square, x, nl.add, factor)
    nisa.tensor_scalar(factor, factor, nl.multiply, 1 / x.shape[1], op1=nl.add, operand1=EPSILON)
    nisa.activation(factor, nl.rsqrt, factor)
    nisa.tensor_scalar(x, x, nl.multiply, factor)
    return factor


@wrap_nki
@nki.jit
def forward_kernel(x: Any, weight: Any) -> Any:
    y = nl.ndarray(x.shape, x.dtype, buffer=nl.shared_hbm)
    weights = in_every_partition(weight)
    for rows in pieces(x.shape[0], ROWS):
        tile = nl.load(x[rows], nl.float32)
        normalize(tile)
        nl.store(y[rows], nl.multiply(tile, weights[: tile.shape[0]]))
    return y


@wrap_nki
@nki.jit
def backward_kernel(grad_y: Any, x: Any, weight: Any) -> Any:
    width = x.shape[1]
    grad_x = nl.ndarray(x.shape, x.dtype, buffer=nl.shared_hbm)
    grad_weight = nl.ndarray(weight.shape, weight.dtype, buffer=nl.shared_hbm)
    weights, ones = in_every_partition(weight), nl.ones((ROWS, 1), nl.float32)
    column_sums = nl.ndarray((1, width), nl.float32, buffer=nl.psum)
    for rows in pieces(x.shape[0], ROWS):
        unit, grad = nl.load(x[rows], nl.float32), nl.load(grad_y[rows], nl.float32)
        factor, count = normalize(unit), unit.shape[0]
        # A product with ones sums over the partitions, and PSUM sums over the tiles.
        products = nl.multiply(grad, unit)
        for columns in pieces(width, COLUMNS):
            nisa.nc_matmul(column_sums[:, columns], ones[:count], products[:, columns])
        # grad_x = factor * (g - unit * mean(g * unit)), where g = grad * weight
        mean = nl.mean(nl.multiply(products, weights[:count]), axis=1)
        nisa.tensor_tensor(grad, grad, weights[:count], nl.multiply)
        nisa.scalar_tensor_tensor(grad, unit, nl.multiply, mean, nl.subtract, grad, reverse1=True)
        nisa.tensor_scalar(grad, grad, nl.multiply, factor)
        nl.store(grad_x[rows], grad)
    nl.store(grad_weight, nl.copy(column_sums))
    return grad_x, grad_weight


@nki_op("example::rms_norm", mutates_args={})  # type: ignore[untyped-decorator]
def rms_norm(x: Tensor, weight: Tensor) -> Tensor:
    y: Tensor = forward_kernel(x, weight)
    return y


def save_inputs(ctx: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs)


rms_norm.register_autograd(
    lambda ctx, grad: backward_kernel(grad, *ctx.saved_tensors), setup_context=save_inputs
)


class NkiRMSNorm(nn.RMSNorm):
    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = rms_norm(x, self.weight)
        return y


def train(norm: type[nn.RMSNorm], device: str, steps: int, compiled: bool = False) -> list[float]:
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(32, 600), norm(600, EPSILON), nn.GELU(), nn.Linear(600, 1))
    x = torch.randn(200, 32)
    x, y = x.to(device), x[:, :4].sin().sum(1, keepdim=True).to(device)
    run: Callable[[Tensor], Tensor] = model.to(device)
    if compiled:
        run = torch.compile(model, backend="neuron", fullgraph=True)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.003, momentum=0.9)
    losses = []
    for _ in range(steps):
        loss = nn.functional.mse_loss(run(x), y)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
    return losses


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=30)
    steps = parser.parse_args().steps
    expected = train(nn.RMSNorm, "cpu", steps)
    print(f"PyTorch on the CPU: loss {expected[0]:.4f} to {expected[-1]:.4f}")
    for name, compiled in ("eager", False), ("compiled", True):
        losses = train(NkiRMSNorm, "neuron", steps, compiled)
        gap = max(abs(a - b) for a, b in zip(losses, expected, strict=True))
        print(f"NKI, {name}: loss {losses[0]:.4f} to {losses[-1]:.4f}, at most {gap:.1e} apart")
        torch.testing.assert_close(losses, expected, rtol=1e-4, atol=1e-5)


if __name__ == "__main__":
    main()
