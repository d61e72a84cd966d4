"""How the fine-tuning example splits a model, with a thread on the CPU for each rank."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from peft import LoraConfig, get_peft_model
from tiny_models import WORDS, make_model
from torch.testing import assert_close

from finetuning import InputError, splitting

ROWS = torch.randint(2, WORDS, (2, 12), generator=torch.Generator().manual_seed(0))
THREE_HEADS = {"hidden_size": 48, "num_attention_heads": 6, "num_key_value_heads": 3}
EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}


def make_adapted(kind, **changes):
    model = make_model(kind, **changes)
    for name, weight in model.named_parameters():
        if name.endswith("bias"):
            torch.nn.init.normal_(weight, std=0.1)
    settings = LoraConfig(target_modules="all-linear", init_lora_weights=False)
    return get_peft_model(model, settings).eval()


def step(model):
    output = model(input_ids=ROWS, labels=ROWS, use_cache=False)
    output.loss.backward()
    return output.logits, {n: p.grad for n, p in model.named_parameters() if p.grad is not None}


def count_frozen(model):
    return sum(weight.numel() for weight in model.parameters() if not weight.requires_grad)


def check_split(kind, ranks, changes, patch):
    barrier, terms = threading.Barrier(ranks, timeout=20), {}

    def all_reduce(tensor, group):
        terms[group] = tensor.clone()
        barrier.wait()
        tensor.copy_(sum(terms[rank] for rank in range(ranks)))
        barrier.wait()

    patch.setattr(splitting.dist, "all_reduce", all_reduce)
    whole, *shares = (make_adapted(kind, **changes) for _ in range(ranks + 1))
    logits, gradients = step(whole)
    for rank, share in enumerate(shares):
        splitting.split(share, rank, rank, ranks)
        assert count_frozen(share) == count_frozen(shares[0]) < count_frozen(whole)
    with ThreadPoolExecutor(ranks) as pool:
        results = list(pool.map(step, shares))
    assert_close([found for found, _ in results], [logits] * ranks, rtol=1e-4, atol=1e-4)
    averages = {name: sum(found[name] for _, found in results) / ranks for name in gradients}
    assert_close(averages, gradients, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    ("kind", "ranks", "changes"),
    [
        ("llama", 2, THREE_HEADS | {"attention_bias": True, "mlp_bias": True}),
        ("llama", 3, THREE_HEADS | {"intermediate_size": 50}),
        ("qwen2", 2, {}),
        ("qwen3", 2, {"head_dim": 16}),
        ("olmo2", 2, {}),  # whose attention stays whole
        *(
            pytest.param(kind, 2, THREE_HEADS | more, marks=pytest.mark.slow)
            for kind, more in {
                "mistral": {},
                "gemma2": {"head_dim": 8},
                "gemma3_text": {"head_dim": 8},
                "phi": {},
                "qwen3_moe": EXPERTS,
            }.items()
        ),
    ],
)
def test_shares_give_the_logits_and_gradients_of_the_whole(kind, ranks, changes, monkeypatch):
    check_split(kind, ranks, changes, monkeypatch)


@pytest.mark.filterwarnings("ignore:fan_in_fan_out")
@pytest.mark.parametrize(
    ("kind", "problem"),
    [("gpt2", "no plan for splitting a gpt2 model"), ("llama", "is 3, .* among 2 at most")],
)
def test_what_cannot_be_split_is_named(kind, problem):
    with pytest.raises(InputError, match=problem):
        splitting.split(make_adapted(kind), None, 0, 3)
