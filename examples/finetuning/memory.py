"""Refuse a run that cannot fit, from the model's configuration alone, before any weight is read.

The sums count only what is certainly needed, so nothing that fits is refused. A run that passes
them and still does not fit fails in its first step.
"""

from typing import Any

import psutil
import torch

from finetuning import InputError

ADVICE = (
    "To need less, use --bf16 True and --gradient_checkpointing True, lower --max_seq_length,"
    " trade --per_device_train_batch_size for --gradient_accumulation_steps,"
    " split the model with --tensor_parallel_size, or take a smaller one."
)


def size(count: int) -> str:
    return f"{count / 2**30:,.1f} GiB" if count >= 2**30 else f"{count / 2**20:,.1f} MiB"


def needs(model: Any, args: Any, length: int) -> dict[str, int]:
    """Bytes on the device, by their use. `model` has its adapters, and needs no weights."""
    config = model.config.get_text_config()
    frozen = [weight for weight in model.parameters() if not weight.requires_grad]
    trained = [weight for weight in model.parameters() if weight.requires_grad]
    tokens = args.per_device_train_batch_size * length
    most_tokens = max(tokens, args.per_device_eval_batch_size * length)
    checkpointed = getattr(args, "activation_checkpointing", None) or args.gradient_checkpointing
    # A checkpointed layer keeps its input. Any other keeps at least that, a query and two results.
    kept = config.num_hidden_layers * config.hidden_size * (1 if checkpointed else 4)
    return {
        "weights": sum(weight.nbytes for weight in frozen),
        "adapters and their gradients": 2 * sum(weight.nbytes for weight in trained),
        "activations": tokens * kept * model.dtype.itemsize,
        "logits": most_tokens * config.vocab_size * 2 * torch.float32.itemsize,
    }


def check(name: str, needed: dict[str, int], device: torch.device) -> None:
    host = psutil.virtual_memory().total
    capacity = host
    if device.type in ("neuron", "xla", "cuda"):
        capacity = torch.get_device_module(device).get_device_properties(device).total_memory
    if (total := sum(needed.values())) > capacity:
        parts = ", ".join(f"{use} {size(count)}" for use, count in needed.items())
        problem = f"it needs at least {size(total)} ({parts}), and {device} has {size(capacity)}"
    elif needed["weights"] > host:
        problem = f"its weights take {size(needed['weights'])}, and the host has {size(host)}"
    else:
        return
    raise InputError(f"{name} will not fit: {problem}.\n{ADVICE}")
