"""neuron-top, neuron-monitor, its exporter and neuron-ls, beside a real job."""

import contextlib
import fcntl
import http.client
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from subprocess import PIPE

import pytest
from prometheus_client.parser import text_string_to_metric_families

from glia import _chips
from glia.cli import _monitor_config, _reports
from glia.cli._top_view import View

BIN = Path(sys.executable).parent
NASTY = '\x1b[2J\x07\n[bold]"\\\x9b\u202e界'
SIDE = 128

# Each line of its input is a statement, which it answers with a value.
JOB = f"""
import sys, threading, torch

x = torch.ones({SIDE}, {SIDE}, device="neuron:1")
stop = threading.Event()

def train():
    model = torch.nn.Linear(512, 512).to("neuron")
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
    batch = torch.randn(4096, 512).to("neuron")
    while not stop.is_set():
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        optimizer.step()
    torch.neuron.synchronize()

for line in sys.stdin:
    try:
        print(repr(eval(line)), flush=True)
    except Exception as error:
        print(repr(type(error).__name__), flush=True)
"""


class Job:
    def __init__(self, path):
        path.write_text(JOB)
        self.process = subprocess.Popen(
            [sys.executable, path.name, NASTY],
            cwd=path.parent,
            env=os.environ | {"NEURON_PROCESS_TAG": "job " + NASTY, "GLIA_THREADS": "1"},
            stdin=PIPE,
            stdout=PIPE,
            text=True,
        )
        self.pid = self.process.pid

    def __call__(self, expression):
        print(expression, file=self.process.stdin, flush=True)
        return eval(self.process.stdout.readline())

    def report(self, *expressions):
        before = _reports.Sample()
        for expression in expressions:
            self(expression)
        processes = _reports.Sample().since(before)["neuron_runtime_data"]
        return next(process["report"] for process in processes if process["pid"] == self.pid)


@pytest.fixture(scope="module", autouse=True)
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("monitor")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GLIA_MONITOR_DIR", str(root))
        yield root / f"glia-monitor-{os.geteuid()}"


@pytest.fixture(scope="module")
def job(folder):
    job = Job(folder.with_name("job.py"))
    with job.process:
        assert job("(x @ x)[0, 0].item()") == SIDE
        yield job


def tool(name, *arguments, **settings):
    command = [BIN / name, *arguments]
    return subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)


@contextlib.contextmanager
def running(name, *arguments):
    with subprocess.Popen(
        [BIN / name, *arguments], stdin=PIPE, stdout=PIPE, stderr=PIPE
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def eventually(ask):
    deadline = time.monotonic() + 60
    while not (answer := ask()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return answer


def is_printable(text):
    return all(line.isprintable() for line in text.split("\n"))


# ---- The counters ----


def test_counts_are_exact(job):
    report = job.report("[(x @ x)[0, 0].item() for _ in range(5)]")
    counters, stats = report["neuroncore_counters"], report["execution_stats"]
    core = counters["neuroncores_in_use"]["1"]
    assert core["flops"] * counters["period"] == pytest.approx(5 * 2 * SIDE**3, rel=1e-4)
    assert stats["execution_summary"]["completed"] == 5
    total, device = (
        stats["latency_stats"]["total_latency"],
        stats["latency_stats"]["device_latency"],
    )
    assert 0 < device["p0"] <= device["p100"] <= total["p100"]
    kinds = report["memory_used"]["neuron_runtime_used_bytes"]["usage_breakdown"]
    assert kinds["neuroncore_memory_usage"]["1"]["tensors"] == job(
        "torch.neuron.memory_allocated(1)"
    )
    assert max(model["runs"] for model in report["memory_used"]["loaded_models"]) >= 5


def test_an_idle_job_is_idle(job):
    report = job.report("0")
    assert report["neuroncore_counters"]["neuroncores_in_use"]["1"] == {
        "neuroncore_utilization": 0,
        "flops": 0,
    }
    assert report["execution_stats"]["latency_stats"]["total_latency"] is None


def test_a_bad_index_is_an_error(job):
    stats = job.report("x[torch.tensor([999]).to(x.device)].cpu()")["execution_stats"]
    assert (
        stats["error_summary"]["generic"] == stats["execution_summary"]["completed_with_err"] == 1
    )


def test_a_delegated_operator_is_work_too(job):
    report = job.report("torch.linalg.svdvals(x).numel()")
    assert any("svd" in name for name in job("__import__('glia').delegated_ops()"))
    assert report["neuroncore_counters"]["neuroncores_in_use"]["1"]["neuroncore_utilization"] > 0


@contextlib.contextmanager
def damaged_page(folder):
    """Makes this process seem to publish one."""
    link = folder / f"{os.getpid()}@{os.stat('/proc/self/ns/pid').st_ino}"
    link.unlink(missing_ok=True)
    with open(os.memfd_create("glia-counters", os.MFD_ALLOW_SEALING), "wb", 0) as file:
        file.write(b"gliacntr" + bytes(13))
        fcntl.fcntl(file, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK)
        link.symlink_to(f"/proc/{os.getpid()}/fd/{file.fileno()}")
        yield


def test_a_damaged_page_is_named_and_hides_no_other(job, folder):
    (folder / "notes.txt").write_text("not a link")
    with damaged_page(folder):
        for name in ("neuron-ls", "neuron-top"):
            output = tool(name).stdout
            assert f"Process {os.getpid()}: its counters are damaged." in output
            assert str(job.pid) in output
    assert (folder / "notes.txt").exists()


# ---- neuron-ls ----


def test_neuron_ls_lists_processes(job):
    narrow, wide = tool("neuron-ls").stdout, tool("neuron-ls", "-wa").stdout
    assert is_printable(narrow + wide)
    assert re.search(rf"\| {job.pid} +\| .{{37}}\.\.\. \| \d+\.\d+\.\d+ +\|", narrow)
    assert re.search(r"^(\| +)+\| \d+ +\| .*neuron-ls.* \| NA +\|$", wide, re.MULTILINE)
    assert "NA " not in narrow
    (process,) = json.loads(tool("neuron-ls", "-j").stdout)[0]["neuron_processes"]
    assert (process["pid"], process["command"]) == (job.pid, f"{sys.executable} job.py {NASTY}")


def test_neuron_ls_says_that_a_job_has_another_target(job):
    output = tool("neuron-ls", GLIA_TARGET="trn1.32xlarge").stdout
    assert f"Process {job.pid} has its cores on a trn2.3xlarge." in output
    assert output.count(f"| {job.pid} ") == 1


# ---- neuron-monitor ----

CONFIG = {
    "period": "50ms",
    "neuron_runtimes": [
        {"tag_filter": "^job", "metrics": [{"type": "neuroncore_counters"}]},
        {"period": "1h", "metrics": [{"type": "execution_stats"}]},
        {"tag_filter": "other", "metrics": [{"type": "memory_used"}]},
    ],
    "system_metrics": [{"type": "vcpu_usage"}],
}


def test_neuron_monitor_follows_its_configuration(job, tmp_path):
    (tmp_path / "config").write_text(json.dumps(CONFIG))
    with running("neuron-monitor", "-c", tmp_path / "config") as monitor:
        first, second = (json.loads(monitor.stdout.readline()) for _ in range(2))
        monitor.stdout.close()
        assert (monitor.wait(), monitor.stderr.read()) == (-signal.SIGPIPE, b"")
    (before,), (after,) = first["neuron_runtime_data"], second["neuron_runtime_data"]
    assert (after["pid"], after["neuron_runtime_tag"]) == (job.pid, "job " + NASTY)
    assert list(after["report"]) == ["neuroncore_counters", "execution_stats"]
    assert after["report"]["execution_stats"] == before["report"]["execution_stats"]
    assert after["report"]["neuroncore_counters"] != before["report"]["neuroncore_counters"]
    assert list(second["system_data"]) == ["vcpu_usage"]
    assert len(second["system_data"]["vcpu_usage"]["usage_data"]) == os.cpu_count()
    assert second["instance_info"]["instance_type"] == "trn2.3xlarge"
    assert second["neuron_hardware_info"]["neuroncore_version"] == "v3d"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_configuration_from_windows_is_read(encoding, tmp_path):
    (tmp_path / "config").write_text(json.dumps(CONFIG, indent=2), encoding, newline="\r\n")
    metrics = _monitor_config.read(tmp_path / "config")
    assert [metric.period for metric in metrics] == pytest.approx([0.05, 3600, 0.05, 0.05])


@pytest.mark.parametrize(
    ("text", "place"),
    [
        ('{\r\n "period": "1s"\r\n "x": 1}', "config:3:2: Expecting ','"),
        ("", "config:1:1"),
        ("[]", "the file is []; expected an object"),
        ("{}", "names a metric"),
        ("[" * 100_000, "config: "),
        (" " * (2 << 20), "larger than 1 MiB"),
        ('{"periods": 1}', 'a key of the file is "periods"'),
        ('{"period": 1}', "period is 1; expected"),
        ('{"period": "0s"}', 'period is "0s"'),
        ('{"period": "1s later"}', 'period is "1s later"'),
        ('{"system_metrics": {}}', "system_metrics is {}; expected an array"),
        ('{"system_metrics": [{"type": "memory_used"}]}', "system_metrics[0].type is"),
        ('{"neuron_runtimes": [{"tag_filter": "("}]}', "neuron_runtimes[0].tag_filter is"),
        ('{"neuron_runtimes": [{"tag_filter": []}]}', "neuron_runtimes[0].tag_filter is"),
        ('{"neuron_runtimes": [{}, {"metrics": [{}]}]}', "neuron_runtimes[1].metrics[0].type"),
    ],
    ids=lambda value: value[:24],
)
def test_a_broken_configuration_names_the_place(text, place, tmp_path):
    (tmp_path / "config").write_text(text)
    with pytest.raises(RuntimeError, match=re.escape(place)):
        _monitor_config.read(tmp_path / "config")


# ---- The exporter ----


def scrape(port):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", "/metrics")
        families = text_string_to_metric_families(connection.getresponse().read().decode())
        return [sample for family in families for sample in family.samples]


def test_the_exporter_serves_reports_on_loopback(job):
    def report(*expressions):
        process = {"pid": 1, "neuron_runtime_tag": NASTY, "report": job.report(*expressions)}
        return machine | {"neuron_runtime_data": [process]}

    def serve(*reports):
        """The complaint about a last line that is broken shows that the others have been read."""
        lines = [*map(json.dumps, reports), '{"instance_info": 3}', ""]
        exporter.stdin.write("\n".join(lines).encode())
        exporter.stdin.flush()
        assert b"is not a report" in exporter.stderr.readline()
        return scrape(port)

    def value(samples, name, **labels):
        (found,) = (s for s in samples if s.name == name and labels.items() <= s.labels.items())
        return found.value

    sample = _reports.Sample()
    machine = sample.since(sample) | _chips.monitor_fields()
    with running("neuron-monitor-prometheus.py", "--port", "0") as exporter:
        port = int(exporter.stderr.readline().split()[-1])
        assert f" 0100007F:{port:04X} " in Path("/proc/net/tcp").read_text()
        first, second = (report(f"[x.sum().item() for _ in range({n})]") for n in (2, 3))
        samples = serve(first, first, second)
        assert value(samples, "execution_status_total", status_type="completed") == 5
        core = {"neuroncore": "1", "runtime_tag": NASTY, "instance_type": "trn2.3xlarge"}
        assert value(samples, "neuroncore_memory_usage_tensors", **core) == 4 * SIDE**2
        assert 0 < value(samples, "neuroncore_utilization_ratio", **core) <= 1
        samples = serve(machine | {"neuron_runtime_data": []})
        assert not any("runtime_tag" in sample.labels for sample in samples)
        assert value(samples, "system_vcpu_count") == os.cpu_count()
        taken = tool("neuron-monitor-prometheus.py", "--port", str(port))
        assert (taken.returncode, taken.stderr.count("\n")) == (1, 1)
        exporter.stdin.close()
        assert exporter.wait() == 0


# ---- neuron-top ----


def test_neuron_top_prints_once_into_a_pipe_without_torch(job):
    done = tool("neuron-top", PYTHONPROFILEIMPORTTIME="1")
    assert done.returncode == 0
    assert is_printable(done.stdout)
    assert re.search(r"emulated.*\n(.*\n)+.*NC1 +\[ +\] +0\.0%", done.stdout)
    assert re.search(r"tensors +64\.0 KiB", done.stdout)
    assert not re.search(r"\| +torch$", done.stderr, re.MULTILINE)


def test_an_ascii_locale_takes_any_name(job):
    done = tool("neuron-top", LC_ALL="C", PYTHONUTF8="0")
    assert (done.returncode, done.stderr) == (0, "")
    assert str(job.pid) in done.stdout and done.stdout.isascii()


@pytest.mark.parametrize(
    "command", ["neuron-top >&-", "neuron-ls >&- 2>&-", "neuron-monitor-prometheus.py -p 0 <&-"]
)
def test_a_closed_stream_is_the_null_device(command):
    done = subprocess.run(f"./{command}", shell=True, cwd=BIN, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_neuron_top_copes_with_no_job(tmp_path):
    assert "None of your processes" in tool("neuron-top", GLIA_MONITOR_DIR=str(tmp_path)).stdout


def test_every_key_and_size_gives_a_screen_that_fits(job):
    view, sample = View(), _reports.Sample()
    view.update(sample.since(sample))

    def screen(*keys):
        for key in keys:
            view.press(key)
        return "\n".join(line.plain for line in view.lines(200, 60))

    assert "[bold]" in screen() and "scratchpad" not in screen()
    assert "scratchpad" in screen("down", "right")
    assert "scratchpad" not in screen("left")
    assert "scratchpad" in screen("x")
    assert not re.search(r"\] +0\.0%", screen("F"))
    for key in ["up", "a", "9", "2", *["down"] * 20, "right", "d", "d", "F", "x", "", "\x1b"]:
        view.press(key)
        for width, height in [(1, 1), (5, 3), (20, 8), (41, 15), (80, 24)]:
            lines = view.lines(width, height)
            assert len(lines) == height
            assert all(line.cell_len <= width and line.plain.isprintable() for line in lines)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("tmux"), reason="needs tmux")
def test_neuron_top_under_tmux(tmp_path, monkeypatch):
    monkeypatch.setenv("GLIA_MONITOR_DIR", str(tmp_path))

    def tmux(*arguments):
        command = ["tmux", "-u", "-f", os.devnull, "-L", f"glia-test-{os.getpid()}", *arguments]
        return subprocess.check_output(command, text=True)

    def shows(pattern):
        return eventually(lambda: re.search(pattern, tmux("capture-pane", "-p")))

    def is_full_screen():
        state = tmux("display", "-p", "#{alternate_on}#{cursor_flag}").strip()
        modes = subprocess.check_output(["stty", "-g", "-F", terminal])
        return {("10", False): True, ("01", True): False}.get((state, modes == first_modes))

    def start_top():
        tmux("send-keys", shlex.quote(str(BIN / "neuron-top")), "Enter")
        shows("NC0")
        assert is_full_screen()

    job = Job(tmp_path / "job.py")
    tmux("new-session", "-d", "-x", "100", "-y", "30", "sh -i")
    try:
        terminal = tmux("display", "-p", "#{pane_tty}").strip()
        first_modes = subprocess.check_output(["stty", "-g", "-F", terminal])
        start_top()
        job("(trainer := threading.Thread(target=train)).start()")
        shows(r"NC0 +\[\|+ *\] +([5-9]\d|100)\.\d%")
        shows(re.escape(r"job \x1b[2J\x07\n[bold]"))
        tmux("send-keys", "F")
        shows(r"NC0 +\[\|+ *\] +[1-9][\d.]* [GT]FLOP/s")
        tmux("send-keys", "F", "x", "Down", "2")
        shows(r"\d+ instructions, runs: \d+")
        for width, height, pattern in [(12, 3, r"NC0 +\d"), (2, 1, "^n…\n"), (140, 40, "q quit")]:
            tmux("resize-window", "-x", str(width), "-y", str(height))
            shows(pattern)
        job("stop.set(), trainer.join()")
        shows(r"NC0 +\[ +\] +0\.0%")
        job.process.kill()
        shows("None of your processes")

        tmux("send-keys", "C-z")
        eventually(lambda: is_full_screen() is False)
        tmux("send-keys", "fg", "Enter")
        eventually(is_full_screen)
        tmux("send-keys", "q")
        eventually(lambda: is_full_screen() is False)
        for key in ("C-c", "C-\\"):
            start_top()
            tmux("send-keys", key)
            eventually(lambda: is_full_screen() is False)
        eventually(lambda: not any(tmp_path.glob("glia-monitor-*/*")))
        assert "Traceback" not in tmux("capture-pane", "-p", "-S", "-")
    finally:
        job.process.kill()
        job.process.communicate()
        tmux("kill-server")
