"""Each kernel's share of this machine's bandwidth and of its FMA peak, which are measured in the same run.

The bandwidth is that of a plain copy, or of a plain sum for a formula that writes little, over as many bytes
as the kernel moves, so that both meet the same cache. An elementwise function counts as one operation, even
`exp`. So a kernel that is far from both limits is either bound by such functions, or has room to gain.
"""

from __future__ import annotations

import argparse
import ctypes
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any

import numpy as np
import suites
from engines import cpus
from measure import machine, median_seconds
from run import print_table

import cinn_xdsl as cinn
from cinn_xdsl.base.target import Target
from cinn_xdsl.runtime import engine

# Enough independent sums to hide the latency of an FMA, and few enough for 16 registers.
CHAINS = 12
STEPS = 1 << 23
SECONDS = 0.1


@cache
def peak_flops() -> float:
    """In f32, on all cores. That of f64 is half."""
    target = Target.host()
    lanes = target.vector_bytes // 4
    vector, chains = f"<{lanes} x float>", range(CHAINS)
    fma = f"{vector} @llvm.fmuladd.v{lanes}f32"
    source = "\n".join(
        [
            f"declare {fma}({vector}, {vector}, {vector})",
            "define void @spin(i64 %steps, ptr %data) {",
            f"entry: %x = load {vector}, ptr %data, align 4",
            "br label %loop",
            "loop: %i = phi i64 [0, %entry], [%next, %loop]",
            *(f"%a{n} = phi {vector} [splat (float {n}.0), %entry], [%b{n}, %loop]" for n in chains),
            *(f"%b{n} = call {fma}({vector} %x, {vector} %x, {vector} %a{n})" for n in chains),
            "%next = add i64 %i, 1",
            "%more = icmp ult i64 %next, %steps",
            "br i1 %more, label %loop, label %done",
            "done:",
            *(f"store volatile {vector} %b{n}, ptr %data, align 4" for n in chains),
            "ret void }",
        ]
    )
    library = engine.Library(engine.object_code(source, target), ["spin"], {})
    spin = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_void_p)(library.address("spin"))

    def seconds(pool: ThreadPoolExecutor) -> float:
        arrays, start = [np.ones(lanes, np.float32) for _ in range(cpus())], time.perf_counter()
        list(pool.map(lambda x: spin(STEPS, x.ctypes.data), arrays))
        return time.perf_counter() - start

    with ThreadPoolExecutor(cpus()) as pool:
        return 2 * lanes * CHAINS * STEPS * cpus() / min(seconds(pool) for _ in range(10))


def bandwidth(moved: int, writes: bool) -> float:
    """Bytes a second. Other tenants change it from minute to minute, so it is measured beside each kernel."""
    x = np.ones(moved // (8 if writes else 4), np.float32)
    function = cinn.jit((lambda x: x + 1) if writes else (lambda x: x.sum()))
    return moved / median_seconds(partial(function.compile(x), x), SECONDS)


def rows_of(name: str) -> Iterator[list[str]]:
    inputs = suites.inputs(name)
    program = cinn.jit(suites.formula(name)).compile(*inputs)
    results: Any = program(*inputs)
    written = sum(x.nbytes for x in (results if isinstance(results, tuple) else [results]))
    peak = peak_flops() / (2 if inputs[0].dtype == np.float64 else 1)
    for kernel, (_, microseconds, *_) in zip(program.kernels, program.profile(*inputs).rows):
        seconds, moved = float(microseconds) / 1e6, kernel.bytes_moved.evaluate({})
        writes = kernel is program.kernels[-1] and 8 * written > moved
        rate, flops = moved / seconds, kernel.flops.evaluate({}) / seconds
        yield [
            name if len(program.kernels) == 1 else f"{name}, {kernel.name}",
            f"{moved / 1e6:.1f}",
            f"{seconds * 1e6:.0f}",
            f"{rate / 1e9:.0f}",
            f"{rate / bandwidth(moved, writes):.0%}",
            f"{flops / 1e9:.0f}",
            f"{flops / peak:.0%}",
        ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    suites.add_arguments(parser)
    names = suites.chosen(parser.parse_args())
    print(f"On {machine()}, whose FMA peak is {peak_flops() / 1e9:.0f} GFLOP/s in f32.\n")
    columns = ["kernel", "MB", "us", "GB/s", "of the bandwidth", "GFLOP/s", "of the peak"]
    print_table([columns, *(row for name in names for row in rows_of(name))])


if __name__ == "__main__":
    main()
