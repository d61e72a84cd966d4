"""Glia beside stock PyTorch: step time, share of the FMA limit, peak memory and first-step time.

Each measurement is a new process of step.py with empty compiler caches. The runners take turns,
and the round with the fastest step counts, since noise only slows. "Tuned" is the fused optimizer,
huge pages and a malloc that keeps its memory, which is well ahead of PyTorch's defaults.
"""

import argparse
import json
import os
import platform
import re
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table

from glia._xla_environment import with_xla

Result = dict[str, float]

WORKLOADS = (
    "mlp",
    "gpt2_short",
    "gpt2",
    "lora",
    "lora_f32",
    "lora_f32_whole",
    "lora_quarter",
    "qwen3",
)
STOCK = {"TORCH_DEVICE_BACKEND_AUTOLOAD": "0"}
TUNED = STOCK | {
    "THP_MEM_ALLOC_ENABLE": "1",
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(1 << 34),
}
# The arguments and the environment of step.py.
RUNNERS: dict[str, tuple[str, dict[str, str]]] = {
    "glia": ("", {}),
    "glia-compiled": ("--compile neuron", {}),
    "glia-xla": ("--device xla", with_xla(os.environ)),
    "eager": ("--device cpu", STOCK),
    "eager-tuned": ("--device cpu --fused", TUNED),
    "inductor": ("--device cpu --compile inductor", STOCK),
    "inductor-tuned": ("--device cpu --compile inductor --fused", TUNED),
    "torch-xla": ("--device xla", {"PJRT_DEVICE": "CPU"}),  # the real one, in --torch-xla
}


def measure(workload: str, runner: str, args: argparse.Namespace, **settings: str) -> Result:
    arguments, environment = RUNNERS[runner]
    python = args.torch_xla if runner == "torch-xla" else sys.executable
    command = [python, str(Path(__file__).with_name("step.py")), workload]
    command += arguments.split() + ["--precision", args.precision] + ["--small"] * args.small
    with tempfile.TemporaryDirectory() as cache:
        settings |= {"TORCHINDUCTOR_CACHE_DIR": cache, "TORCH_NEURONX_NEFF_CACHE_DIR": cache}
        settings["NEURON_COMPILE_CACHE_URL"] = cache
        done = subprocess.run(
            command, env=os.environ | environment | settings, stdout=subprocess.PIPE
        )
    if done.returncode != 0:
        sys.exit(f"{workload} failed on {runner} with status {done.returncode}")
    result: Result = json.loads(done.stdout.splitlines()[-1])
    return result


def best_of_rounds(workload: str, args: argparse.Namespace) -> dict[str, Result]:
    best: dict[str, Result] = {}
    for _ in range(args.rounds):
        for runner in args.runners:
            result = measure(workload, runner, args)
            print(f"{workload} on {runner}: {duration(result['step_s'])}", file=sys.stderr)
            if runner not in best or result["step_s"] < best[runner]["step_s"]:
                best[runner] = result
    return best


def fma_limit(program: str) -> float:
    """In GFLOP/s, on all threads."""
    return float(re.findall(r"([\d.]+) GFLOP/s", subprocess.check_output([program], text=True))[0])


def duration(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:.2f} s"
    return f"{seconds * 1e3:.1f} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.0f} µs"


def machine() -> str:
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    model = models[0] if models else platform.machine()
    return f"{len(os.sched_getaffinity(0))} CPUs of {model}, PyTorch {version('torch')}"


def table(results: dict[str, Result], limit: float | None) -> Table:
    """In Markdown, to be pasted into the docs. Speed is relative to the fastest stock runner."""
    stock = [result["step_s"] for name, result in results.items() if not name.startswith("glia")]
    rows = Table("Runner", box=box.MARKDOWN)
    for heading in ("Step", "Speed", "Of FMA limit", "Peak memory", "First step", "Loss fell"):
        rows.add_column(heading, justify="right")
    for runner, result in results.items():
        step = result["step_s"]
        rows.add_row(
            runner,
            duration(step),
            f"{min(stock) / step:.2f}x" if stock else "",
            f"{result['flops'] / step / 1e9 / limit:.0%}" if limit else "",
            f"{result['peak_mib']:,} MiB",
            duration(result["first_s"]),
            f"{result['first_loss'] - result['last_loss']:.3f}",
        )
    return rows


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=WORKLOADS[:3])
    parser.add_argument("--runners", nargs="+", choices=RUNNERS)
    parser.add_argument("--torch-xla", metavar="PYTHON", help="that has PyTorch/XLA, and no Glia")
    parser.add_argument("--precision", choices=("highest", "high"), default="highest")
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--small", action="store_true", help="shrunken, to try the harness")
    parser.add_argument("--no-profile", action="store_true", help="skip the time per kernel")
    parser.add_argument("--fma-program", metavar="FILE", help="built from bench/fma_limit.c")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the figures")
    args = parser.parse_args()
    args.runners = args.runners or [r for r in RUNNERS if r != "torch-xla" or args.torch_xla]
    if "torch-xla" in args.runners and not args.torch_xla:
        parser.error("the runner torch-xla needs --torch-xla")
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")
    if args.json and not args.json.parent.is_dir():
        parser.error(f"there is no folder {args.json.parent}")
    return args


def main() -> None:
    args = parse_arguments()
    limit = fma_limit(args.fma_program) if args.fma_program else None
    print(machine() + (f", FMA limit {limit:.0f} GFLOP/s" if limit else ""), flush=True)
    results = {}
    for workload in args.workloads:
        results[workload] = best_of_rounds(workload, args)
        Console(width=120, highlight=False).print(f"\n{workload}", table(results[workload], limit))
        if "glia" in args.runners and not args.no_profile:
            print(f"Time per kernel of {workload}, from a run of its own:", flush=True)
            measure(workload, "glia", args, GLIA_PROFILE="1")
        if args.json:
            report = {"machine": machine(), "fma_limit_gflops": limit, "workloads": results}
            args.json.write_text(json.dumps(report, indent=2) + "\n")


if __name__ == "__main__":
    main()
