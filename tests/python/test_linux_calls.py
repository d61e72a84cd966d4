"""Only src/base/linux/ uses what Linux has and other Unix systems lack."""

import re
from pathlib import Path

import pytest

SOURCES = Path(__file__).parents[2] / "src"
LINUX = SOURCES / "base/linux"

# Those of C, POSIX, OpenMP and the compilers. Any other must be added here, or is Linux's.
PORTABLE_HEADERS = """
    assert ctype errno fenv float inttypes limits locale math setjmp signal stdalign stdarg
    stdatomic stdbool stddef stdint stdio stdlib string time
    dirent dlfcn fcntl fnmatch libgen poll pthread sched strings unistd
    sys/mman sys/resource sys/stat sys/time sys/types sys/wait
    omp arm_neon cpuid immintrin xmmintrin sanitizer/asan_interface
"""

# What glibc declares in portable headers, and the paths that only Linux has.
LINUX_ONLY = re.compile(
    r"""
    \b(syscall|gettid|madvise|mremap|memfd_create|fallocate|getauxval|getrandom|prctl|ptrace|statx
       |renameat2|copy_file_range|unshare|setns|prlimit|secure_getenv|dl_iterate_phdr
       |sched_[gs]etaffinity|sched_getcpu|pthread_\w+_np)\s*\(
    | \b(SYS|FUTEX|MADV|MFD|F_SEAL|F_OFD|MAP_HUGE)_\w+
    | \b(cpu_set_t|F_ADD_SEALS|F_GET_SEALS|O_PATH|O_TMPFILE|AT_EMPTY_PATH|MAP_POPULATE|MAP_HUGETLB
         |CLOCK_BOOTTIME|CLOCK_MONOTONIC_\w+|RUSAGE_THREAD|__linux__)\b
    | (?<![\w/])/(proc|sys|dev/shm)\b
    """,
    re.VERBOSE,
)


def linux_only(text):
    headers = re.findall(r"^\s*#\s*include\s*<(.+)\.h>", text, re.MULTILINE)
    return [name for name in headers if name not in PORTABLE_HEADERS.split()] + [
        found[0] for found in LINUX_ONLY.finditer(text)
    ]


def test_the_rest_of_the_core_is_portable():
    others = [path for path in SOURCES.rglob("*.[ch]") if LINUX not in path.parents]
    found = {str(path.relative_to(SOURCES)): linux_only(path.read_text()) for path in others}
    assert found
    assert {name: uses for name, uses in found.items() if uses} == {}


@pytest.mark.parametrize(
    ("name", "use"),
    [
        ("futex.c", "linux/futex"),
        ("thread.c", "sched_getaffinity("),
        ("pages.c", "MADV_HUGEPAGE"),
        ("usage.c", "/proc"),
        ("cgroup.h", "/sys"),
    ],
)
def test_each_kind_of_use_is_recognised(name, use):
    assert use in linux_only((LINUX / name).read_text())
