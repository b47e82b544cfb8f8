"""Puts several short rows in one vector, if they lie end to end and nothing reduces along them."""

from __future__ import annotations

from cinn_xdsl.analysis import loops
from cinn_xdsl.analysis.dependences import conflict
from cinn_xdsl.dialects import sched
from cinn_xdsl.schedule.cpu.costs import Costs, lanes_to_hold
from cinn_xdsl.schedule.script import KernelSchedule

# A group fills up to this many registers, which is enough for rows of 3 or 5 to end where a register does.
_MAX_REGISTERS = 5
_MAX_LANES = 128
# Each row of a group has its own accumulators, which must take this many rows to be worth folding.
_MIN_GROUPS = 4


def rows_per_vector(rows: sched.ForOp, costs: Costs) -> int:
    """How many iterations of `rows` can share a vector with the loop that is its body."""
    row = loops.only_inner_loop(rows)
    if row is None or not (length := row.extent.const) or {rows.kind, row.kind} != {"serial"}:
        return 1
    native = costs.native_lanes(row)
    if length >= 2 * native or length % native == 0 or loops.inner_loops(row) or loops.reductions_over(row):
        return 1
    lanes = min(_MAX_REGISTERS * native, _MAX_LANES)
    most = min(lanes // length, costs.trips(rows) // _MIN_GROUPS, native)
    if most < 2 or not all(_is_close(access, rows, row, costs) for access in loops.accesses_in(row)):
        return 1
    return 1 if conflict(rows, True) or conflict(row, True) else 1 << most.bit_length() - 1


def _is_close(access: sched.AccessOp, rows: sched.ForOp, row: sched.ForOp, costs: Costs) -> bool:
    """Whether a group's elements are consecutive, or for a load, repeats of consecutive ones."""
    strides = costs.stride(access, rows), costs.stride(access, row)
    if isinstance(access, sched.LoadOp):
        return strides in ((row.extent.const, 1), (0, 1), (1, 0), (0, 0))
    return strides == (row.extent.const, 1) or (isinstance(access, sched.ReduceOp) and strides == (0, 1))


def vectorize_group(schedule: KernelSchedule, rows: sched.ForOp, count: int) -> None:
    row, group = loops.inner_loops(rows)[0], schedule.split(rows, count)[1]
    length = row.extent.evaluate({})
    if loops.reductions_over(group):
        before = set(loops.blocks_in(schedule.kernel))
        schedule.rfactor(group)
        folds = (block for block in loops.blocks_in(schedule.kernel) if block not in before)
        for columns, partials in dict.fromkeys(tuple(loops.loops_around(fold)[-2:]) for fold in folds):
            schedule.reorder(partials, columns)
            schedule.vectorize(columns, lanes_to_hold(length))
    schedule.vectorize(schedule.fuse(group, row), lanes_to_hold(count * length))
