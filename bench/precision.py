"""What a lower matmul precision gains and loses, on a trained model and real text.

    python bench/precision.py HuggingFaceTB/SmolLM2-135M-Instruct

The error is that of the weights' gradients, against stock PyTorch in float64. Beside it is the
error of TensorFloat32, which the same setting gives on a GPU. That is emulated by rounding the
factors of each matmul.
"""

import argparse
import pathlib
import time
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from transformers import AutoModelForCausalLM, AutoTokenizer

TEXT = pathlib.Path(__file__).parents[1] / "docs" / "architecture.md"


class TensorFloat32(TorchDispatchMode):
    def __torch_dispatch__(
        self, func: Callable[..., Any], types: object, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func in (torch.ops.aten.mm.default, torch.ops.aten.addmm.default):
            bits = ((x.view(torch.int32) + 0x1000) & ~0x1FFF for x in args[-2:])
            args = *args[:-2], *(x.view(torch.float32) for x in bits)
        return func(*args, **(kwargs or {}))


def step(model: torch.nn.Module, ids: torch.Tensor) -> tuple[float, torch.Tensor]:
    """The seconds of a forward and a backward pass, and all the gradients."""
    model.zero_grad()
    start = time.perf_counter()
    torch.nn.functional.cross_entropy(model(ids[:, :-1]).logits[0], ids[0, 1:]).backward()
    torch.accelerator.synchronize()
    seconds = time.perf_counter() - start
    grads = [p.grad.cpu().flatten() for p in model.parameters() if p.grad is not None]
    return seconds, torch.cat(grads)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model")
    parser.add_argument("--tokens", type=int, default=1024)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()

    model: Any = AutoModelForCausalLM.from_pretrained(args.model, dtype=torch.float32)
    tokenizer: Any = AutoTokenizer.from_pretrained(args.model)
    ids = tokenizer(TEXT.read_text(), return_tensors="pt").input_ids[:, : args.tokens + 1]
    exact = step(model.double(), ids)[1]
    model.float()

    def error(grads: torch.Tensor) -> float:
        return float(((grads - exact).square().sum() / exact.square().sum()).sqrt())

    print(f"Stock PyTorch: error {error(step(model, ids)[1]):.1e}")
    with TensorFloat32():  # type: ignore[no-untyped-call]
        print(f"TensorFloat32: error {error(step(model, ids)[1]):.1e}")
    model, ids = model.to("neuron"), ids.to("neuron")
    for precision in ("highest", "high"):
        torch.set_float32_matmul_precision(precision)
        seconds = min(step(model, ids)[0] for _ in range(args.rounds - 1))
        last, grads = step(model, ids)
        print(f"{precision}: error {error(grads):.1e}, {min(seconds, last):.2f} s")


if __name__ == "__main__":
    main()
