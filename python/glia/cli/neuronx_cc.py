"""Compile a graph that Glia saved, with the flags of AWS's compiler."""

import argparse
import os
import time
from pathlib import Path

import glia
from glia import _chips, _compile_cache, _compiler_flags, _programs
from glia._text import printable

_HLO_SUFFIXES = (".hlo", ".pb", ".pbtxt", ".mlir", ".stablehlo")
_HLO_STARTS = (b"HloModule", b"module ", b"ML\xefR")


class _Parser(argparse.ArgumentParser):
    """Passes over the options that AWS's samples use and its guide leaves out."""

    def parse_known_args(self, *args, **kwargs):  # type: ignore[no-untyped-def]
        known, leftovers = super().parse_known_args(*args, **kwargs)
        return known, _compiler_flags.find_unknown(leftovers)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-V",
        "--version",
        action="version",
        version=f"neuronx-cc of Glia {glia.__version__}, which is not AWS's compiler",
    )
    actions = parser.add_subparsers(dest="action", required=True, parser_class=_Parser)
    compiler = actions.add_parser("compile", help="compile a saved graph", allow_abbrev=False)
    compiler.add_argument("file", type=Path, metavar="FILE", help="a model.graph of the cache")
    compiler.add_argument("--framework", required=True, choices=("XLA",), type=str.upper)
    compiler.add_argument("--target", required=True, choices=_chips.compiler_targets())
    compiler.add_argument(
        "-o", "--output", type=Path, default=Path("file.neff"), help="default: %(default)s"
    )
    compiler.add_argument("--logfile", type=Path, help="also write the outcome there")
    _compiler_flags.add_arguments(compiler)
    lister = actions.add_parser("list-operators", help="list the operators that graphs hold whole")
    lister.add_argument("--framework", required=True, choices=("XLA",), type=str.upper)


def _list_operators() -> None:
    for name in sorted({row.name.partition(".")[0] for row in _programs.lowered_operators()}):
        print(f"aten::{name}")


def _refuse_hlo(path: Path) -> None:
    start = b""
    if path.is_file():
        with path.open("rb") as file:
            start = file.read(16)
    if not start.startswith(b"GLIA") and (
        path.suffix in _HLO_SUFFIXES or start.startswith(_HLO_STARTS)
    ):
        raise RuntimeError(
            f"{path} is an HLO file, which only AWS's compiler reads. Glia's compiles the"
            " model.graph files that it saves in the compile cache"
        )


def _compile(source: Path, output: Path) -> str:
    _refuse_hlo(source)
    if output.exists() and not output.is_file():
        raise RuntimeError(f"--output {output} is not a regular file")
    if output.exists() and source.exists() and output.samefile(source):
        raise RuntimeError(f"--output {output} is the graph itself")
    started = time.perf_counter()
    _programs.compile_file(source, Path(os.path.realpath(output)))
    return f"Compiled {source} to {output} in {time.perf_counter() - started:.3f} s"


def run(args: argparse.Namespace) -> int:
    if args.action == "list-operators":
        _list_operators()
        return 0
    lines = ["Compiler status FAIL"]
    try:
        lines = [printable(_compile(args.file, args.output)), _compile_cache.PASSED]
    except (OSError, RuntimeError) as error:
        lines.insert(0, printable(error))
        raise RuntimeError(lines[0]) from None
    finally:
        if args.logfile:
            with args.logfile.open("a") as log:
                log.writelines(f"{line}\n" for line in lines)
    print(*lines, sep="\n")
    return 0
