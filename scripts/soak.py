"""Show that memory stays flat over many calls, and over many programs that are compiled and dropped.

Each kind of work has a process of its own, where nothing that another has freed can hide a leak. Every answer
is checked. The exit status is 1 if anything grew.
"""

from __future__ import annotations

import argparse
import ctypes
import gc
import multiprocessing
import os
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import psutil
from soaking import calls, programs

Step = Callable[[int], object]
Kind = Callable[[Path], Step]
"""Given a folder, it prepares the work, and gives what does step number `n` of it."""

KINDS: dict[str, Kind] = calls.KINDS | programs.KINDS
SAMPLES = 20
# Imports, pools and caches of a fixed size fill up during these.
WARM_SAMPLES = 8


class Gauge(NamedTuple):
    read: Callable[[], float]
    noise: float
    """What it may grow by after warming up, however long the run."""


GAUGES = {
    "RSS in KB": Gauge(lambda: psutil.Process().memory_info().rss / 1024, 1024),
    "Python's blocks": Gauge(sys.getallocatedblocks, 500),
    "mappings": Gauge(lambda: Path("/proc/self/maps").read_bytes().count(b"\n"), 16),
    "open files": Gauge(lambda: psutil.Process().num_fds(), 2),
    "threads": Gauge(lambda: psutil.Process().num_threads(), 2),
}


def samples(step: Step, count: int) -> Iterator[tuple[int, list[float]]]:
    """The steps so far, and the reading of each gauge."""
    done = 0
    for sample in range(1, SAMPLES + 1):
        for number in range(done, done := count * sample // SAMPLES):
            step(number)
        # The interpreter's cache of attributes keeps some thousands of names.
        sys._clear_type_cache()
        while gc.collect():
            pass
        # What malloc holds free comes and goes by more than a slow leak would add.
        ctypes.CDLL(None).malloc_trim(0)
        yield done, [gauge.read() for gauge in GAUGES.values()]


def slope(steps: Sequence[int], readings: Sequence[float]) -> float:
    """The median over all pairs of samples, which one late or passing jump does not move."""
    pairs = combinations(zip(steps, readings), 2)
    return statistics.median((y1 - y0) / (x1 - x0) for (x0, y0), (x1, y1) in pairs)


def soak(name: str, kind: Kind, count: int, folder: Path) -> bool:
    """Whether everything stayed flat."""
    os.environ["CINN_CACHE_DIR"] = str(folder / "cache")
    print(f"\n{name}\n{_row('steps', GAUGES)}", flush=True)
    table = []
    for done, readings in samples(kind(folder), count):
        table.append((done, *readings))
        print(_row(f"{done:,}", [f"{reading:,.0f}" for reading in readings]), flush=True)
    steps, *columns = zip(*table[WARM_SAMPLES - 1 :])
    slopes = [slope(steps, column) for column in columns]
    print(_row("per 1,000", [f"{1000 * each:+,.2f}" for each in slopes]))
    span = steps[-1] - steps[0]
    grown = [title for (title, gauge), each in zip(GAUGES.items(), slopes) if each * span > gauge.noise]
    print(f"{name}: {'growth in ' + ', '.join(grown) if grown else 'flat'}", flush=True)
    return not grown


def _row(first: str, cells: Sequence[str] | dict[str, Gauge]) -> str:
    return f"{first:>10}" + "".join(f"{cell:>17}" for cell in cells)


def _apart(function: Callable[..., object], *arguments: object) -> object:
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as process:
        return process.submit(function, *arguments).result()


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", metavar="KIND", help=f"{', '.join(KINDS)}; all by default")
    parser.add_argument("--calls", type=int, default=1_000_000, help="of each kind of call")
    parser.add_argument("--programs", type=int, default=1000, help="of each kind of program")
    options = parser.parse_args(arguments)
    if unknown := set(options.kinds) - set(KINDS):
        parser.error(f"there is no kind called {min(unknown)}")
    if min(options.calls, options.programs) < SAMPLES:
        parser.error(f"a run needs at least {SAMPLES} steps")
    chosen = set(options.kinds or KINDS)
    if chosen & programs.AFTER_COMPILED:
        chosen.add("compiled")
    if "cached" in chosen and options.programs > programs.MOST_CACHED:
        parser.error(f"the disk cache holds only {programs.MOST_CACHED} of the programs")
    with tempfile.TemporaryDirectory(prefix="cinn-soak-") as folder:
        verdicts = [
            _apart(soak, name, kind, options.calls if name in calls.KINDS else options.programs, Path(folder))
            for name, kind in KINDS.items()
            if name in chosen
        ]
    print(f"\n{sum(map(bool, verdicts))} of {len(verdicts)} kinds stayed flat")
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
