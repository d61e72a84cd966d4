"""The manual agrees with the tree: its links lead somewhere, and its Python samples run."""

import re
from pathlib import Path

import pytest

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


@pytest.mark.parametrize("page", [*PAGES.values(), ROOT / "CHANGELOG.md"], ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https:)([^)]+)\)", prose(page))
    assert [link for link in links if not leads_somewhere(page, link)] == []


def test_readme_lists_every_page():
    listed = re.findall(r"^\| \[.+\]\(docs/(.+)\)", prose(PAGES["README.md"]), re.MULTILINE)
    assert {"README.md", *listed} == set(PAGES)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["README.md", "training.md", "nki.md", "profiling.md"])
def test_samples_run_in_order(name, run_python, tmp_path, monkeypatch):
    samples = re.findall(r"```python\n(.*?)```", PAGES[name].read_text(), re.DOTALL)
    assert samples
    monkeypatch.chdir(tmp_path)
    Path("samples.py").write_text("\n".join(samples))
    run_python("import runpy; runpy.run_path('samples.py')")
