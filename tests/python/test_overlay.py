"""A run that makes values up sees its own changes to files, and the real files get none."""

import os
import random
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import textwrap
import time
from pathlib import Path

import pytest
from checking import GLIA
from overlay_cases import random_operations

from glia import _library

CASES = Path(__file__).with_name("overlay_cases")
NOBODY = 65534
TRIAL = str(Path(sys.executable).with_name("neuron_parallel_compile"))
DRY_RUNS = {
    "trial": [TRIAL, "--command", "collect"],
    "shapes": [GLIA, "check", "--ignore", "never-used", "--shapes-only", "--"],
    "simulated": [GLIA, "check", "--ignore", "never-used", "--world-size", "2", "--"],
}


@pytest.fixture(scope="module")
def programs():
    """Where every user can run them."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)
        command = ["cc", "-static", "-D_GNU_SOURCE", CASES / "calls.c", "-o", folder / "calls"]
        subprocess.run(command, check=True)
        shutil.copy(_library.LIBRARY_PATH, folder)
        shutil.copy(_library.OVERLAY_PATH, folder)
        yield folder


@pytest.fixture
def top(monkeypatch):
    """Holds `work`, where commands start, and `temporary`, which is their temporary folder."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        for path in (folder, folder / "work", folder / "temporary"):
            path.mkdir(exist_ok=True)
            path.chmod(0o777)
        monkeypatch.setenv("TMPDIR", str(folder / "temporary"))
        monkeypatch.chdir(folder / "work")
        yield folder


def fingerprint(folder):
    """Any change to a file, even one that was undone, moves its ctime."""
    contents = random_operations.describe(folder)
    return contents, [(s.st_ino, s.st_ctime_ns) for s in map(os.lstat, [folder, *contents])]


def launch(*command):
    """The overlay alone, without a tool around it."""
    return [_library.OVERLAY_PATH, "run", "99", command[0], *command]


def run(command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def shell(script):
    return run(launch("/bin/sh", "-ec", textwrap.dedent(script)))


def python(program):
    return [sys.executable, "-c", textwrap.dedent(program)]


def aside(stderr):
    (folder,) = re.findall(r"^glia: .* what it wrote is in (.*)$", stderr, re.MULTILINE)
    return Path(folder)


def make_real(*names):
    for path in map(Path, names):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("real")


# ---- Random operations ----


def random_run(programs, folder, seed, count, restricted, *options):
    """Fills the folder, and gives the command. A restricted one has no root and no namespaces."""
    folder.mkdir()
    random_operations.fill(folder, random.Random(seed))
    command = [sys.executable, CASES / "random_operations.py", folder, str(seed), str(count)]
    command += [programs / "calls", *options]
    if restricted and os.geteuid() == 0:
        run(["chown", "-hR", f"{NOBODY}:{NOBODY}", folder])
        command += ["--user", str(NOBODY)]
    return [programs / "calls", "refusing", "namespaces", *command] if restricted else command


@pytest.mark.parametrize("restricted", [False, True])
@pytest.mark.parametrize(
    "seeds", [range(3), pytest.param(range(3, 60), marks=pytest.mark.slow)], ids=["few", "many"]
)
def test_random_operations_see_a_real_folder_and_change_none(programs, top, seeds, restricted):
    for seed in seeds:
        real, kept = top / f"real {seed}", top / f"kept {seed}"
        expected = run(random_run(programs, real, seed, 120, restricted))
        library = "--library", programs / "libglia.so"
        command = random_run(programs, kept, seed, 120, restricted, *library)
        before = fingerprint(kept)
        done = run(command)
        for line, wanted in zip(done.stdout.split("\n"), expected.stdout.split("\n"), strict=True):
            assert line == wanted, f"seed {seed}"
        assert fingerprint(kept) == before
        assert list(random_operations.describe(real).values()) != list(before[0].values())


@pytest.mark.parametrize("victim", ["run", "supervisor"])
def test_a_killed_run_has_changed_nothing(programs, top, victim):
    library = "--library", programs / "libglia.so"
    command = random_run(programs, top / "kept", 1, 10**6, True, *library)
    before = fingerprint(top / "kept")
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert all(process.stdout.readline() for _ in range(60))
        status = Path(f"/proc/{process.pid}/status").read_text()
        supervisor = int(re.search(r"TracerPid:\s+([1-9]\d*)", status)[1])
        os.kill(process.pid if victim == "run" else supervisor, signal.SIGKILL)
        _, stderr = process.communicate(timeout=60)
    assert process.returncode == -signal.SIGKILL
    assert fingerprint(top / "kept") == before
    assert victim == "supervisor" or aside(stderr.decode()).is_dir()


# ---- The tools ----


@pytest.mark.parametrize("tool", DRY_RUNS)
def test_each_tool_puts_files_aside_and_says_where(top, tool):
    make_real("model.pt", "old/model.pt")
    before = fingerprint(".")
    script = "echo fake > a.tmp; mv a.tmp model.pt; mv old older; echo fake > last.pt; cat model.pt"
    done = run([*DRY_RUNS[tool], "sh", "-ec", script])
    assert "fake\n" in done.stdout
    assert fingerprint(".") == before
    written = aside(done.stderr)
    assert sorted(os.listdir(f"{written}{top}/work")) == ["last.pt", "model.pt"]
    assert os.listdir(top / "temporary") == [written.name]


def test_a_run_that_writes_nothing_says_and_leaves_nothing(top):
    assert shell("ls").stderr == ""
    assert os.listdir(top / "temporary") == []


@pytest.mark.parametrize("refused", ["ptrace", "seccomp"])
def test_where_files_cannot_be_protected_nothing_runs(programs, top, refused):
    for tool in DRY_RUNS.values():
        command = [programs / "calls", "refusing", refused, *tool, "touch", "ran"]
        done = subprocess.run(command, capture_output=True, text=True, timeout=300)
        assert done.returncode != 0
        assert re.search(f"your files cannot be protected from it: .*{refused}", done.stderr)
    assert os.listdir() == []


def test_the_device_refuses_a_dry_run_that_it_cannot_protect(programs, top):
    command = [programs / "calls", "refusing", "ptrace"]
    command += python("import torch; print(torch.ones(2).sum()); torch.ones(2).to('neuron') + 1")
    environment = os.environ | {"NEURON_EXTRACT_GRAPHS_ONLY": "1"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert done.stdout == "tensor(2.)\n"
    assert "your files cannot be protected from it: ptrace" in done.stderr.splitlines()[-1]


def test_every_library_writes_aside_and_zeros_take_no_room(top):
    make_real("torch", "script", "rust", "dcp/.metadata", "dcp/__0_0.distcp")
    before = fingerprint(".")
    program = """
        import os, numpy, torch, safetensors.torch, torch.distributed.checkpoint as dcp
        state = {"w": (torch.ones(2**23, device="neuron") + 1).cpu()}
        torch.save(state, "torch")
        torch.jit.script(torch.nn.ReLU()).save("script")
        safetensors.torch.save_file(state, "rust")
        dcp.save(state, checkpoint_id="dcp")
        numpy.save("numpy.npy", state["w"].numpy())
        assert torch.equal(torch.load("torch")["w"], safetensors.torch.load_file("rust")["w"])
        assert torch.jit.load("script")(torch.ones(1)) == 1
        dcp.load(state, checkpoint_id="dcp")
        for name in ("torch", "rust", "numpy.npy", "dcp/__0_0.distcp"):
            assert os.stat(name).st_size > 2**25 > 16 * 512 * os.stat(name).st_blocks, name
    """
    run([*DRY_RUNS["shapes"], *python(program)])
    assert fingerprint(".") == before


def test_a_script_may_ask_for_a_trial_with_threads_running_and_files_open(top):
    make_real("opened", "mapped", "threaded", "forked", "by C")
    program = """
        import mmap, os, threading, torch
        from pathlib import Path
        file = open("opened", "a")
        os.set_inheritable(plain := os.open("by C", os.O_WRONLY), True)  # as fopen leaves it
        with open("mapped", "r+b") as source:
            memory = mmap.mmap(source.fileno(), 0)
        go = threading.Event()
        thread = threading.Thread(target=lambda: go.wait() and Path("threaded").write_text("fake"))
        thread.start()
        os.environ["NEURON_EXTRACT_GRAPHS_ONLY"] = "1"
        placeholder = (torch.ones(999, device="neuron") * 2).cpu()
        go.set(), thread.join()
        file.write("fake"), file.close(), os.write(plain, b"fake")
        memory[:] = b"fake"
        if os.fork() == 0:
            Path("forked").write_text("fake")
            os._exit(0)
        os.wait()
        print(*(path.read_text() for path in sorted(Path().iterdir())))
    """
    assert run(python(program)).stdout == "fake fake fake realfake fake\n"
    assert [path.read_text() for path in Path().iterdir()] == ["real"] * 5


# ---- What passes ----


def test_only_what_the_run_makes_in_the_temporary_folder_passes(top):
    temporary = top / "temporary"
    make_real(temporary / "model.pt", temporary / "old/model.pt", "moved/model.pt")
    shell("""
        private=$(mktemp -d "$TMPDIR/private.XXX")
        mv moved "$private"
        ln -s "$PWD" "$private/link"
        echo fake > "$private/link/through"
        cd "$TMPDIR"
        echo fake > new
        echo fake > model.tmp; mv model.tmp model.pt
        rm -r old
        mkdir output; echo fake > output/model.pt
        test "$(ls | xargs)" = "model.pt new output ${private##*/}"
    """)
    (private,) = temporary.glob("private.*")
    real = [temporary / "model.pt", temporary / "old/model.pt", top / "work/moved/model.pt"]
    assert [path.read_text() for path in [*real, private / "moved/model.pt"]] == ["real"] * 4
    assert (temporary / "new").read_text() == "fake\n"
    assert not (temporary / "output").exists()
    assert os.listdir() == ["moved"]


def test_the_temporary_folder_is_protected_when_the_run_starts_in_it(top, monkeypatch):
    monkeypatch.chdir(top / "temporary")
    written = aside(shell("echo fake > model.pt").stderr)
    assert os.listdir() == [written.name]


def test_caches_and_downloads_pass_wherever_the_script_puts_them(top):
    passing = [
        "new/neuronxcc-0.1.0+glia.0a.0/MODULE_1/model.graph",
        "new/hub/models--org--name/blobs/0a",
        "new/hub/.locks/models--org--name/0a.lock",
        "new/hub/blobs/0a/0a0b",
    ]
    alike = ["new/model.pt", "glia-1/model.pt", "models--big/step-1/model.pt", "blobs/model.pt"]
    alike += ["hub/checkpoints/model.pt"]
    make_real("old/model.pt")
    run(launch(*python(f"""
        from pathlib import Path
        for path in map(Path, {passing + alike}):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text("fake")
        listed = [str(path) for path in Path().rglob("*") if path.is_file()]
        assert sorted(listed) == {sorted([*passing, *alike, "old/model.pt"])}, listed
    """)))  # fmt: skip
    found = [str(path) for path in Path().rglob("*") if path.is_file()]
    assert sorted(found) == sorted([*passing, "old/model.pt"])


def test_a_downloaded_model_stays_as_it_came_when_the_script_saves_over_it(top):
    script = """
        mkdir -p models--a--b/snapshots/0a/part models--a--b/blobs hub/checkpoints
        for name in a b c; do
            printf real > models--a--b/blobs/$1$name
            ln -s ../../../blobs/$1$name models--a--b/snapshots/0a/part/$1$name
        done
        printf real > hub/checkpoints/$1.0f.partial
        mv hub/checkpoints/$1.0f.partial hub/checkpoints/$1
        for model in $*; do
            printf fake > hub/checkpoints/$model
            cd models--a--b/snapshots/0a/part
            printf fake > ${model}a
            printf fake > new; mv new ${model}b
            printf fake >> ${model}c
            printf fake > extra
            cat ${model}?
            cd - > /dev/null
        done
    """
    for models in (["1"], ["2", "1"]):  # downloads the first, and saves over all
        done = run(launch("/bin/sh", "-ec", script, "sh", *models))
        assert done.stdout == "fakefakerealfake" * len(models)
    files = [*Path("models--a--b/snapshots/0a/part").iterdir(), *Path("hub/checkpoints").iterdir()]
    assert [path.read_text() for path in files] == ["real"] * 8


def test_no_placeholder_is_left_at_the_top_of_the_temporary_folder(top):
    done = shell("""
        echo fake > "$TMPDIR/last.pt"
        echo fake > "$TMPDIR/Checkpoint"
        ln -s last.pt "$TMPDIR/best"
        draft=$(mktemp); echo fake > "$draft"; mv "$draft" "$TMPDIR/a.safetensors"
        draft=$(mktemp -d); echo fake > "$draft/a"; mv "$draft" "$TMPDIR/out"
        cd "$TMPDIR"; cat best Checkpoint a.safetensors out/a
    """)
    assert done.stdout == "fake\n" * 4
    assert os.listdir(top / "temporary") == [aside(done.stderr).name]


def test_a_private_file_in_shared_memory_is_protected(top):
    with tempfile.NamedTemporaryFile(dir="/dev/shm") as file:
        assert shell(f"echo fake > {file.name}; cat {file.name}").stdout == "fake\n"
        assert file.read() == b""


def test_redirected_output_is_written_for_real(top):
    with open("log", "w") as log:
        subprocess.run(launch("/bin/sh", "-c", "echo a; echo b >> /dev/stdout"), stdout=log)
    assert Path("log").read_text() == "a\nb\n"


# ---- Processes ----


def test_large_folders_are_listed_whole_while_they_change(top):
    make_real(*(f"many/{'x' * 100}{number}" for number in range(700)))
    run(launch(*python("""
        import os
        for number in range(700):
            open(f"many/{'y' * 100}{number}", "w").close()
        assert len(set(os.listdir("many"))) == len(os.listdir("many")) == 1400
        for entry in os.scandir("many"):
            os.remove(entry)
        os.rmdir("many")
    """)))  # fmt: skip
    assert len(os.listdir("many")) == 700


def test_ranks_that_race_to_make_what_passes_all_get_the_real_one(top):
    run(launch(*python("""
        import multiprocessing, os, tempfile
        context = multiprocessing.get_context("fork")
        barrier = context.Barrier(3)
        def rank():
            for number in range(150):
                barrier.wait()
                os.makedirs(cache := f"{number}/neuronxcc-0+glia.0", exist_ok=True)
                barrier.wait()
                for path in (f"{tempfile.gettempdir()}/store{number}", f"{cache}/graph"):
                    with open(path, "a") as file:
                        file.write("x")
        for process in [context.Process(target=rank) for _ in range(3)]:
            process.start()
    """)))  # fmt: skip
    files = [*top.glob("temporary/store*"), *Path().glob("*/*/graph")]
    assert [path.read_text() for path in files] == ["xxx"] * 300


def test_new_programs_modules_pipes_and_sockets_work(programs, top):
    done = shell(f"""
        mkdir new; cd new
        cp {programs}/calls .; ./calls create made fake
        printf '#!/bin/sh\\ncat "$(dirname "$0")/made"' > script; chmod +x script; ./script
        mkfifo pipe; echo piped > pipe & cat pipe
        cd ..
        {sys.executable} -c "if 1:
            import importlib.util, pathlib, socket
            assert not importlib.util.find_spec('late')
            pathlib.Path('late.py').write_text('print(1)')
            import late
            server, client = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX)
            server.bind('s'), server.listen(), client.connect('s')"
    """)
    assert done.stdout == "0fakepiped\n1\n"
    assert os.listdir() == []


def test_a_script_may_name_an_interpreter_that_the_run_made(top):
    done = shell("""
        mkdir env; ln -s /bin/sh env/sh; cp /bin/echo env/echo
        printf '#!%s/env/sh\\necho "$0" "$@"' "$PWD" > one
        printf '#! env/echo  an  option \\n' > two
        chmod +x one two; ./one a b; ./two
    """)
    assert done.stdout == "./one a b\nan  option ./two\n"


def test_signals_stop_continue_and_end_a_run(top):
    script = "trap 'echo heard; exit 5' INT; echo ready; while :; do sleep 0.01; done"
    # A shell's background jobs ignore SIGINT, and this suite may be one.
    command = ["env", "--default-signal=INT", *launch("/bin/sh", "-c", script)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"ready\n"
        process.send_signal(signal.SIGSTOP)
        assert os.WIFSTOPPED(os.waitpid(process.pid, os.WUNTRACED)[1])
        process.send_signal(signal.SIGCONT)
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=60)[0] == b"heard\n"
    assert process.returncode == 5


def test_a_process_that_outlives_the_run_stays_under_the_overlay(top):
    make_real("model.pt")
    os.mkfifo(top / "go")
    shell("""(read line < ../go; echo fake > model.pt; touch "$TMPDIR/done") >&- 2>&- &""")
    (top / "go").write_text("\n")
    for _ in range(6000):
        if (top / "temporary/done").exists():
            break
        time.sleep(0.01)
    assert (top / "temporary/done").exists()
    assert Path("model.pt").read_text() == "real"
    while list(top.glob("temporary/glia-dry-run-*/.glia-overlay")):  # until it has tidied up
        time.sleep(0.01)
