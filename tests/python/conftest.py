"""Settings for every test, made before torch is imported and inherited by child processes."""

import os
import subprocess
import sys
import tempfile
import textwrap

import pytest

_CACHES = tempfile.TemporaryDirectory(prefix="glia-tests-")

os.environ["GLIA_VERIFY"] = "1"
os.environ["OMP_WAIT_POLICY"] = "passive"  # tests run side by side, so no thread may spin
os.environ["GLIA_MONITOR_DIR"] = _CACHES.name
os.environ["HF_HUB_OFFLINE"] = "1"
os.environ["TORCH_NEURONX_NEFF_CACHE_DIR"] = os.path.join(_CACHES.name, "graphs")
os.environ["TORCH_NEURONX_NEFF_LOCAL_CACHE_DIR"] = os.path.join(_CACHES.name, "locks")
os.environ["NEURON_COMPILE_CACHE_URL"] = os.path.join(_CACHES.name, "modules")


def pytest_unconfigure():
    _CACHES.cleanup()


@pytest.fixture
def run_python():
    """Runs a program in a new process, with more environment variables; it must exit with 0."""

    def run(program, **environment):
        done = subprocess.run(
            [sys.executable, "-c", textwrap.dedent(program)],
            env={**os.environ, **{name: str(value) for name, value in environment.items()}},
            capture_output=True,
            text=True,
            timeout=300,
            check=False,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done

    return run
