"""Time what is not the kernel: a call of `x * 2 + 1` on 16 floats, and the first call of each workload.

A first call is timed with imports done and empty caches. Each engine runs the workloads in one process, so
the median spares it its one-off set-up. Ours and JAX are also timed with a fresh process for each workload,
which includes that set-up, and the first touch of the results' memory.
"""

from __future__ import annotations

import argparse
import statistics
import sys
import timeit
from collections.abc import Sequence
from typing import Any

import numpy as np
from measure import machine, measure
from run import Results, print_table, report_problems
from workloads import NAMES

COMPILERS = ["cinn", "torch.compile", "jax"]
# The set-up of torch.compile takes over ten seconds.
ALSO_FRESH = {"cinn", "jax"}

# A batch is long enough to hide the clock, and there are enough of them for a steady median.
CALLS_PER_BATCH, BATCHES = 2000, 41


def scale_and_shift(x: Any) -> Any:
    return x * 2 + 1


def tiny_call() -> list[list[str]]:
    import numba

    import cinn_xdsl as cinn

    x = np.arange(16, dtype=np.float32)
    function = cinn.jit(scale_and_shift)
    program = function.compile(x)
    callers = {
        "numpy": scale_and_shift,
        "numba": numba.njit(lambda x: x * np.float32(2) + np.float32(1)),
        "cinn.jit": function,
        "program": program,
        "direct entry": program._executable.direct,
        "boxed entry": program._executable.boxed,
    }
    rows = [["x * 2 + 1 on 16 floats", "ns"]]
    for title, caller in callers.items():
        np.testing.assert_array_equal(caller(x), scale_and_shift(x), strict=True)
        batches = timeit.repeat("f(x)", number=CALLS_PER_BATCH, repeat=BATCHES, globals={"f": caller, "x": x})
        rows.append([title, f"{statistics.median(batches) / CALLS_PER_BATCH * 1e9:.0f}"])
    return rows


def first_calls(engines: Sequence[str], names: Sequence[str]) -> Results:
    results: Results = {}
    for engine in engines:
        print(f"measuring {engine}", file=sys.stderr)
        results[engine] = measure(engine, names, cold=True)
        if engine in ALSO_FRESH:
            results[f"{engine}, fresh"] = {name: measure(engine, [name], cold=True)[name] for name in names}
    return results


def first_call_table(results: Results, names: Sequence[str]) -> list[list[str]]:
    columns = []
    for engine, found in results.items():
        times = [found[name].seconds for name in names]
        known = [seconds for seconds in times if seconds]
        times.append(statistics.median(known) if len(known) == len(times) else None)
        columns.append([engine, *(f"{seconds:.3f}" if seconds else "-" for seconds in times)])
    return [list(row) for row in zip(["first call, seconds", *names, "median"], *columns)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--only", choices=["tiny", "cold"], help="time only the tiny call, or only the first calls")
    add("-e", "--engines", nargs="+", choices=COMPILERS, default=COMPILERS, help="whose first calls to time")
    add("-w", "--workloads", nargs="+", choices=NAMES, default=NAMES, metavar="NAME", help="%(choices)s")
    options = parser.parse_args()
    print(f"On {machine()}.\n")
    if options.only != "cold":
        print_table(tiny_call())
        print()
    if options.only == "tiny":
        return 0
    results = first_calls(options.engines, options.workloads)
    print_table(first_call_table(results, options.workloads))
    print()
    return 0 if report_problems(results) else 1


if __name__ == "__main__":
    sys.exit(main())
