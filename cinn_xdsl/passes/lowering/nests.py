"""Lowers the serial, unrolled, vector and thread loops within one block."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from xdsl.ir import Operation

from cinn_xdsl.analysis import loops
from cinn_xdsl.base.errors import ScheduleError
from cinn_xdsl.base.expr import ZERO, Expr, maximum
from cinn_xdsl.base.target import CACHE_LINE_BYTES
from cinn_xdsl.dialects import loop, sched
from cinn_xdsl.dialects.locations import place_of
from cinn_xdsl.dialects.loop import LANE
from cinn_xdsl.dialects.wording import counted
from cinn_xdsl.passes.lowering.blocks import BlockLowering
from cinn_xdsl.passes.lowering.buffers import Buffers, is_register
from cinn_xdsl.passes.lowering.pieces import limits_of, pieces, whole_tiles_first
from cinn_xdsl.passes.lowering.scope import Scope
from cinn_xdsl.passes.lowering.transposes import lower_transposition
from cinn_xdsl.schedule.tactics.estimates import instructions

# LLVM drops the idle registers of plain arithmetic, but not those of a math function that tests every lane.
_MIN_NARROWED_INSTRUCTIONS = 16


def lower_statements(ops: Sequence[Operation], buffers: Buffers, scope: Scope) -> None:
    """Idle threads skip each run of statements in which no threads meet."""
    threads, run = buffers.threads, None
    if scope.guards and ops and not any(threads.meet_within(op) or op in threads.barriers for op in ops):
        scope = scope.guarded(ops[0])
    for op in ops:
        if op in threads.barriers:
            scope.add(loop.BarrierOp(), op)
            run = None
        skipped = scope.guards and not threads.meet_within(op) and not isinstance(op, sched.AllocOp)
        run = (run or scope.guarded(op)) if skipped else None
        lower_statement(op, buffers, run or scope)


def lower_statement(op: Operation, buffers: Buffers, scope: Scope) -> None:
    if isinstance(op, sched.AllocOp):
        buffers.allocate(op, scope)
    elif isinstance(op, sched.BlockOp):
        BlockLowering(op, buffers, scope).lower()
    elif isinstance(op, sched.TouchOp):
        _lower_touch(op, buffers, scope)
    elif isinstance(op, sched.ForOp):
        _lower_loop(op, buffers, scope)


def is_grid_fold(op: Operation, buffers: Buffers) -> bool:
    """Whether `op` is a block that only loads a state from partial results and reduces it."""
    if not isinstance(op, sched.BlockOp) or not isinstance(write := op.write, sched.ReduceOp):
        return False
    loads = list(op.loads())
    return (
        [load.result for load in loads] == list(write.values)
        and len(loads) == len(write.buffers) == len(loops.children(op)) - 1
        and all(load.buffer in buffers.memory and buffers.memory[load.buffer].partial for load in loads)
        and len(
            {(loops.offset_of(load), load.conditions.data) for load in loads}
            | {(loops.offset_of(loads[0]), ())}
        )
        == 1
    )


def _lower_loop(op: sched.ForOp, buffers: Buffers, scope: Scope) -> None:
    body = loops.children(op)
    if op.kind == "vector":
        _lower_vector(op, buffers, scope)
    elif op.is_bound:
        _lower_guarded(op, Expr.of(buffers.threads.axes[op.kind].symbol), buffers, scope)
    elif all(is_grid_fold(child, buffers) for child in body) and loops.reductions_over(op) == body:
        for block in loops.blocks_in(op):
            BlockLowering(block, buffers, scope).lower_as_grid_reduce(op)
    elif scope.on_gpu or _is_ragged_register_tile(op, scope):
        _lower_to_longest(op, buffers, scope)
    elif not lower_transposition(op, buffers, scope):
        _lower_pieces(op, pieces(op, scope), buffers, scope)


def _is_ragged_register_tile(op: sched.ForOp, scope: Scope) -> bool:
    """Accumulators stay in registers only if every index of them is a constant."""
    if op.kind != "unrolled" or scope.expr(op.extent).const is not None or loops.constant_bound(op) is None:
        return False
    owners = (access.buffers[0].owner for access in loops.accesses_in(op))
    accumulates = any(isinstance(owner, sched.AllocOp) and owner.init is not None for owner in owners)
    return accumulates and any(inner.kind == "vector" for inner in loops.inner_loops(op))


def _lower_pieces(
    op: sched.ForOp, ranges: Sequence[tuple[Expr, Expr]], buffers: Buffers, scope: Scope
) -> None:
    for start, stop in ranges:
        inner = _repeating(op, start, stop, replace(scope, copies=scope.copies * len(ranges)))
        lower_statements(loops.children(op), buffers, inner)


def _repeating(op: sched.ForOp, start: Expr, stop: Expr, scope: Scope) -> Scope:
    if stop - start == 1:
        return scope.binding(op.var, start)
    unrolled = op.kind == "unrolled" and start.const is not None and stop.const is not None
    # The path around an empty loop can make LLVM copy or spill every accumulator in each iteration.
    end = maximum(stop, 1) if _surely_runs_over_a_tile(op, start, stop, scope) else stop
    inner = scope.inside(scope.add(loop.ForOp(op.var, start, end, unrolled), op))
    return inner.within(op.var, start, stop - 1)


def _surely_runs_over_a_tile(op: sched.ForOp, start: Expr, stop: Expr, scope: Scope) -> bool:
    if scope.on_gpu or stop.const is not None or (start, stop) != (ZERO, scope.expr(op.extent)):
        return False
    kinds = {inner.kind for block in loops.reductions_over(op) for inner in loops.loops_around(block, op)}
    return kinds >= {"unrolled", "vector"} and loops.ranges_at(op).holds(op.extent - 1)


def _lower_to_longest(op: sched.ForOp, buffers: Buffers, scope: Scope) -> None:
    """A loop runs to its longest, with a guard, to keep its indices constant or its threads together."""
    extent, meets = scope.expr(op.extent), buffers.threads.meet_within(op)
    if op.kind == "unrolled" and (most := loops.ranges_at(op).upper(op.extent)) is not None:
        stop = Expr.of(max(most, 0)) if extent.const is None else extent
    elif meets:
        stop = loops.most_iterations(op) if extent.symbols & buffers.threads.symbols else extent
    else:
        _lower_pieces(op, whole_tiles_first(op, scope), buffers, scope)
        return
    inner = _repeating(op, ZERO, stop, scope)
    _lower_guarded(op, inner.expr(Expr.of(op.var)), buffers, inner)


def _lower_guarded(op: sched.ForOp, position: Expr, buffers: Buffers, scope: Scope) -> None:
    """The body at one position, which may be past the end of the loop."""
    if (
        inside := scope.undecided(limit - 1 - position for limit in limits_of(scope.expr(op.extent)))
    ) is not None:
        lower_statements(
            loops.children(op), buffers, _guard(inside, op, buffers, scope).binding(op.var, position)
        )


def _guard(conditions: Sequence[Expr], op: sched.ForOp, buffers: Buffers, scope: Scope) -> Scope:
    """A condition that parts a block's threads must wait for the statements in which they do not meet."""
    parting = [condition for condition in conditions if condition.symbols & buffers.threads.symbols]
    inner = scope.only_if([condition for condition in conditions if condition not in parting], op)
    return replace(inner, guards=(*scope.guards, *parting))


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
        scope = _guard([extent - 1], op, buffers, scope)
    lanes = _needed_lanes(op, extent, buffers, scope)
    mask = tuple(limit - 1 - LANE for limit in limits_of(extent) if not scope.ranges.holds(limit - lanes))
    inner = replace(scope, lanes=lanes, mask=mask).within(LANE, 0, extent - 1)
    lower_statements(loops.children(op), buffers, inner.binding(op.var, Expr.of(LANE)))


def _needed_lanes(op: sched.ForOp, extent: Expr, buffers: Buffers, scope: Scope) -> int:
    """The last tile of a row may need fewer registers than the others."""
    most, blocks = scope.ranges.upper(extent), loops.blocks_in(op)
    if most is None or most > op.lanes // 2:
        return op.lanes
    temporaries = (buffer for block in blocks for buffer in buffers.outline(block).temporaries)
    has_rows = any(memory and memory.row_lanes for memory in map(buffers.memory.get, temporaries))
    if not has_rows and (scope.on_gpu or instructions(op) < _MIN_NARROWED_INSTRUCTIONS):
        return op.lanes
    # A temporary within the loop has one layout for all the pieces.
    if any(isinstance(inner, sched.AllocOp) and not is_register(inner) for inner in loops.statements(op)):
        return op.lanes
    return max(1 << (most - 1).bit_length(), 2)


def _lower_touch(op: sched.TouchOp, buffers: Buffers, scope: Scope) -> None:
    """One prefetch for each cache line that the lanes cover."""
    offset, memory = buffers.offset(op, op.buffer, scope), buffers.memory[op.buffer]
    stride = offset.stride(LANE)
    step = (
        CACHE_LINE_BYTES if stride is None else abs(stride.const or 0) * loop.buffer_of(op.buffer).dtype.bytes
    )
    for lane in range(0, scope.lanes, max(CACHE_LINE_BYTES // step, 1)) if step else [0]:
        scope.add(loop.PrefetchOp(memory.buffer, offset.substitute({LANE: lane})), op)
