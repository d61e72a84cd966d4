"""Whole models train on the device as they do on the CPU, with nothing delegated."""

import copy

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import glia


class Classifier(nn.Sequential):
    def __init__(self):
        super().__init__(nn.Linear(784, 128), nn.ReLU(), nn.Linear(128, 10))

    def forward(self, images, labels):
        return F.cross_entropy(super().forward(images), labels)


class LanguageModel(nn.Module):
    def __init__(self, dropout=0.0):
        from transformers import GPT2Config, GPT2LMHeadModel

        super().__init__()
        sizes = {"n_layer": 2, "n_head": 4, "n_embd": 32, "n_positions": 24, "vocab_size": 101}
        rates = dict.fromkeys(("attn_pdrop", "resid_pdrop", "embd_pdrop"), dropout)
        self.gpt2 = GPT2LMHeadModel(GPT2Config(**sizes, **rates, bos_token_id=0, eos_token_id=0))
        self.gpt2.loss_type = "ForCausalLM"

    def forward(self, ids):
        return self.gpt2(input_ids=ids, attention_mask=torch.ones_like(ids), labels=ids).loss


def classifier():
    return Classifier(), (torch.randn(32, 784), torch.randint(0, 10, (32,))), torch.optim.SGD


def gpt2(dropout=0.0):
    return LanguageModel(dropout), (torch.randint(0, 101, (2, 24)),), torch.optim.AdamW


def train(model, batch, optimizer_type, device, compiled=False):
    """The first step's gradients, then each step's loss and gradient norm."""
    model = copy.deepcopy(model).to(device)
    optimizer = optimizer_type(model.parameters(), lr=0.01)
    forward = torch.compile(model, backend="neuron", fullgraph=True) if compiled else model
    record = []
    for step in range(4):
        loss = forward(*(tensor.to(device) for tensor in batch))
        loss.backward()
        if step == 0:
            record += [parameter.grad.to("cpu", copy=True) for parameter in model.parameters()]
        norm = nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        record += [loss.detach().cpu(), norm.cpu()]
    return record


@pytest.mark.parametrize("compiled", [False, True], ids=["eager", "compiled"])
@pytest.mark.parametrize("workload", [classifier, gpt2])
def test_training_matches_the_cpu(workload, compiled):
    torch.manual_seed(0)
    job = workload()
    glia.reset_counters()
    got = train(*job, "neuron", compiled)
    assert glia.delegated_ops() == {}
    # Sums run in another order, and Adam's division magnifies that from step to step.
    torch.testing.assert_close(got, train(*job, "cpu"), rtol=1e-4, atol=1e-5)


def test_training_with_dropout_repeats_for_a_seed():
    job = gpt2(dropout=0.1)
    runs = []
    glia.reset_counters()
    for seed in (1, 1, 2):
        torch.manual_seed(seed)
        runs.append([tensor.tolist() for tensor in train(*job, "neuron")])
    assert runs[0] == runs[1] != runs[2]
    assert glia.delegated_ops() == {}
