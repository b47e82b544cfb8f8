"""Time a softmax, a column sum and a transpose on matrices of one size and many row lengths, to find cliffs.

A cliff is a length at which a formula moves less than half as many bytes a second as it does in the median.
Each result is checked before its time counts. The exit status is 1 if one is wrong.
"""

from __future__ import annotations

import argparse
import statistics
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from measure import difference, machine, median_seconds
from run import print_table
from workloads import softmax

import cinn_xdsl as cinn

LENGTHS = [
    *(2, 3, 4, 5, 7, 8, 10, 13, 16, 17, 20, 24, 31, 32, 33, 48, 64, 65, 100, 128, 129, 200, 256, 257, 509),
    *(1000, 1024, 2039, 4096, 10_007, 16_384, 65_536, 100_003, 262_144, 500_009, 1_048_576),
]


def column_sum(x: Any) -> Any:
    return x.sum(axis=0)


def transpose(x: Any) -> Any:
    return np.ascontiguousarray(x.T)


FORMULAS = {formula.__name__: formula for formula in (softmax, column_sum, transpose)}


def rates(
    formula: Callable[[Any], Any], data: Any, lengths: list[int], symbolic: bool, seconds: float
) -> list[float]:
    """In GB/s, of the input and the result."""
    shared = cinn.jit(formula).compile(cinn.Spec(("rows", "length"), data.dtype)) if symbolic else None
    found = []
    for length in lengths:
        x = data[: len(data) // length * length].reshape(-1, length)
        program = shared or cinn.jit(formula).compile(x)
        result = program(x)
        if problem := difference(formula.__name__, [x], result, [formula(x.astype(np.float64))]):
            sys.exit(f"{formula.__name__} of {x.shape}: {problem}")
        moved = x.nbytes + result.nbytes
        del result
        found.append(moved / median_seconds(partial(program, x), seconds) / 1e9)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("-f", "--formulas", nargs="+", choices=FORMULAS, default=list(FORMULAS))
    add("-l", "--lengths", nargs="+", type=int, default=LENGTHS)
    add("--elements", type=int, default=1 << 21, help="in each matrix (default: %(default)s)")
    add("--dtype", choices=["float16", "float32", "float64"], default="float32")
    add("--symbolic", action="store_true", help="also time one program whose two extents are symbols")
    add("--seconds", type=float, default=0.05, help="for each shape (default: %(default)s)")
    options = parser.parse_args()
    data = np.random.default_rng(0).standard_normal(options.elements).astype(options.dtype)
    columns = [["row length", *map(str, options.lengths), "median", "least over median"]]
    for name in options.formulas:
        for symbolic in (False, True)[: 1 + options.symbolic]:
            found = rates(FORMULAS[name], data, options.lengths, symbolic, options.seconds)
            median = statistics.median(found)
            cells = [f"{rate:.0f}{' cliff' * (rate < median / 2)}" for rate in found]
            columns.append(
                [name + ", symbolic" * symbolic, *cells, f"{median:.0f}", f"{min(found) / median:.2f}"]
            )
    print(f"GB/s on {machine()}, with {options.elements} elements of {options.dtype}.\n")
    print_table([list(row) for row in zip(*columns)])


if __name__ == "__main__":
    main()
