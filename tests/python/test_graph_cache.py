"""The persistent cache of compiled graphs, and its two commands."""

import os
import struct
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch

from glia import _programs

SCRIPT = """
import torch
from glia import _programs
for scale in {scales}:
    torch._dynamo.reset()
    x = torch.ones(4, 4, device="neuron", requires_grad=True)
    torch.compile(lambda x: (x @ x).relu() * scale, backend="neuron")(x).sum().backward()
    assert x.grad.unique().tolist() == [8 * scale]
print(_programs.counter("graphs_compiled"), _programs.counter("graphs_loaded"))
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_NEURONX_NEFF_CACHE_DIR", str(tmp_path / "a b"))
    return tmp_path / "a b" / f"glia-{os.geteuid()}"


def compiles(scale=3.0):
    """Runs a graph that this process has not seen. Returns whether it had to be compiled."""
    torch._dynamo.reset()
    before = _programs.counter("graphs_compiled")
    function = torch.compile(lambda x: (x @ x).relu() * scale, backend="neuron")
    assert function(torch.ones(4, 4, device="neuron")).unique().tolist() == [4 * scale]
    return _programs.counter("graphs_compiled") > before


def glia(*arguments):
    command = [Path(sys.executable).with_name("glia"), *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.mark.slow
def test_processes_share_the_cache_and_a_later_one_compiles_nothing(folder, run_python):
    script = SCRIPT.format(scales=(2.0, 3.0))
    racers = [subprocess.Popen([sys.executable, "-c", script]) for _ in range(2)]
    assert [racer.wait() for racer in racers] == [0, 0]
    assert run_python(script).stdout.split() == ["0", "4"]
    assert folder.stat().st_mode & 0o777 == 0o700
    assert {path.suffix for path in folder.iterdir()} == {".glia"}


def test_another_constant_is_another_entry(folder):
    assert [compiles(2.0), compiles(5.0), compiles(2.0)] == [True, True, False]


def flip(data):
    return data[:-40] + bytes([data[-40] ^ 1]) + data[-39:]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: b"", "not one of Glia's"),
        (lambda data: data[:-8], "damaged"),
        (lambda data: data[:-1], "damaged"),
        (lambda data: data + b"\0", "damaged"),
        (flip, "damaged"),
        (lambda data: b"NEFF" + data[4:], "not one of Glia's"),
        (lambda data: data[:8] + struct.pack("q", 99) + data[16:], "version 99"),
    ],
)
def test_a_damaged_file_is_a_miss_and_is_replaced(folder, damage, cause):
    compiles()
    (path,) = folder.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(RuntimeError, match=cause):
        _programs.explain_file(path)
    assert [compiles(), compiles()] == [True, False]


def test_another_graphs_file_or_a_pipe_is_a_miss(folder):
    compiles(2.0)
    (first,) = folder.iterdir()
    compiles(3.0)
    (second,) = set(folder.iterdir()) - {first}
    first.replace(second)
    os.mkfifo(first)
    assert [compiles(2.0), compiles(3.0)] == [True, True]


def test_what_a_killed_writer_left_blocks_nobody_and_goes(folder):
    folder.mkdir(0o700, parents=True)
    recent, abandoned = folder / "1-1.part", folder / "2-2.part"
    recent.touch()
    abandoned.touch()
    os.utime(abandoned, (0, time.time() - 3600))
    assert [compiles(), compiles()] == [True, False]
    assert [recent.exists(), abandoned.exists()] == [True, False]


def test_the_least_recently_used_files_make_room(folder, monkeypatch):
    monkeypatch.setenv("GLIA_CACHE_MAX_MB", "1")
    folder.mkdir(0o700, parents=True)
    for age, name in enumerate(("newer", "older"), start=1):
        (folder / f"{name}.glia").write_bytes(bytes(600_000))
        os.utime(folder / f"{name}.glia", (0, time.time() - age))
    assert [compiles(), compiles()] == [True, False]
    assert [(folder / f"{name}.glia").exists() for name in ("newer", "older")] == [True, False]


@pytest.mark.slow
@pytest.mark.parametrize("trouble", ["not a folder", "shared", "full"])
def test_trouble_with_the_folder_costs_one_warning(folder, run_python, trouble):
    script = SCRIPT.format(scales=(2.0, 3.0))
    if trouble == "not a folder":
        folder.parent.touch()
    elif trouble == "shared":
        folder.mkdir(parents=True)
        folder.chmod(0o777)
    else:
        limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"
        script = script.replace("for scale", f"import torch._dynamo; {limit}\nfor scale")
    done = run_python(script)
    assert done.stdout.split() == ["4", "0"]
    assert done.stderr.count("compiled graphs cannot be saved") == 1


@pytest.mark.parametrize("name", ["NEFF_DISABLE_CACHE", "DISABLE_NEFF_CACHE"])
def test_the_cache_can_be_switched_off(folder, monkeypatch, name):
    monkeypatch.setenv(f"TORCH_NEURONX_{name}", "1")
    assert [compiles(), compiles(), folder.exists()] == [True, True, False]


def test_the_commands_list_explain_and_clear(folder):
    assert glia("cache").stdout.startswith("0 files")
    compiles()
    (path,) = folder.iterdir()
    foreign = folder / "notes.txt"
    foreign.write_text("not ours")
    assert str(path) in glia("cache", "list").stdout
    shown = glia("explain", path).stdout
    assert "Instructions: 1, compiled from 3" in shown
    assert "max(product" in shown and "Memory plan" in shown
    refused = glia("explain", foreign)
    assert (refused.returncode, refused.stderr.count("\n")) == (1, 1)
    assert "not one of Glia's programs" in refused.stderr
    assert glia("cache", "clear").stdout.startswith("Removed 1 file")
    assert list(folder.iterdir()) == [foreign]
