"""Checks a kernel's call, and runs it under the checker."""

from __future__ import annotations

import itertools
from ctypes import c_int64

from cinn_xdsl.base.gpu import MAX_THREADS, Gpu
from cinn_xdsl.runtime.cuda.device import KernelCall, Pointer
from cinn_xdsl.runtime.cuda.simulator import native, report
from cinn_xdsl.runtime.cuda.simulator.errors import SimulationError
from cinn_xdsl.runtime.cuda.simulator.memory import Memory
from cinn_xdsl.runtime.cuda.simulator.module import Module
from cinn_xdsl.runtime.cuda.simulator.streams import Operation

_MAX_GRID_Y = 65535
_PARAMETER_KINDS = {"p": "pointer", "i": "long long", "?": "another type"}


def check(call: KernelCall, gpu: Gpu) -> native.Kernel:
    """Refuses what the driver would, and what it would get wrong without a word."""
    module: Module = call.module
    kernel = module.kernel(call.kernel)
    cannot = f"cannot launch kernel `{call.kernel}`"
    if not (1 <= call.grid[0] <= gpu.max_grid_x and 1 <= call.grid[1] <= _MAX_GRID_Y):
        limits = f"a grid has from (1, 1) to ({gpu.max_grid_x}, {_MAX_GRID_Y}) blocks"
        raise SimulationError(f"{cannot} with a grid of {call.grid}", hint=limits)
    threads = call.threads[0] * call.threads[1]
    if min(call.threads) < 1 or threads > MAX_THREADS:
        raise SimulationError(f"{cannot} with {call.threads} threads", hint=f"a block has 1 to {MAX_THREADS}")
    if 0 < kernel.max_threads < threads:
        raise SimulationError(
            f"{cannot} with {threads} threads: it has __launch_bounds__({kernel.max_threads})"
        )

    wanted, given = kernel.parameters.decode(), "p" * len(call.pointers) + "i" * len(call.integers)
    if wanted != given:
        takes, gets = (", ".join(_PARAMETER_KINDS[kind] for kind in kinds) for kinds in (wanted, given))
        raise SimulationError(f"{cannot}: it takes ({takes}), and is given ({gets})")
    for integer in call.integers:
        if not -(2**63) <= integer < 2**63:
            raise SimulationError(f"{cannot}: {integer} does not fit a long long")
    for one, other in itertools.permutations(call.pointers, 2):
        if one.written and max(one.address, other.address) < min(_end(one), _end(other)):
            hint = "only buffers that the kernel does not write may overlap"
            raise SimulationError(f"{cannot}: it writes {one.name}, which overlaps {other.name}", hint=hint)
    return kernel


def run(call: KernelCall, gpu: Gpu, memory: Memory, operation: Operation, seed: int) -> None:
    kernel = check(call, gpu)
    views = [
        memory.use(operation, p.name, p.address, _end(p) - p.address, p.written and not p.atomic)
        for p in call.pointers
    ]
    buffers = [
        native.Buffer(view.data.ctypes.data, view.defined.ctypes.data, view.data.size, p.address, p.written)
        for view, p in zip(views, call.pointers)
    ]
    arguments = [0] * len(buffers) + list(call.integers)
    module: Module = call.module
    launch = native.Launch(
        kernel.enter,
        *call.grid,
        *call.threads,
        seed=seed,
        arguments=(c_int64 * len(arguments))(*arguments),
        buffers=(native.Buffer * len(buffers))(*buffers),
        buffer_count=len(buffers),
        shared=module.shared_spans,
        shared_count=len(module.shared_spans),
        constants=module.constants,
    )
    fault = native.simulate(launch)
    if fault.problem:
        raise report.explain(fault, call, seed)


def _end(pointer: Pointer) -> int:
    return pointer.address + pointer.size * pointer.dtype.bytes
