"""Which loads need no variable, so that an update reads as `sum[lane] = sum[lane] + x[lane]`."""

from __future__ import annotations

from xdsl.ir import Operation

from cinn_xdsl.dialects import loop


def may_read_late(load: loop.LoadOp) -> bool:
    """Whether memory is still the same wherever C evaluates an expression that holds the load.

    An op that moves a value to other lanes first puts it in a variable, so only its own lane reads it late.
    """
    waiting: set[Operation] = {use.operation for use in load.result.uses}
    op: Operation | None = load
    while waiting and op and (op := op.next_op):
        is_user = op in waiting
        waiting.discard(op)
        if op.regions or isinstance(op, loop.UpdateSemaphoreOp):
            return False
        if is_user:
            waiting.update(use.operation for result in op.results for use in result.uses)
        if isinstance(op, loop.StoreOp) and op.buffer is load.buffer:
            # Each lane is stored before the next is read.
            is_apart = loop.lanes_of(load.result) == 1 or load.offset.stride(loop.LANE) == 1
            return not waiting and op.offset == load.offset and is_apart
    return not waiting
