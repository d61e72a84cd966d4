"""Profile a training step of a workload of step.py, and compare its kernels' times with its own."""

import argparse
import time

import torch
from step import WORKLOADS
from torch._C._autograd import DeviceType


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("--compile", action="store_true", help="use torch.compile")
    parser.add_argument("--small", action="store_true", help="shrunken, to try the harness")
    parser.add_argument("--trace", metavar="FILE", help="write a Chrome trace")
    args = parser.parse_args()

    torch.manual_seed(0)
    work = WORKLOADS[args.workload]("neuron", args.small)
    if args.compile:
        work.model.compile(backend="neuron", dynamic=False)
    optimizer = work.optimizer([p for p in work.model.parameters() if p.requires_grad])

    def timed_step() -> float:
        start = time.perf_counter()
        loss, _ = work.forward(work.model)
        loss.backward()
        if work.clip:
            torch.nn.utils.clip_grad_norm_(work.model.parameters(), work.clip)
        optimizer.step()
        optimizer.zero_grad()
        loss.item()
        return time.perf_counter() - start

    *_, unprofiled = (timed_step() for _ in range(3))
    with torch.profiler.profile() as prof:
        profiled = timed_step()
    kernels = [event for event in prof.events() if event.device_type == DeviceType.PrivateUse1]
    total = sum(event.device_time for event in kernels) / 1e6
    charged = sum(kernel.duration for event in prof.events() for kernel in event.kernels) / 1e6
    print(prof.key_averages().table(sort_by="self_device_time_total", row_limit=15))
    print(f"a step takes {profiled:.3f} s while profiled, and {unprofiled:.3f} s otherwise")
    print(f"{len(kernels)} kernels take {total:.3f} s, which is {total / profiled:.1%} of the step")
    print(f"{charged / total:.1%} of that is charged to operators")
    if args.trace:
        prof.export_chrome_trace(args.trace)


if __name__ == "__main__":
    main()
