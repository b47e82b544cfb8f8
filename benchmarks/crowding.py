"""Compare the pool with one thread, on a quiet machine and on one with more threads than CPUs.

Each figure is the pool's calls a second over one thread's, under the same crowding, so below 1 it loses.
The two take short turns, in step in every process. The last line is the CPU time that an idle pool uses.
"""

from __future__ import annotations

import argparse
import multiprocessing
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from measure import machine
from run import print_table

import cinn_xdsl as cinn
from cinn_xdsl.runtime.threads import usable_cpus

# The rows of a softmax, from a few tasks to many, and so from tens of microseconds to milliseconds.
ROWS, COLUMNS = (64, 512, 4096), 1024
TURN_SECONDS = 0.25
_FORK = multiprocessing.get_context("fork")


class Crowd(NamedTuple):
    threads: int
    processes: int = 1
    neighbours: int = 0
    """Processes that only spin."""


def crowds(cpus: int) -> dict[str, Crowd]:
    return {
        "nothing": Crowd(cpus),
        "4 threads a CPU": Crowd(4 * cpus),
        "32 threads a CPU": Crowd(min(32 * cpus, 512)),
        "a process a CPU": Crowd(cpus, processes=cpus),
        "3 processes a CPU": Crowd(cpus, processes=3 * cpus),
        "one busy neighbour": Crowd(cpus, neighbours=1),
        "a busy neighbour a CPU": Crowd(cpus, neighbours=cpus),
    }


@cinn.jit
def softmax(x: Any) -> Any:
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def caller(rows: int) -> Callable[[], Any]:
    x = np.ones((rows, COLUMNS), np.float32)
    program = softmax.compile(x)
    return lambda: program(x)


def count_calls(rows: int, threads: int, start: float, turns: int) -> list[int]:
    """With one thread, and with `threads`."""
    call, counts = caller(rows), [0, 0]
    time.sleep(max(start - time.monotonic(), 0))
    for turn in range(2 * turns):
        cinn.set_num_threads(threads if turn % 2 else 1)
        while time.monotonic() < start + (turn + 1) * TURN_SECONDS:
            call()
            counts[turn % 2] += 1
    return counts


def spin() -> None:
    while True:
        pass


@contextmanager
def busy_neighbours(count: int) -> Iterator[None]:
    neighbours = [_FORK.Process(target=spin, daemon=True) for _ in range(count)]
    for neighbour in neighbours:
        neighbour.start()
    try:
        yield
    finally:
        for neighbour in neighbours:
            neighbour.kill()
            neighbour.join()


def speedup(rows: int, crowd: Crowd, turns: int) -> float:
    # Compiled here, so that the forked processes have it.
    caller(rows)
    with busy_neighbours(crowd.neighbours), ProcessPoolExecutor(crowd.processes, _FORK) as pool:
        start = time.monotonic() + TURN_SECONDS
        jobs = [pool.submit(count_calls, rows, crowd.threads, start, turns) for _ in range(crowd.processes)]
        alone, pooled = map(sum, zip(*(job.result() for job in jobs)))
    return pooled / max(alone, 1)


def idle_cpu_seconds(seconds: float) -> float:
    caller(ROWS[-1])()
    before = time.process_time()
    time.sleep(seconds)
    return time.process_time() - before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=6, help="of each side, for each figure")
    parser.add_argument("--rows", type=int, nargs="+", default=ROWS, help="of the softmax")
    options = parser.parse_args()
    print(f"On {machine()}.\n")
    table = [["crowded by", *(f"{rows} x {COLUMNS}" for rows in options.rows)]]
    for title, crowd in crowds(usable_cpus()).items():
        table.append([title, *(f"{speedup(rows, crowd, options.turns):.2f}" for rows in options.rows)])
    print_table(table)
    print(f"\nIn the second after a call, the process uses {idle_cpu_seconds(1) * 1e3:.1f} ms of CPU time.")


if __name__ == "__main__":
    main()
