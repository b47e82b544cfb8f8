"""Compile time and memory at ten times the graph, for long chains, wide fans and deep transformers.

python benchmarks/scaling.py [WORD ...] [--scale 1] [--repeats 1] [--target cpu]

Each compile has a fresh process, which has compiled one layer of a transformer before. Time is CPU time, and
memory is the growth of the peak resident size. It exits with 1 if an answer is wrong, or a ratio is above 12.
"""

import argparse
import ctypes
import gc
import multiprocessing
import os
import re
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from large_graphs import GRAPHS, WIDTH, normal, onnx_transformer, transformer

import cinn_xdsl as cinn

GROWTH, MOST = 10, 12
TOKENS = normal(2, 9, WIDTH)


def compiled(graph, target):
    if isinstance(graph, tuple):
        function, arguments = graph
        return cinn.jit(function, target=target).compile(*arguments)
    return cinn.compile(graph, target=target)


def check(program, graph):
    function, arguments = graph if isinstance(graph, tuple) else (compiled(graph, "reference"), [TOKENS])
    np.testing.assert_allclose(program(*arguments), function(*arguments), rtol=1e-3, atol=1e-3)


def megabytes(field):
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def measure(name, size, target):
    graph = GRAPHS[name][0](size)
    compiled((transformer if isinstance(graph, tuple) else onnx_transformer)(1), target)
    # Memory that is free but resident would hide a small graph's growth, and so would the earlier peak.
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    memory, start = megabytes("VmRSS"), time.process_time()
    program = compiled(graph, target)
    figures = time.process_time() - start, megabytes("VmHWM") - memory, len(program.kernels)
    check(program, graph)
    return figures


def least_of(repeats, *case):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        return [
            min(values) for values in zip(*(pool.submit(measure, *case).result() for _ in range(repeats)))
        ]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("words", nargs="*", help="only the graphs with one of these in their names")
    parser.add_argument("--scale", type=float, default=1, help="multiplies every size")
    parser.add_argument("--repeats", type=int, default=1, help="report the least of so many processes")
    parser.add_argument("--target", default="cpu")
    arguments = parser.parse_args()
    names = [name for name in GRAPHS if any(word in name for word in arguments.words or [""])]
    if not names:
        parser.error(f"the graphs are: {', '.join(GRAPHS)}")
    os.environ["CINN_CACHE_DIR"] = "off"
    print("| graph | size | launches | seconds | ratio | MB | ratio |\n| --- |" + " ---: |" * 6)
    worst = 0
    for name in names:
        size = max(round(GRAPHS[name][1] * arguments.scale), 1)
        sizes = size, size * GROWTH
        seconds, memory, launches = zip(
            *(least_of(arguments.repeats, name, n, arguments.target) for n in sizes)
        )
        # The system counts memory in chunks, so less than a megabyte says nothing.
        ratios = seconds[1] / seconds[0], memory[1] / max(memory[0], 1)
        worst = max(worst, *ratios)
        print(
            f"| {name} | {sizes[0]}, {sizes[1]} | {launches[0]}, {launches[1]}"
            f" | {seconds[0]:.2f}, {seconds[1]:.2f} | {ratios[0]:.1f}"
            f" | {memory[0]:.1f}, {memory[1]:.1f} | {ratios[1]:.1f} |",
            flush=True,
        )
    return int(worst > MOST)


if __name__ == "__main__":
    sys.exit(main())
