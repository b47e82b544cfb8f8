"""Computes an elementwise stage where it is read, if that costs less than storing it."""

from __future__ import annotations

import math

from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter

from cinn_xdsl.analysis import loops
from cinn_xdsl.analysis.estimates import estimate
from cinn_xdsl.dialects import loop as loop_dialect, scalars, sched
from cinn_xdsl.dialects.attributes import substitute_in
from cinn_xdsl.dialects.locations import inherit_location
from cinn_xdsl.passes.staging import stages
from cinn_xdsl.schedule.tactics.estimates import instructions

# Storing an element and loading it in another kernel takes about as long as this many instructions.
_ROUND_TRIP = 24
# Nested divisions can double an index at each stage.
_MAX_INDEX_TEXT = 200


def inline_cheap_stages(kernel: sched.KernelOp) -> None:
    for stage in stages.stages_of(kernel):
        if (block := _elementwise_block(stage)) is not None and _pays(block):
            _inline(block, stage[0])


def _elementwise_block(stage: stages.Stage) -> sched.BlockOp | None:
    """The block, if all that the stage does is to store each element of a temporary."""
    if len(stage) != 1 or len(blocks := loops.blocks_in(stage[0])) != 1:
        return None
    write, nest = blocks[0].write, loops.loops_around(blocks[0])
    if not isinstance(write, sched.StoreOp) or not isinstance(write.buffer.owner, sched.AllocOp):
        return None
    shape = loop_dialect.buffer_of(write.buffer).shape
    is_whole = len(nest) == len(shape) and all(
        position.symbol == loop.var and loops.ranges_at(write).holds(loop.extent - extent)
        for position, loop, extent in zip(write.index.data, nest, shape)
    )
    # A check must see every element, even one that nothing reads.
    is_pure = not any(isinstance(op, loop_dialect.CheckOp | loop_dialect.LetOp) for op in blocks[0].walk())
    reads_its_own = any(load.buffer is write.buffer for load in blocks[0].loads())
    is_alone = (
        stages.other_users(write.buffer) == [write] and loops.scope_of(write.buffer) is stage[0].parent_op()
    )
    return blocks[0] if is_whole and is_pure and is_alone and not reads_its_own else None


def _pays(block: sched.BlockOp) -> bool:
    loads = stages.readers(block.write.buffers[0])
    repeats = sum(map(_runs, loads)) / _runs(block)
    cost, size = instructions(block), stages.size_of([block])
    if size * len(loads) > stages.MAX_OPS // 2:
        return False
    if any(len(str(position)) > _MAX_INDEX_TEXT for load in block.loads() for position in load.index.data):
        return False
    # Readers that take each element where it is made can share its loops instead, and compute it once.
    is_in_step = all(position.symbol for load in loads for position in load.index.data)
    return repeats <= 1 or (not is_in_step and (repeats - 1) * cost <= _ROUND_TRIP)


def _runs(op: Operation) -> int:
    return math.prod(max(estimate(loop.extent), 1) for loop in loops.loops_around(op))


def _inline(block: sched.BlockOp, nest: Operation) -> None:
    write = block.write
    assert isinstance(write, sched.StoreOp) and isinstance(write.buffer.owner, Operation)
    dtype = loop_dialect.buffer_of(write.buffer).dtype
    for reader in stages.readers(write.buffer):
        values: dict[SSAValue, SSAValue] = {}
        ops = [op.clone(values) for op in loops.children(block)[:-1]]
        for op in ops:
            substitute_in(op, dict(zip(map(str, write.index.data), reader.index.data)))
        result = values[write.value]
        if conditions := reader.conditions.data:
            stages.guard(ops, conditions)
            holds, zero = loop_dialect.HoldsOp(conditions), scalars.constant(0, dtype)
            ops += holds, zero, scalars.apply("where", dtype, [holds.result, result, zero.result])
            result = ops[-1].results[0]
        inherit_location(ops, reader)
        Rewriter.replace_op(reader, ops, [result])
    Rewriter.erase_op(nest)
    Rewriter.erase_op(write.buffer.owner)
