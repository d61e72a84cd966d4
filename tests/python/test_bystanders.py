"""Programs that do not ask for the device, with a GPU and without, and the ways to ask."""

import json
import os
import subprocess
import sys
import types
import warnings
from pathlib import Path

import pytest
import ranks
import torch
import torch.distributed as dist
from torch.distributed.fsdp import fully_shard

from glia.torch import _gpus

# ---- Beside a GPU ----

# It acts between PyTorch's own start and its loading of outside devices.
STAND_IN = """
import importlib.metadata, sys
find = importlib.metadata.entry_points

def entry_points(**chosen):
    if chosen.get("group") == "torch.backends":
        torch = sys.modules["torch"]
        torch.cuda._is_compiled = lambda: True
        torch.cuda._raw_device_count_nvml = lambda: 1
        torch.cuda._lazy_init = torch._C._cuda_getDeviceCount = lambda: sys.exit("CUDA has started")
    return find(**chosen)

importlib.metadata.entry_points = entry_points
"""


@pytest.fixture
def gpu(monkeypatch, tmp_path):
    """New processes find one."""
    (tmp_path / "sitecustomize.py").write_text(STAND_IN)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    for name in ("GLIA_ENABLE", "CUDA_VISIBLE_DEVICES"):
        monkeypatch.delenv(name, raising=False)


def glia(*words):
    command = [Path(sys.executable).with_name("glia"), *words]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_beside_a_gpu_glia_stays_unloaded_until_it_is_imported(gpu, run_python):
    done = run_python("""
        import safetensors.torch, tempfile, torch
        assert torch._C._get_privateuse1_backend_name() == "privateuseone"
        assert not hasattr(torch, "neuron")
        assert str(torch.accelerator.current_accelerator()) in ("None", "cuda")  # as it was built
        assert "libglia" not in open("/proc/self/maps").read()
        assert torch.Tensor.to is torch._C.TensorBase.to
        torch.nn.LazyLinear(2).to(torch.float64)
        torch.ones(2, requires_grad=True).to(torch.float64).sum().backward()
        for thing in (torch.ones(2), torch.nn.Linear(2, 2)):
            try:
                thing.to("neuron")
            except RuntimeError as error:
                print(error)

        torch.manual_seed(5)
        import torch_neuronx
        assert torch.neuron.initial_seed() == 5
        weight = torch.ones(2).to("neuron").requires_grad_()
        weight.square().sum().backward()
        with tempfile.NamedTemporaryFile() as file:
            safetensors.torch.save_file({"gradient": weight.grad}, file.name)
            loaded = safetensors.torch.load_file(file.name, "neuron")["gradient"]
        assert loaded.is_neuron and loaded.tolist() == [2, 2]
    """)
    assert done.stdout.count("`glia run -- COMMAND`, set GLIA_ENABLE=1") == 2
    assert "glia" not in done.stderr


def test_glia_run_asks(gpu):
    done = glia("run", "--", sys.executable, "-c", "import torch; torch.ones(1, device='neuron')")
    assert done.returncode == 0, done.stderr


def test_check_finds_cuda_beside_a_gpu(gpu, tmp_path):
    script, report = tmp_path / "train.py", tmp_path / "report.json"
    script.write_text("import torch\nassert not torch.cuda.is_available()\ntorch.cuda.init()\n")
    glia("check", "--json", report, "--", sys.executable, script)
    assert [finding["line"] for finding in json.loads(report.read_text())["findings"]] == [3]


@pytest.mark.slow
def test_doctor_says_how_to_ask(gpu):
    done = glia("doctor")
    assert done.returncode == 0
    assert "GLIA_ENABLE=1" in done.stdout


@pytest.mark.slow
@pytest.mark.parametrize(
    "use",
    [
        "torch.ones(1, device='neuron')",
        "torch.neuron.synchronize()",
        "torch.cuda._is_compiled = bool;"  # or tracing would turn to the stand-in
        " torch.compile(lambda x: x + 1, backend='neuron')(torch.ones(1))",
        "torch.distributed.init_process_group('neuron', rank=0, world_size=1,"
        " store=torch.distributed.HashStore())",
    ],
)
def test_any_use_that_ends_the_program_says_how_to_ask(gpu, use):
    command = [sys.executable, "-c", f"import torch; {use}"]
    assert "GLIA_ENABLE=1" in subprocess.run(command, capture_output=True, text=True).stderr


@pytest.mark.slow
def test_torch_xla_asks(gpu, run_python):
    run_python("""
        import sys, torch
        from glia import _xla_environment
        sys.path.insert(0, str(_xla_environment.SITE))
        import torch_xla
        assert torch.ones(2).to("xla").sum().item() == 2
    """)


@pytest.mark.slow
def test_hints_leave_tracing_and_subclasses_alone(gpu, run_python):
    run_python("""
        import torch
        torch.cuda._is_compiled = lambda: False  # or tracing would turn to the stand-in
        seen = []

        class Watched(torch.Tensor):
            @classmethod
            def __torch_function__(cls, function, types, args=(), kwargs=None):
                seen.append(function)
                return super().__torch_function__(function, types, args, kwargs)

        class Plain(torch.Tensor):
            pass

        class Widen(torch.nn.Module):
            def forward(self, x):
                return x.to(torch.float64) + 1

        x = torch.ones(2)
        x.as_subclass(Watched).to("cpu")
        assert seen == [torch.Tensor.to]
        whole = torch.compile(Widen(), backend="eager", fullgraph=True)
        for result in (
            whole(x),
            whole(x.as_subclass(Plain)),
            torch.jit.trace(Widen(), x)(x),
            torch.export.export(Widen(), (x,)).module()(x),
            torch.fx.symbolic_trace(Widen())(x),
            torch.vmap(Widen())(x),
        ):
            assert result.dtype == torch.float64 and result.tolist() == [2, 2]
        assert not hasattr(torch, "neuron")
    """)


def refuse():
    raise SystemExit("the driver has started")


@pytest.mark.parametrize("kind", ["cuda", "rocm", "xpu"])
@pytest.mark.parametrize(
    ("count", "has_files", "found"), [(2, False, True), (0, True, False), (-1, True, True)]
)
def test_gpus_are_found_without_starting_their_driver(monkeypatch, kind, count, has_files, found):
    module = torch.xpu if kind == "xpu" else torch.cuda
    manager = {"cuda": "nvml", "rocm": "amdsmi", "xpu": "zes"}[kind]
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(torch.version, "hip", "7.0" if kind == "rocm" else None)
    monkeypatch.setattr(torch.cuda, "_is_compiled", lambda: False)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(module, "_is_compiled", lambda: True)
    monkeypatch.setattr(module, f"_device_count_{manager}", lambda: count)
    monkeypatch.setattr(module, "device_count", refuse)
    monkeypatch.setattr(module, "is_available", refuse)
    monkeypatch.setattr(_gpus, "glob", types.SimpleNamespace(glob=lambda name: [name] * has_files))
    assert _gpus.is_present() == found


@pytest.mark.parametrize(("visible", "found"), [("0", True), ("", False), ("-1", False)])
def test_a_hidden_gpu_does_not_count(monkeypatch, visible, found):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert _gpus.is_present() == found


# ---- Without one ----


@pytest.mark.parametrize(
    "names",
    [
        pytest.param(["training", "loading", "profiling", "sharding None"], id="some"),
        pytest.param([], id="all", marks=pytest.mark.slow),
    ],
)
def test_cpu_programs_behave_as_without_glia(names):
    def run(**settings):
        command = [sys.executable, Path(__file__).with_name("cpu_programs.py"), *names]
        return json.loads(subprocess.check_output(command, env=os.environ | settings))

    assert run(GLIA_ENABLE="0") == run(GLIA_DISABLE="1")


@pytest.mark.slow
def test_compiled_code_may_be_the_first_to_ask(run_python):
    run_python("""
        import torch

        @torch.compile(backend="eager", fullgraph=True)
        def move(x):
            x = x.to(torch.accelerator.current_accelerator())
            return x + torch.get_device_module().device_count()

        assert move(torch.zeros(1)).is_neuron
    """)


def turn_to_the_device_later(rank, join):
    join()
    before = dist.new_group([0, 1])
    assert dist.get_backend_config() == "cpu:gloo"
    if rank == 0:
        torch.ones(1, device="neuron")
    after = dist.new_group([0, 1])

    x = torch.full((3,), rank + 1.0, device="neuron")
    assert x.device.index == rank
    assert os.environ["NEURON_RT_VISIBLE_CORES"] == str(rank)
    (dist.recv if rank else dist.send)(received := x.clone(), 1 - rank)
    assert received.tolist() == [1] * 3
    for group in (None, before, after):
        dist.all_reduce(x, group=group)
    assert x.tolist() == [12] * 3
    module = fully_shard(torch.nn.Linear(3, 2))
    module(x).sum().backward()
    assert module.bias.grad.device.type == "neuron"
    assert module.bias.grad.full_tensor().tolist() == [1, 1]


@pytest.mark.parametrize("transport", ranks.TRANSPORTS)
def test_job_that_named_no_back_end_may_turn_to_the_device(transport):
    ranks.run(2, turn_to_the_device_later, backend=None, **ranks.TRANSPORTS[transport])


LOOKUPS = {
    "accelerator": lambda: torch.accelerator.current_accelerator().type == "neuron",
    "module": lambda: torch.get_device_module.__wrapped__() is torch.neuron,  # past its cache
    "available": lambda: torch.neuron.is_available(),
    "count": lambda: torch.neuron.device_count(),
}


def shard_by_default(rank, join, backend, asks, wanted):
    if asks:
        assert LOOKUPS[asks]()
    join(backend)
    module = fully_shard(torch.nn.Linear(3, 2))
    module(torch.ones(3)).sum().backward()
    assert module.bias.grad.device.type == wanted


@pytest.mark.parametrize(
    ("backend", "asks", "wanted"),
    [("neuron", None, "neuron"), ("gloo", "accelerator", "cpu")]
    + [(None, lookup, "neuron") for lookup in LOOKUPS],
)
def test_fsdp_without_a_mesh_follows_the_back_end(backend, asks, wanted):
    ranks.run(2, shard_by_default, backend, asks, wanted, backend=None)


def ask_one_after_the_other(rank, join):
    def shard():
        module = fully_shard(torch.nn.Linear(3, 2))
        module(torch.ones(3)).sum().backward()
        return module.bias.grad.full_tensor().device.type

    if rank == 0:
        assert torch.accelerator.is_available()
    join()
    assert shard() == "cpu"
    assert torch.accelerator.is_available()
    assert shard() == "neuron"


def test_ranks_choose_alike_when_only_one_has_asked():
    ranks.run(2, ask_one_after_the_other, backend=None, timeout=30)


def shard_before_asking(_rank, join):
    join()
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        fully_shard(torch.nn.Linear(3, 2))
    with pytest.warns(UserWarning, match="has put its module on the CPU"):
        torch.ones(1, device="neuron")


def test_program_that_turns_to_the_device_hears_that_its_shards_are_on_the_cpu():
    ranks.run(2, shard_before_asking, backend=None)


def turn_without_a_launcher(rank, join):
    del os.environ["LOCAL_RANK"], os.environ["LOCAL_WORLD_SIZE"]
    join()
    x = torch.ones(1 << 22, device="neuron")
    assert x.device.index == rank
    store = dist.distributed_c10d._get_default_store()
    store.wait(["started"] * rank)
    work = dist.all_reduce(x, async_op=True)
    store.set("started", "")
    dist.barrier()
    assert work.is_completed() and x[-1].item() == 2


def test_job_that_turns_to_the_device_gets_its_cores_and_its_barrier():
    ranks.run(2, turn_without_a_launcher, backend=None)


def test_cpu_job_may_have_ranks_without_glia(tmp_path):
    script = f"""if True:
        import datetime, sys, torch, torch.distributed as dist
        limit = datetime.timedelta(seconds=60)
        dist.init_process_group(None, "file://{tmp_path}/store", limit, 2, int(sys.argv[1]))
        dist.all_reduce(x := torch.ones(1), group=dist.new_group([0, 1], limit))
        dist.destroy_process_group()
        assert x.item() == 2
    """
    settings = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "GLIA_ENABLE": "0"}
    job = [
        subprocess.Popen(
            [sys.executable, "-c", script, rank], env=settings | {"GLIA_DISABLE": rank}
        )
        for rank in "01"
    ]
    assert [process.wait() for process in job] == [0, 0]
