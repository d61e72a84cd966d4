"""The command-line tools, run as their users run them."""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import glia
from glia._text import format_bytes

TRN2_TABLE = """\
instance-type: trn2.3xlarge
instance-id: i-00000000000000000
logical-neuroncore-config: 2
+--------+--------+----------+--------+--------------+----------+------+
| NEURON | NEURON |  NEURON  | NEURON |     PCI      |   CPU    | NUMA |
| DEVICE | CORES  | CORE IDS | MEMORY |     BDF      | AFFINITY | NODE |
+--------+--------+----------+--------+--------------+----------+------+
| 0      | 4      | 0-3      | 96 GB  | 0000:33:00.0 | 0-11     | 0    |
+--------+--------+----------+--------+--------------+----------+------+
"""


def run(tool, *arguments, **settings):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("GLIA_", "NEURON_"))}
    command = [Path(sys.executable).with_name(tool), *arguments]
    with tempfile.TemporaryDirectory() as no_processes:
        environment = inherited | {"GLIA_MONITOR_DIR": no_processes} | settings
        return subprocess.run(command, env=environment, capture_output=True, text=True)


def test_neuron_ls_prints_the_default_instance():
    done = run("neuron-ls")
    assert done.returncode == 0
    assert done.stdout.startswith(TRN2_TABLE)
    assert "emulated" in done.stdout


def test_neuron_ls_shows_links_and_no_lnc_on_trn1():
    output = run("neuron-ls", GLIA_TARGET="trn1.32xlarge").stdout
    assert "logical-neuroncore-config" not in output
    assert re.search(r"\| 0 +\| 2 +\| 0-1 +\| 32 GB +\| 12, 3, 4, 1 ", output)
    assert re.search(r"\| 15 +\| 2 +\| 30-31 ", output)


def test_neuron_ls_json_has_one_record_for_each_chip():
    done = run("neuron-ls", "-j", GLIA_TARGET="trn2.48xlarge", NEURON_LOGICAL_NC_CONFIG="1")
    chips = json.loads(done.stdout)
    assert "emulated" in done.stderr
    assert chips[0] == {
        "neuron_device": 0,
        "bdf": "0000:33:00.0",
        "cpu_affinity": "0-95",
        "numa_node": "0",
        "connected_to": [12, 3, 4, 1],
        "nc_count": 8,
        "logical_neuroncore_config": 1,
        "memory_size": 103079215104,
        "neuroncore_ids": list(range(8)),
        "neuron_processes": [],
    }
    assert [core for chip in chips for core in chip["neuroncore_ids"]] == list(range(128))
    assert len({chip["bdf"] for chip in chips}) == 16


@pytest.mark.parametrize("target", ["trn1.2xlarge", "trn1.32xlarge", "trn3", "host"])
def test_links_go_both_ways(target):
    chips = json.loads(run("neuron-ls", "--json-output", GLIA_TARGET=target).stdout)
    links = {(chip["neuron_device"], other) for chip in chips for other in chip["connected_to"]}
    assert links == {(b, a) for a, b in links}
    assert bool(links) == (len(chips) > 1)


def drawing(target):
    return run("neuron-ls", "-t", GLIA_TARGET=target).stdout.partition("Neuron Device Topology")[2]


@pytest.mark.parametrize("target", ["trn1.32xlarge", "trn2.48xlarge"])
def test_neighbours_in_the_drawing_are_the_linked_chips(target):
    rows = [re.findall(r"\[ *(\d+) *\]", line) for line in drawing(target).splitlines()]
    grid = [list(map(int, row)) for row in rows if row]
    drawn = [
        [grid[r - 1][c], grid[r][c - 1], grid[(r + 1) % 4][c], grid[r][(c + 1) % 4]]
        for r in range(4)
        for c in range(4)
    ]
    chips = json.loads(run("neuron-ls", "-jt", GLIA_TARGET=target).stdout)
    assert drawn == [chip["connected_to"] for chip in chips]


def test_only_a_torus_is_drawn_as_one():
    assert "[ 0 ]    [ 1 ]    [ 2 ]    [ 3 ]\n" in drawing("trn3")
    assert drawing("trn2.3xlarge").startswith("\n\n[ 0 ]\n\n")


def test_neuron_ls_names_the_valid_targets_in_one_line():
    done = run("neuron-ls", GLIA_TARGET="trn9")
    assert (done.returncode, done.stdout) == (1, "")
    assert re.fullmatch(r"neuron-ls: GLIA_TARGET is 'trn9'.*trn2\.3xlarge.*\n", done.stderr)


@pytest.mark.parametrize("command", [["neuron-ls"], ["glia", "--version"], ["glia", "--help"]])
def test_tools_start_without_torch(command):
    done = run(*command, PYTHONPROFILEIMPORTTIME="1")
    imported = re.findall(r"\| +([\w.]+)$", done.stderr, re.MULTILINE)
    assert done.returncode == 0
    assert "argparse" in imported
    assert "torch" not in imported


def test_version_is_the_librarys():
    assert run("glia", "--version").stdout == f"glia {glia.__version__}\n"


def test_doctor_passes_a_sound_installation():
    done = run("glia", "doctor")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "agrees with the CPU" in done.stdout


@pytest.mark.parametrize(
    ("name", "value", "advice"),
    [
        ("GLIA_THREADS", "many", "whole numbers from 1"),
        ("GLIA_ISA", "mmx", "portable"),
        ("NEURON_LAUNCH_BLOCKING", "maybe", "0 and 1"),
        ("NEURON_RT_VISIBLE_CORES", "9", "from 0 to 3"),
        ("CXX", "no-such-compiler", "correct it or unset it"),
    ],
)
def test_doctor_names_what_is_wrong(name, value, advice, tmp_path):
    done = run("glia", "doctor", XDG_CACHE_HOME=str(tmp_path), **{name: value})
    assert done.returncode == 1
    assert re.match(f"FAILED .*{name}.*{advice}", done.stdout.splitlines()[-1])
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("count", "decimals", "text"),
    [
        (0, 2, "0 B"),
        (1023, 2, "1023 B"),
        (1536.0, 1, "1.5 KiB"),
        (3 << 29, 2, "1.50 GiB"),
        (1e30, 2, "8.00 EiB"),
    ],
)
def test_sizes_are_given_in_the_largest_unit_that_fits(count, decimals, text):
    assert format_bytes(count, decimals) == text
