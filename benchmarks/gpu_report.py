"""The table of `gpu.py`."""

from __future__ import annotations

import re
import statistics
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass

import gpu_contractions
from run import print_table

OURS, EAGER, COMPILED, NO_GRID = "cinn", "torch", "torch.compile", "cinn without grid reduction"
COPY = "copy"
CUT_SHORT = "cut short"

# By the engine that ours is compared with: the column's title, its format, and the target for its mean.
COLUMNS = {
    COPY: ("of copy rate", "{:.0%}", 0.85),
    EAGER: ("vs eager", "{:.2f}x", None),
    COMPILED: ("vs torch.compile", "{:.2f}x", 1.1),
    NO_GRID: ("vs grid off", "{:.2f}x", None),
}

_LEGEND = """\
A ratio is the other's time over ours, and "=" means that grid reduction does not change the kernels.
MB counts each input and result once. A batch norm must read its input twice, so its ceiling is about 67%."""


@dataclass(frozen=True)
class Timing:
    seconds: float | None = None
    bytes_moved: int = 0
    problem: str | None = None
    """Why there is no time."""
    same: bool = False
    """Whether there is no need for one, since the kernels are those of the default options."""


@dataclass(frozen=True)
class Report:
    timings: Mapping[str, Mapping[str, Timing]]
    """By workload, and then by engine. The copy is a workload with an engine of its own."""
    card: str
    rehearsal: bool

    def verdict(self) -> str:
        """A peer's failure is not ours, and neither is it a failure to miss a target."""
        problems = [(engine, problem) for _, engine, problem in self._problems()]
        if any(problem != CUT_SHORT and engine not in (EAGER, COMPILED) for engine, problem in problems):
            return "FAILED"
        return CUT_SHORT if any(problem == CUT_SHORT for _, problem in problems) else "passed"

    def problems(self) -> list[str]:
        """Why each missing time is missing."""
        names: dict[tuple[str, str], list[str]] = {}
        for name, engine, problem in self._problems():
            names.setdefault((engine, textwrap.shorten(problem, 200)), []).append(name)
        return [f"{engine} has no time for {', '.join(each)}: {why}" for (engine, why), each in names.items()]

    def print(self) -> None:
        rate = self._show("{:.0f}", (self._rate(COPY, COPY) or 0) / 1e9)
        if self.rehearsal:
            print("A rehearsal: its figures mean nothing, and are hidden.")
        print(f"On {self.card}, which copies {rate} GB/s, read plus written.")
        print(_LEGEND, end="\n\n")
        if set(self.timings) - {COPY, *gpu_contractions.NAMES}:
            print_table(self.table())
        if len(table := self.contraction_table()) > 1:
            print("\nMatmuls and convolutions, in f32 with TF32 off. They have no target.\n")
            print_table(table)

    def contraction_table(self) -> list[list[str]]:
        peers = EAGER, COMPILED, NO_GRID
        rows = [["contraction", "ours, us", "TFLOP/s", *(COLUMNS[engine][0] for engine in peers)]]
        for name in (name for name in self.timings if name in gpu_contractions.NAMES):
            seconds = self.timings[name][OURS].seconds
            rate = seconds and gpu_contractions.operations(name) / seconds / 1e12
            figures = (self._show("{:.1f}", figure) for figure in (seconds and seconds * 1e6, rate))
            rows.append([name, *figures, *(self._compared(name, engine) for engine in peers)])
        return rows

    def table(self) -> list[list[str]]:
        names = [name for name in self.timings if name not in (COPY, *gpu_contractions.NAMES)]
        rows = [["workload", "MB", "ours, us", *(title for title, _, _ in COLUMNS.values())]]
        for name in names:
            ours = self.timings[name][OURS]
            row = [name, self._show("{:.0f}", ours.bytes_moved / 1e6)]
            row.append(self._show("{:.1f}", ours.seconds and ours.seconds * 1e6))
            rows.append([*row, *(self._compared(name, engine) for engine in COLUMNS)])
        means, targets = ["geometric mean", "", ""], ["target", "", ""]
        for engine, (_, form, target) in COLUMNS.items():
            ratios = [ratio for name in names if (ratio := self._ratio(name, engine))]
            mean = self._show(form, statistics.geometric_mean(ratios) if ratios else None)
            # A mean that left out a failure without saying so would flatter us.
            means.append(mean + (f" ({len(ratios)} of {len(names)})" if 0 < len(ratios) < len(names) else ""))
            targets.append(form.format(target) if target else "")
        return [*rows, means, targets]

    def _compared(self, name: str, engine: str) -> str:
        same = self.timings[name].get(engine, Timing()).same
        return "=" if same else self._show(COLUMNS[engine][1], self._ratio(name, engine))

    def _problems(self) -> list[tuple[str, str, str]]:
        return [
            (name, engine, timing.problem)
            for name, found in self.timings.items()
            for engine, timing in found.items()
            if timing.problem
        ]

    def _rate(self, name: str, engine: str) -> float | None:
        timing = self.timings[name].get(engine, Timing())
        return timing.bytes_moved / timing.seconds if timing.seconds else None

    def _ratio(self, name: str, engine: str) -> float | None:
        ours, other = self._rate(name, OURS), self._rate(COPY if engine == COPY else name, engine)
        return ours / other if ours and other else None

    def _show(self, form: str, figure: float | None) -> str:
        if not figure:
            return "-"
        return re.sub(r"[\d.]+", "#", form.format(figure)) if self.rehearsal else form.format(figure)
