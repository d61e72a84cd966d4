"""Memory stays level however long a script runs."""

import pytest
import torch

from glia import _programs

RESIDENT = """
import torch
def resident_mib():
    with open("/proc/self/statm") as file:
        return int(file.read().split()[1]) * 4096 / 2**20
"""

CHANGING_LENGTHS = """
import random
from transformers import GPT2Config, GPT2LMHeadModel
config = GPT2Config(n_layer=2, n_head=2, n_embd=32, n_positions=512, vocab_size=256,
                    bos_token_id=0, eos_token_id=0)
model = GPT2LMHeadModel(config).to("neuron").train()
optimizer = torch.optim.AdamW(model.parameters())
lengths = random.Random(0)
levels = []
for step in range(2000):
    ids = torch.randint(0, 256, (lengths.randint(1, 4), lengths.randint(2, 512))).to("neuron")
    loss = model(input_ids=ids, labels=ids).loss
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    loss.item()
    if step % 400 == 399:
        levels.append(round(resident_mib()))
"""

NO_READS = """
x = torch.zeros(256, device="neuron")
levels = []
for step in range({steps}):
    x = x + 1
    x.mul_(1)
    if step % ({steps} // 5) == {steps} // 5 - 1:
        levels.append(round(resident_mib()))
assert x.tolist() == [{steps}] * 256
"""

UPLOADS = """
total, batch = torch.zeros(1, device="neuron"), torch.ones(2**22)
levels = []
for step in range(250):
    total += batch.to("neuron")[0]
    if step % 50 == 49:
        levels.append(round(resident_mib()))
assert total.item() == 250
"""

VERDICT = """
print("resident MiB:", levels)
assert max(levels) - levels[0] <= 20, levels
"""


@pytest.mark.parametrize(
    "program",
    [
        pytest.param(NO_READS.format(steps=100_000), id="no reads"),
        pytest.param(UPLOADS, id="uploads with no reads", marks=pytest.mark.slow),
        pytest.param(NO_READS.format(steps=500_000), id="a million", marks=pytest.mark.slow),
        pytest.param(CHANGING_LENGTHS, id="changing lengths", marks=pytest.mark.slow),
    ],
)
def test_memory_stays_level(run_python, program):
    print(run_python(RESIDENT + program + VERDICT).stdout)


def test_the_queue_keeps_few_of_the_batches_that_a_loop_has_freed():
    torch.neuron.synchronize()
    batch, before, sums = torch.ones(2**20), _programs.counter("host_bytes_used"), []
    allowed = max(16 * 2**20, torch.neuron.memory_allocated() // 8) + 2 * batch.nbytes
    for _ in range(40):
        sums.append(batch.to("neuron").sum())
        assert _programs.counter("host_bytes_used") - before <= allowed
    assert torch.stack(sums).tolist() == [2**20] * 40


def test_tensors_of_half_a_huge_page_do_not_take_a_whole_one_each():
    torch.neuron.synchronize()
    torch.neuron.empty_cache()
    before = _programs.counter("host_bytes_kept")
    kept = [torch.ones(2**18).to("neuron") for _ in range(128)]
    assert _programs.counter("host_bytes_kept") - before <= 1.25 * sum(x.nbytes for x in kept)
