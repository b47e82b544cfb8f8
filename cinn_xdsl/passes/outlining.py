"""Moves ops into and out of `hlir.fusion` regions, for the two fusion passes."""

from __future__ import annotations

import heapq
from collections.abc import Sequence

from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from cinn_xdsl.analysis.fusion.partition import Partition
from cinn_xdsl.dialects import hlir
from cinn_xdsl.dialects.moving import detached


def outline(
    partition: Partition, before: Operation, inherited: Sequence[str] = ()
) -> dict[SSAValue, SSAValue]:
    """Insert a copy of each group as a fusion, and map each output to the fusion's result."""
    results: dict[SSAValue, SSAValue] = {}
    for group in partition.ordered():
        body = Block(arg_types=[value.type for value in group.inputs])
        inner: dict[SSAValue, SSAValue] = dict(zip(group.inputs, body.args))
        for value, argument in zip(group.inputs, body.args):
            argument.name_hint = value.name_hint
        body.add_ops([op.clone_without_regions(inner) for op in group.members])
        body.add_op(hlir.YieldOp(*(inner[value] for value in group.outputs)))
        reasons = [
            *inherited,
            *(partition.reasons[value] for value in group.inputs if value in partition.reasons),
        ]
        inputs = [results.get(value, value) for value in group.inputs]
        fusion = hlir.FusionOp(inputs, body, list(dict.fromkeys(reasons)))
        fusion.location = group.members[-1].location
        Rewriter.insert_op(fusion, InsertPoint.before(before))
        results.update(zip(group.outputs, fusion.outputs))
        inherited = ()
    return results


def dissolve(fusion: hlir.FusionOp) -> tuple[list[hlir.TensorOp], list[SSAValue]]:
    """Replace a fusion by its members. Gives them, and the values that were its results."""
    members, block = fusion.members, fusion.body.block
    for argument, value in zip(block.args, fusion.inputs):
        argument.replace_all_uses_with(value)
    results = list(fusion.yielded)
    assert block.last_op is not None
    Rewriter.erase_op(block.last_op)
    Rewriter.replace_op(fusion, detached(members), results)
    return members, results


def replace_by_fusions(
    ops: Sequence[hlir.TensorOp], partition: Partition, inherited: Sequence[str] = ()
) -> None:
    """Put the partition's groups where the last of `ops` stood, and erase `ops`."""
    assert ops[-1].next_op is not None
    for old, new in outline(partition, ops[-1].next_op, inherited).items():
        old.replace_uses_with_if(new, lambda use: use.operation not in partition.position)
    for op in reversed(ops):
        Rewriter.erase_op(op)


def restore_order(block: Block) -> None:
    """Delay each op, such as a custom call that the fusions now follow, until its operands are defined."""
    *ops, end = block.ops
    position = {op: at for at, op in enumerate(ops)}
    waiting = {op: sum(value.owner in position for value in op.operands) for op in ops}
    ready = [position[op] for op in ops if not waiting[op]]
    while ready:
        op = ops[heapq.heappop(ready)]
        block.insert_op_before(block.detach_op(op), end)
        for user in (use.operation for value in op.results for use in value.uses if use.operation is not end):
            waiting[user] -= 1
            if not waiting[user]:
                heapq.heappush(ready, position[user])
