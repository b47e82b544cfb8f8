"""The primitive that makes a ragged tile whole."""

from __future__ import annotations

from xdsl.ir import SSAValue

from cinn_xdsl.analysis import loops
from cinn_xdsl.base.errors import ScheduleError
from cinn_xdsl.base.expr import Expr, choices_of, maximum
from cinn_xdsl.dialects import loop as loop_dialect, scalars, sched
from cinn_xdsl.dialects.attributes import ConditionsAttr
from cinn_xdsl.schedule.editing import Editor, rebound, reshape
from cinn_xdsl.schedule.legality import require_rectangular, require_serial

_ZERO_OF_ZEROS = ("add", "subtract", "multiply")


def pad(editor: Editor, loop: sched.ForOp, size: int) -> None:
    """Give a short loop `size` iterations. The new ones load zeros, and sum them or fill spare elements.

    `for r < min(8, n) { s += x[r] * y[r] }` becomes `for r < 8 { s += x[r] * y[r] }`, with each load
    `where [r < n]`. If the loads are then cached, only the copies have a test.
    """
    action, ranges = f"pad loop `{loop.var}` to {size}", loops.ranges_at(loop)
    require_serial(action, loop)
    if loop.extent == size:
        return
    if not ranges.holds(size - loop.extent) or not ranges.holds(loop.extent - 1):
        raise ScheduleError(
            f"cannot {action}: its extent {loop.extent} may not be from 1 to {size}", hint="split it first"
        )
    require_rectangular(action, loops.loops_in(loop), [loop])
    sums, axes = loops.reductions_over(loop), dict[SSAValue, int]()
    for block in loops.blocks_in(loop):
        if any(isinstance(op, loop_dialect.CheckOp | loop_dialect.LetOp) for op in loops.children(block)):
            raise ScheduleError(f"cannot {action}: block `{block.label}` checks or indexes by loaded data")
        if block in sums:
            _require_sum_of_zeros(action, block)
        elif not loops.lives_within(buffer := block.write.buffers[0], loop):
            axes[buffer] = _spare_axis(action, block, loop)

    inside = [limit - 1 - loop.var for limit in choices_of(loop.extent, "min") if limit != size]
    for block in loops.blocks_in(loop):
        for load in block.loads():
            if block in sums or loop.var in loops.symbols_of([load]):
                load.conditions = ConditionsAttr((*load.conditions.data, *inside))
    for buffer, axis in axes.items():
        _lengthen(buffer, axis, size)
    rebound(loop, loop.origin, Expr.of(size))
    editor.marks_in_doubt |= any(other.kind != "serial" for other in loops.loops_in(editor.kernel))


def _require_sum_of_zeros(action: str, block: sched.BlockOp) -> None:
    zeros, write = set[SSAValue](), block.write
    for op in loops.children(block):
        function = scalars.function_of(op)
        keeps_zero = isinstance(op, loop_dialect.CastOp) or (function and function[0] in _ZERO_OF_ZEROS)
        if isinstance(op, sched.LoadOp) or (keeps_zero and zeros.issuperset(op.operands)):
            zeros.update(op.results)
    assert isinstance(write, sched.ReduceOp)
    if write.reducer.data != "add" or not zeros.issuperset(write.values):
        raise ScheduleError(
            f"cannot {action}: block `{block.label}` reduces over it, and is not a sum of loads and products"
        )


def _spare_axis(action: str, block: sched.BlockOp, loop: sched.ForOp) -> int:
    """The axis of the written temporary along which the new iterations reach elements that nothing uses."""
    write, name = block.write, loops.element_name(block.write.buffers[0])
    if not isinstance(alloc := write.buffers[0].owner, sched.AllocOp):
        raise ScheduleError(
            f"cannot {action}: block `{block.label}` writes the output {name}", hint="use cache_write first"
        )
    axes = [axis for axis, position in enumerate(write.index.data) if loop.var in position.symbols]
    varying = {around.var for around in loops.loops_around(loop, alloc.parent_op())}
    if len(axes) != 1 or write.index.data[axes[0]].symbol != loop.var or loop.extent.symbols & varying:
        raise ScheduleError(f"cannot {action}: {name} has no axis of its own for that loop")
    for user in loops.users_of_state(alloc.result):
        assert isinstance(user, sched.AccessOp)
        position = user.index.data[axes[0]]
        if loops.gathers(user) or not loops.ranges_at(user).holds(loop.extent - 1 - position):
            raise ScheduleError(
                f"cannot {action}: block `{user.block.label}` may use the elements of {name} past its end"
            )
    return axes[0]


def _lengthen(buffer: SSAValue, axis: int, size: int) -> None:
    allocs = [each.owner for each in loops.state_of(buffer) if isinstance(each.owner, sched.AllocOp)]
    reshape(allocs, lambda shape: (*shape[:axis], maximum(shape[axis], size), *shape[axis + 1 :]), tuple)
