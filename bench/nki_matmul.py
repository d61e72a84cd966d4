"""The tiled matmul of examples/nki, and the same in the legacy API, beside torch.mm."""

import argparse
import functools
import runpy
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

import neuronxcc.nki
import neuronxcc.nki.language as nl

EXAMPLE = Path(__file__).parents[1] / "examples/nki/tiled_matmul.py"


def legacy_matmul(a_transposed: Any, b: Any) -> Any:
    (k, m), n = a_transposed.shape, b.shape[1]
    result = nl.ndarray((m, n), b.dtype, buffer=nl.shared_hbm)
    for row in nl.affine_range(0, m, 128):
        for column in nl.affine_range(0, n, 512):
            sums = nl.zeros((128, 512), nl.float32, buffer=nl.psum)
            for depth in nl.affine_range(0, k, 128):
                left = nl.load(a_transposed[nl.ds(depth, 128), nl.ds(row, 128)])
                right = nl.load(b[nl.ds(depth, 128), nl.ds(column, 512)])
                sums += nl.matmul(left, right, transpose_x=True)
            nl.store(result[nl.ds(row, 128), nl.ds(column, 512)], sums)
    return result


def seconds(call: Callable[[], Any]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=2048, help="a multiple of 512")
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    a, b = torch.randn(2, options.size, options.size)
    kernels = {
        "nki": runpy.run_path(str(EXAMPLE))["matmul"],
        "neuronxcc.nki": neuronxcc.nki.jit(legacy_matmul),
    }
    calls = {"torch.mm": functools.partial(torch.mm, a.T, b)}
    traces = {}
    for name, kernel in kernels.items():
        kernel(torch.empty(128, 128, device="meta"), torch.empty(128, 512, device="meta"))
        # Tensors without data are traced for, and nothing runs.
        traces[name] = seconds(functools.partial(kernel, a.to("meta"), b.to("meta")))
        calls[name] = functools.partial(kernel, a.numpy(), b.numpy())
        torch.testing.assert_close(torch.from_numpy(calls[name]()), a.T @ b, atol=2e-3, rtol=0)
    rounds = [{name: seconds(call) for name, call in calls.items()} for _ in range(options.rounds)]
    times = {name: statistics.median(each[name] for each in rounds) for name in calls}
    for name, taken in times.items():
        trace = f", traced in {traces[name] * 1e3:.0f} ms" if name in traces else ""
        print(f"{name:14} {taken * 1e3:6.1f} ms, {taken / times['torch.mm']:.2f}x torch.mm{trace}")


if __name__ == "__main__":
    main()
