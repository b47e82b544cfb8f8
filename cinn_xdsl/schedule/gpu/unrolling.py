"""Unrolls loops, so that a thread's arrays become registers and several of its loads are in flight."""

from __future__ import annotations

import math

from xdsl.ir import SSAValue

from cinn_xdsl.analysis import loops
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.dialects import sched
from cinn_xdsl.schedule.gpu.layout import Layout, element_bytes, global_accesses
from cinn_xdsl.schedule.gpu.threads import folds_chunks_in
from cinn_xdsl.schedule.script import KernelSchedule
from cinn_xdsl.schedule.tactics.estimates import instructions

BYTES_IN_FLIGHT = 64
"""What one thread should be loading at once."""

# In instructions once it is unrolled. An array stays in registers only if the loops that index it are.
_MAX_UNROLLED, _MAX_UNROLLED_FOR_REGISTERS = 512, 8192
_MAX_TRIPS, _MAX_TRIPS_FOR_REGISTERS = 16, 64


def unroll(schedule: KernelSchedule, layout: Layout) -> None:
    for loop in reversed(loops.loops_in(schedule.kernel)):
        rolled = [inner for inner in loops.loops_in(loop) if inner.kind in ("serial", "parallel")]
        if loop.kind != "serial" or folds_chunks_in(loop) or not all(map(folds_chunks_in, rolled)):
            continue
        trips, size = loops.ranges_at(loop).upper(loop.extent) or math.inf, max(_size(loop), 1)
        if _indexes_an_array(loop):
            fits = trips <= _MAX_TRIPS_FOR_REGISTERS and trips * size <= _MAX_UNROLLED_FOR_REGISTERS
        else:
            fits = trips <= _MAX_TRIPS and trips * size <= _MAX_UNROLLED
        if fits:
            schedule.unroll(loop)
        elif (factor := min(_iterations_in_flight(loop), _MAX_UNROLLED // size)) > 1 and trips > factor:
            schedule.unroll(schedule.split(loop, 1 << factor.bit_length() - 1)[1])


def _size(loop: sched.ForOp) -> int:
    """The instructions of one iteration, in one thread."""
    return sum(
        instructions(block) * math.prod(map(_copies, loops.loops_around(block, loop)))
        for block in loops.blocks_in(loop)
    )


def _copies(loop: sched.ForOp) -> int:
    return 1 if loop.is_bound or loop.kind == "serial" else loops.ranges_at(loop).upper(loop.extent) or 1


def _indexes_an_array(loop: sched.ForOp) -> bool:
    temporaries = set(loops.accesses_in(loop)).difference(global_accesses(loop))
    return any(loop.var in position.symbols for access in temporaries for position in access.index.data)


def _iterations_in_flight(loop: sched.ForOp) -> int:
    """How many it takes for their loads to hide the latency of memory."""
    loads: dict[tuple[SSAValue, Expr], int] = {}
    for load in (access for access in global_accesses(loop) if isinstance(access, sched.LoadOp)):
        inner = loops.loops_around(load, loop)
        first = loops.offset_of(load).substitute({each.var: 0 for each in inner})
        loads[load.buffer, first] = element_bytes(load) * math.prod(map(_copies, inner))
    return min(BYTES_IN_FLIGHT // sum(loads.values()), _MAX_TRIPS) if loads else 1
