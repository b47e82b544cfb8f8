"""Puts several short rows in one vector, if they lie end to end and nothing reduces along them.

    for i < n { for c < 3 { out[i, c] = x[i, 2 - c] * w[c] } }

becomes a loop over groups of 16 rows around one vector of 48 lanes. A load that does not walk the group in
order is a shuffle of the few registers that hold its elements.
"""

from __future__ import annotations

from functools import partial

from cinn_xdsl.analysis import loops
from cinn_xdsl.analysis.dependences import conflict
from cinn_xdsl.base.expr import ONE, ZERO
from cinn_xdsl.dialects import sched
from cinn_xdsl.schedule.cpu.costs import Costs, lanes_to_hold
from cinn_xdsl.schedule.script import KernelSchedule
from cinn_xdsl.schedule.tactics.nests import can_reorder

# A group fills up to this many registers, which is enough for rows of 3 or 5 to end where a register does.
_MAX_REGISTERS = 5
_MAX_LANES = 128
# Each row of a group has its own accumulators, which must take this many rows to be worth folding.
_MIN_GROUPS = 4
# A load may pass over this many times the elements that it uses.
_MAX_SPREAD = 2
# The accumulators of a group of symbolic rows stay in the nearest cache.
_MAX_SYMBOLIC_LENGTH = 128
# Up to this many elements, a matrix in the innermost loops is better taken as one row.
_MAX_BLOCK = 16


def rows_per_vector(rows: sched.ForOp, costs: Costs) -> int:
    """How many iterations of `rows` can share a vector with the loop that is its body."""
    row = loops.only_inner_loop(rows)
    return 1 if row is None or loops.inner_loops(row) else group_size(rows, row, costs)


def group_size(rows: sched.ForOp, row: sched.ForOp, costs: Costs) -> int:
    """The same, for two loops of which either may still be the outer."""
    body = row if rows.is_ancestor(row) else rows
    if {rows.kind, row.kind} != {"serial"} or loops.reductions_over(row):
        return 1
    native = costs.native_lanes(body)
    if length := row.extent.const:
        if length >= 2 * native or length % native == 0:
            return 1
        most, fits = min(min(_MAX_REGISTERS * native, _MAX_LANES) // length, native), _is_close
    elif _is_short_symbol(row) and loops.reductions_over(rows):
        most, fits = native, _is_in_order
    else:
        return 1
    most = min(most, costs.trips(rows) // _MIN_GROUPS)
    # What lives within the row's loop gets an element for each column when that loop sinks.
    accesses = (
        a for a in loops.accesses_in(body) if body is row or not loops.lives_within(a.buffers[0], row)
    )
    if most < 2 or not all(fits(access, rows, row, costs) for access in accesses):
        return 1
    return 1 if conflict(rows, True) or conflict(row, True) else 1 << most.bit_length() - 1


def _is_short_symbol(row: sched.ForOp) -> bool:
    ranges = loops.assumptions(row)
    return row.extent.symbol is not None and ranges.holds(_MAX_SYMBOLIC_LENGTH - row.extent)


def _is_in_order(access: sched.AccessOp, rows: sched.ForOp, row: sched.ForOp, costs: Costs) -> bool:
    """Whether a group's elements are consecutive, all the same, or the accumulators of its columns."""
    offset = loops.offset_of(access)
    strides = offset.stride(rows.var), offset.stride(row.var)
    if loops.gathers(access) or (isinstance(access, sched.LoadOp) and access.conditions.data):
        return False
    if isinstance(access, sched.ReduceOp) and strides == (ZERO, ONE):
        return access.reducer.data in ("add", "mul", "min", "max")
    return strides == (row.extent, ONE) or (isinstance(access, sched.LoadOp) and strides == (ZERO, ZERO))


def _is_close(access: sched.AccessOp, rows: sched.ForOp, row: sched.ForOp, costs: Costs) -> bool:
    """Whether a group's elements are consecutive, or for a load, among a few more that are."""
    length, strides = row.extent.evaluate({}), (costs.stride(access, rows), costs.stride(access, row))
    if not isinstance(access, sched.LoadOp):
        return strides == (length, 1) or (isinstance(access, sched.ReduceOp) and strides == (0, 1))
    if strides in ((length, 1), (0, 1), (1, 0), (0, 0)):
        return True
    if 2 * length > costs.native_lanes(access.block):
        # Such a row fills enough of a vector alone, and needs no shuffle there.
        return False
    offset = loops.offset_of(access)
    pattern = offset - offset.substitute({row.var: 0})
    if strides[0] is None or loops.gathers(access) or access.conditions.data or pattern.symbols - {row.var}:
        return False
    steps = [pattern.evaluate({row.var: column}) for column in range(length)]
    return max(abs(strides[0]), max(steps) - min(steps)) <= _MAX_SPREAD * length


def merge_small_blocks(schedule: KernelSchedule, costs: Costs) -> None:
    """Make one row of two tiny innermost loops, such as a pixel's copies and colours, if rows then group."""
    for inner in loops.loops_in(schedule.kernel):
        nest = [*loops.loops_around(inner), inner][-3:]
        if len(nest) < 3 or loops.inner_loops(inner) or not can_reorder(nest):
            continue
        height, width = (loop.extent.const or _MAX_BLOCK for loop in nest[1:])
        size, native = height * width, costs.native_lanes(inner)
        if size <= _MAX_BLOCK and size < 2 * native and size % native and costs.trips(nest[0]) >= _MAX_LANES:
            strides = ([costs.stride(access, loop) for loop in nest] for access in loops.accesses_in(inner))
            if all(map(partial(_is_dense, height, width), loops.accesses_in(inner), strides)):
                schedule.fuse(*nest[1:])


def _is_dense(height: int, width: int, access: sched.AccessOp, strides: list[int | None]) -> bool:
    step, down, along = strides
    if not isinstance(access, sched.LoadOp):
        return isinstance(access, sched.StoreOp) and strides == [height * width, width, 1]
    if step is None or down is None or along is None or access.conditions.data:
        return False
    return max(abs(step), abs(down) * (height - 1) + abs(along) * (width - 1)) <= _MAX_SPREAD * height * width


def vectorize_group(schedule: KernelSchedule, rows: sched.ForOp, count: int, costs: Costs) -> None:
    row, group = loops.inner_loops(rows)[0], schedule.split(rows, count)[1]
    length, native = row.extent.const, costs.native_lanes(row)
    row_lanes, lanes = (lanes_to_hold(length), lanes_to_hold(count * length)) if length else (native, native)
    if loops.reductions_over(group):
        before = set(loops.blocks_in(schedule.kernel))
        schedule.rfactor(group)
        folds = (block for block in loops.blocks_in(schedule.kernel) if block not in before)
        for columns, partials in dict.fromkeys(tuple(loops.loops_around(fold)[-2:]) for fold in folds):
            columns = schedule.tile_of(columns, row_lanes)
            schedule.reorder(partials, columns)
            schedule.vectorize(columns, row_lanes)
    schedule.vectorize(schedule.tile_of(schedule.fuse(group, row), lanes), lanes)
