"""Each layer includes only those below it."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

# What each folder of src/ rests on. It may also use whatever those may.
RESTS_ON = {
    "base": [],
    "kernels": ["base"],
    "graph": ["base"],
    "lower": ["graph"],
    "compiler": ["graph"],
    "target": ["base"],
    "nki": ["kernels", "target"],
    "cache": ["compiler"],
    "analysis": ["graph", "target"],
    "runtime": ["kernels", "lower", "cache", "analysis", "nki"],
    "collective": ["kernels"],
    "api": ["collective", "runtime"],
}


def reach(layer):
    return {layer}.union(*map(reach, RESTS_ON[layer]))


def includes_outside(folder, allowed):
    """The quoted includes of a folder's files that name a folder which is not allowed."""
    sources = [path for path in folder.rglob("*") if path.suffix in (".c", ".cpp", ".h")]
    assert sources
    return [
        f"{path.relative_to(ROOT)} includes {name}/"
        for path in sources
        for name in re.findall(r'^\s*#\s*include\s+"([^"/]+)/', path.read_text(), re.MULTILINE)
        if name not in {*allowed, "glia"}
    ]


@pytest.mark.parametrize("layer", sorted(path.name for path in (ROOT / "src").iterdir()))
def test_core_depends_one_way(layer):
    assert includes_outside(ROOT / "src" / layer, reach(layer)) == []


def test_public_headers_stand_alone():
    assert includes_outside(ROOT / "include", []) == []


def test_shim_uses_only_the_api():
    assert includes_outside(ROOT / "python/glia/torch", ["api", ".."]) == []
