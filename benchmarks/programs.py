"""Time the programs of examples/numpy_programs under `cinn.jit`, beside NumPy and rewrites for JAX and numba.

Each engine has its own process and all cores. A time is the median of whole calls after a warm-up, and
counts only if the results and the changed arguments agree with NumPy's. The first call has empty caches.
The exit status is 1 if one of ours is missing or wrong.
"""

from __future__ import annotations

import argparse
import statistics
import sys
from collections.abc import Sequence

import program_engines
from measure import in_a_process, machine
from program_engines import ENGINES, NAMES
from run import Results, milliseconds, print_table, ratio_text, report_problems

# How many times as fast as NumPy we must be: in the geometric mean, and on every program.
TARGET_MEAN, TARGET_LEAST = 3.0, 1.0


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add, engines = parser.add_argument, list(ENGINES)
    add("-e", "--engines", nargs="+", choices=engines, default=engines, metavar="ENGINE", help="%(choices)s")
    add("-p", "--programs", nargs="+", choices=NAMES, default=NAMES, metavar="NAME", help="%(choices)s")
    add("--seconds", type=float, default=0.8, help="how long to time each program (default: %(default)s)")
    return parser.parse_args()


def ratios(results: Results, peer: str) -> list[float | None]:
    """The peer's time over ours, for each program."""
    pairs = zip(results[peer].values(), results["cinn"].values())
    return [a.seconds / b.seconds if a.seconds and b.seconds else None for a, b in pairs]


def mean(values: Sequence[float | None]) -> float | None:
    """A mean that left out a failure would flatter us."""
    return None if None in values else statistics.geometric_mean(filter(None, values))


def times_table(results: Results, names: Sequence[str]) -> list[list[str]]:
    columns = [["program", *names, "geometric mean"]]
    for engine, found in results.items():
        times = [result.seconds for result in found.values()]
        columns.append([engine, *map(milliseconds, [*times, mean(times)])])
    for peer in results if "cinn" in results else ():
        if peer != "cinn":
            each = ratios(results, peer)
            columns.append([f"against {peer}", *map(ratio_text, [*each, mean(each)])])
    return [list(row) for row in zip(*columns)]


def first_calls_table(results: Results, names: Sequence[str]) -> list[list[str]]:
    columns = [["program", *names, "geometric mean"]]
    for engine, found in results.items():
        times = [result.first_call for result in found.values()]
        columns.append([engine, *(f"{each:.2f}" if each else "-" for each in [*times, mean(times)])])
    return [list(row) for row in zip(*columns)]


def verdicts(against_numpy: Sequence[float | None]) -> list[str]:
    average = mean(against_numpy)
    least = average and min(filter(None, against_numpy))
    return [
        f"{title} against NumPy: {ratio_text(ratio)}. "
        f"The target of {target:g}x is {'met' if ratio and ratio >= target else 'MISSED'}."
        for title, ratio, target in [("Mean", average, TARGET_MEAN), ("Least", least, TARGET_LEAST)]
    ]


def main() -> int:
    options = parse_arguments()
    names = list(dict.fromkeys(options.programs))
    results: Results = {}
    for engine in options.engines:
        print(f"measuring {engine}", file=sys.stderr)
        results[engine] = in_a_process(program_engines.__file__, engine, names, True, seconds=options.seconds)
    print(f"Milliseconds on {machine()}. A ratio is a peer's time over ours.\n")
    print_table(times_table(results, names))
    print("\nSeconds for the first call.\n")
    print_table(first_calls_table(results, names))
    print()
    if {"numpy", "cinn"} <= set(results):
        print(*verdicts(ratios(results, "numpy")), sep="\n")
    return 0 if report_problems(results) else 1


if __name__ == "__main__":
    sys.exit(main())
