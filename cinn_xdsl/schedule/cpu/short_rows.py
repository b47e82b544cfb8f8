"""Rows too short to fill vectors: the vector runs across rows, which are transposed on the way in and out."""

from __future__ import annotations

import math

from xdsl.ir import BlockArgument, SSAValue

from cinn_xdsl.analysis import loops
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.base.target import MAX_SHUFFLED_STRIDE
from cinn_xdsl.dialects import loop as loop_dialect, sched
from cinn_xdsl.schedule.cpu.costs import SHUFFLE_COST, Costs, lanes_to_hold
from cinn_xdsl.schedule.cpu.streams import large_inputs, prefetch_at
from cinn_xdsl.schedule.script import KernelSchedule

# A transposition takes as many registers as it has lanes.
_MIN_TRANSPOSED_LANES, MAX_TRANSPOSED_LANES = 4, 16
# A tile of rows longer than this leaves the nearest cache.
_MAX_ROW = 128


def row_of(access: sched.AccessOp, across: sched.ForOp, costs: Costs) -> sched.ForOp | None:
    """The short loop, innermost but for `across`, along which an argument's access is contiguous."""
    nest = [loop for loop in loops.loops_around(access) if loop is not across]
    if not nest or not isinstance(access.buffers[0], BlockArgument) or loops.gathers(access):
        return None
    row = nest[-1]
    most = loops.assumptions(row).upper(row.extent)
    if most is None or most > _MAX_ROW or (isinstance(access, sched.LoadOp) and access.conditions.data):
        return None
    strided = (costs.stride(access, across) or 0) > 1 and across.var not in row.extent.symbols
    return row if strided and costs.stride(access, row) == 1 else None


def transposition_cost(
    access: sched.AccessOp, row: sched.ForOp, across: sched.ForOp, lanes: int, costs: Costs
) -> float:
    """In instructions, for each vector."""
    length = costs.trips(row)
    if _is_interleaved(access, row, across, costs):
        return SHUFFLE_COST * costs.registers(access, length * lanes)
    whole, rest = divmod(length, lanes)
    # A narrow square still moves every row, and makes its first stage of shuffles.
    shuffles = (whole * lanes + rest) * math.log2(lanes) + bool(rest) * lanes
    return (1.5 * shuffles + (whole + bool(rest)) * lanes) / length


def transpose_short_rows(schedule: KernelSchedule, costs: Costs) -> None:
    """Copy each tile of short rows to or from a buffer in which the rows are the lanes."""
    reads: dict[sched.BlockOp, int] = {}
    prefetches: list[tuple[sched.ForOp, SSAValue, Expr]] = []
    for across in loops.loops_in(schedule.kernel):
        most = loops.assumptions(across).upper(across.extent)
        if loops.inner_loops(across) or most is None or most > MAX_TRANSPOSED_LANES:
            continue
        lanes = lanes_to_hold(min(most, max(costs.native_lanes(across), _MIN_TRANSPOSED_LANES)))
        for access in loops.accesses_in(across):
            block, row = access.block, row_of(access, across, costs)
            if row is None or row.extent.symbols & {loop.var for loop in loops.loops_around(row)}:
                continue
            interleaved = _is_interleaved(access, row, across, costs)
            if isinstance(access, sched.StoreOp):
                _store_rows(schedule, schedule.cache_write(block, [row, across]), lanes, interleaved)
            elif (
                isinstance(access, sched.LoadOp)
                and not interleaved
                and access.buffer in schedule.kernel.inputs
            ):
                buffer, ahead = access.buffer, _later_tile(access, row, across, costs)
                copy = schedule.cache_load(access, [row, across])
                if copy not in reads and ahead is not None:
                    prefetches.append((row, buffer, ahead))
                reads[copy] = lanes
    # Only now, since a later load shares a copy only while its loops are whole.
    for copy, lanes in reads.items():
        row, across = _one_vector(schedule, copy, lanes)
        schedule.unroll(schedule.split(row, lanes)[1])
        schedule.vectorize(across, lanes)
    for prefetch in prefetches:
        prefetch_at(schedule, *prefetch)


def _later_tile(load: sched.LoadOp, row: sched.ForOp, across: sched.ForOp, costs: Costs) -> Expr | None:
    """What to prefetch in each step along the rows, since masked loads start no hardware prefetcher."""
    offset, large = loops.offset_of(load), large_inputs(loops.kernel_of(load), costs)
    if load.buffer not in large or offset.stride(across.var) != row.extent:
        return None
    start = offset.substitute({across.var: 0, row.var: loops.most_iterations(across) * row.var})
    return start + costs.target.prefetch_bytes // loop_dialect.buffer_of(load.buffer).dtype.bytes


def _is_interleaved(access: sched.AccessOp, row: sched.ForOp, across: sched.ForOp, costs: Costs) -> bool:
    """Whether the rows are so short and so close that shuffles of one long vector separate or join them."""
    stride = costs.stride(access, across)
    dense = isinstance(access, sched.LoadOp) or stride == row.extent.const
    return stride is not None and stride <= MAX_SHUFFLED_STRIDE and dense


def _one_vector(schedule: KernelSchedule, copy: sched.BlockOp, lanes: int) -> tuple[sched.ForOp, sched.ForOp]:
    """The loops of a copy along the rows and across them, for one vector of rows at a time."""
    row, across = loops.loops_around(copy)[-2:]
    if not loops.ranges_at(across).holds(lanes - across.extent):
        vectors, across = schedule.split(across, lanes)
        schedule.reorder(vectors, row, across)
    return row, across


def _store_rows(schedule: KernelSchedule, copy: sched.BlockOp, lanes: int, interleaved: bool) -> None:
    row, across = _one_vector(schedule, copy, lanes)
    if interleaved:
        length = row.extent.evaluate({})
        schedule.reorder(across, row)
        schedule.vectorize(schedule.fuse(across, row), lanes_to_hold(lanes * length))
    else:
        squares, row = schedule.split(row, lanes)
        schedule.reorder(squares, across, row)
        schedule.unroll(across)
        schedule.vectorize(row, lanes)
