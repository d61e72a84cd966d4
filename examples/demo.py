"""Teach a small GPT-2 to write like Python's language reference, and time it beside stock PyTorch.

The text ships with Python, and each byte is a token. The same code trains on "neuron" and, for a
few seconds, on "cpu".
"""

import argparse
import math
import statistics
import time
from pydoc_data.topics import topics

import torch
from rich.console import Console
from rich.panel import Panel
from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn
from rich.text import Text
from transformers import GPT2Config, GPT2LMHeadModel

BATCH, LENGTH, PEAK_RATE = 8, 128, 3e-3
PROMPT = "The value of "


def encode(text: str) -> torch.Tensor:
    return torch.tensor(list(text.encode("ascii", errors="ignore")))


def new_model(device: str) -> GPT2LMHeadModel:
    torch.manual_seed(0)
    config = GPT2Config(
        n_layer=3,
        n_head=4,
        n_embd=128,
        n_positions=LENGTH,
        vocab_size=128,
        attn_pdrop=0.0,
        embd_pdrop=0.0,
        resid_pdrop=0.0,
        bos_token_id=0,
        eos_token_id=0,
        pad_token_id=0,
    )
    model = GPT2LMHeadModel(config).to(device).train()
    model.loss_type = "ForCausalLM"
    return model


def train(
    model: GPT2LMHeadModel, text: torch.Tensor, seconds: float, progress: Progress, title: str
) -> tuple[list[float], float]:
    """Returns the loss of each step, and the tokens per second of the median step."""
    optimizer = torch.optim.AdamW(model.parameters(), betas=(0.9, 0.95))
    windows = text.unfold(0, LENGTH, 1)
    task = progress.add_task(title, total=seconds, status="")
    losses: list[float] = []
    times: list[float] = []
    while (done := sum(times) / seconds) < 1 or len(times) < 3:
        start = time.perf_counter()
        warm_up = min(1.0, (len(times) + 1) / 20)
        optimizer.param_groups[0]["lr"] = PEAK_RATE * warm_up * math.cos(min(done, 1) * math.pi / 2)
        batch = windows[torch.randint(len(windows), (BATCH,))].to(model.device)
        loss = model(input_ids=batch, attention_mask=torch.ones_like(batch), labels=batch).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
        times.append(time.perf_counter() - start)
        progress.update(task, advance=times[-1], status=f"step {len(times)}, loss {losses[-1]:.2f}")
    return losses, BATCH * LENGTH / statistics.median(times)


def write(model: GPT2LMHeadModel) -> str:
    prompt = encode(PROMPT)[None].to(model.device)
    tokens = model.eval().generate(
        prompt,
        attention_mask=torch.ones_like(prompt),
        max_length=LENGTH,
        do_sample=True,
        temperature=0.6,
    )
    return "".join(char for char in map(chr, tokens[0].tolist()) if char.isprintable())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=40, help="of training; default: 40")
    args = parser.parse_args()
    if not args.seconds > 0:
        parser.error("--seconds must be positive")

    console = Console(highlight=False)
    text = encode(" ".join(" ".join(topics.values()).split()))
    model = new_model("neuron")
    console.print(f"A GPT-2 of {model.num_parameters():,} parameters, on {len(text):,} characters")
    columns = TextColumn("{task.description}"), BarColumn(), TextColumn("{task.fields[status]}")
    with Progress(*columns, TimeRemainingColumn(), console=console) as progress:
        _, stock_speed = train(new_model("cpu"), text, args.seconds / 8, progress, "cpu")
        losses, speed = train(model, text, args.seconds, progress, "neuron")

    console.print(Panel(Text(write(model)), title="What it writes", width=min(console.width, 80)))
    console.print(f"Loss {losses[0]:.2f} -> {losses[-1]:.2f} in {len(losses)} steps")
    console.print(f"Stock PyTorch, default settings {stock_speed:9,.0f} tokens/s")
    console.print(
        f"Glia's neuron device, same CPUs {speed:9,.0f} tokens/s  [bold]{speed / stock_speed:.2f}x"
    )


if __name__ == "__main__":
    main()
