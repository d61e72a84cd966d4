"""Does training Llama 3 8B fit? Ask `glia check`, which needs neither its weights nor its memory.

    glia check --shapes-only -- python examples/llama3_memory.py
    glia check --shapes-only --target trn2.48xlarge --world-size 64 \\
        -- python examples/llama3_memory.py

It is an ordinary training script: bfloat16, AdamW, and FSDP when there are several ranks. The model
is built on the meta device, so that its weights are never on the host.
"""

import argparse
import os

import torch
import torch.distributed as dist
from torch.distributed.fsdp import fully_shard
from transformers import AutoModelForCausalLM, LlamaConfig

device = "neuron"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--small", action="store_true", help="a model that can really be trained")
    parser.add_argument("--length", type=int, default=2048, help="default: %(default)s tokens")
    args = parser.parse_args()
    shrink = 32 if args.small else 1
    is_sharded = int(os.environ.get("WORLD_SIZE", "1")) > 1
    if is_sharded:
        dist.init_process_group(device)

    config = LlamaConfig(
        vocab_size=128256 // shrink,
        hidden_size=4096 // shrink,
        intermediate_size=14336 // shrink,
        num_hidden_layers=32 // shrink,
        num_attention_heads=32,
        num_key_value_heads=8,
        max_position_embeddings=8192,
        use_cache=False,
    )
    with torch.device("meta"):
        model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    print(f"{model.num_parameters():,} parameters")
    if is_sharded:
        for module in (*model.model.layers, model):
            fully_shard(module)
    model.to_empty(device=device)
    model.apply(model._init_weights)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5)

    for _ in range(2):  # the optimizer's state is there from the second step on
        tokens = torch.randint(config.vocab_size, (1, args.length)).to(device)
        model(input_ids=tokens, labels=tokens).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    if is_sharded:
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
