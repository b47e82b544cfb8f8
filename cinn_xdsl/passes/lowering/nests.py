"""Lowers the serial, unrolled and vector loops within one task."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from xdsl.ir import Operation

from cinn_xdsl.analysis import loops
from cinn_xdsl.base.errors import ScheduleError
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.base.target import CACHE_LINE_BYTES
from cinn_xdsl.dialects import loop, sched
from cinn_xdsl.dialects.locations import place_of
from cinn_xdsl.dialects.loop import LANE
from cinn_xdsl.dialects.wording import counted
from cinn_xdsl.passes.lowering.blocks import BlockLowering
from cinn_xdsl.passes.lowering.buffers import Buffers
from cinn_xdsl.passes.lowering.pieces import pieces
from cinn_xdsl.passes.lowering.scope import Scope
from cinn_xdsl.passes.lowering.transposes import lower_transposition


def lower_statements(ops: Iterable[Operation], buffers: Buffers, scope: Scope) -> None:
    for op in ops:
        if isinstance(op, sched.AllocOp):
            buffers.allocate(op, scope)
        elif isinstance(op, sched.BlockOp):
            BlockLowering(op, buffers, scope).lower()
        elif isinstance(op, sched.TouchOp):
            _lower_touch(op, buffers, scope)
        elif isinstance(op, sched.ForOp):
            _lower_loop(op, buffers, scope)


def is_grid_fold(op: Operation, buffers: Buffers) -> bool:
    """Whether `op` is a block that only loads a state from shared buffers and reduces it."""
    if not isinstance(op, sched.BlockOp) or not isinstance(write := op.write, sched.ReduceOp):
        return False
    loads = list(op.loads())
    return (
        [load.result for load in loads] == list(write.values)
        and len(loads) == len(write.buffers) == len(loops.children(op)) - 1
        and all(load.buffer in buffers.memory and buffers.memory[load.buffer].shared for load in loads)
        and len(
            {(loops.offset_of(load), load.conditions.data) for load in loads}
            | {(loops.offset_of(loads[0]), ())}
        )
        == 1
    )


def _lower_loop(op: sched.ForOp, buffers: Buffers, scope: Scope) -> None:
    body = loops.children(op)
    if op.kind == "parallel":
        raise ScheduleError(
            f"cannot run loop `{op.var}` in parallel: "
            "a kernel has one nest of parallel loops, and they are outermost",
            place=place_of(op),
        )
    if op.kind == "vector":
        _lower_vector(op, buffers, scope)
    elif all(is_grid_fold(child, buffers) for child in body) and loops.reductions_over(op) == body:
        for block in loops.blocks_in(op):
            BlockLowering(block, buffers, scope).lower_as_grid_reduce(op)
    elif not lower_transposition(op, buffers, scope):
        ranges = pieces(op, scope)
        for start, stop in ranges:
            inner = replace(scope, copies=scope.copies * len(ranges))
            if stop - start == 1:
                inner = inner.binding(op.var, start)
            else:
                unrolled = op.kind == "unrolled" and start.const is not None and stop.const is not None
                inner = inner.inside(scope.add(loop.ForOp(op.var, start, stop, unrolled), op))
                inner = inner.within(op.var, start, stop - 1)
            lower_statements(body, buffers, inner)


def _lower_vector(op: sched.ForOp, buffers: Buffers, scope: Scope) -> None:
    extent = scope.expr(op.extent)
    if scope.lanes > 1 or not loops.ranges_at(op).holds(op.lanes - op.extent):
        raise ScheduleError(
            f"loop `{op.var}` of {counted(op.extent, 'iteration')} is within another vector, "
            f"or does not fit {op.lanes} lanes",
            place=place_of(op),
        )
    if scope.ranges.holds(-extent):
        return
    if not loops.ranges_at(op).holds(op.extent - 1) and not scope.ranges.holds(extent - 1):
        scope = scope.inside(scope.add(loop.IfOp(conditions=[extent - 1]), op))
    limits = call.args if (call := extent.call) and call.kind == "min" else (extent,)
    mask = tuple(limit - 1 - LANE for limit in limits if not scope.ranges.holds(limit - op.lanes))
    inner = replace(scope, lanes=op.lanes, mask=mask).within(LANE, 0, extent - 1)
    lower_statements(loops.children(op), buffers, inner.binding(op.var, Expr.of(LANE)))


def _lower_touch(op: sched.TouchOp, buffers: Buffers, scope: Scope) -> None:
    """One prefetch for each cache line that the lanes cover."""
    offset, memory = buffers.offset(op, op.buffer, scope), buffers.memory[op.buffer]
    stride = offset.stride(LANE)
    step = (
        CACHE_LINE_BYTES if stride is None else abs(stride.const or 0) * loop.buffer_of(op.buffer).dtype.bytes
    )
    for lane in range(0, scope.lanes, max(CACHE_LINE_BYTES // step, 1)) if step else [0]:
        scope.add(loop.PrefetchOp(memory.buffer, offset.substitute({LANE: lane})), op)
