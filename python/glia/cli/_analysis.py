"""`neuron_parallel_compile --command analyze`: which of a script's operators Trainium supports."""

import argparse
import json
from pathlib import Path
from typing import Any

import glia


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--analyze-output",
        type=Path,
        default=Path("model_analysis_result"),
        metavar="FOLDER",
        help="where analyze writes result.json; default: %(default)s",
    )
    parser.add_argument(
        "--analyze-verbosity",
        choices=("1", "2"),
        default="2",
        help="1 leaves the supported operators out of it",
    )


def summarize(notes: Path, verbosity: str) -> dict[str, Any]:
    """Merges what the trial's processes noted as they ended."""
    processes = [json.loads(note.read_text()) for note in notes.iterdir()]
    on_host = {name for process in processes for name in process["on_host"]}
    on_device = {name for process in processes for name in process["on_device"]} - on_host
    if not on_host and not on_device:
        raise RuntimeError(
            "the command ran no operator on a device, so there is nothing to analyze"
        )
    result = {
        "format_version": 1,
        "glia_version": glia.__version__,
        "support_percentage": f"{len(on_device) / len(on_device | on_host):.2%}",
        "unsupported_operators": {"aten": sorted(on_host)},
    }
    if verbosity == "2":
        result["supported_operators"] = {"aten": sorted(on_device)}
    return result
