"""examples/finetune_lora.py from its command line to its merged model."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys

import accelerate
import pytest
import torch
from peft import PeftModel
from tiny_models import CHATML, make_config, make_model, make_tokenizer
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.trainer_utils import get_last_checkpoint

import finetune_lora
import glia
from finetuning import InputError, saving, text_to_sql

SCRIPT = finetune_lora.__file__
CHAT = [{"role": "user", "content": "3+4"}]


def make_flags(folder, kind="llama", template=CHATML):
    make_model(kind).save_pretrained(folder / "model")
    make_tokenizer(template).save_pretrained(folder / "model")
    sums = "".join(f"{a}+{b},it is {a + b}\n" for a in range(8) for b in range(5))
    (folder / "sums.csv").write_text("prompt,completion\n" + sums)
    return [
        *("--model_id", f"{folder}/model", "--dataset", f"{folder}/sums.csv"),
        *("--max_seq_length", "96", "--max_steps", "6", "--learning_rate", "1e-2"),
        *("--lora_dropout", "0.2", "--logging_steps", "1", "--disable_tqdm", "True"),
        *("--save_steps", "2", "--save_total_limit", "1"),
    ]


def run(flags, output, *more):
    """In this process, which saves importing the libraries again. Gives the results."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "argv", [SCRIPT, *flags, "--output_dir", str(output), *map(str, more)])
        try:
            finetune_lora.main()
        finally:
            finetune_lora.log.handlers.clear()
            finetune_lora.log.propagate = True
            accelerate.state.AcceleratorState._reset_state(reset_partial_state=True)
    return json.loads((output / "all_results.json").read_text())


def losses(output):
    history = json.loads((output / "checkpoint-6/trainer_state.json").read_text())["log_history"]
    return [entry["loss"] for entry in history if "loss" in entry]


@pytest.fixture(scope="module")
def flags(tmp_path_factory):
    return make_flags(tmp_path_factory.mktemp("inputs"))


@pytest.fixture(scope="module")
def finished(flags, tmp_path_factory):
    output = tmp_path_factory.mktemp("finished")
    return output, run(flags, output)


def check_merged_model(model_id, output):
    tokenizer = AutoTokenizer.from_pretrained(output / "merged")
    prompt = tokenizer.apply_chat_template(CHAT, add_generation_prompt=True, return_tensors="pt")
    original = AutoModelForCausalLM.from_pretrained(model_id)
    before = original(**prompt).logits
    adapted = PeftModel.from_pretrained(original, output / "adapter")(**prompt).logits
    merged = AutoModelForCausalLM.from_pretrained(output / "merged")
    torch.testing.assert_close(merged(**prompt).logits, adapted, rtol=1e-4, atol=1e-4)
    assert not torch.allclose(before, adapted, atol=1e-2)
    assert merged.config.use_cache


def test_held_out_loss_falls_and_the_merged_model_is_the_adapted_one(flags, finished):
    output, results = finished
    assert results["after_loss"] < results["before_loss"] - 0.3
    assert sorted(os.listdir(output)) == ["adapter", "all_results.json", "checkpoint-6", "merged"]
    check_merged_model(flags[1], output)


def test_loss_before_is_that_of_the_original(flags, finished, tmp_path):
    results = run(flags, tmp_path, "--learning_rate", 0, "--max_steps", 1, "--use_cpu", True)
    assert results["after_loss"] == pytest.approx(finished[1]["before_loss"], rel=1e-5)


@pytest.mark.parametrize(
    ("kind", "template", "more"),
    [
        ("qwen3", CHATML, "--bf16 True --gradient_checkpointing True"),
        ("gpt2", None, "--fp16 True --gradient_accumulation_steps 2"),
        pytest.param(
            "qwen3",
            CHATML,
            "--bf16 True --gradient_checkpointing True --torch_compile True",
            marks=pytest.mark.slow,
        ),
    ],
    ids=["bf16", "fp16", "compiled"],
)
def test_other_models_and_precisions(tmp_path, kind, template, more):
    flags = make_flags(tmp_path, kind, template)
    glia.reset_counters()
    results = run(flags, tmp_path / "out", *more.split())
    assert glia.delegated_ops() == {}
    assert results["after_loss"] < results["before_loss"] - 0.3
    check_merged_model(flags[1], tmp_path / "out")


# Runs the example, and sends it SIGKILL as it first touches a path that has the given ending.
KILLER = """
import os, runpy, signal, sys

def watch(event, arguments):
    if event == wanted and str(arguments[0]).endswith(ending):
        os.kill(os.getpid(), signal.SIGKILL)

_, wanted, ending, *sys.argv = sys.argv
sys.path.insert(0, os.path.dirname(sys.argv[0]))
sys.addaudithook(watch)
runpy.run_path(sys.argv[0], run_name="__main__")
"""


@pytest.mark.parametrize(
    ("event", "path", "usable"),
    [
        ("open", "checkpoint-4/trainer_state.json", 2),
        pytest.param("open", "checkpoint-4/adapter_config.json", 2, marks=pytest.mark.slow),
        pytest.param("os.rename", "checkpoint-4/complete.json.partial", 2, marks=pytest.mark.slow),
        pytest.param("os.rmdir", "checkpoint-2", 4, marks=pytest.mark.slow),
        pytest.param("os.rename", ".merged.partial", 6, marks=pytest.mark.slow),
    ],
)
def test_run_killed_during_a_save_resumes_to_the_same_model(
    flags, finished, tmp_path, capfd, event, path, usable
):
    command = [sys.executable, "-c", KILLER, event, path, SCRIPT, *flags, "--output_dir", tmp_path]
    assert subprocess.run(command, timeout=300).returncode == -signal.SIGKILL
    assert get_last_checkpoint(tmp_path).endswith(f"checkpoint-{max(usable, 4)}")
    assert not (tmp_path / "merged").exists()

    run(flags, tmp_path, "--resume_from_checkpoint", "last")
    assert f"resuming from {tmp_path}/checkpoint-{usable}" in capfd.readouterr().err
    assert losses(tmp_path) == losses(finished[0])
    weights = "merged/model.safetensors"
    assert (tmp_path / weights).read_bytes() == (finished[0] / weights).read_bytes()


def test_earlier_run_is_neither_overwritten_nor_mixed_with_another(flags, finished, tmp_path):
    output = finished[0]
    with pytest.raises(InputError, match="holds an earlier run"):
        run(flags, output)
    with pytest.raises(InputError, match=r"--lora_alpha was 32\.0, not 8\.0"):
        run(flags, output, "--resume_from_checkpoint", "last", "--lora_alpha", 8)
    with pytest.raises(InputError, match="rows in a step was 2, not 4"):
        run(flags, output, "--resume_from_checkpoint", "last", "--gradient_accumulation_steps", 2)
    make_model(intermediate_size=40).save_pretrained(tmp_path / "other")
    other = ["--model_id", tmp_path / "other", "--tokenizer_id", flags[1]]
    with pytest.raises(InputError, match="the model's fingerprint was"):
        run(flags, output, "--resume_from_checkpoint", "last", *other)
    with pytest.raises(InputError, match=r"the last complete one is .*checkpoint-6"):
        run(flags, output, "--resume_from_checkpoint", output / "checkpoint-4")

    run(flags, tmp_path, "--max_steps", 2, "--resume_from_checkpoint", "last")
    run(flags, tmp_path, "--max_steps", 1, "--overwrite_output_dir", "--save_only_model")
    assert [path.name for path in tmp_path.glob("checkpoint-*")] == ["checkpoint-1"]
    with pytest.raises(InputError, match="left out the optimizer"):
        run(flags, tmp_path, "--resume_from_checkpoint", "last")


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


@pytest.mark.parametrize("left", ["adapter/a", "merged/a", "checkpoint-2/trainer_state.json"])
def test_any_earlier_result_stops_a_new_run(flags, finished, tmp_path, left):
    (tmp_path / left).parent.mkdir()
    (tmp_path / left).write_text("trained")
    before = contents(tmp_path)
    for resume in ("false", "last", finished[0] / "checkpoint-6"):
        with pytest.raises(InputError, match="holds an earlier run"):
            run(flags, tmp_path, "--resume_from_checkpoint", resume)
    assert contents(tmp_path) == before


def test_two_runs_cannot_share_a_folder(flags, tmp_path):
    with saving.claiming(tmp_path), pytest.raises(InputError, match="another run is using"):
        run(flags, tmp_path)


@pytest.mark.parametrize("strategy", ["steps", "no"])
def test_diverged_run_replaces_nothing(flags, finished, tmp_path, monkeypatch, strategy):
    def ruin(trainer, *arguments, **options):
        next(w for w in trainer.model.parameters() if w.requires_grad).data.fill_(torch.nan)
        return torch.zeros((), device=trainer.args.device)

    shutil.copytree(finished[0], tmp_path, dirs_exist_ok=True)
    monkeypatch.setattr(saving.SealingTrainer, "training_step", ruin)
    more = ["--max_steps", 7, "--save_strategy", strategy, "--resume_from_checkpoint", "last"]
    with pytest.raises(InputError, match="training diverged"):
        run(flags, tmp_path, *more)
    assert contents(finished[0]).items() <= contents(tmp_path).items()
    assert list(saving.checkpoints(tmp_path)) == [6]


def test_failed_save_over_a_later_checkpoint_keeps_it(flags, tmp_path, monkeypatch):
    def fail(*_):
        raise OSError("No space left on device")

    more = ["--max_steps", 2, "--save_steps", 1, "--save_total_limit", 2]
    run(flags, tmp_path, *more)
    before = contents(tmp_path)
    monkeypatch.setattr(saving.SealingTrainer, "_save_rng_state", fail)
    with pytest.raises(OSError, match="No space"):
        run(flags, tmp_path, *more, "--resume_from_checkpoint", tmp_path / "checkpoint-1")
    with saving.claiming(tmp_path):
        assert contents(tmp_path) == before


def test_adapter_outlives_a_failed_or_killed_replacement(tmp_path):
    adapter = tmp_path / "adapter"
    adapter.mkdir()
    (adapter / "weights").write_text("trained")
    before = contents(tmp_path)
    with pytest.raises(OSError, match="No space"), saving.replacing(adapter) as folder:
        shutil.copytree(adapter, folder)
        raise OSError("No space left on device")
    assert contents(tmp_path) == before
    adapter.rename(saving.aside(adapter))  # as a kill between the two renames leaves it
    with saving.claiming(tmp_path):
        assert contents(tmp_path) == before


def test_checkpoint_that_names_no_reader_resumes_on_trimmed_cells(flags, finished, tmp_path):
    sums = "".join(f"{a}+{b} ,  it is {a + b}\n" for a in range(8) for b in range(5))
    (tmp_path / "padded.csv").write_text("prompt,completion\n" + sums)
    output = tmp_path / "out"
    shutil.copytree(finished[0], output)
    more = ["--dataset", tmp_path / "padded.csv", "--resume_from_checkpoint", "last"]
    with pytest.raises(InputError, match="the data's fingerprint was"):
        run(flags, output, *more)
    settings = saving.settings_of(output / "checkpoint-6")
    del settings[finetune_lora.READER]
    saving.seal(output / "checkpoint-6", settings)
    for steps in (7, 8):
        run(flags, output, *more, "--max_steps", steps)
        assert list(saving.checkpoints(output)) == [steps]


def test_rows_grow_to_hold_the_longest_chat(flags, tmp_path, monkeypatch):
    monkeypatch.setattr(finetune_lora, "DEFAULT_LENGTH", 16)
    flags = [flag for flag in flags if flag not in ("--max_seq_length", "96")]
    run(flags, tmp_path, "--max_steps", 1)
    assert saving.settings_of(tmp_path / "checkpoint-1")["--max_seq_length"] == 128
    (tmp_path / "a.csv").write_text(f"prompt,completion\na,b\nc,{'d' * 300}\n")
    with pytest.raises(InputError, match=r"a\.csv:3: .*the model has 256 positions"):
        run(flags, tmp_path / "long", "--dataset", tmp_path / "a.csv")


def test_losses_do_not_depend_on_how_rows_are_batched(flags, tmp_path):
    (tmp_path / "a.txt").write_text("".join(f"{'ab' * (n % 7)} {n}\n" for n in range(100)))
    flags = [*flags, "--dataset", f"{tmp_path}/a.txt", "--max_seq_length", "16"]
    flags += ["--lora_dropout", "0", "--max_steps", "2", "--save_strategy", "no"]
    whole = run(flags, tmp_path, "--per_device_train_batch_size", 12)
    parts = run(flags, tmp_path, "--gradient_accumulation_steps", 6, "--overwrite_output_dir")
    for name in ("before_loss", "train_loss", "after_loss"):
        assert parts[name] == pytest.approx(whole[name], rel=1e-5)


def test_resuming_after_the_last_step_takes_no_other(flags, tmp_path):
    more = ["--max_steps", 2, "--lr_scheduler_type", "constant", "--resume_from_checkpoint", "last"]
    first, again = (run(flags, tmp_path, *more)["after_loss"] for _ in range(2))
    assert again == first


@pytest.mark.parametrize(
    ("more", "problem"),
    [
        ("--lora_r 0", "--lora_r must be at least 1"),
        ("--lora_dropout 1", "--lora_dropout must be"),
        ("--learning_rate nan", "--learning_rate must be at least 0"),
        ("--max_steps -1 --num_train_epochs 0", "must be above 0"),
        ("--tensor_parallel_size 2", "does not divide the count of processes, 1"),
        ("--train_sampling_strategy batch_rebalance", "batch_rebalance is not supported"),
        ("--max_seq_length 300", "the model has 256 positions"),
        ("--model_id /no/such/folder", "--model_id /no/such/folder cannot be loaded"),
        ("--lora_rank 4", "--lora_rank"),
        ("--learning_rate 1e30 --max_grad_norm 0", "training diverged"),
    ],
)
def test_bad_flags_are_named(flags, tmp_path, more, problem):
    with pytest.raises(InputError, match=problem):
        run(flags, tmp_path, *more.split())
    assert not (tmp_path / "merged").exists()


@pytest.mark.parametrize("kind", ["bert", "vit"])
def test_other_kinds_of_model_are_refused(flags, tmp_path, kind):
    make_config(kind).save_pretrained(tmp_path)
    with pytest.raises(InputError, match=f"is a {kind} model, not a causal language model"):
        run(flags, tmp_path, "--model_id", tmp_path)


def test_step_that_does_not_fit_is_reported_with_the_sizes(flags, tmp_path):
    free = torch.neuron.get_device_properties(0).total_memory - torch.neuron.memory_reserved()
    ballast = torch.empty(free - 2**29, dtype=torch.uint8, device="neuron")
    with pytest.raises(InputError, match=r"(?s)does not fit: .*\d [GM]iB.*To need less"):
        run(flags, tmp_path, "--per_device_train_batch_size", 2048)
    del ballast
    torch.neuron.empty_cache()


def test_model_that_cannot_fit_is_refused_before_its_weights_are_read(flags, tmp_path):
    make_config(hidden_size=2**15, intermediate_size=2**17).save_pretrained(tmp_path / "huge")
    sizes = r"needs at least 120\.\d GiB \(weights 120\.1 GiB, .*neuron:0 has \d+\.0 GiB"
    with pytest.raises(InputError, match=sizes):
        run(flags, tmp_path, "--model_id", tmp_path / "huge", "--tokenizer_id", flags[1])


@pytest.mark.slow
def test_broken_record_ends_the_script_without_a_traceback(flags, tmp_path):
    (tmp_path / "a.jsonl").write_text('{"text": "a"}\n{}\n')
    more = ["--output_dir", tmp_path, "--dataset", tmp_path / "a.jsonl"]
    done = subprocess.run([sys.executable, SCRIPT, *flags, *more], capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr.startswith(f"error: {tmp_path}/a.jsonl:2: ")


ANSWER = """
import json, sys, torch
from transformers import AutoModelForCausalLM, AutoTokenizer

assert not hasattr(torch, "neuron")
name, chats = sys.argv[1], json.loads(sys.argv[2])
tokenizer = AutoTokenizer.from_pretrained(name, padding_side="left")
model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
prompts = tokenizer.apply_chat_template(
    chats, add_generation_prompt=True, padding=True, return_tensors="pt"
)
ids = model.generate(**prompts, max_new_tokens=32, do_sample=False)[:, prompts.input_ids.shape[1] :]
print(json.dumps(tokenizer.batch_decode(ids, skip_special_tokens=True)))
"""


@pytest.mark.slow
def test_pretrained_model_learns_to_write_sql(tmp_path):
    """Downloads 270 MB, and takes a few minutes on two cores."""
    online = {**os.environ, "HF_HUB_OFFLINE": "0"}
    more = ["--bf16", "True", "--max_steps", "30", "--max_seq_length", "256"]
    subprocess.run(
        [sys.executable, SCRIPT, "--output_dir", tmp_path, *more], env=online, check=True
    )
    results = json.loads((tmp_path / "all_results.json").read_text())
    assert results["after_loss"] < results["before_loss"] / 4

    seen = text_to_sql.generate()
    unseen = [chat["messages"] for chat in text_to_sql.generate(40, 1) if chat not in seen][:20]

    def answers(name):
        command = [sys.executable, "-c", ANSWER, name, json.dumps([chat[:1] for chat in unseen])]
        return json.loads(subprocess.check_output(command, env={**online, "GLIA_DISABLE": "1"}))

    def score(found):
        queries = sum(bool(re.search(r"(?s)SELECT .*FROM ", answer)) for answer in found)
        exact = sum(a == chat[1]["content"] for a, chat in zip(found, unseen, strict=True))
        print(f"{queries} of {len(found)} hold a query, {exact} exactly right:", *found, sep="\n")
        return queries, exact

    queries, exact = score(answers(finetune_lora.Options.model_id))
    assert queries <= 5 and exact == 0
    queries, exact = score(answers(tmp_path / "merged"))
    assert queries >= 18 and exact >= 6  # 20 and 11 with AVX2; rounding moves them
