"""Time a suite of formulas under `cinn.jit`, beside NumPy, PyTorch, torch.compile, JAX and ONNX Runtime.

Each engine has its own process and all cores. A time is the median of whole calls after a warm-up, and
counts only if the results agree with float64. The exit status is 1 if one of ours is missing or wrong.
"""

from __future__ import annotations

import argparse
import json
import statistics
import sys
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TypeAlias

import suites
from engines import PEERS, is_ours
from measure import Result, machine, measure

# The most kernels that a workload may take. The others should take one.
KERNEL_LIMITS = {"batch_norm_nhwc": 2, "batch_norm_nchw": 2, "layer_norm_backward": 2, "cross_entropy": 2}
KERNEL_LIMITS |= {"long_row_z_score": 2, "column_min_max_scale": 2}

Results: TypeAlias = dict[str, dict[str, Result]]
"""By engine, and then by workload."""


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    engines = [*PEERS, "cinn"]
    add = parser.add_argument
    add("-e", "--engines", nargs="+", choices=engines, default=engines, metavar="ENGINE", help="%(choices)s")
    suites.add_arguments(parser)
    add("--chart", type=Path, metavar="FILE", help="also draw the results, as SVG or PNG")
    add("--turns", type=int, default=3, help="take the median of this many (default: %(default)s)")
    add("--symbolic", action="store_true", help="also time ours with the leading extent symbolic")
    add("--seconds", type=float, default=0.3, help="how long to time each workload (default: %(default)s)")
    add(
        "--peers", type=Path, metavar="FILE", help="reuse the peers' results in this JSON file, and add to it"
    )
    options = parser.parse_args()
    options.workloads = suites.chosen(options)
    if options.chart and (options.engines == ["cinn"] or "cinn" not in options.engines):
        parser.error("--chart needs cinn and at least one peer")
    return options


def collect(
    engines: Sequence[str], names: Sequence[str], seconds: float, turns: int, saved: Path | None
) -> Results:
    """The engines take turns, because the bandwidth of a shared machine changes from minute to minute."""
    results: Results = {engine: {} for engine in engines}
    if saved and saved.exists():
        for engine, found in json.loads(saved.read_text()).items():
            results[engine] = {name: Result(**fields) for name, fields in found.items()}
    missing = {engine: [name for name in names if name not in results[engine]] for engine in engines}
    runs: dict[str, list[dict[str, Result]]] = {engine: [] for engine in engines if missing[engine]}
    for turn in range(1, turns + 1):
        for engine in runs:
            print(f"measuring {engine}, turn {turn}", file=sys.stderr)
            runs[engine].append(measure(engine, missing[engine], seconds))
    for engine in runs:
        results[engine] |= {name: _median([run[name] for run in runs[engine]]) for name in missing[engine]}
    if saved:
        peers = {peer: results[peer] for peer in PEERS if peer in results}
        saved.write_text(json.dumps(peers, default=asdict, indent=1))
    return {engine: {name: results[engine][name] for name in names} for engine in engines}


def _median(results: list[Result]) -> Result:
    """A problem in any turn stands."""
    failed = next((result for result in results if result.problem), None)
    return failed or sorted(results, key=lambda result: result.seconds or 0)[len(results) // 2]


def table(results: Results, names: Sequence[str]) -> list[list[str]]:
    """Milliseconds, and for each of our engines its speed relative to the best peer and its kernels."""
    peers = [engine for engine in results if engine in PEERS]
    ours = [engine for engine in results if engine not in PEERS]
    rows = [["workload", *peers, "best peer", *(title for e in ours for title in (e, "ratio", "kernels"))]]
    ratios: dict[str, list[float]] = {engine: [] for engine in ours}
    for name in names:
        times = [results[peer][name].seconds for peer in peers]
        best = min(filter(None, times), default=None)
        row = [name, *map(milliseconds, [*times, best])]
        for engine in ours:
            result = results[engine][name]
            ratio = best / result.seconds if best and result.seconds else None
            ratios[engine] += [ratio] if ratio else []
            row += [milliseconds(result.seconds), ratio_text(ratio), _kernels(name, result.kernels)]
        rows.append(row)
    last = ["geometric mean", *[""] * (len(peers) + 1)]
    for found in ratios.values():
        # A mean that left out a failure would flatter us.
        last += ["", ratio_text(statistics.geometric_mean(found) if len(found) == len(names) else None), ""]
    return [*rows, last]


def print_table(rows: Sequence[Sequence[str]]) -> None:
    """As Markdown, ready for the docs."""
    widths = [max(map(len, column)) for column in zip(*rows)]
    rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]
    for first, *others in (rows[0], rule, *rows[1:]):
        print("|", " | ".join([first.ljust(widths[0]), *map(str.rjust, others, widths[1:])]), "|")


def report_problems(results: Results) -> bool:
    """Say why each missing time is missing. Returns whether all of ours are there."""
    complete = True
    for engine, found in results.items():
        for name, result in found.items():
            if result.problem:
                print(f"{engine} has no time for {name}: {result.problem}")
                complete &= not is_ours(engine)
    return complete


def draw_chart(results: Results, names: list[str], path: Path) -> None:
    import chart

    ours = {name: result.seconds for name, result in results["cinn"].items() if result.seconds}
    slowdowns = {
        peer: {name: seconds / ours[name] for name in ours if (seconds := results[peer][name].seconds)}
        for peer in results
        if peer in PEERS
    }
    chart.draw({peer: found for peer, found in slowdowns.items() if found}, names, machine(), path)


def milliseconds(seconds: float | None) -> str:
    return f"{seconds * 1e3:.{2 if seconds >= 1e-4 else 4}f}" if seconds else "-"


def ratio_text(ratio: float | None) -> str:
    return f"{ratio:.2f}x" if ratio else "-"


def _kernels(name: str, count: int | None) -> str:
    limit = KERNEL_LIMITS.get(name, 1)
    return "-" if count is None else f"{count} {'<=' if count <= limit else 'OVER'} {limit}"


def main() -> int:
    options = parse_arguments()
    engines = options.engines + ["cinn-symbolic"] * options.symbolic
    results = collect(engines, options.workloads, options.seconds, max(options.turns, 1), options.peers)
    print(f"Milliseconds on {machine()}. A ratio is the best peer's time over ours.\n")
    print_table(table(results, options.workloads))
    print()
    if options.chart:
        draw_chart(results, options.workloads, options.chart)
    return 0 if report_problems(results) else 1


if __name__ == "__main__":
    sys.exit(main())
