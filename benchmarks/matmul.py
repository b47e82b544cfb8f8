"""Time the matmul of docs/tutorial-matmul.md after each of its steps, beside NumPy's.

The code is the page's own. Each product is checked against float64, and each is timed in a process of its
own, because idle thread pools spin. The exit status is 1 if one is wrong.
"""

from __future__ import annotations

import argparse
import contextlib
import io
import os
import re
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from measure import PEER_ENVIRONMENT, difference, machine, median_seconds
from run import print_table

PAGE = Path(__file__).resolve().parent.parent / "docs" / "tutorial-matmul.md"
EXTENT, TURNS = 1024, 5


def steps() -> Iterator[tuple[str, str]]:
    """The heading of each section that takes a step, and the module after it."""
    scope: dict[str, Any] = {}
    sections = re.findall(r"^## (.*?)\n.*?^```python\n(.*?)^```$", PAGE.read_text(), re.MULTILINE | re.DOTALL)
    # The first section defines the product, and the last runs it.
    for number, (heading, code) in enumerate(sections[:-1]):
        with contextlib.redirect_stdout(io.StringIO()):
            exec(code, scope)
        if number:
            yield heading, str(scope["s"].module)


def time_one(source: str, seconds: float) -> float:
    a, b = np.random.default_rng(0).standard_normal((2, EXTENT, EXTENT), np.float32)
    exact = np.load(Path(source).with_name("exact.npy"))
    if source.endswith(".mlir"):
        import cinn_xdsl as cinn

        multiply: Any = cinn.compile(source)
    else:
        multiply = np.matmul
    if problem := difference("matmul", [a, b], multiply(a, b), [exact]):
        sys.exit(f"{source} is wrong: {problem}")
    return median_seconds(lambda: multiply(a, b), seconds)


def in_a_process(source: Path, seconds: float) -> float:
    environment = os.environ | ({} if source.suffix else PEER_ENVIRONMENT)
    command = [sys.executable, __file__, "--seconds", str(seconds), "--one", str(source)]
    if (done := subprocess.run(command, env=environment, stdout=subprocess.PIPE)).returncode:
        sys.exit(1)
    return float(done.stdout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=1, help="for each turn (default: %(default)s)")
    parser.add_argument("--one", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.one:
        print(time_one(options.one, options.seconds))
        return
    with tempfile.TemporaryDirectory() as folder:
        a, b = np.random.default_rng(0).standard_normal((2, EXTENT, EXTENT), np.float32).astype(np.float64)
        np.save(Path(folder, "exact.npy"), a @ b)
        sources = {"NumPy": Path(folder, "numpy")}
        for number, (heading, module) in enumerate(steps()):
            sources[heading] = Path(folder, f"{number}.mlir")
            sources[heading].write_text(module)
        turns = [[in_a_process(source, options.seconds) for source in sources.values()] for _ in range(TURNS)]
    times = dict(zip(sources, map(statistics.median, zip(*turns))))
    rows = [
        [name, f"{taken * 1e3:.1f}", f"{2 * EXTENT**3 / taken / 1e9:.0f}", f"{times['NumPy'] / taken:.2f}"]
        for name, taken in times.items()
    ]
    print(f"On {machine()}.\n")
    print_table([["step", "ms", "GFLOP/s", "against NumPy"], *rows])


if __name__ == "__main__":
    main()
