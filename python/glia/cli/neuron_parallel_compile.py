"""Collect a training command's graphs in a trial run, and compile them ahead of the real one."""

import argparse
import json
import logging
import os
import shlex
import shutil
import sys
import tempfile
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from glia import _compile_cache, _compiler_flags, _programs, _settings
from glia._compile_cache import Module
from glia._text import printable
from glia.cli import _analysis, _command
from glia.cli._arguments import whole_number

_COMMANDS = ("collect", "compile", "clean", "clear-locks", "analyze")

# For wrappers of this tool, which log through it.
LOGGER = logging.getLogger("NEURON_PARALLEL_COMPILE")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.allow_abbrev = False
    parser.add_argument("--command", choices=_COMMANDS, help="default: collect, then compile")
    parser.add_argument(
        "--num_parallel",
        "--num-parallel",
        "-n",
        type=whole_number(1, 1024),
        default=len(os.sched_getaffinity(0)),
        metavar="N",
        help="graphs to compile at once; default: one for each CPU",
    )
    _analysis.add_arguments(parser)
    parser.add_argument(
        "words",
        nargs=argparse.REMAINDER,
        metavar="COMMAND",
        help="the training command, such as `torchrun train.py`",
    )


def _log(message: str, level: str = "INFO", tag: str = "NEURON_PARALLEL_COMPILE") -> None:
    _compile_cache.log(tag, message, level, sys.stdout)


def _max_retries() -> int:
    text = os.environ.get("NEURON_PARALLEL_COMPILE_MAX_RETRIES") or "0"
    if not (text.isascii() and text.isdecimal() and int(text) <= 100):
        raise RuntimeError(
            f"NEURON_PARALLEL_COMPILE_MAX_RETRIES is {text!r}; its valid values are 0 to 100"
        )
    return int(text)


@dataclass(frozen=True)
class _Job:
    """A saved graph: of the xla device if it has a module, and else of torch.compile."""

    graph: Path
    module: Module | None

    def compile(self) -> None:
        if self.module:
            _programs.compile_file(self.graph, self.module.program)
            self.module.done.touch()
        else:
            _programs.compile_file(self.graph, self.graph.with_suffix(".glia"))
            self.graph.unlink(missing_ok=True)


def _configured_folders() -> set[Path]:
    root = _compile_cache.root(_compiler_flags.from_environment())
    return {_compile_cache.version_folder(root), _programs.cache_settings().folder.absolute()}


def _find_jobs(folders: Iterable[Path]) -> list[_Job]:
    jobs = []
    for folder in filter(_compile_cache.is_private, sorted(folders)):
        modules = [Module(path) for path in sorted(folder.glob("MODULE_*"))]
        found = [_Job(m.graph, m) for m in modules if m.graph.exists() and not m.done.exists()]
        found += [_Job(path, None) for path in sorted(folder.glob("*.graph"))]
        done = sum(module.done.exists() for module in modules) + len(list(folder.glob("*.glia")))
        _log(f"Compile cache path: {printable(folder)}", tag="NEURON_CACHE")
        _log(
            f"Current remaining items are {len(found)}, locked are 0, failed are 0,"
            f" done are {done}, total is {len(found) + done}",
            tag="NEURON_CACHE",
        )
        jobs += found
    return jobs


def _collect(command: list[str], **settings: str) -> tuple[int, set[Path]]:
    """The command's exit status, and the cache folders that it used."""
    _log(f"Running trial run: {printable(shlex.join(command))}")
    _log("The trial run computes nothing: the losses that it prints are placeholders", "WARNING")
    with tempfile.TemporaryDirectory(prefix="glia-trial-") as notes:
        trial = {"NEURON_EXTRACT_GRAPHS_ONLY": "1", _compile_cache.NOTES_VARIABLE: notes}
        status = _command.run(command, {**os.environ, **trial, **settings}, makes_values_up=True)
        if status != 0:
            status = status if status > 0 else 128 - status  # as a shell gives it
            _log(f"The trial run failed with exit status {status}", "ERROR")
        return status, {Path(os.fsdecode(note.read_bytes())) for note in Path(notes).iterdir()}


def _attempt(job: _Job, max_retries: int) -> dict[str, Any]:
    started, failure, retry = time.time(), None, 0
    for retry in range(max_retries + 1):  # noqa: B007
        try:
            job.compile()
            failure = None
            break
        except (MemoryError, OSError, RuntimeError) as error:
            failure = printable(error)
    outcome: dict[str, Any] = {"status": failure is None, "retry": retry}
    if _settings.flag("NEURON_PARALLEL_COMPILE_DUMP_RESULTS"):
        outcome["compile_time"] = time.time() - started
    if failure:
        outcome["error"] = failure
    return outcome


def _compile(folders: set[Path], workers: int, max_retries: int) -> int:
    jobs, started = _find_jobs(folders), time.time()
    with ThreadPoolExecutor(workers) as pool:  # libglia compiles without the GIL
        outcomes = list(pool.map(lambda job: _attempt(job, max_retries), jobs))
    for folder in folders:
        _programs.prune_cache(folder)
    failures = [outcome["error"] for outcome in outcomes if not outcome["status"]]
    counts = {"true": len(jobs) - len(failures), "false": len(failures)}
    summary = {
        "compilation_summary": {key: count for key, count in counts.items() if count},
        "compilation_report": {str(j.graph): o for j, o in zip(jobs, outcomes, strict=True)},
        "start_time": started,
        "compilation_time": time.time() - started,
    }
    _log(json.dumps(summary, indent=4))
    for failure in failures:
        _log(failure, "ERROR")
    if failures:
        _log("Another trial run saves its graphs again, and --command clean drops all", "ERROR")
    if not jobs:
        _log("No graph is new to the cache. Only the xla device and torch.compile save graphs")
    _log(f"Total graphs: {len(jobs)}")
    _log(f"Total successful compilations: {counts['true']}")
    _log(f"Total failed compilations: {counts['false']}")
    return 1 if failures else 0


def _collect_and_compile(
    command: list[str], folders: set[Path], args: argparse.Namespace, max_retries: int
) -> int:
    goes_on = _settings.flag("NEURON_IGNORE_TRAINING_SCRIPT_ERROR_AND_COMPILE")
    status, used = _collect(command)
    if status != 0 and not goes_on:
        return status
    if args.command == "collect":
        _log(f"Total graphs: {len(_find_jobs(used or folders))}")
        return status
    return _compile(used or folders, args.num_parallel, max_retries) or status


def _analyze(command: list[str], args: argparse.Namespace) -> int:
    args.analyze_output.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="glia-analysis-") as notes:
        status, _ = _collect(command, **{_compile_cache.OPERATORS_VARIABLE: notes})
        if status != 0:
            return status
        result = _analysis.summarize(Path(notes), args.analyze_verbosity)
    path = args.analyze_output / "result.json"
    path.write_text(json.dumps(result, indent=4) + "\n")
    for name in result["unsupported_operators"]["aten"]:
        _log(f"Trainium would run {printable(name)} on its host", "WARNING")
    _log(f"{result['support_percentage']} of the operators are supported; see {printable(path)}")
    return 0


def _clean() -> None:
    """Glia's folders only: AWS's compiler may keep its own under the same root."""
    root = _compile_cache.root(_compiler_flags.from_environment())
    for folder in _compile_cache.all_version_folders(root):
        shutil.rmtree(folder)
        _log(f"Removed {printable(folder)}")
    count = _remove([_programs.cache_settings().folder], "*.glia", "*.graph")
    _log(f"Removed {count} files of torch.compile")


def _remove(folders: Iterable[Path], *patterns: str) -> int:
    own = filter(_compile_cache.is_private, folders)
    paths = [path for folder in own for pattern in patterns for path in folder.glob(pattern)]
    for path in paths:
        path.unlink(missing_ok=True)
    return len(paths)


def run(args: argparse.Namespace) -> int:
    command = _command.words(args.words)
    folders, max_retries = _configured_folders(), _max_retries()
    runs_command = args.command in (None, "collect", "analyze")
    if runs_command and not command:
        raise RuntimeError(
            "give the training command, as in `neuron_parallel_compile python train.py`"
        )
    if command and not runs_command:
        _log(f"--command {args.command} does not run {printable(command[0])}")

    if args.command == "clean":
        _clean()
    elif args.command == "clear-locks":
        count = _remove(folders, "*.part", "MODULE_*/*.part")
        _log(f"Glia's caches have no locks. Removed {count} files that were never completed")
    elif args.command == "analyze":
        return _analyze(command, args)
    elif args.command == "compile":
        return _compile(folders, args.num_parallel, max_retries)
    else:
        return _collect_and_compile(command, folders, args, max_retries)
    return 0
