"""Puts loops in the order of memory, and merges those that walk it as one."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

from cinn_xdsl.analysis import loops
from cinn_xdsl.analysis.dependences import conflict
from cinn_xdsl.dialects import sched
from cinn_xdsl.dialects.attributes import expressions_of
from cinn_xdsl.schedule.script import KernelSchedule
from cinn_xdsl.schedule.tactics.estimates import Estimates


def order_by_stores(schedule: KernelSchedule, costs: Estimates) -> None:
    """Move innermost the loop along which the outputs are contiguous. Loads are cheaper to rearrange."""
    for leaf in loops.loops_in(schedule.kernel):
        writes = [block.write for block in loops.blocks_in(leaf)]
        wanted = {
            contiguous_loop(write, costs) for write in writes if schedule.kernel.is_output(write.buffers[0])
        }
        if loops.inner_loops(leaf) or len(wanted) != 1 or (outer := wanted.pop()) in (None, leaf):
            continue
        assert outer is not None
        if can_reorder(chain := [*loops.loops_around(leaf, outer.parent_op()), leaf]):
            schedule.reorder(*chain[1:], outer)


def can_reorder(chain: Sequence[sched.ForOp]) -> bool:
    """Whether the loops are a rectangle with nothing between them, whose iterations are independent."""
    variables = {loop.var for loop in loops.loops_around(chain[-1])}
    return all(loops.only_inner_loop(outer) is inner for outer, inner in pairwise(chain)) and not any(
        loop.extent.symbols & variables or conflict(loop, False) for loop in chain
    )


def merge_loops(schedule: KernelSchedule, costs: Estimates, within: sched.ForOp | None = None) -> None:
    """Fuse each pair of nested loops that every access walks as one."""
    for loop in loops.inner_loops(within or schedule.kernel):
        while (inner := loops.only_inner_loop(loop)) and _walked_as_one(loop, inner):
            loop = schedule.fuse(loop, inner)
        merge_loops(schedule, costs, loop)


def _walked_as_one(outer: sched.ForOp, inner: sched.ForOp) -> bool:
    if outer.var in inner.extent.symbols or loops.reductions_over(outer) != loops.reductions_over(inner):
        return False
    for op in inner.walk():
        if isinstance(op, sched.AccessOp):
            values = [loops.offset_of(op), *(op.conditions.data if isinstance(op, sched.LoadOp) else ())]
        else:
            values = list(expressions_of(op))
        for value in values:
            stride = value.stride(inner.var)
            if stride is None or value.stride(outer.var) != stride * inner.extent:
                return False
    return True


def can_sink(loop: sched.ForOp) -> bool:
    return not any(loop.var in inner.extent.symbols for inner in loops.loops_in(loop)) and not conflict(
        loop, True
    )


def contiguous_loop(access: sched.AccessOp, costs: Estimates) -> sched.ForOp | None:
    return next((loop for loop in loops.loops_around(access) if costs.stride(access, loop) == 1), None)


def is_self_contained(loop: sched.ForOp) -> bool:
    """Whether all that leaves the loop is outputs, and reductions over it."""
    reductions = loops.reductions_over(loop)
    for block in loops.blocks_in(loop):
        buffer = block.write.buffers[0]
        if (
            isinstance(buffer.owner, sched.AllocOp)
            and not loops.lives_within(buffer, loop)
            and block not in reductions
        ):
            return False
    return True


def is_strided(access: sched.AccessOp, loop: sched.ForOp, costs: Estimates) -> bool:
    return abs(costs.stride(access, loop) or 0) > 1 and not loops.gathers(access)
