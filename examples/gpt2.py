"""Train a 104M-parameter GPT-2 from transformers on the neuron device.

The model starts from random weights and memorises one sequence of 2,048 random tokens, so nothing
is downloaded and the loss falls within a few steps.
"""

import argparse
import time

import torch
from transformers import GPT2Config, GPT2LMHeadModel, get_cosine_schedule_with_warmup

device = "neuron"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="a model that trains in seconds")
    parser.add_argument("--compile", action="store_true", help="use torch.compile")
    parser.add_argument("--steps", type=int, default=20, help="default: %(default)s")
    parser.add_argument("--save", metavar="FILE", help="write a checkpoint at the end")
    args = parser.parse_args()
    width, length, words, rate = (64, 32, 512, 1e-2) if args.small else (1024, 2048, 50257, 5e-5)

    torch.manual_seed(0)
    config = GPT2Config(
        n_layer=4,
        n_head=8,
        n_embd=width,
        n_positions=length,
        vocab_size=words,
        bos_token_id=words - 1,
        eos_token_id=words - 1,
    )
    model = GPT2LMHeadModel(config).to(device).train()
    model.loss_type = "ForCausalLM"
    print(f"{model.num_parameters():,} parameters on {model.device}")
    if args.compile:
        model.compile(backend="neuron", dynamic=False)
    optimizer = torch.optim.AdamW(model.parameters(), lr=rate)
    schedule = get_cosine_schedule_with_warmup(optimizer, 2, args.steps)
    tokens = torch.randint(words, (1, length)).to(device)

    for step in range(args.steps):
        start = time.perf_counter()
        loss = model(input_ids=tokens, attention_mask=torch.ones_like(tokens), labels=tokens).loss
        loss.backward()
        norm = torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
        report = f"step {step:2d}  loss {loss.item():.4f}  gradient norm {norm.item():.3f}"
        print(f"{report}  {time.perf_counter() - start:.2f} s", flush=True)

    if args.save:
        torch.save({"step": args.steps, "model": model.to("cpu").state_dict()}, args.save)
        print(f"saved {args.save}")


if __name__ == "__main__":
    main()
