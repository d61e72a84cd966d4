"""A wheel and a git URL each give a working installation in a new environment."""

import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def venv(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packaging") / "new venv"
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    subprocess.run([folder / "bin/pip", "install", "-q", "torch==2.13.0"], check=True)
    return folder


def install_and_train(venv, requirement, folder):
    """With an empty cache, so that the shim is compiled from the files that were installed."""
    environment = os.environ | {"XDG_CACHE_HOME": str(folder / "cache")}
    environment.pop("PYTHONPATH", None)

    def run(program, *arguments):
        command = [venv / "bin" / program, *arguments]
        return subprocess.check_output(command, cwd=folder, env=environment, text=True)

    run("pip", "uninstall", "-qy", "glia-neuron")
    run("pip", "install", "-q", requirement)
    output = run("python", ROOT / "examples/classifier.py", "--small")
    assert float(re.search(r"test accuracy (.+)%", output)[1]) > 90
    assert str(venv) in run("glia", "doctor")
    assert "trn2.3xlarge" in run("neuron-ls")
    run("python", ROOT / "examples/nki/add.py")
    version = "import importlib.metadata as m, torch_xla; print(m.version('torch_xla'))"
    assert "+glia" in run("glia", "run", "--xla", "--", venv / "bin/python", "-c", version)
    assert "Avg bus bandwidth" in run("nccom-test", "-r", "2", "-e", "4kb", "--check", "allr")


def test_wheel_trains_the_classifier(venv, tmp_path):
    # `build` makes the wheel from the source distribution, which tests that too.
    subprocess.run([sys.executable, "-m", "build", "--outdir", tmp_path, ROOT], check=True)
    (wheel,) = tmp_path.glob("glia_neuron-*-py3-none-linux_*.whl")
    with zipfile.ZipFile(wheel) as archive:
        packages = {name.split("/")[0] for name in archive.namelist() if "dist-info" not in name}
    assert packages == {"glia", "neuronxcc", "nki", "torch_neuronx"}
    install_and_train(venv, wheel, tmp_path)


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="not a git checkout")
def test_git_url_trains_the_classifier(venv, tmp_path):
    install_and_train(venv, f"git+{ROOT.as_uri()}", tmp_path)
