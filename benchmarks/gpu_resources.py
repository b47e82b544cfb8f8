"""What NVRTC reports of the CUDA kernels of a suite. It needs no GPU, and so says nothing of their time.

The exit status is 1 if a kernel spills registers.
"""

from __future__ import annotations

import argparse
import math
import re
import sys
from collections import Counter
from collections.abc import Iterator

import suites
from run import print_table

import cinn_xdsl as cinn
from cinn_xdsl.base.gpu import Gpu
from cinn_xdsl.dialects import loop
from cinn_xdsl.dialects.module import set_target
from cinn_xdsl.dialects.reading import parse_module
from cinn_xdsl.runtime.cuda.nvrtc import Resources, compile_source

# One multiprocessor of an H100. Registers come in eights, and a block takes 1 KB more of shared memory.
THREADS, BLOCKS, REGISTERS, SHARED_BYTES = 2048, 32, 65536, 228 * 1024
COLUMNS = ["kernel", "blocks", "threads", "registers", "spilled", "shared", "occupancy", "loads", "stores"]


def occupancy(report: Resources, threads: int) -> float:
    """The share of a multiprocessor's threads that can be resident."""
    threads = math.ceil(threads / 32) * 32
    by_registers = REGISTERS // (math.ceil(report.registers / 8) * 8 * threads)
    blocks = min(BLOCKS, THREADS // threads, by_registers, SHARED_BYTES // (report.shared_bytes + 1024))
    return blocks * threads / THREADS


def widths(ptx: str, instruction: str) -> str:
    """How many accesses to global memory there are of each width in bytes, as in `4x16 1x4`."""
    found = re.findall(rf"\b{instruction}\.global\S*?(?:\.v(\d))?\.[a-z](\d+)\s", ptx)
    counts = Counter(int(lanes or 1) * int(bits) // 8 for lanes, bits in found)
    return " ".join(f"{counts[width]}x{width}" for width in sorted(counts, reverse=True))


def rows_of(name: str) -> Iterator[list[str]]:
    module = cinn.jit(suites.formula(name)).trace(*suites.inputs(name))
    set_target(module, Gpu())
    program = cinn.compile(module, target="cuda")
    compiled = compile_source(program.source(), "sm_90")
    kernels = [op for op in parse_module(program.ir("loop"), name).ops if isinstance(op, loop.KernelOp)]
    entries = {text.split("(")[0].strip(): text for text in compiled.ptx.split(".entry")[1:]}
    for kernel in kernels:
        report, ptx = compiled.kernels[kernel.label], entries[kernel.label]
        blocks = math.prod(extent.evaluate({}) for _, extent in kernel.blocks.data)
        threads = math.prod(kernel.thread_counts.values())
        yield [
            name if len(kernels) == 1 else f"{name}, {kernel.label}",
            *map(str, (blocks, threads, report.registers, report.spill_bytes, report.shared_bytes)),
            f"{occupancy(report, threads):.0%}",
            widths(ptx, "ld"),
            widths(ptx, "st"),
        ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    suites.add_arguments(parser)
    rows = [row for name in suites.chosen(parser.parse_args()) for row in rows_of(name)]
    print_table([COLUMNS, *rows])
    return any(row[COLUMNS.index("spilled")] != "0" for row in rows)


if __name__ == "__main__":
    sys.exit(main())
