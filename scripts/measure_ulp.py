"""Print the largest error of each math function, in units in the last place, as a Markdown table."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from backends.element_harness import RUNNABLE, operation
from backends.math_accuracy import ARITY, samples, ulp_errors

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.target import Target


def worst(name: str, dtype: DType, target: Target, size: int, show_operands: bool) -> str:
    operands = samples(name, dtype, size)
    (actual,) = operation(name, dtype, ARITY[name], target=target)(*operands)
    errors = ulp_errors(name, dtype, operands, actual)
    at = errors.argmax()
    return f"{errors[at]:.2f}" + (f" at {[float(x[at]) for x in operands]}" if show_operands else "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(ARITY), help="the functions (default: all)")
    parser.add_argument("--size", type=int, default=100_000, help="samples in each of about ten families")
    parser.add_argument("--operands", action="store_true", help="show where each largest error is")
    options = parser.parse_args()
    columns = {f"{d}, {label}": (d, t) for label, t in RUNNABLE.items() for d in (DType.f32, DType.f64)}
    print("| function |", " | ".join(columns), "|")
    print("| --- " * (len(columns) + 1) + "|")
    for name in options.names:
        cells = (worst(name, *column, options.size, options.operands) for column in columns.values())
        print(f"| `{name}` |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
