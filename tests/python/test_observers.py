"""A new observer, built apart from the core, hears the same of a model however that is run."""

import functools
import os
import subprocess
import sys
from pathlib import Path

import pytest

from glia import _library

CASES = Path(__file__).with_name("observer_cases")


def line_of(mark):
    lines = (CASES / "model.py").read_text().splitlines()
    return str(1 + next(i for i, line in enumerate(lines) if line.endswith(f"# {mark}")))


# For each product: the pass, its line, the elements of its result and the length of its sums.
# The input needs no gradient, so the first layer has one product in the backward pass.
PRODUCTS = sorted(
    (direction, line_of(f"product: {mark}"), str(elements), str(length))
    for direction, mark, elements, length in [
        ("forward", "first", 15 * 20, 12),
        ("forward", "scores", 3 * 5 * 5, 20),
        ("forward", "mixed", 3 * 5 * 20, 5),
        ("forward", "second", 15 * 7, 20),
        ("backward", "second", 7 * 20, 15),
        ("backward", "second", 15 * 20, 7),
        ("backward", "mixed", 3 * 5 * 20, 5),
        ("backward", "mixed", 3 * 5 * 5, 20),
        ("backward", "scores", 3 * 20 * 5, 5),
        ("backward", "scores", 3 * 5 * 20, 5),
        ("backward", "first", 20 * 12, 15),
    ]
)


@pytest.fixture(scope="module")
def hear(tmp_path_factory):
    library = tmp_path_factory.mktemp("observer") / "products.so"
    compiler = ["cc", "-shared", "-fPIC", "-Wall", "-Werror", f"-I{_library.INCLUDE_DIR}"]
    subprocess.run(
        [*compiler, CASES / "products.c", _library.LIBRARY_PATH, "-o", library], check=True
    )

    @functools.cache
    def run(mode, shapes_only=False):
        launcher = [Path(sys.executable).with_name("glia"), "run", "--xla", "--"] * (mode == "lazy")
        done = subprocess.run(
            [*launcher, sys.executable, CASES / "model.py", library, mode],
            env=os.environ | {"GLIA_SHAPES_ONLY": str(int(shapes_only))},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return [tuple(line.split()) for line in done.stdout.splitlines()]

    return run


@pytest.mark.parametrize(
    ("mode", "shapes_only", "graphs"),
    [
        ("eager", False, []),
        ("eager", True, []),
        ("compiled", False, ["forward", "backward"]),
        ("compiled before", False, ["forward", "backward"]),
        pytest.param("compiled", True, ["forward", "backward"], marks=pytest.mark.slow),
        ("lazy", False, ["lazy"]),
        pytest.param("lazy", True, ["lazy"], marks=pytest.mark.slow),
    ],
)
def test_it_sees_the_same_products_at_the_same_lines(hear, mode, shapes_only, graphs):
    heard = hear(mode, shapes_only)
    products = [event[1:] for event in heard if event[0] == "product"]
    assert {product[0] for product in products} == {mode.split()[0]}
    for step in "01":
        assert sorted(product[2:] for product in products if product[1] == step) == PRODUCTS
    assert [event[1] for event in heard if event[0] == "step"] == ["0", "1"]
    graphs = graphs * 2 + ["forward"] * mode.startswith("compiled")  # which launches the kernel
    assert [event[1:3] for event in heard if event[0] == "graph"] == [
        (graph, mode.split()[0]) for graph in graphs
    ]


@pytest.mark.parametrize("mode", ["eager", "compiled", "lazy"])
def test_it_sees_a_kernel_once_with_its_mode_and_shapes(hear, mode):
    kernels = [" ".join(event[1:]) for event in hear(mode, False) if event[0] == "kernel"]
    assert kernels == [f"top_rows {mode} {line_of('kernel')} bfloat16[4][8] -> bfloat16![2][8]"]


def test_it_sees_collectives(hear):
    collective = "collective", "c10d::allreduce_", "1", "32", line_of("collective")
    assert hear("eager", False)[-1] == collective
