"""Draws each peer's time beside ours, for the README."""

from __future__ import annotations

import statistics
from collections.abc import Mapping
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

# Colours that differ to colour-blind readers too, and a marker for each.
STYLES = {
    "numpy": ("NumPy", "#999999", "o"),
    "torch": ("PyTorch", "#E69F00", "s"),
    "torch.compile": ("torch.compile", "#D55E00", "D"),
    "jax": ("JAX", "#009E73", "^"),
    "onnxruntime": ("ONNX Runtime", "#CC79A7", "v"),
}
OURS = "#0072B2"


def draw(slowdowns: Mapping[str, Mapping[str, float]], names: list[str], title: str, path: Path) -> None:
    """`slowdowns` has each peer's time over ours, for the formulas that it could run."""
    figure = Figure(figsize=(8, 1.5 + 0.2 * len(names)), layout="constrained")
    axes, mean_row = figure.subplots(), len(names) + 0.4
    for peer, found in slowdowns.items():
        label, colour, marker = STYLES[peer]
        ratios, rows = [*found.values()], [*map(names.index, found)]
        ratios, rows = [*ratios, statistics.geometric_mean(ratios)], [*rows, mean_row]
        axes.scatter(ratios, rows, 26, colour, marker=marker, label=label, zorder=3)
    axes.axvline(1, color=OURS, linewidth=2.5, label="cinn-xdsl")
    axes.set_xscale("log")
    low, high = min(axes.get_xlim()[0], 0.8), axes.get_xlim()[1]
    ticks = [tick for tick in (0.2, 0.5, 1, 2, 5, 10, 20, 50, 100, 200, 500) if low <= tick <= high]
    axes.set_xticks(ticks, [f"{tick}\N{MULTIPLICATION SIGN}" for tick in ticks])
    axes.set_yticks([*range(len(names)), mean_row], [*names, "geometric mean"], fontsize=9)
    axes.get_yticklabels()[-1].set_fontweight("bold")
    axes.set(xlim=(low, high), ylim=(mean_row + 0.7, -0.7))
    axes.set_xlabel(f"Time over cinn-xdsl's: further right is slower. {title}.", fontsize=9)
    axes.minorticks_off()
    axes.grid(color="#e6e6e6")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=6, frameon=False, fontsize=9, columnspacing=1.2)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "chart"}):
        figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)
