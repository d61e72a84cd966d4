"""The public C API: its schemas are ATen's, and an installed copy serves C, C++ and CMake."""

import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PATH = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}


def test_schemas_are_those_of_aten():
    tool = runpy.run_path(str(ROOT / "tools/schemas.py"))
    written = tool["PATH"].read_text()
    names = re.findall(r'ROW\("(.+?)"', written)
    assert len(names) >= 338
    assert written == tool["source"](names)


def run(*command, **environment):
    quiet = {"TORCH_NEURONX_NEFF_DISABLE_CACHE": "1"}
    return subprocess.check_output(command, env=os.environ | PATH | quiet | environment, text=True)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("c")
    cache = ["-DCMAKE_C_COMPILER_LAUNCHER=ccache"] if shutil.which("ccache") else []
    run("cmake", "-S", ROOT, "-B", folder / "build", "-DCMAKE_INSTALL_LIBDIR=lib", *cache)
    run("cmake", "--build", folder / "build", "--parallel", "2")
    run("cmake", "--install", folder / "build", "--prefix", folder / "installed")
    shutil.rmtree(folder / "build")
    return (folder / "installed").rename(folder / "moved prefix")


@pytest.mark.slow
def test_only_the_public_files_are_installed(prefix):
    assert [path.name for path in prefix.rglob("*.h")] == ["glia.h"]
    assert {path.name for path in prefix.iterdir()} == {"include", "lib"}
    assert "[libglia.so.0]" in run("readelf", "-d", prefix / "lib/libglia.so")
    run("c++", "-fsyntax-only", "-Wall", "-Wpedantic", "-Werror", prefix / "include/glia/glia.h")


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pkg-config"), reason="needs pkg-config")
def test_programs_build_through_pkg_config(prefix, tmp_path):
    found = run(
        "pkg-config", "--cflags", "--libs", "glia", PKG_CONFIG_PATH=f"{prefix}/lib/pkgconfig"
    )
    first = tmp_path / "first.c"
    first.write_text(re.search(r"```c\n(.*?)```", (ROOT / "docs/c-api.md").read_text(), re.S)[1])
    for source, expected in (first, "7 10 15 22"), (ROOT / "examples/c/train.c", "step 400"):
        run("cc", "-std=c11", source, *shlex.split(found), "-o", tmp_path / "program")
        assert expected in run(tmp_path / "program", LD_LIBRARY_PATH=f"{prefix}/lib")


@pytest.mark.slow
def test_a_program_builds_through_the_cmake_package(prefix, tmp_path):
    shutil.copy(ROOT / "examples/c/train.c", tmp_path)
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.21)\nproject(train C)\nadd_executable(train train.c)\n"
        "find_package(glia 0.1 REQUIRED)\ntarget_link_libraries(train PRIVATE glia::glia)\n"
    )
    run("cmake", "-S", tmp_path, "-B", tmp_path / "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", tmp_path / "build")
    assert "step 400" in run(tmp_path / "build/train")
