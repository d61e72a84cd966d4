"""Time the training steps of one workload in this process, and print the result as a JSON line.

Only public PyTorch and Hugging Face calls are used, so every device does the same work.
"""

import argparse
import functools
import importlib
import json
import resource
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn


@dataclass
class Workload:
    model: nn.Module
    forward: Callable[[nn.Module], tuple[Tensor, Tensor]]  # gives the loss and the logits
    optimizer: Callable[..., torch.optim.Optimizer]
    flops: int  # of the matrix products that a step cannot do without
    steps: int = 3
    clip: float | None = None


def mlp(device: str, small: bool) -> Workload:
    """The 784-128-10 classifier: so small that the cost per operator decides."""
    model = nn.Sequential(nn.Linear(784, 128), nn.ReLU(), nn.Linear(128, 10)).to(device)
    x, y = torch.randn(32, 784).to(device), torch.randint(0, 10, (32,)).to(device)

    def forward(module: nn.Module) -> tuple[Tensor, Tensor]:
        logits = module(x)
        return nn.functional.cross_entropy(logits, y), logits

    flops = 2 * 32 * (2 * 784 * 128 + 3 * 128 * 10)  # the input needs no gradient
    optimizer = functools.partial(torch.optim.SGD, lr=0.01)
    return Workload(model, forward, optimizer, flops, steps=20 if small else 2000)


def language_model_flops(model: Any, batch: int, length: int, repeats: int) -> int:
    """Each weight serves forward, its input's gradient and, if it trains, its own gradient.

    Attention counts its causal half only. The layers' forward runs `repeats` more times.
    """
    head = model.get_output_embeddings()
    per_token = sum(
        module.weight.numel() * (2 + module.weight.requires_grad + repeats * (module is not head))
        for module in model.modules()
        if isinstance(module, nn.Linear) or type(module).__name__ == "Conv1D"
    )
    config = model.config
    per_token += config.num_hidden_layers * length * config.hidden_size * (3 + repeats)
    return int(2 * batch * length * per_token)


def language_model(model: Any, device: str, batch: int, length: int, repeats: int = 0) -> Workload:
    model = model.to(device).train()
    ids = torch.randint(0, model.config.vocab_size, (batch, length)).to(device)

    def forward(module: nn.Module) -> tuple[Tensor, Tensor]:
        result = module(input_ids=ids, attention_mask=torch.ones_like(ids), labels=ids)
        return result.loss, result.logits

    optimizer = functools.partial(torch.optim.AdamW, lr=5e-5)
    flops = language_model_flops(model, batch, length, repeats)
    return Workload(model, forward, optimizer, flops, clip=1.0)


def gpt2(
    device: str, small: bool, length: int = 2048, dropout: float = 0.1, batch: int = 1
) -> Workload:
    """The 104M-parameter GPT-2: float32, dropout 0.1, one sequence of 2,048 tokens."""
    from transformers import GPT2Config, GPT2LMHeadModel

    shrink = 16 if small else 1
    config = GPT2Config(n_layer=4, n_head=8, n_embd=1024 // shrink, n_positions=2048)
    config.vocab_size //= shrink
    config.attn_pdrop = config.resid_pdrop = config.embd_pdrop = dropout
    model = GPT2LMHeadModel(config)
    model.loss_type = "ForCausalLM"
    return language_model(model, device, batch, length // shrink)


def gpt2_short(device: str, small: bool) -> Workload:
    """The same model on 256 tokens without dropout: PyTorch's best case."""
    return gpt2(device, small, length=256, dropout=0.0)


def lora(
    device: str,
    small: bool,
    dtype: torch.dtype = torch.bfloat16,
    layers: int = 4,
    length: int = 256,
    shrink: int = 1,
    checkpoints: bool = True,
) -> Workload:
    """LoRA (r=16) on 4 of Qwen3-1.7B's 28 layers, random weights, activation checkpointing."""
    from peft import LoraConfig, get_peft_model
    from transformers import AutoModelForCausalLM, Qwen3Config

    shrink = 16 if small else shrink
    config = Qwen3Config(
        vocab_size=151936 // shrink,
        hidden_size=2048 // shrink,
        intermediate_size=6144 // shrink,
        num_hidden_layers=layers,
        num_attention_heads=16,
        num_key_value_heads=8,
        head_dim=128 // shrink,
        tie_word_embeddings=True,
        use_cache=False,
    )
    model = AutoModelForCausalLM.from_config(config, dtype=dtype)
    if checkpoints:
        model.gradient_checkpointing_enable({"use_reentrant": False})
    adapters = LoraConfig(r=16, lora_alpha=32, lora_dropout=0.05, target_modules="all-linear")
    return language_model(
        get_peft_model(model, adapters), device, 2, length // shrink, int(checkpoints)
    )


def lora_f32(device: str, small: bool) -> Workload:
    """The same in float32: what a user picks on a CPU that has no bfloat16 instructions."""
    return lora(device, small, torch.float32)


def lora_f32_whole(device: str, small: bool) -> Workload:
    """That without activation checkpointing, which spares stock PyTorch the second forward pass."""
    return lora(device, small, torch.float32, checkpoints=False)


def lora_quarter(device: str, small: bool) -> Workload:
    """In bfloat16 at a quarter of each size, which stock PyTorch finishes on a CPU without it."""
    return replace(lora(device, small, shrink=4), steps=1)


def qwen3(device: str, small: bool) -> Workload:
    """The same in bfloat16 at full size, on 2 x 1,024 tokens. A step takes minutes."""
    return replace(lora(device, small, layers=28, length=1024), steps=1)


WORKLOADS: dict[str, Callable[[str, bool], Workload]] = {
    function.__name__: function
    for function in (mlp, gpt2, gpt2_short, lora, lora_f32, lora_f32_whole, lora_quarter, qwen3)
}


def train(work: Workload, optimizer: torch.optim.Optimizer, device: str) -> float:
    """One step. Returns its loss."""
    loss, _logits = work.forward(work.model)  # users' loops hold on to the logits
    loss.backward()
    if work.clip:
        nn.utils.clip_grad_norm_(work.model.parameters(), work.clip)
    optimizer.step()
    optimizer.zero_grad()
    if device == "xla":
        importlib.import_module("torch_xla").sync()
    elif device != "cpu":
        torch.accelerator.synchronize()
    value = loss.item()
    last = optimizer.param_groups[-1]["params"][-1]
    last.detach().view(-1)[0].item()  # the update has happened, not merely been queued
    return value


def measure(work: Workload, device: str, backend: str | None, fused: bool) -> dict[str, float]:
    trained = [parameter for parameter in work.model.parameters() if parameter.requires_grad]
    optimizer = work.optimizer(trained, fused=fused or None)
    if backend:
        work.model.compile(backend=backend, dynamic=False)

    seconds, losses = [], []
    for _ in range(1 + work.steps):
        start = time.perf_counter()
        losses.append(train(work, optimizer, device))
        seconds.append(time.perf_counter() - start)

    return {
        "step_s": statistics.median(seconds[1:]),
        "first_s": seconds[0],
        "peak_mib": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024,
        "flops": work.flops,
        "first_loss": losses[0],
        "last_loss": losses[-1],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("--device", default="neuron")
    parser.add_argument("--compile", metavar="BACKEND")
    parser.add_argument("--fused", action="store_true", help="PyTorch's fused optimizer")
    parser.add_argument("--precision", default="highest", help="of float32 matmuls")
    parser.add_argument("--small", action="store_true", help="shrunken, to try the harness")
    args = parser.parse_args()

    if args.device == "xla":
        importlib.import_module("torch_xla")
    torch.manual_seed(0)
    torch.set_float32_matmul_precision(args.precision)
    work = WORKLOADS[args.workload](args.device, args.small)
    print(json.dumps(measure(work, args.device, args.compile, args.fused)))


if __name__ == "__main__":
    main()
