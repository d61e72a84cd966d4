"""Training steps of the models of zoo.py, and greedy decoding, on Glia and on stock PyTorch.

Stock PyTorch is eager and tuned as in run.py. Each side is one process at a time, and the fastest
step counts, since noise only slows. The result is a Markdown table.
"""

import argparse
import functools
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable

import run

TRAINED = ("gpt2", "llama", "qwen3", "qwen3_moe", "bert", "t5", "vit", "resnet", "unet")
DECODED_TOKENS = 32


def training_step(name: str, device: str, small: bool, compiled: bool) -> Callable[[], object]:
    import torch
    import zoo

    example = zoo.MODELS[name](small).to(device)
    optimizer = torch.optim.AdamW(example.model.parameters(), lr=5e-5, fused=True)
    if compiled:
        example.model.compile(backend="neuron", dynamic=False)

    def step() -> object:
        loss, _ = example.forward(example.model)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        if device != "cpu":
            torch.accelerator.synchronize()
        return loss.item()

    return step


def decoding(device: str, small: bool) -> Callable[[], object]:
    """All of SmolLM2-135M, with random weights, continuing a prompt of 16 tokens."""
    import torch
    import transformers
    import zoo

    config = transformers.LlamaConfig(**zoo.decoder(small, 576, 1536, 9, 3), eos_token_id=None)
    if not small:
        config.update({"num_hidden_layers": 30, "vocab_size": 49152})
    model = transformers.LlamaForCausalLM(config).to(device).eval()
    prompt = torch.randint(0, config.vocab_size, (1, 16)).to(device)
    generate = functools.partial(
        model.generate, max_new_tokens=DECODED_TOKENS, do_sample=False, use_cache=True
    )
    return lambda: generate(prompt, attention_mask=torch.ones_like(prompt)).tolist()


def time_here(args: argparse.Namespace) -> None:
    """Prints the seconds of each model's fastest step."""
    import torch

    best = {}
    for name in args.models:
        torch.manual_seed(0)
        if name == "decode":
            step = decoding(args.here, args.small)
        else:
            step = training_step(name, args.here, args.small, args.compile)
        seconds = []
        for _ in range(1 + args.steps):
            start = time.perf_counter()
            step()
            seconds.append(time.perf_counter() - start)
        best[name] = min(seconds[1:])
        print(f"{name} on {args.here}: {run.duration(best[name])}", file=sys.stderr)
        del step
    print(json.dumps(best))


def measure(args: argparse.Namespace, device: str) -> dict[str, float]:
    stock = device == "cpu"
    command = [sys.executable, __file__, *args.models, f"--here={device}", f"--steps={args.steps}"]
    command += ["--small"] * args.small + ["--compile"] * (args.compile and not stock)
    environment = os.environ | (run.TUNED if stock else {})
    done = subprocess.run(command, env=environment, stdout=subprocess.PIPE)
    if done.returncode != 0:
        sys.exit(f"the run on {device} failed with status {done.returncode}")
    result: dict[str, float] = json.loads(done.stdout.splitlines()[-1])
    return result


def cell(name: str, seconds: float) -> str:
    if name == "decode":
        return f"{DECODED_TOKENS / seconds:.1f} tokens/s"
    return run.duration(seconds)


def parse_arguments() -> argparse.Namespace:
    names = (*TRAINED, "decode")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help=f"some of {', '.join(names)} (default: all)")
    parser.add_argument("--steps", type=int, default=4, help="timed, after one that is not")
    parser.add_argument("--compile", action="store_true", help="train Glia's side compiled")
    parser.add_argument("--small", action="store_true", help="shrunken, to try the harness")
    parser.add_argument("--here", metavar="DEVICE", help="time one side in this process")
    args = parser.parse_args()
    if unknown := [name for name in args.models if name not in names]:
        parser.error(f"there is no model {unknown[0]}; choose from {', '.join(names)}")
    if args.steps < 1:
        parser.error("--steps must be at least 1")
    args.models = args.models or names
    return args


def main() -> None:
    args = parse_arguments()
    if args.here:
        time_here(args)
        return
    stock, ours = measure(args, "cpu"), measure(args, "neuron")
    print(f"{run.machine()}\n\n| Model | Stock PyTorch | Glia | Speed |\n|---|--:|--:|--:|")
    for name, seconds in ours.items():
        cells = (
            name,
            cell(name, stock[name]),
            cell(name, seconds),
            f"{stock[name] / seconds:.2f}x",
        )
        print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
