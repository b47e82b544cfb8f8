"""Vectorizes the innermost loops, and bounds the additions into each accumulator."""

from __future__ import annotations

from functools import partial

from cinn_xdsl.analysis import loops
from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.dialects import loop as loop_dialect, sched
from cinn_xdsl.schedule.cpu.costs import Costs, lanes_to_hold
from cinn_xdsl.schedule.cpu.row_groups import rows_per_vector, vectorize_group
from cinn_xdsl.schedule.cpu.vector_axis import pays_to_vectorize
from cinn_xdsl.schedule.script import KernelSchedule
from cinn_xdsl.schedule.tactics.accuracy import bound_additions, folds_chunks
from cinn_xdsl.schedule.tactics.estimates import instructions

# Independent vectors hide each other's latency, until a long body runs out of registers.
_VECTORS_BY_INSTRUCTIONS = ((16, 4), (120, 2))
# Spilling still beats waiting, if the loop is long enough to hide its ragged end. Most of all in f64, whose
# polynomials are twice as deep, and where one math function follows another.
_DEEP_INSTRUCTIONS = range(40, 200)
_LONG_LOOP, _MAX_SPILLING_INSTRUCTIONS = 256, 1000
# Three levels of 256 additions hold more elements than a task ever has.
_MAX_CASCADES = 2
_MAX_UNROLLED_TRIPS = 16
_MAX_UNROLLED_INSTRUCTIONS = 128


def lanes_for(loop: sched.ForOp, costs: Costs) -> int:
    native, size = costs.native_lanes(loop), instructions(loop)
    scattered = any(costs.stride(access, loop) not in (-1, 0, 1) for access in loops.accesses_in(loop))
    lanes = native * (1 if scattered else _independent_vectors(loop, size, costs))
    most = loops.ranges_at(loop).upper(loop.extent)
    if most is not None and lanes < most <= 2 * lanes and not (scattered or loops.reductions_over(loop)):
        # Accumulators that one vector covers can stay in registers.
        accumulates = any(isinstance(block.write, sched.ReduceOp) for block in loops.blocks_in(loop))
        return lanes_to_hold(most) if accumulates and size <= 8 else lanes
    while most is not None and lanes // 2 >= max(most, min(native, 4), 2):
        lanes //= 2
    return lanes


def _independent_vectors(loop: sched.ForOp, size: int, costs: Costs) -> int:
    count = next((count for most, count in _VECTORS_BY_INSTRUCTIONS if size <= most), 1)
    if costs.trips(loop) < _LONG_LOOP or size > _MAX_SPILLING_INSTRUCTIONS:
        return count
    dtypes = {loop_dialect.buffer_of(access.buffers[0]).dtype for access in loops.accesses_in(loop)}
    return max(count, 4 if DType.f64 in dtypes or size in _DEEP_INSTRUCTIONS else 2)


def vectorize(schedule: KernelSchedule, costs: Costs) -> None:
    bound_additions(
        schedule, costs, costs.target.max_additions, _MAX_CASCADES, partial(_accumulators, costs=costs)
    )
    vectorize_loops(schedule, costs)


def keep_scalar(schedule: KernelSchedule, costs: Costs) -> None:
    bound_additions(schedule, costs, costs.target.max_additions, _MAX_CASCADES, lambda loop: 1)


def _accumulators(loop: sched.ForOp, costs: Costs) -> int:
    """How many a sum over `loop` will have, once it is vectorized."""
    if loops.inner_loops(loop):
        return rows_per_vector(loop, costs)
    return lanes_for(loop, costs) if pays_to_vectorize(loop, costs) else 1


def vectorize_loops(schedule: KernelSchedule, costs: Costs) -> None:
    """Vectorize each innermost loop where that pays, with an accumulator for each lane if it reduces."""
    pending = loops.loops_in(schedule.kernel)
    while pending:
        loop = pending.pop(0)
        if loop.kind != "serial" or not schedule.kernel.is_ancestor(loop):
            continue
        if (rows := rows_per_vector(loop, costs)) > 1 and not any(map(folds_chunks, loops.blocks_in(loop))):
            vectorize_group(schedule, loop, rows, costs)
            continue
        if loops.inner_loops(loop):
            continue
        if any(map(folds_chunks, loops.blocks_in(loop))):
            # Chunks are folded in order, so the vector runs across their columns.
            columns = loop.parent_op()
            if not isinstance(columns, sched.ForOp) or loops.only_inner_loop(columns) is not loop:
                continue
            loop = columns
        if loop.kind == "serial" and (loops.inner_loops(loop) or pays_to_vectorize(loop, costs)):
            before = len(schedule.made_loops)
            _vectorize(schedule, loop, costs)
            pending += schedule.made_loops[before:]


def _vectorize(schedule: KernelSchedule, loop: sched.ForOp, costs: Costs) -> None:
    lanes = lanes_for(loop, costs)
    loop = schedule.tile_of(loop, lanes)
    if any(loops.reduce_loops(block) != [loop] for block in loops.reductions_over(loop)):
        schedule.rfactor(loop)
    schedule.vectorize(loop, lanes)


def unroll_short_loops(schedule: KernelSchedule, costs: Costs) -> None:
    """Unroll the short loops around vectors, so that small arrays become registers."""
    for loop in reversed(loops.loops_in(schedule.kernel)):
        trips, inner = loop.extent.const or 0, loops.inner_loops(loop)
        straight = all(child.kind == "vector" and loop.var not in child.extent.symbols for child in inner)
        short = 1 < trips <= _MAX_UNROLLED_TRIPS and trips * instructions(loop) <= _MAX_UNROLLED_INSTRUCTIONS
        if loop.kind == "serial" and short and straight and not any(map(folds_chunks, loops.blocks_in(loop))):
            schedule.unroll(loop)
