"""Compiles the shim against the installed PyTorch, once, and keeps it in the user's cache.

The shim is three libraries, which compile side by side. Each is one translation unit, because
nearly all the time goes to PyTorch's headers. A library's file name holds a hash of all that
shapes it: its sources, the headers that they include, the flags and the build of PyTorch. A failed
build leaves its log under the same name, so that `import torch` does not try again and again.
Warnings never fail a build, since another compiler may have new ones. They are kept beside the
library, where a test looks for them.

Loading a damaged library can kill the process, so each ends in a checksum, which the dynamic loader
ignores. A library whose checksum is wrong is compiled again.
"""

import contextlib
import fcntl
import hashlib
import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import zlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import torch

from glia import _library

SOURCE_DIR = Path(__file__).resolve().with_name("shim")
OLDEST_TORCH = (2, 13)
NEWEST_TESTED_TORCH = (2, 14)  # a later one is tried all the same

_TORCH_DIR = Path(torch.__file__).resolve().parent
_LOCAL_INCLUDE = re.compile(rb'^#include "(.+)"', re.MULTILINE)
_MOST_KEPT = 30  # libraries and logs: those of about ten versions of Glia or of PyTorch
_CHECKSUM_BYTES = 4
_FLAGS = ("-std=c++20", "-shared", "-fPIC", "-fvisibility=hidden", "-DNDEBUG", "-pipe")
# As in C, the fields that an initializer leaves out are meant to be zero.
_WARNINGS = ("-Wall", "-Wextra", "-Wno-missing-field-initializers")


class BuildError(Exception):
    """The shim cannot be had. The message says what to do."""


@dataclass(frozen=True)
class _Unit:
    sources: list[Path]
    flags: list[str]
    path: Path

    @property
    def log(self) -> Path:
        return self.path.with_suffix(".log")

    @property
    def warnings(self) -> Path:
        return self.path.with_suffix(".warnings")

    def checksum(self, contents: bytes | memoryview) -> bytes:
        """It covers the name too, so one library cannot pass for another."""
        return zlib.crc32(contents, zlib.crc32(self.path.name.encode())).to_bytes(
            _CHECKSUM_BYTES, "little"
        )

    def is_whole(self) -> bool:
        try:
            contents = memoryview(self.path.read_bytes())
        except OSError:
            return False
        return contents[-_CHECKSUM_BYTES:] == self.checksum(contents[:-_CHECKSUM_BYTES])


def cache_dir() -> Path:
    """The user's cache folder; or, if that cannot be written, a private temporary one."""
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    folder = Path(home, "glia", "shim")
    with contextlib.suppress(OSError):
        if folder.is_absolute():
            folder.mkdir(parents=True, exist_ok=True)
            if os.access(folder, os.W_OK):
                return folder
    folder = Path(tempfile.gettempdir(), f"glia-shim-{os.getuid()}")
    with contextlib.suppress(OSError):
        folder.mkdir(mode=0o700, exist_ok=True)
        found = folder.lstat()
        if found.st_uid == os.getuid() and not found.st_mode & 0o077:
            return folder
    raise BuildError("no cache folder can be written: set XDG_CACHE_HOME to one that can")


def compiler() -> list[str]:
    """The command that compiles C++: CXX, or else the first usual one on the PATH."""
    if chosen := os.environ.get("CXX", "").strip():
        command = [chosen] if shutil.which(chosen) else shlex.split(chosen)
        if shutil.which(command[0]):
            return command
        raise BuildError(f"CXX names {chosen!r}, which cannot be run: correct it or unset it")
    for name in ("c++", "g++", "clang++"):
        if shutil.which(name):
            return [name]
    raise BuildError(
        "there is no C++ compiler: install one (such as `apt install g++`), or name it in CXX"
    )


def include_flags() -> list[str]:
    """Where the shim's headers are. Conda keeps PyTorch's under the environment's prefix."""
    folders = (_TORCH_DIR / "include", Path(sys.prefix, "include"))
    torch_headers = [folder for folder in folders if (folder / "ATen").is_dir()]
    torch_headers += [folder / "kineto" for folder in torch_headers]
    return [f"-I{_library.INCLUDE_DIR}", *(f"-isystem{folder}" for folder in torch_headers)]


def _hash_sources(sources: list[Path]) -> bytes:
    digest = hashlib.sha256()
    pending, seen = list(sources), set(sources)
    while pending:
        path = pending.pop()
        text = path.read_bytes()
        digest.update(text)
        for name in map(os.fsdecode, _LOCAL_INCLUDE.findall(text)):
            beside = (path.parent / name).resolve()
            header = beside if beside.exists() else _library.INCLUDE_DIR / name
            if header not in seen:
                seen.add(header)
                pending.append(header)
    return digest.digest()


def _unit(name: str, sources: list[Path], *flags: str) -> _Unit:
    abi = f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}"
    all_flags = [*_FLAGS, *_WARNINGS, abi, *flags]
    # Two builds of one commit differ in the size of their main library.
    size = (_TORCH_DIR / "lib" / "libtorch_cpu.so").stat().st_size
    facts = (str(torch.__version__), torch.version.git_version, size, platform.machine(), all_flags)
    key = hashlib.sha256(repr(facts).encode() + _hash_sources(sources)).hexdigest()[:20]
    return _Unit(sources, all_flags, cache_dir() / f"{name}-{key}.so")


def _torch_version() -> tuple[int, ...]:
    return tuple(int(part) for part in re.findall(r"\d+", torch.__version__)[:2])


def untested_torch_advice() -> str:
    """A sentence to end a failure with, if PyTorch's version is its likely cause."""
    if _torch_version() <= NEWEST_TESTED_TORCH:
        return ""
    newest = ".".join(map(str, NEWEST_TESTED_TORCH))
    return (
        f". PyTorch {torch.__version__} is newer than this Glia knows: upgrade Glia, or run"
        f" `pip install 'torch=={newest}.*'`"
    )


def _units() -> list[_Unit]:
    if _torch_version() < OLDEST_TORCH:
        oldest = ".".join(map(str, OLDEST_TORCH))
        raise BuildError(
            f"PyTorch {torch.__version__} is too old: run `pip install 'torch>={oldest}'`"
        )
    autocast = SOURCE_DIR / "autocast.cpp"
    device = sorted(set(SOURCE_DIR.glob("*.cpp")) - {autocast})
    units = [_unit("device", device, "-O2"), _unit("autocast", [autocast], "-O1")]
    distributed = sorted(SOURCE_DIR.glob("distributed/*.cpp"))
    if distributed and torch.distributed.is_available():
        units.append(_unit("distributed", distributed, "-O1"))
    return units


def _failure(unit: _Unit) -> BuildError:
    return BuildError(
        f"its PyTorch binding did not compile (see {unit.log}). It needs a C++20 compiler, such as"
        " g++ 11 or later, named in CXX if need be; `glia doctor` tries again"
        + untested_torch_advice()
    )


def _compile(unit: _Unit, command: list[str]) -> None:
    # Only the holder of the lock writes here, so what a killed build left is simply overwritten.
    partial = unit.path.with_suffix(".partial")
    command = [
        *command,
        *(word for source in unit.sources for word in ("-include", str(source))),
        *("-x", "c++", os.devnull, "-o", str(partial)),
        *include_flags(),
        f"-L{_library.LIBRARY_PATH.parent}",
        f"-L{_TORCH_DIR / 'lib'}",
        *(*unit.flags, "-lglia", "-lc10", "-ltorch_cpu"),
    ]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    if done.returncode != 0:
        partial.unlink(missing_ok=True)
        if done.returncode > 0:  # a compiler that was interrupted deserves another try
            unit.log.write_bytes(os.fsencode(shlex.join(command)) + b"\n" + done.stderr)
        raise _failure(unit)
    with partial.open("r+b") as written:
        written.write(unit.checksum(written.read()))
        written.flush()
        os.fsync(written.fileno())
    unit.warnings.write_bytes(done.stderr)
    partial.replace(unit.path)
    unit.log.unlink(missing_ok=True)


@contextlib.contextmanager
def _locked(path: Path) -> Iterator[None]:
    with path.open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def _prune(folder: Path) -> None:
    """Removes the least recently used builds. A process that has loaded one is not disturbed."""
    with contextlib.suppress(OSError):  # another process is doing the same
        files = [
            path for path in folder.glob("*-*.*") if path.suffix in (".so", ".log", ".partial")
        ]
        for path in sorted(files, key=os.path.getmtime, reverse=True)[_MOST_KEPT:]:
            path.unlink()
            for suffix in (".lock", ".warnings"):
                path.with_suffix(suffix).unlink(missing_ok=True)


def built_libraries() -> list[Path] | None:
    """The shim's libraries, if they are in the cache. Compiles nothing."""
    units = _units()
    return [unit.path for unit in units] if all(unit.is_whole() for unit in units) else None


def compiler_warnings() -> str:
    """What the compiler said when it built the libraries that are in the cache."""
    return "".join(unit.warnings.read_text(errors="replace") for unit in _units())


def build(*, retry: bool = True) -> list[Path]:
    """The shim's libraries, compiled if need be. Without `retry`, an earlier failure stands."""
    units = _units()
    for unit in units:
        with contextlib.suppress(OSError):
            os.utime(unit.path)  # its time says when it was last used
    if not all(unit.is_whole() for unit in units):
        command = compiler()
        with _locked(units[0].path.with_suffix(".lock")):
            missing = [unit for unit in units if not unit.is_whole()]
            for unit in missing:
                if unit.log.exists() and not retry:
                    raise _failure(unit)
            if missing:
                print(
                    f"glia: compiling the neuron device for PyTorch {torch.__version__}"
                    " (once, in about half a minute)",
                    file=sys.stderr,
                )
            with ThreadPoolExecutor() as pool:
                list(pool.map(lambda unit: _compile(unit, command), missing))
            _prune(units[0].path.parent)
    return [unit.path for unit in units]
