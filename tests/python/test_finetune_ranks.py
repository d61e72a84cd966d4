"""examples/finetune_lora.py under torchrun and `accelerate launch`, beside a single process."""

import json
import shutil
import socket
import subprocess
import sys

import pytest
from test_finetune import SCRIPT, check_merged_model, losses, make_flags, run

from finetuning import ranks

SPLIT = ["--tensor_parallel_size", "2"]
# Sums in another order, over six steps of AdamW.
FLOAT32 = {"rel": 1e-4}


def torchrun(processes):
    return ["torch.distributed.run", "--standalone", "--nproc_per_node", str(processes)]


def accelerate(processes):
    with socket.create_server(("127.0.0.1", 0)) as server:
        free = server.getsockname()[1]
    options = [f"--num_processes={processes}", f"--main_process_port={free}"]
    return ["accelerate.commands.launch", *options]


def launch(launcher, flags, output, *more):
    command = [sys.executable, "-m", *launcher, SCRIPT, *flags, "--output_dir", output, *more]
    subprocess.run(command, timeout=300, check=True)
    return json.loads((output / "all_results.json").read_text())


@pytest.fixture(scope="module")
def flags(tmp_path_factory):
    """An epoch is three steps."""
    return [*make_flags(tmp_path_factory.mktemp("inputs")), "--per_device_train_batch_size", "8"]


def test_each_rank_of_a_group_is_dealt_the_same_batch_and_empty_rows_come_last():
    dealer = ranks.Dealer([2, 0, 1], count=4, batch=2, times=2)
    assert (list(dealer), len(dealer)) == ([2, 0, 2, 0, 1, 3, 1, 3], 8)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("launcher", "processes", "more"),
    [
        (torchrun, 2, "--tensor_parallel_size 2"),
        (torchrun, 2, "--tensor_parallel_size 2 --gradient_checkpointing --torch_compile"),
        (torchrun, 2, "--per_device_train_batch_size 4"),
        (torchrun, 4, "--tensor_parallel_size 2 --per_device_train_batch_size 4"),
        (accelerate, 2, "--per_device_train_batch_size 2 --gradient_accumulation_steps 2"),
    ],
    ids=["tensor", "compiled", "data", "both", "accelerate"],
)
def test_ranks_repeat_the_losses_of_one_process(flags, tmp_path, launcher, processes, more):
    flags = [*flags, "--lora_dropout", "0"]
    alone = run(flags, tmp_path / "alone")
    together = launch(launcher(processes), flags, tmp_path / "together", *more.split())
    assert losses(tmp_path / "together") == pytest.approx(losses(tmp_path / "alone"), **FLOAT32)
    for name in ("before_loss", "after_loss"):
        assert together[name] == pytest.approx(alone[name], **FLOAT32)
    rows = together["train_samples_per_second"] * together["train_runtime"]
    assert rows == pytest.approx(6 * 8, rel=0.05)  # both are rounded
    check_merged_model(flags[1], tmp_path / "together")


@pytest.mark.slow
def test_split_model_resumes_to_the_same_weights_with_dropout(flags, tmp_path):
    whole, resumed = tmp_path / "whole", tmp_path / "resumed"
    launch(torchrun(2), flags, whole, *SPLIT, "--save_total_limit", "3")
    shutil.copytree(whole / "checkpoint-4", resumed / "checkpoint-4")  # within the second epoch
    launch(torchrun(2), flags, resumed, *SPLIT, "--resume_from_checkpoint", "last")
    assert losses(resumed) == losses(whole)
    weights = "merged/model.safetensors"
    assert (resumed / weights).read_bytes() == (whole / weights).read_bytes()
