"""`torch_xla`, and the commands that make it importable.

It must stay out of this process, whose other tests use Hugging Face's libraries on `neuron`. So the
cases are programs in under_xla/.
"""

import importlib.util
import json
import os
import re
import signal
import site
import subprocess
import sys
import venv
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.utils.data import DistributedSampler

HERE = Path(__file__).parent
CASES = HERE / "under_xla"
EXAMPLES = HERE.parents[1] / "examples"
GLIA = Path(sys.executable).with_name("glia")
TORCHRUN = ["-m", "torch.distributed.run", "--standalone", "--nproc_per_node", "2"]
FINDS = "import importlib.util as u; print(u.find_spec('torch_xla') is not None)"


def run(*command, status=0, **settings):
    done = subprocess.run(
        command, env=os.environ | settings, capture_output=True, text=True, timeout=600
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


@pytest.fixture
def python(tmp_path):
    """Runs Python under `glia run --xla`, with a compile cache of its own."""
    own = {"NEURON_COMPILE_CACHE_URL": str(tmp_path / "cache"), "PYTHONPATH": str(HERE)}
    return lambda *arguments, **settings: run(
        GLIA, "run", "--xla", "--", sys.executable, *arguments, **own | settings
    )


def test_torch_xla_is_found_only_when_asked_for(python):
    assert importlib.util.find_spec("torch_xla") is None
    assert run(GLIA, "run", "--", sys.executable, "-c", FINDS).stdout == "False\n"
    assert python("-c", FINDS).stdout == "True\n"


def test_run_passes_arguments_and_the_path_as_typed(python):
    words = ["a b", "", "$HOME", "*", "; echo", "--", "--xla", "-h", "'\"\n"]
    program = "import json, os, sys; print(json.dumps([sys.argv[1:], os.environ['PYTHONPATH']]))"
    arguments, path = json.loads(python("-c", program, *words, PYTHONPATH="/a b:c").stdout)
    assert (arguments, path.split(":")[1:]) == (words, ["/a b", "c"])


def test_run_ends_as_its_command_does(tmp_path):
    run(GLIA, "run", "--xla", "sh", "-c", "exit 7", status=7)
    run(GLIA, "run", "sh", "-c", "kill -TERM $$", status=-signal.SIGTERM)
    assert "cannot run 'absent\\x1b'" in run(GLIA, "run", "absent\x1b", status=127).stderr
    assert "Permission denied" in run(GLIA, "run", "--", tmp_path, status=126).stderr
    assert "give a command" in run(GLIA, "run", "--xla", "--", status=2).stderr


def test_enable_and_disable_switch_a_whole_environment(tmp_path):
    venv.create(tmp_path)
    (packages,) = tmp_path.glob("lib/*/site-packages")
    (packages / "outer.pth").write_text(
        f"import site; site.addsitedir({site.getsitepackages()[0]!r})"
    )
    inner = tmp_path / "bin/python"

    def glia_xla(action, status=0):
        done = run(inner, GLIA, "xla", action, status=status)
        return done.stdout + done.stderr

    assert glia_xla("enable").startswith("enabled:")
    assert run(inner, "-I", "-c", FINDS).stdout == "True\n"
    (switch := packages / "glia-xla.pth").write_text(switch.read_text().replace("_site", "gone"))
    done = run(inner, "-c", FINDS)
    assert (done.stdout, done.stderr) == ("False\n", "")
    assert "installed elsewhere" in glia_xla("status")
    assert glia_xla("disable").startswith("disabled:") and not switch.exists()

    switch.mkdir()
    assert "cannot write" in glia_xla("enable", status=1)
    switch.rmdir()
    (packages / "torch_xla.py").touch()
    assert "another torch_xla is installed" in glia_xla("enable", status=1)
    assert {path.name for path in packages.iterdir()} == {"outer.pth", "torch_xla.py"}


@pytest.mark.parametrize("marks", ["not slow", pytest.param("slow", marks=pytest.mark.slow)])
def test_one_process(python, marks):
    python("-m", "pytest", "-q", "-p", "no:cacheprovider", "-m", marks, CASES / "one_process.py")


@pytest.mark.parametrize(
    ("launcher", "method"),
    [
        ([], "fork"),
        pytest.param([], "spawn", marks=pytest.mark.slow),
        pytest.param(TORCHRUN, "spawn", marks=pytest.mark.slow),
    ],
    ids=["fork", "spawn", "torchrun"],
)
def test_two_ranks(python, launcher, method):
    done = python(*launcher, CASES / "two_ranks.py", method, NEURONCORE_NUM_DEVICES="2")
    assert "tensor(2, device='xla:0')" in done.stdout


FOUR_CORES = {"NEURONCORE_NUM_DEVICES": "4", "GLIA_TARGET": "trn1.32xlarge"}
OF_GROUPS = "meshes groups_round_a_ring permutations transfers buckets zero_in_stages zero_states"


@pytest.mark.parametrize(
    ("checks", "shared_memory"),
    [(OF_GROUPS, "1"), pytest.param(f"{OF_GROUPS} compiled", "0", marks=pytest.mark.slow)],
    ids=["shared", "network-and-compiled"],
)
def test_four_ranks(python, checks, shared_memory):
    settings = FOUR_CORES | {"GLIA_SHARED_MEMORY": shared_memory}
    assert "all checked" in python(CASES / "four_ranks.py", *checks.split(), **settings).stdout


@pytest.mark.slow
@pytest.mark.parametrize(
    "tool",
    [
        [GLIA, "run", "--xla", "--", GLIA.with_name("neuron_parallel_compile")],
        [GLIA, "check", "--xla", "--shapes-only", "--world-size", "4", "--"],
    ],
    ids=["compile", "check"],
)
def test_collectives_in_a_dry_run(tmp_path, monkeypatch, tool):
    monkeypatch.chdir(tmp_path)
    settings = FOUR_CORES | {"NEURON_COMPILE_CACHE_URL": str(tmp_path / "cache")}
    done = run(*tool, sys.executable, CASES / "four_ranks.py", "shapes", **settings)
    assert "all checked" in done.stdout


@pytest.mark.slow
def test_plain_torch_has_the_device_and_repeats_its_random_numbers(python):
    program = "import torch; print('drawn', torch.rand(3, device='xla').tolist())"
    first, second = (re.search("drawn.*", python("-c", program).stdout)[0] for _ in range(2))
    assert first == second


@pytest.mark.slow
def test_more_ranks_than_cores_names_a_larger_instance(python):
    program = "import torch_xla; torch_xla.device()"
    with pytest.raises(AssertionError, match=r"GLIA_TARGET=trn"):
        python("-c", program, RANK="0", WORLD_SIZE="4", LOCAL_RANK="0", LOCAL_WORLD_SIZE="4")


def classic_on_the_cpu(epochs, steps):
    torch.manual_seed(0)
    patterns, labels = torch.randn(10, 784), torch.randint(10, (steps * 64,))
    images = 0.2 * patterns[labels] + torch.randn(len(labels), 784)
    model = nn.Sequential(nn.Linear(784, 128), nn.GELU(), nn.Linear(128, 10))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
    sampler, losses = DistributedSampler(labels, 1, 0), [0] * epochs
    for epoch in range(epochs):
        sampler.set_epoch(epoch)
        for rows in torch.tensor(list(sampler)).split(64):
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(model(images[rows]), labels[rows])
            loss.backward()
            optimizer.step()
            losses[epoch] += loss.item() / steps
    return losses, model.state_dict()


@pytest.mark.slow
@pytest.mark.parametrize("launcher", [[], TORCHRUN], ids=["alone", "torchrun"])
def test_classic_example_matches_the_cpu(python, tmp_path, launcher):
    flags = ["--epochs", "3", "--steps", "10", "--output", tmp_path / "weights"]
    output = python(*launcher, EXAMPLES / "xla_classic.py", *flags).stdout
    losses, weights = classic_on_the_cpu(3, 10)
    assert list(map(float, re.findall(r"loss (\S+)", output))) == pytest.approx(losses, rel=1e-5)
    torch.testing.assert_close(torch.load(tmp_path / "weights"), weights)
    assert int(re.search(r"(\d+) graphs compiled", output)[1]) <= 5


def test_trainer_on_xla_matches_the_cpu_and_stops_compiling(python, tmp_path):
    python(CASES / "trainer.py", tmp_path / "xla", "plain")
    command = sys.executable, CASES / "trainer.py", tmp_path / "cpu", "plain"
    run(*command, PYTHONPATH=str(HERE), GLIA_DISABLE="1")
    ours, stock = (
        json.loads((tmp_path / device / "results.json").read_text())["plain"]
        for device in ("xla", "cpu")
    )
    assert (ours["device"], stock["device"], len(ours["losses"])) == ("xla", "cpu", 8)
    # Sums in another order, over eight steps of AdamW.
    assert ours["losses"] == pytest.approx(stock["losses"], rel=1e-4)
    assert ours["evaluated"] == pytest.approx(stock["evaluated"], rel=1e-4)
    assert ours["compilations"][-3] == ours["compilations"][-1] > 0


@pytest.fixture(scope="module")
def without_xla(tmp_path_factory):
    folder = tmp_path_factory.mktemp("without")
    run(sys.executable, CASES / "trainer.py", folder, PYTHONPATH=str(HERE))
    return json.loads((folder / "results.json").read_text())


@pytest.mark.slow
def test_trainer_picks_neuron_without_xla(without_xla):
    assert {result["device"] for result in without_xla.values()} == {"neuron"}


@pytest.mark.slow
@pytest.mark.parametrize("launcher", [[], TORCHRUN], ids=["alone", "torchrun"])
def test_trainer_and_accelerate_train_on_xla(python, tmp_path, without_xla, launcher):
    python(*launcher, CASES / "trainer.py", tmp_path)
    results = json.loads((tmp_path / "results.json").read_text())
    assert {result["device"] for result in results.values()} == {"xla"}

    def figures(result):
        return [*result["losses"], result.get("evaluated", 0)]

    # Sums in another order, over eight steps of AdamW; and bfloat16's eight bits.
    for name, tolerance in {
        "accelerate": 1e-4,
        "plain": 1e-4,
        "accumulated": 1e-4,
        "bf16": 2**-7,
    }.items():
        assert figures(results[name]) == pytest.approx(figures(without_xla[name]), rel=tolerance)
    assert figures(results["dropout"]) != pytest.approx(figures(results["plain"]), rel=1e-4)
    assert figures(results["checkpointed"]) == pytest.approx(figures(results["dropout"]), rel=1e-4)
    assert figures(results["resumed"]) == figures(results["dropout"])
    for name in ("plain", "accumulated", "dropout", "checkpointed", "bf16"):
        assert len(set(results[name]["compilations"][-3:])) == 1, name


@pytest.mark.slow
@pytest.mark.parametrize("flag", ["--per_device_train_batch_size=4", "--tensor_parallel_size=2"])
def test_fine_tuning_example_repeats_its_losses_on_xla(python, tmp_path, flag):
    import test_finetune

    flags = [
        *test_finetune.make_flags(tmp_path),
        "--per_device_train_batch_size=8",
        "--lora_dropout=0",
    ]
    alone = test_finetune.run(flags, tmp_path / "alone")
    python(*TORCHRUN, test_finetune.SCRIPT, *flags, flag, "--output_dir", tmp_path / "xla")
    together = json.loads((tmp_path / "xla/all_results.json").read_text())
    expected = [*test_finetune.losses(tmp_path / "alone"), alone["after_loss"]]
    found = [*test_finetune.losses(tmp_path / "xla"), together["after_loss"]]
    assert found == pytest.approx(expected, rel=1e-4)
    test_finetune.check_merged_model(flags[1], tmp_path / "xla")


@pytest.mark.slow
def test_a_private_module_may_be_imported_before_torch(python):
    """As unpickling one of torch_xla's objects does."""
    done = python("-c", "import glia.xla._native, torch; print(torch.xla.device_count())")
    assert int(done.stdout) > 0
    assert "not available" not in done.stderr


@pytest.mark.slow
def test_a_read_only_cache_is_read(python, tmp_path):
    script = (
        "import sys, torch, torch_xla.runtime as xr;"
        "xr.initialize_cache(sys.argv[1], readonly=len(sys.argv) > 2);"
        "torch.ones(3, device='xla').sum().item()"
    )
    python("-c", script, tmp_path)
    assert "Using a cached neff" in python("-c", script, tmp_path, "readonly").stderr


@pytest.mark.slow
def test_a_trial_leaves_real_checkpoints_alone(python, tmp_path):
    out = tmp_path / "out"
    names = ("xm", "torch", "host", "pieces", "pieces.tensors/tensor_0.pt", "model.safetensors")
    real = [out / name for name in (*names, "checkpoint-1/model.safetensors")]
    for path in real:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"real")
    done = python(CASES / "saves.py", out, NEURON_EXTRACT_GRAPHS_ONLY="1")
    assert [path.read_bytes() for path in real] == [b"real"] * len(real)
    assert sorted(filter(Path.is_file, out.rglob("*"))) == sorted(real)
    assert done.stderr.count("what it wrote is in") == 1


@pytest.mark.slow
def test_a_program_whose_temporary_was_widened_is_found_again(python):
    script = (
        "import torch; x = torch.ones(16, 16, dtype=torch.bfloat16).to('xla');"
        "print((x @ x + torch.ones(16, 16).to('xla')).sum().item())"
    )
    runs = [python("-c", script) for _ in range(2)]
    assert [float(done.stdout) for done in runs] == [17 * 256] * 2
    assert ["Compiler status PASS" in done.stderr for done in runs] == [True, False]
