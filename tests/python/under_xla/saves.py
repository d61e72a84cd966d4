"""Saves into a folder in each of the usual ways."""

import sys
from pathlib import Path

import torch
import torch_xla.core.xla_model as xm
import torch_xla.utils.serialization as xser
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

out = Path(sys.argv[1])
torch.save(torch.ones(2), out / "data")

weights = torch.ones(999).to("xla") * 2
xm.save(weights, out / "xm")
torch.save(weights, f=str(out / "torch"))
torch.save(weights.cpu(), out / "host")
xser.save(weights, out / "pieces")

model = GPT2LMHeadModel(GPT2Config(vocab_size=16, n_positions=8, n_embd=8, n_layer=1, n_head=1))
rows = [{"input_ids": torch.arange(8), "labels": torch.arange(8)}] * 8
arguments = TrainingArguments(str(out), max_steps=2, save_steps=2, save_total_limit=1, report_to=[])
trainer = Trainer(model, arguments, train_dataset=rows)
trainer.train()
trainer.save_model()
