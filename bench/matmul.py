"""Matmul on the neuron device beside torch.mm on the CPU, at the shapes of the 104M GPT-2.

Each layer gives three products, in the three layouts of a training step (T: stored transposed).
Both sides write into an existing output, so that neither pays for fresh pages. A shared machine's
FMA limit drifts, so it is measured before and after each product, and the higher figure counts.
"""

import argparse
import math
import time

import torch
from run import fma_limit, machine
from torch import Tensor

TOKENS = 2048
# The width of each layer's input and output.
LAYERS = {
    "qkv": (1024, 3072),
    "projection": (1024, 1024),
    "mlp up": (1024, 4096),
    "mlp down": (4096, 1024),
    "head": (1024, 50257),
}


def products(layer: str, shrink: int) -> list[tuple[Tensor, Tensor]]:
    """Forward, the input's gradient and the weight's gradient."""
    inputs, outputs = (width // shrink for width in LAYERS[layer])
    x, dy = torch.randn(TOKENS // shrink, inputs), torch.randn(TOKENS // shrink, outputs)
    if layer == "head":  # a Linear, whose weight is [outputs, inputs]; the others are Conv1D
        weight = torch.randn(outputs, inputs)
        return [(x, weight.T), (dy, weight), (dy.T, x)]
    weight = torch.randn(inputs, outputs)
    return [(x, weight), (dy, weight.T), (x.T, dy)]


def best_seconds(a: Tensor, b: Tensor, repeats: int) -> dict[str, float]:
    """By device. The devices take turns, so that both meet the same noise."""
    operands = {
        device: (a.to(device), b.to(device), torch.zeros(len(a), b.shape[1], device=device))
        for device in ("neuron", "cpu")
    }
    best = dict.fromkeys(operands, math.inf)
    for _ in range(repeats):
        for device, (left, right, out) in operands.items():
            torch.accelerator.synchronize()
            start = time.perf_counter()
            torch.mm(left, right, out=out)
            torch.accelerator.synchronize()
            best[device] = min(best[device], time.perf_counter() - start)
    # Rounding errors of float32 grow with the root of the depth, as the values themselves do.
    error = (operands["neuron"][2].cpu() - operands["cpu"][2]).abs_().max()
    if not error < 1e-4 * math.sqrt(len(b)):
        raise SystemExit(f"the products differ by {error}")
    return best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=8)
    parser.add_argument("--small", action="store_true", help="shrunken, to try the harness")
    parser.add_argument("--fma-program", metavar="FILE", help="built from bench/fma_limit.c")
    args = parser.parse_args()

    def measure_limit() -> float:
        return fma_limit(args.fma_program) if args.fma_program else math.nan

    torch.manual_seed(0)
    print(machine(), end="\n\n")
    limits = [measure_limit()]
    print("| Layer | Layout | m x n x k | Glia GFLOP/s | torch.mm | Ratio | Of FMA limit |")
    print("|---|---|---|--:|--:|--:|--:|")
    for layer in LAYERS:
        for a, b in products(layer, 16 if args.small else 1):
            (m, k), n = a.shape, b.shape[1]
            layout = "".join("N" if operand.is_contiguous() else "T" for operand in (a, b))
            seconds = best_seconds(a, b, args.repeats)
            ours, stock = (2e-9 * m * n * k / seconds[device] for device in ("neuron", "cpu"))
            limits.append(measure_limit())
            limit = max(limits[-2:])
            share = f"{ours / limit:.0%} of {limit:.0f}" if args.fma_program else ""
            cells = layer, layout, f"{m} x {n} x {k}", f"{ours:.0f}", f"{stock:.0f}"
            print(f"| {' | '.join(cells)} | {ours / stock:.2f}x | {share} |", flush=True)


if __name__ == "__main__":
    main()
