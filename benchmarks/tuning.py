"""Tune the 16 workloads and a matmul from the Compute DSL, and show what that gains and how long it takes.

The tuner's own times are not used. The default program and the one that is compiled from the records are
checked against float64, and their whole calls are timed in turns. The exit status is 1 if one is wrong.
"""

from __future__ import annotations

import argparse
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import workloads
from measure import difference, in_float64, machine, median_seconds
from run import print_table
from suites import Arrays

import cinn_xdsl as cinn
from cinn_xdsl import lang
from cinn_xdsl.api.tuning import DEFAULT_SECONDS
from cinn_xdsl.api.tuning.progress import collect_outcomes

NAMES = [*workloads.NAMES, "matmul"]
MATMUL_EXTENT = 1024
TURNS = 5


@dataclass(frozen=True)
class Result:
    before: float
    after: float
    is_changed: bool
    candidates: int
    seconds: float

    @property
    def gain(self) -> float:
        """Where the default is kept the two programs are the same, and any difference is noise."""
        return self.before / self.after if self.is_changed else 1.0


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("-w", "--workloads", nargs="+", choices=NAMES, default=NAMES, metavar="NAME", help="%(choices)s")
    add("--budget", type=float, default=DEFAULT_SECONDS, help="seconds to tune each (default: %(default)s)")
    add("--seconds", type=float, default=0.6, help="how long to time each program (default: %(default)s)")
    return parser.parse_args()


def prepare(name: str) -> tuple[Callable[..., Any], Arrays, Arrays]:
    """What compiles it, given the options; its inputs; and its results in float64."""
    if name != "matmul":
        inputs = list(workloads.inputs(name))
        function = getattr(workloads, name)
        return (
            lambda **options: cinn.jit(function, **options).compile(*inputs),
            inputs,
            in_float64(name, inputs),
        )
    shape = (MATMUL_EXTENT, MATMUL_EXTENT)
    a, b = (lang.placeholder(letter, shape, np.float32) for letter in "AB")
    r = lang.reduce_axis("r", MATMUL_EXTENT)
    module = lang.lower([a, b], [lang.compute("C", shape, lambda i, j: lang.sum(a[i, r] * b[r, j], r))])
    x, y = np.random.default_rng(0).standard_normal((2, *shape), np.float32)
    return partial(cinn.compile, module), [x, y], [x.astype(np.float64) @ y.astype(np.float64)]


def measure(name: str, budget: float, seconds: float) -> Result | str:
    """Or how a result is wrong."""
    compile, inputs, expected = prepare(name)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["CINN_CACHE_DIR"] = folder
        default, start = compile(), time.perf_counter()
        with collect_outcomes() as outcomes:
            compile(tune=budget)
        taken, tuned = time.perf_counter() - start, compile()
    for label, program in (("default", default), ("tuned", tuned)):
        if problem := difference(name, inputs, program(*inputs), expected):
            return f"the {label} program is wrong: {problem}"
    before, after = in_turns([partial(program, *inputs) for program in (default, tuned)], seconds)
    candidates = sum(outcome.candidates for outcome in outcomes)
    return Result(before, after, default.source() != tuned.source(), candidates, taken)


def in_turns(calls: Sequence[Callable[[], Any]], seconds: float) -> list[float]:
    turns = [[median_seconds(call, seconds / TURNS) for call in calls] for _ in range(TURNS)]
    return [statistics.median(times) for times in zip(*turns)]


def row(name: str, result: Result | str) -> list[str]:
    if isinstance(result, str):
        return [name, *["-"] * 5]
    gain = f"{result.gain:.2f}x" if result.is_changed else "default kept"
    times = (f"{seconds * 1e3:.2f}" for seconds in (result.before, result.after))
    return [name, *times, gain, str(result.candidates), f"{result.seconds:.1f}"]


def main() -> int:
    options, results = parse_arguments(), dict[str, Result | str]()
    for name in options.workloads:
        print(f"tuning {name}", file=sys.stderr)
        results[name] = measure(name, options.budget, options.seconds)
    problems = {name: result for name, result in results.items() if isinstance(result, str)}
    rows = [["workload", "default", "tuned", "gain", "candidates", "seconds to tune"]]
    rows += [row(name, result) for name, result in results.items()]
    # The matmul's gain is of another order, and would hide what the others gain.
    gains = [r.gain for name, r in results.items() if name != "matmul" and isinstance(r, Result)]
    if gains and not problems:
        rows.append(
            ["geometric mean, without matmul", "", "", f"{statistics.geometric_mean(gains):.2f}x", "", ""]
        )
    print(f"Milliseconds on {machine()}, with a budget of {options.budget:g} s for each workload.\n")
    print_table(rows)
    for name, problem in problems.items():
        print(f"{name}: {problem}")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
