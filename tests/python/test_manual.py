"""The manual agrees with the tree: its links lead somewhere, and its samples run."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from checking import torchrun

from glia import _library

ROOT = Path(__file__).parents[2]
PAGES = {path.name: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}


def prose(path):
    return re.sub(r"```.*?```", "", path.read_text(), flags=re.DOTALL)


def anchors(path):
    headings = re.findall(r"^#+ (.+)", prose(path), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def leads_somewhere(page, link):
    name, _, anchor = link.partition("#")
    target = page.parent / name if name else page
    return target.exists() and (not anchor or anchor in anchors(target))


ALL_PAGES = [*PAGES.values(), ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md"]


@pytest.mark.parametrize("page", ALL_PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https:)([^)]+)\)", prose(page))
    assert [link for link in links if not leads_somewhere(page, link)] == []


@pytest.mark.parametrize("page", ALL_PAGES, ids=lambda page: page.name)
def test_named_source_files_exist(page):
    names = re.findall(r"`([\w./]+/\w+\.(?:c|h|cpp|py))`", prose(page))
    folders = ["", "src", "include", "python/glia/torch", "examples"]
    assert [n for n in names if not any((ROOT / each / n).exists() for each in folders)] == []


def test_readme_lists_every_page():
    listed = re.findall(r"^\| \[.+\]\(docs/([^)]+)\)", prose(PAGES["README.md"]), re.MULTILINE)
    assert {"README.md", *listed} == set(PAGES)


def write_samples(name, language, path):
    samples = re.findall(rf"```{language}\n(.*?)```", PAGES[name].read_text(), re.DOTALL)
    assert samples
    path.write_text("\n".join(samples))
    return path


# The sample of distributed.md has a test of its own, and that of check.md is one line of a script.
PYTHON_PAGES = sorted(
    {name for name, path in PAGES.items() if "```python" in path.read_text()}
    - {"distributed.md", "check.md"}
)


@pytest.mark.parametrize("name", PYTHON_PAGES)
def test_samples_run_in_order(name, run_python, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_samples(name, "python", Path("samples.py"))
    run_python("import runpy; runpy.run_path('samples.py')")


def test_distributed_sample_runs_under_torchrun(tmp_path):
    script = write_samples("distributed.md", "python", tmp_path / "train.py")
    command = [*torchrun(2), "--local-addr=127.0.0.1", script]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    output = subprocess.check_output(command, env=environment, text=True, timeout=300)
    assert sorted(re.findall(r"tensor\(\[4\.\], device='neuron:(\d)'\)", output)) == ["0", "1"]


def test_c_sample_prints_its_product(tmp_path):
    source, program = write_samples("c-api.md", "c", tmp_path / "first.c"), tmp_path / "first"
    library = _library.LIBRARY_PATH
    flags = ["-std=c11", f"-I{_library.INCLUDE_DIR}", f"-Wl,-rpath,{library.parent}"]
    subprocess.run(["cc", *flags, source, library, "-o", program], check=True)
    assert "7 10 15 22" in subprocess.check_output(program, text=True)
