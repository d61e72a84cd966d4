"""Run every linter, or with --format the formatters, on the given files or the whole checkout.

clang-tidy dominates the time, so it sees each source once (the kernels of simd/ for this machine's
main ISA), and headers through the sources that include them.
"""

import argparse
import functools
import importlib.util
import os
import platform
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

Command = list[str]

C_FLAGS = [
    *("-std=gnu11", "-D_GNU_SOURCE", '-DGLIA_VERSION="0"', "-DGLIA_TEST_WIDTHS", "-fopenmp"),
    *("-Itests/c", "-isystem", "build/asan/cmocka/usr/include", "-Wno-psabi"),
]
SIMD_FLAGS = {
    "x86_64": "-DGLIA_SIMD_ISA=avx2 -DGLIA_VECTOR_BYTES=32 -DGLIA_VECTOR_REGISTERS=16 "
    "-mavx2 -mfma -mf16c",
    "aarch64": "-DGLIA_SIMD_ISA=neon -DGLIA_VECTOR_BYTES=16 -DGLIA_VECTOR_REGISTERS=32",
}
# The analyzer follows paths until this budget is spent. Its default takes several times as long.
ANALYZER_FLAGS = ["-Xclang", "-analyzer-config", "-Xclang", "max-nodes=20000"]


@functools.cache
def openmp_folder() -> str:
    """Holds the compiler's omp.h, which clang-tidy lacks, without its neighbors."""
    header = subprocess.check_output(["cc", "-print-file-name=include/omp.h"], text=True).strip()
    folder = Path("build/openmp")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "omp.h").write_text(f'#include "{header}"\n')
    return str(folder)


def all_files() -> list[str]:
    folders = ("bench", "examples", "include", "python", "src", "tests", "tools")
    paths = (path for folder in folders for path in Path(folder).rglob("*.*"))
    return sorted(str(path) for path in paths if "_native" not in path.parts)


def clang_tidy(source: str, flags: list[str]) -> Command:
    return ["clang-tidy", "--quiet", source, "--", "-Iinclude", "-Isrc", *flags, *ANALYZER_FLAGS]


def tidy_c(source: str) -> Command:
    simd = SIMD_FLAGS[platform.machine()].split() if Path(source).parent.name == "simd" else []
    return clang_tidy(source, [*C_FLAGS, "-isystem", openmp_folder(), *simd])


def tidy_cpp(sources: list[str]) -> Command:
    """As one unit, so that PyTorch's headers are parsed once."""
    unit = Path("build/UnifiedSource.cpp")  # the analyzer follows includes under this name only
    unit.parent.mkdir(exist_ok=True)
    unit.write_text("".join(f'#include "../{name}"  // NOLINT\n' for name in sources))
    torch = importlib.util.find_spec("torch")
    assert torch is not None and torch.origin is not None
    headers = Path(torch.origin).with_name("include")
    return clang_tidy(str(unit), ["-std=c++20", f"-isystem{headers}", f"-isystem{headers}/kineto"])


def commands(files: list[str], formatting: bool) -> list[Command]:
    """The slowest first, so that the cores finish together."""

    def ending(*suffixes: str) -> list[str]:
        return [name for name in files if name.endswith(suffixes)]

    def on(names: list[str], *command: str) -> list[Command]:
        return [[*command, *names]] if names else []

    native, python = ending(".c", ".cpp", ".h"), ending(".py")
    if formatting:
        return [
            *on(native, "clang-format", "-i"),
            *on(python, "ruff", "check", "--quiet", "--select=I", "--fix"),
            *on(python, "ruff", "format", "--quiet"),
        ]
    return [
        *on([name for name in python if not name.startswith("tests/")], "mypy"),
        *([tidy_cpp(ending(".cpp"))] if ending(".cpp") else []),
        *map(tidy_c, ending(".c")),
        *on(native, "clang-format", "--dry-run", "--Werror"),
        *on(python, "ruff", "check"),
        *on(python, "ruff", "format", "--check"),
    ]


def passes(command: Command) -> bool:
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode != 0:
        print(done.stdout or f"{command[0]} ended with status {done.returncode}", flush=True)
    return done.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", help="relative to the root of the checkout")
    parser.add_argument("--format", action="store_true", help="rewrite the files")
    args = parser.parse_args()
    if missing := [name for name in args.files if not Path(name).is_file()]:
        parser.error(f"no such file: {', '.join(missing)}")

    # Two formatters must not write one file at once.
    with ThreadPoolExecutor(1 if args.format else len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(passes, commands(args.files or all_files(), args.format)))
    if not args.format:
        print(f"lint: {sum(results)} of {len(results)} checks are clean")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
