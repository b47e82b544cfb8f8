"""Takes a loop of hlir from tensors to buffers, for `convert-sched-to-loop`.

Each carried value has a buffer of its own, which starts as the first value's if nothing needs that any more.
The body writes the next values to other buffers, and ends by swapping their addresses with the carried ones.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from cinn_xdsl.analysis.host_loops import outermost
from cinn_xdsl.base.expr import ZERO
from cinn_xdsl.dialects import hlir, loop
from cinn_xdsl.dialects.loop.carrying import mark_loop_of_calls
from cinn_xdsl.dialects.moving import detached
from cinn_xdsl.passes.lowering.copies import Copies
from cinn_xdsl.passes.lowering.placing import ends_at


def lower_loop(
    op: hlir.LoopOp,
    buffers: dict[SSAValue, SSAValue],
    copies: Copies,
    lower: Callable[[Operation], list[Operation]],
) -> list[Operation]:
    """`buffers` has the buffer of each tensor so far, and gains those of the body and the results."""

    def distinct(values: Sequence[SSAValue], user: Operation, ops: list[Operation]) -> list[SSAValue]:
        """A buffer for each, that nothing else needs. The copies that this takes go to `ops`."""
        found = [buffers[value] for value in values]
        for position, value in enumerate(values):
            if value in user.operands[position + 1 :] or not ends_at(value, user, found[position]):
                alloc, launch = copies.into_new("scratch", found[position])
                ops += alloc, launch
                found[position] = alloc.result
        return found

    before: list[Operation] = []
    carried = distinct(op.carried, op, before)
    buffers.update(zip(op.body.block.args, [*carried, *(buffers[value] for value in op.invariants)]))
    *inner, end = op.body.block.ops
    body = [lowered for each in (*inner, end) for lowered in lower(each)]
    body += _swaps(carried, distinct(op.yielded, end, body))
    buffers.update(zip(op.results, carried))
    repeat: loop.ForOp | loop.WhileOp
    if isinstance(op, hlir.ForOp):
        mark_loop_of_calls(repeat := loop.ForOp(op.variable.data, ZERO, op.count.data))
    else:
        repeat = loop.WhileOp(carried[0])
    repeat.body.block.add_ops(body)
    return [*before, repeat]


def _swaps(carried: Sequence[SSAValue], sources: Sequence[SSAValue]) -> list[Operation]:
    """They leave in each carried buffer what is now in its source."""
    swaps: list[Operation] = []
    waiting = list(sources)
    for buffer in carried:
        source = waiting.pop(0)
        if source is not buffer:
            swaps.append(loop.SwapOp(buffer, source))
            waiting = [source if other is buffer else other for other in waiting]
    return swaps


def move_out_lasting_buffers(host: FuncOp) -> None:
    """A buffer in a loop lasts for one iteration. Constants and those that are swapped must last longer."""
    for op in list(host.walk()):
        is_swapped = any(isinstance(use.operation, loop.SwapOp) for value in op.results for use in value.uses)
        if (is_swapped or isinstance(op, loop.ConstantOp)) and (around := outermost(op)) is not op:
            Rewriter.insert_op(detached([op]), InsertPoint.before(around))
