"""Trains a tiny Llama with Trainer and with accelerate, on whichever device they choose.

Writes what happened to results.json in the folder that is its first argument. Any further
arguments name the runs to make, in place of all.
"""

import json
import sys
from pathlib import Path

import accelerate
import torch
import transformers
from tiny_models import WORDS, make_model

OUTPUT = Path(sys.argv[1])
BATCH, STEPS = 4, 8
TOKENS = torch.randint(WORDS // 8, (BATCH * STEPS, 16), generator=torch.Generator().manual_seed(0))
ROWS = [{"input_ids": row, "labels": row} for row in TOKENS]


class Compilations(transformers.TrainerCallback):
    """How many there have been at the end of each step."""

    def __init__(self):
        self.counts = []

    def on_step_end(self, *_, **__):
        if metrics := sys.modules.get("torch_xla.debug.metrics"):
            self.counts.append((metrics.metric_data("CompileTime") or [0])[0])


def with_trainer(name, dropout=0.0, resume=None, accumulation=1, **options):
    accelerate.state.AcceleratorState._reset_state()
    batch = BATCH // accelerate.PartialState().num_processes
    args = transformers.TrainingArguments(
        OUTPUT / name,
        per_device_train_batch_size=batch // accumulation,
        per_device_eval_batch_size=batch,
        gradient_accumulation_steps=accumulation,
        train_sampling_strategy="sequential",
        max_steps=STEPS,
        learning_rate=1e-2,
        logging_steps=1,
        save_steps=STEPS // 2,
        disable_tqdm=True,
        **options,
    )
    accelerate.utils.set_seed(0)  # unlike that of transformers, this one reaches the xla device
    model, watcher = make_model(attention_dropout=dropout, tie_word_embeddings=True), Compilations()
    trainer = transformers.Trainer(
        model, args, train_dataset=ROWS, eval_dataset=ROWS, callbacks=[watcher]
    )
    trainer.train(resume and str(OUTPUT / resume))
    return {
        "device": args.device.type,
        "losses": [entry["loss"] for entry in trainer.state.log_history if "loss" in entry],
        "evaluated": trainer.evaluate()["eval_loss"],
        "compilations": watcher.counts,
    }


def with_accelerate():
    accelerate.state.AcceleratorState._reset_state()
    accelerator, model = accelerate.Accelerator(), make_model()
    loader = torch.utils.data.DataLoader(ROWS, BATCH // accelerator.num_processes)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)
    model, optimizer, loader = accelerator.prepare(model, optimizer, loader)
    losses = []
    for step, batch in enumerate(loader):
        loss = model(**batch).loss
        accelerator.backward(loss)
        optimizer.step()
        optimizer.zero_grad()
        losses.append(accelerator.gather(loss.detach()).mean().item())
        if step == STEPS // 2:
            accelerator.save_state(OUTPUT / "state")
            accelerator.wait_for_everyone()
            accelerator.load_state(OUTPUT / "state")
    return {"device": accelerator.device.type, "losses": losses}


RUNS = {
    "accelerate": with_accelerate,
    "plain": lambda: with_trainer("plain"),
    "accumulated": lambda: with_trainer("accumulated", accumulation=2, optim="adamw_torch"),
    "dropout": lambda: with_trainer("dropout", 0.2),
    "checkpointed": lambda: with_trainer("checkpointed", 0.2, gradient_checkpointing=True),
    "resumed": lambda: with_trainer("resumed", 0.2, resume=f"dropout/checkpoint-{STEPS // 2}"),
    "bf16": lambda: with_trainer("bf16", bf16=True),
}
results = {name: RUNS[name]() for name in sys.argv[2:] or RUNS}
if accelerate.PartialState().is_main_process:
    (OUTPUT / "results.json").write_text(json.dumps(results))
