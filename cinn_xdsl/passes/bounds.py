"""The checks of `opt_level` 0 that need an index for each axis, and what they share with `loop-check-bounds`.

`x[i, j + 1]` at the end of a row is still within the buffer, so a flat offset cannot show that it is wrong.
"""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import BlockArgument, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from cinn_xdsl.analysis import loops
from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.expr import ZERO, Expr
from cinn_xdsl.dialects import loop, scalars, sched
from cinn_xdsl.dialects.kernels import NamedKernel
from cinn_xdsl.dialects.locations import inherit_location
from cinn_xdsl.dialects.module import options_of


def check_axes(module: ModuleOp) -> None:
    """Only reports. What keeps an access within its buffer is the mask from `loop-check-bounds`."""
    if options_of(module).opt_level == 0:
        for kernel in module.ops:
            if isinstance(kernel, sched.KernelOp):
                for block in loops.blocks_in(kernel):
                    _check_block(kernel, block)


def _check_block(kernel: sched.KernelOp, block: sched.BlockOp) -> None:
    ops, ranges = list(loops.children(block)), loops.ranges_at(block)
    # One that only folds temporaries may be a grid reduce, which has no room for a check.
    is_fold = all(isinstance(op, sched.LoadOp | sched.ReduceOp) for op in ops)
    for op in ops:
        if isinstance(op, loop.LetOp):
            Rewriter.insert_op(_check_sign(kernel, op), InsertPoint.before(op))
        if not isinstance(op, sched.LoadOp | sched.StoreOp | sched.ReduceOp):
            continue
        buffer, is_load = op.buffers[0], isinstance(op, sched.LoadOp)
        if is_fold and not isinstance(buffer, BlockArgument):
            continue
        known = op.conditions.data if isinstance(op, sched.LoadOp) else ()
        for axis, (index, extent) in enumerate(zip(op.index.data, loop.buffer_of(buffer).shape)):
            bounds = index, extent - 1 - index
            if doubts := [b for b in bounds if not any(ranges.holds(b - fact) for fact in (ZERO, *known))]:
                message = complaint(kernel, buffer, not is_load, f"axis {axis} of ")
                Rewriter.insert_op(check_of(op, doubts, 1, known, message), InsertPoint.before(op))


def _check_sign(kernel: sched.KernelOp, let: loop.LetOp) -> list[Operation]:
    """Every proof takes a loaded index not to be negative, so no later check would ask."""
    zero = scalars.constant(0, DType.i64)
    valid = scalars.apply("greater_equal", DType.i64, [let.value, zero.result])
    message = f"@{kernel.label} has a negative value for the index {let.variable.data}"
    ops = [zero, valid, loop.CheckOp(valid.results[0], (), "IndexError", message)]
    inherit_location(ops, let)
    return ops


def check_of(
    access: Operation, bounds: Sequence[Expr], lanes: int, conditions: Sequence[Expr], message: str
) -> list[Operation]:
    """The ops that raise `IndexError`, at the place of `access`, if `conditions` hold and `bounds` do not."""
    inside = loop.HoldsOp(bounds, lanes)
    ops: list[Operation] = [inside, loop.CheckOp(inside.result, conditions, "IndexError", message)]
    inherit_location(ops, access)
    return ops


def complaint(kernel: NamedKernel, buffer: SSAValue, writes: bool, part: str = "") -> str:
    unnamed = f"its argument {buffer.index}" if isinstance(buffer, BlockArgument) else "a temporary"
    name, type = f"%{buffer.name_hint}" if buffer.name_hint else unnamed, loop.buffer_of(buffer)
    return f"@{kernel.label} {'writes' if writes else 'reads'} outside {part}{name}, which is {type.brief}"
