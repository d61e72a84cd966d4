"""Glia's own time to compile a GPT-2's training step, by depth, with a cold and a warm cache.

That is lowering and compiling the graphs of torch.compile, and compiling the queue's programs for
two steps. Dynamo's and AOTAutograd's time is not Glia's, and is not counted.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile


def measure_here(layers: int, length: int) -> None:
    import torch
    from transformers import GPT2Config, GPT2LMHeadModel

    import torch_neuronx
    from glia import _programs

    torch_neuronx.metrics.set_enabled(True)
    model = GPT2LMHeadModel(GPT2Config(n_layer=layers, n_head=8, n_embd=1024, n_positions=2048))
    model.loss_type = "ForCausalLM"
    model.to("neuron").train().compile(backend="neuron", dynamic=False)
    optimizer = torch.optim.AdamW(model.parameters())
    ids = torch.randint(0, 50257, (1, length)).to("neuron")
    for _ in range(2):
        model(input_ids=ids, attention_mask=torch.ones_like(ids), labels=ids).loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        torch.accelerator.synchronize()
    graphs = sum(
        getattr(record, f"torch_neuronx_{stage}_us")
        for record in torch_neuronx.get_dynamo_metrics()
        for stage in ("fx_passes", "lower", "compile")
    )
    queue = _programs.counter("program_compile_ns")
    print(json.dumps([graphs / 1e3, queue / 1e6, _programs.counter("graphs_compiled")]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", type=int, nargs="+", default=[4, 40])
    parser.add_argument(
        "--length", type=int, default=32, help="it does not change the graphs' size"
    )
    parser.add_argument("--here", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.here:
        measure_here(args.layers[0], args.length)
        return
    print("| Layers | Cache | Graphs compiled | Graphs, ms | Queue, ms | In all, ms |")
    print("|--:|---|--:|--:|--:|--:|")
    for layers in args.layers:
        command = [sys.executable, __file__, "--here", f"--layers={layers}"]
        with tempfile.TemporaryDirectory() as cache:
            for state in ("cold", "warm"):
                output = subprocess.check_output(
                    [*command, f"--length={args.length}"],
                    env=os.environ | {"TORCH_NEURONX_NEFF_CACHE_DIR": cache},
                )
                graphs, queue, count = json.loads(output.splitlines()[-1])
                times = f"{graphs:.0f} | {queue:.0f} | {graphs + queue:.0f}"
                print(f"| {layers} | {state} | {count} | {times} |", flush=True)


if __name__ == "__main__":
    main()
