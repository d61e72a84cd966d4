"""The neuron back end beside Gloo on loopback, at two ranks: all-reduce, and DDP on the 104M GPT-2.

All-reduce is timed in one job, where the back ends take turns. In DDP each rank has one sequence of
1,024 tokens, and the single process beside it has both. The results are Markdown tables.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time

import run

RANKS, LENGTH = 2, 1024
SIZES = {"4 KiB": (4 << 10, 500), "256 KiB": (256 << 10, 100), "32 MiB": (32 << 20, 10)}


def all_reduce_here() -> dict[str, dict[str, float]]:
    """The median call of the best of three turns."""
    import torch
    import torch.distributed as dist

    groups = {"neuron": None, "cpu": dist.new_group(backend="gloo")}
    best: dict[str, dict[str, float]] = {name: {} for name in SIZES}
    for name, (size, calls) in SIZES.items():
        for device, group in 3 * list(groups.items()):
            values, seconds = torch.zeros(size // 4, device=device), []
            for _ in range(calls):
                start = time.perf_counter()
                dist.all_reduce(values, group=group)
                seconds.append(time.perf_counter() - start)
            best[name][device] = min(statistics.median(seconds), best[name].get(device, 1e9))
    return best


def training_here(device: str, ranks: int, small: bool) -> dict[str, float]:
    import step
    import torch

    torch.manual_seed(0)
    work = step.gpt2(device, small, LENGTH, batch=RANKS // ranks)
    if ranks > 1:
        work.model = torch.nn.parallel.DistributedDataParallel(
            work.model, gradient_as_bucket_view=True
        )
    work.steps += 1  # DDP rebuilds its buckets in the second
    return step.measure(work, device, None, fused=device == "cpu")


def measure_here(args: argparse.Namespace) -> None:
    import torch.distributed as dist

    dist.init_process_group("gloo" if args.here == "cpu" else "neuron")
    if args.parts == ["all_reduce"]:
        result: object = all_reduce_here()
    else:
        result = training_here(args.here, dist.get_world_size(), args.small)
    if dist.get_rank() == 0:
        print(json.dumps(result))
    dist.destroy_process_group()


def launch(part: str, device: str, ranks: int, small: bool) -> bytes:
    command = [sys.executable, "-m", "torch.distributed.run", "--standalone"]
    command += ["--local-addr=127.0.0.1", f"--nproc-per-node={ranks}", __file__, part]
    command += [f"--here={device}"] + ["--small"] * small
    threads = {"OMP_NUM_THREADS": str(max(1, len(os.sched_getaffinity(0)) // ranks))}
    environment = os.environ | threads | (run.TUNED if device == "cpu" else {})
    output = subprocess.check_output(command, env=environment | {"GLOO_SOCKET_IFNAME": "lo"})
    return output.splitlines()[-1]


def report_all_reduce() -> None:
    print("| All-reduce of float32 | Gloo | Glia | Speed |\n|---|--:|--:|--:|")
    for name, times in json.loads(launch("all_reduce", "neuron", RANKS, False)).items():
        stock, ours = times["cpu"], times["neuron"]
        print(f"| {name} | {stock * 1e6:,.0f} us | {ours * 1e6:,.1f} us | {stock / ours:.1f}x |")


def report_training(small: bool) -> None:
    runs = {
        "Glia, one process": ("neuron", 1),
        f"Glia, DDP at {RANKS} ranks": ("neuron", RANKS),
        f"Stock, tuned, DDP at {RANKS} ranks on Gloo": ("cpu", RANKS),
    }
    steps = {name: json.loads(launch("ddp", *how, small))["step_s"] for name, how in runs.items()}
    alone = next(iter(steps.values()))
    print("| Run | Step | Throughput |\n|---|--:|--:|")
    for name, seconds in steps.items():
        print(f"| {name} | {run.duration(seconds)} | {alone / seconds:.0%} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="all_reduce or ddp (default: both)")
    parser.add_argument("--small", action="store_true", help="shrunken, to try the harness")
    parser.add_argument("--here", metavar="DEVICE", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if unknown := set(args.parts) - {"all_reduce", "ddp"}:
        parser.error(f"there is no part {unknown.pop()}")
    if args.here:
        measure_here(args)
        return
    print(run.machine(), end="\n\n", flush=True)
    if "all_reduce" in args.parts or not args.parts:
        report_all_reduce()
    if "ddp" in args.parts or not args.parts:
        report_training(args.small)


if __name__ == "__main__":
    main()
