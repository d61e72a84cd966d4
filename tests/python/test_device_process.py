"""The device and its process: loading, stepping aside, forks, signals and the host's memory."""

import importlib.machinery
import importlib.util
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from runtime_modes import settings

from glia import _library, _settings
from glia.startup import _neuron as _startup
from glia.torch import _build

WITHOUT_DEVICE = """
import torch, torch_neuronx, glia
assert not hasattr(torch, "neuron")
assert str(torch.accelerator.current_accelerator()) in ("None", "cuda")  # as PyTorch was built
assert torch_neuronx.device_count() == 0 and glia.delegated_ops() == {}
torch.ones(2, requires_grad=True).sum().backward()
try:
    torch_neuronx.synchronize()
except RuntimeError as error:
    print(error)
"""


def messages(done):
    return [line for line in done.stderr.splitlines() if line.startswith("glia:")]


def test_disabled_glia_is_silent_until_asked(run_python):
    done = run_python(WITHOUT_DEVICE, GLIA_DISABLE=1)
    assert not messages(done)
    assert "GLIA_DISABLE is set" in done.stdout


def test_missing_compiler_costs_one_message(run_python, tmp_path):
    done = run_python(WITHOUT_DEVICE, XDG_CACHE_HOME=tmp_path, PATH=tmp_path, CXX="")
    (message,) = messages(done)
    assert "no C++ compiler: install one" in message


def test_foreign_package_over_ours_is_named(monkeypatch, tmp_path):
    (tmp_path / "torch_neuronx").mkdir()
    (tmp_path / "torch_neuronx" / "__init__.py").write_text("")
    spec = importlib.machinery.PathFinder.find_spec("torch_neuronx", [str(tmp_path)])
    monkeypatch.setitem(sys.modules, "torch_neuronx", importlib.util.module_from_spec(spec))
    with pytest.raises(Exception, match="pip uninstall torch-neuronx"):
        _startup._check_alone()


def test_another_outside_device_is_left_alone(run_python):
    done = run_python(
        """
        import torch
        torch.utils.rename_privateuse1_backend("other")
        import torch_neuronx
        assert torch.device("other").type == "other" and not hasattr(torch, "neuron")
        """,
        TORCH_DEVICE_BACKEND_AUTOLOAD=0,
    )
    (message,) = messages(done)
    assert "'other' has taken it" in message


@pytest.mark.parametrize("text", ["", "0", "1", "No", "YES", "off", "on", "false", "True"])
def test_python_reads_a_flag_as_libglia_does(text):
    with settings(GLIA_SHAPES_ONLY=text):
        assert _settings.flag("GLIA_SHAPES_ONLY") == _library.load().glia_is_dry()


def test_unknown_value_of_a_flag_names_the_valid_ones(monkeypatch):
    monkeypatch.setenv("GLIA_DISABLE", "maybe")
    with pytest.raises(RuntimeError, match="valid values are 0 and 1"):
        _settings.flag("GLIA_DISABLE")


def test_settings_may_follow_the_imports(run_python):
    run_python("""
        import os, torch, torch_neuronx
        os.environ.update(NEURON_EXTRACT_GRAPHS_ONLY="1", TORCH_NEURONX_METRICS_ENABLED="yes")
        assert torch_neuronx.metrics.is_enabled()
        assert (torch.ones(999, device="neuron") * 2).sum().item() == 0
        torch.neuron.reset_accumulated_memory_stats()
    """)


def test_old_torch_is_refused(monkeypatch):
    monkeypatch.setattr(torch, "__version__", "2.9.1+cpu")
    with pytest.raises(_build.BuildError, match=r"2\.9\.1\+cpu is too old"):
        _build.build()


def test_old_torch_costs_one_message_whatever_it_lacks(run_python):
    done = run_python(
        """
        import sys, torch
        torch.__version__ = "2.9.1"
        sys.modules["glia.torch._neuron"] = None  # importing it fails
        from glia import startup
        startup.autoload()
        assert not hasattr(torch, "neuron")
        """,
        TORCH_DEVICE_BACKEND_AUTOLOAD=0,
    )
    (message,) = messages(done)
    assert "2.9.1 is too old: run `pip install 'torch>=2.13'`" in message


@pytest.fixture
def small_shim(monkeypatch, tmp_path):
    """Sources that compile at once and a compiler that counts its runs, on paths with spaces."""
    sources = tmp_path / "the sources"
    sources.mkdir()
    (sources / "autocast.cpp").write_text("int autocast;\n")
    (sources / "device.cpp").write_text('#include "device.h"\n')
    (sources / "device.h").write_text("int device;\n")
    compiler = tmp_path / "the compiler"
    compiler.write_text(f'#!/bin/sh\necho >>"$0.runs"\nexec {shutil.which("c++")} "$@"\n')
    compiler.chmod(0o755)
    monkeypatch.setattr(_build, "SOURCE_DIR", sources)
    monkeypatch.setenv("CXX", str(compiler))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "the cache"))
    return sources, lambda: len(Path(f"{compiler}.runs").read_text())


def test_failure_under_a_newer_torch_names_it(small_shim, monkeypatch):
    def fail(libraries):
        raise ImportError("something has moved")

    sources, _ = small_shim
    monkeypatch.setattr(torch, "__version__", "3.0.0")
    monkeypatch.setattr(_startup, "_check_alone", lambda: None)
    monkeypatch.setattr(_startup, "_register", fail)
    with pytest.raises(Exception, match=r"has moved\. PyTorch 3\.0\.0 is newer"):
        _startup._install()
    (sources / "device.h").write_text("#error\n")
    with pytest.raises(_build.BuildError, match=r"did not compile.*3\.0\.0 is newer"):
        _build.build()


def test_shim_is_built_once_for_each_version_of_its_sources(small_shim):
    sources, runs = small_shim
    assert _build.built_libraries() is None
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(lambda _: _build.build(), range(2))
    assert first == second == _build.built_libraries()
    assert runs() == 2
    (sources / "device.h").write_text("int changed;\n")
    assert _build.build() != first
    assert runs() == 3


def test_shim_compiled_without_warnings():
    assert _build.compiler_warnings() == ""


def test_warning_is_kept_and_does_not_fail_the_build(small_shim):
    sources, _ = small_shim
    (sources / "device.h").write_text("int device(int forgotten) { return 0; }\n")
    assert _build.build() == _build.built_libraries()
    assert "forgotten" in _build.compiler_warnings()


def test_damaged_shim_is_built_again(small_shim):
    _, runs = small_shim
    device, other = _build.build()
    whole = device.read_bytes()
    flipped = whole[:5000] + bytes([whole[5000] ^ 1]) + whole[5001:]
    for damaged in (b"", whole[:-100], flipped, bytes(len(whole)), other.read_bytes()):
        before = runs()
        device.write_bytes(damaged)
        assert _build.built_libraries() is None
        assert _build.build() == _build.built_libraries()
        assert runs() == before + 1


def test_least_recently_used_shims_are_removed(small_shim):
    sources, _ = small_shim
    _, in_use = _build.build()
    os.utime(in_use, (0, 0))
    old = [_build.cache_dir() / f"device-{age}.so" for age in range(40)]
    for age, path in enumerate(old):
        path.touch()
        os.utime(path, (0, 1000 - age))
    (sources / "device.h").write_text("int changed;\n")
    assert _build.build() == _build.built_libraries()
    assert [path.exists() for path in old] == [True] * 27 + [False] * 13


def test_failed_build_is_tried_again_only_on_request(small_shim):
    sources, runs = small_shim
    (sources / "device.h").write_text("#error broken on purpose\n")
    for retry, total in ((False, 2), (False, 2), (True, 3)):
        with pytest.raises(_build.BuildError, match="glia doctor"):
            _build.build(retry=retry)
        assert runs() == total
    (log,) = _build.cache_dir().glob("*.log")
    assert "broken on purpose" in log.read_text()


def test_wrong_setting_raises_at_use_and_can_be_corrected(run_python):
    done = run_python(
        """
        import os, torch
        torch.manual_seed(0)
        torch.ones(2, requires_grad=True).sum().backward()
        for use in (torch.neuron.is_available, lambda: torch.ones(1, device="neuron")):
            try:
                use()
            except RuntimeError as error:
                print(error)
        os.environ["GLIA_TARGET"] = "trn1.2xlarge"
        assert torch.neuron.device_count() == 2
        """,
        GLIA_TARGET="trn9",
    )
    assert done.stdout.count("trn2.48xlarge") == 2


def test_forked_child_has_the_device_only_if_its_parent_never_used_it(run_python):
    done = run_python("""
        import os, torch

        def fork_and_try():
            if os.fork() == 0:
                torch.manual_seed(0)
                torch.ones(2, requires_grad=True).sum().backward()
                try:
                    print(torch.ones(2, device="neuron").sum().item(), flush=True)
                except RuntimeError as error:
                    print(error, flush=True)
                os._exit(0)
            assert os.wait()[1] == 0

        torch.ones(2, requires_grad=True).sum().backward()
        fork_and_try()
        weight = torch.ones(2, device="neuron", requires_grad=True)
        weight.sum().backward()
        fork_and_try()
        assert weight.grad.tolist() == [1, 1]
    """)
    before, after = done.stdout.splitlines()
    assert before == "2.0"
    assert "spawn" in after


def test_ctrl_c_pauses_queued_work_and_loses_none(run_python):
    # The signal comes from a clock of CPU time, long before any one core could be done.
    done = run_python(
        """
        import signal, traceback, torch
        step = torch.eye(1024).roll(1, 0).to("neuron")
        state = torch.eye(1024).to("neuron")
        for _ in range(30):
            state = state @ step
        signal.signal(signal.SIGPROF, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_PROF, 0.02)
        try:
            torch.neuron.synchronize()
        except KeyboardInterrupt as stop:
            print(traceback.extract_tb(stop.__traceback__)[-1].name)
        assert torch.equal(state.cpu(), torch.eye(1024).roll(30, 0))
        """,
        GLIA_THREADS=1,
        OMP_NUM_THREADS=1,
    )
    assert done.stdout.split() == ["handle_pause"]  # raised during the wait, not after it


def test_process_ends_well_while_a_daemon_thread_uses_the_device(run_python):
    run_python("""
        import threading, torch
        busy = threading.Event()

        def work():
            x = torch.eye(256).to("neuron")
            while True:
                (x @ x).sum().item()
                busy.set()

        threading.Thread(target=work, daemon=True).start()
        busy.wait()
    """)


def test_running_out_of_host_memory_raises(run_python):
    run_python("""
        import resource, torch
        assert torch.ones(1 << 20, device="neuron").sum().item() == 1 << 20
        with open("/proc/self/statm") as sizes:
            used = int(sizes.read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + (1 << 30), resource.RLIM_INFINITY))
        try:
            large = torch.ones(1 << 30, device="neuron")
            large[0].item()
        except torch.OutOfMemoryError:
            large = None
        assert large is None
        assert torch.ones(4, device="neuron").sum().item() == 4
    """)
