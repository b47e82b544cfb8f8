"""Keeps sums and variances accurate, however many elements they have."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from functools import cache

from cinn_xdsl.analysis import loops
from cinn_xdsl.base.errors import ScheduleError
from cinn_xdsl.dialects import sched
from cinn_xdsl.schedule.script import KernelSchedule
from cinn_xdsl.schedule.tactics.estimates import Estimates

# The samples of a variance are read twice, so each block of them is this small, but has at least these rows.
_VARIANCE_BLOCK_BYTES = 64 * 1024
_MIN_VARIANCE_ROWS = 16


def bound_additions(
    schedule: KernelSchedule, costs: Estimates, most: int, cascades: int, lanes: Callable[[sched.ForOp], int]
) -> None:
    """Cascade, up to `cascades` times, each sum of floats with more than `most` additions to an accumulator.

    A sum over a loop is spread over `lanes(loop)` accumulators.
    """
    depth = dict.fromkeys(loops.blocks_in(schedule.kernel), 0)
    pending, accumulators = list(depth), cache(lanes)
    while pending:
        block = pending.pop(0)
        if depth[block] == cascades or not _rounds(block) or folds_chunks(block):
            continue
        if _cascade(schedule, block, accumulators, most, costs):
            accumulators.cache_clear()
            folds = [fold for fold in loops.blocks_in(schedule.kernel) if fold not in depth]
            depth.update(dict.fromkeys(folds, depth[block] + 1))
            pending += folds
    for block in loops.blocks_in(schedule.kernel):
        if (
            isinstance(write := block.write, sched.ReduceOp)
            and write.takes_samples
            and has_fixed_count(block)
        ):
            # A refusal leaves the kernel as it was, and Chan's formula is stable too.
            with suppress(ScheduleError):
                schedule.two_pass(block)


def _rounds(block: sched.BlockOp) -> bool:
    write = block.write
    return (
        isinstance(write, sched.ReduceOp)
        and write.reducer.data in ("add", "variance")
        and write.dtypes[0].kind == "f"
    )


def folds_chunks(block: sched.BlockOp) -> bool:
    """Whether the block folds what the tasks of a parallel loop have left."""
    for load in block.loads():
        accumulates = isinstance(alloc := load.buffer.owner, sched.AllocOp) and alloc.init is not None
        for use in load.buffer.uses if accumulates else ():
            if isinstance(use.operation, sched.ReduceOp):
                nest = loops.loops_around(use.operation, loops.scope_of(load.buffer))
                if any(loop.kind == "parallel" for loop in nest):
                    return True
    return False


def has_fixed_count(block: sched.BlockOp) -> bool:
    if not (reducing := loops.reduce_loops(block)):
        return False
    nest = loops.loops_around(block, reducing[0].parent_op())
    return not any(inner.extent.symbols & {loop.var for loop in nest} for inner in nest)


def _cascade(
    schedule: KernelSchedule,
    block: sched.BlockOp,
    accumulators: Callable[[sched.ForOp], int],
    limit: int,
    costs: Estimates,
) -> bool:
    write, reducing, additions = block.write, loops.reduce_loops(block), 1
    assert isinstance(write, sched.ReduceOp)
    # A sum that is used while it grows, as in a scan, cannot be regrouped.
    users = (use.operation for buffer in write.buffers for use in buffer.uses if use.operation is not write)
    if reducing and any(map(reducing[0].is_ancestor, users)):
        return False
    for loop in reversed(reducing):
        lanes, allowed = accumulators(loop), limit
        if write.takes_samples:
            row = math.prod(
                costs.trips(inner) for inner in loops.loops_around(block, loop) if inner not in reducing
            )
            rows = _VARIANCE_BLOCK_BYTES // (row * lanes * write.dtypes[0].bytes)
            allowed = min(allowed, max(rows, _MIN_VARIANCE_ROWS))
        most = loops.ranges_at(loop).upper(loop.extent)
        if most is not None and additions * math.ceil(most / lanes) <= allowed:
            additions *= max(math.ceil(most / lanes), 1)
            continue
        factor = max(allowed // additions, 1) * lanes
        schedule.cascade(schedule.split(loop, factor)[0] if factor > 1 else loop)
        return True
    return False
