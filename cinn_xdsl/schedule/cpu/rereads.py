"""Moves inwards a short loop whose iterations each reduce the whole of one large input.

`for k < 6 { for i { for j { for r { y[k, i, j] += w[k, r] * x[r, i, j] } } } }` reads `x` from memory six
times. With `k` inside `i`, it reads each part from memory once, and then from the cache.
"""

from __future__ import annotations

import math

from cinn_xdsl.analysis import loops
from cinn_xdsl.dialects import loop as loop_dialect, sched
from cinn_xdsl.schedule.cpu.costs import Costs
from cinn_xdsl.schedule.script import KernelSchedule
from cinn_xdsl.schedule.tactics.nests import can_reorder

# Each iteration writes a stream of its own, and the processor follows only so many.
_MAX_TRIPS = 8


def reread_from_cache(schedule: KernelSchedule, costs: Costs) -> None:
    for outermost in loops.inner_loops(schedule.kernel):
        chain = [outermost]
        while inner := loops.only_inner_loop(chain[-1]):
            chain.append(inner)
        reductions = [block for block in loops.blocks_in(chain[-1]) if loops.reduce_loops(block)]
        loads = [
            load for block in reductions for load in block.loads() if load.buffer in schedule.kernel.inputs
        ]
        # The innermost loop stays, for the vectors.
        if loads and len(chain) > 2:
            _move_inwards(
                schedule, chain[:-1], max(loads, key=lambda load: _bytes(load, outermost, costs)), costs
            )


def _move_inwards(
    schedule: KernelSchedule, chain: list[sched.ForOp], load: sched.LoadOp, costs: Costs
) -> None:
    used = loops.symbols_of([load])
    short = next(
        (loop for loop in chain if loop.var not in used and 1 < costs.trips(loop) <= _MAX_TRIPS), None
    )
    if short is None:
        return
    inner = chain[chain.index(short) + 1 :]
    passed = [loop for loop in inner if _bytes(load, loop, costs) > costs.target.far_cache_bytes // 2]
    if passed and can_reorder([short, *passed]):
        schedule.reorder(*passed, short)


def _bytes(load: sched.LoadOp, loop: sched.ForOp, costs: Costs) -> int:
    """What the load reads in one run of the loop."""
    used, nest = loops.symbols_of([load]), loops.loops_around(load, loop.parent_op())
    count = math.prod(costs.trips(each) for each in nest if each.var in used)
    return count * loop_dialect.buffer_of(load.buffer).dtype.bytes
