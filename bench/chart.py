"""Draw step times as an SVG bar chart. As a program, redraws a file of `run.py --json`."""

import argparse
import json
from html import escape
from pathlib import Path

WIDTH, MARGIN, LABELS, BARS, ROW = 640, 16, 128, 420, 22
OURS, THEIRS, INK = "#1f6feb", "#afb8c1", "#24292f"


def duration(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:.2f} s"
    return f"{seconds * 1e3:.1f} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.0f} µs"


def text(x: float, y: float, content: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(content)}</text>'


def draw(workloads: dict[str, dict[str, dict[str, float]]], machine: str) -> str:
    """One group of bars for each workload, each to its own scale."""
    shapes = [
        text(MARGIN, 28, "Time of a training step (shorter is better)", 'font-size="16"'),
        text(MARGIN, 48, machine, 'font-size="12" opacity="0.7"'),
    ]
    y = 48
    for workload, results in workloads.items():
        y += ROW + 10
        shapes.append(text(MARGIN, y, workload, 'font-weight="bold"'))
        slowest = max(result["step_s"] for result in results.values())
        for runner, result in results.items():
            y += ROW
            length = BARS * result["step_s"] / slowest
            color = OURS if runner.startswith("glia") else THEIRS
            shapes += [
                text(LABELS - 8, y, runner, 'text-anchor="end"'),
                f'<rect x="{LABELS}" y="{y - 13}" width="{length:.1f}" height="16" rx="2" '
                f'fill="{color}"/>',
                text(LABELS + length + 6, y, duration(result["step_s"])),
            ]
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y + MARGIN}" '
        f'font-family="sans-serif" font-size="13" fill="{INK}">'
    )
    background = '<rect width="100%" height="100%" rx="6" fill="white"/>'
    return "\n".join([opening, background, *shapes, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("json", type=Path)
    parser.add_argument("svg", type=Path)
    args = parser.parse_args()
    report = json.loads(args.json.read_text())
    args.svg.write_text(draw(report["workloads"], report["machine"]))


if __name__ == "__main__":
    main()
