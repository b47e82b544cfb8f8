"""Changes what a loop of hlir carries and reads, for the passes on loops."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import Block, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from cinn_xdsl.dialects import hlir
from cinn_xdsl.dialects.moving import detached


def read_within(op: hlir.LoopOp, value: SSAValue) -> SSAValue:
    """The argument of the body for a value from outside, which becomes an invariant if it is not one yet."""
    block = op.body.block
    if value in op.invariants:
        return block.args[len(op.carried) + op.invariants.index(value)]
    op.operands = [*op.operands, value]
    argument = block.insert_arg(value.type, len(block.args))
    argument.name_hint = value.name_hint
    return argument


def drop_unused_invariants(op: hlir.LoopOp) -> None:
    """And those that repeat an earlier one."""
    block, count = op.body.block, len(op.carried)
    kept: dict[SSAValue, SSAValue] = {}
    for value, argument in list(zip(op.invariants, block.args[count:])):
        if argument.uses and (first := kept.setdefault(value, argument)) is not argument:
            argument.replace_all_uses_with(first)
        if not argument.uses:
            block.erase_arg(argument)
    op.operands = [*op.carried, *kept]


def recarried(
    op: hlir.LoopOp,
    firsts: Sequence[SSAValue],
    arguments: Sequence[SSAValue | None],
    nexts: Sequence[SSAValue],
) -> hlir.LoopOp:
    """A loop, just before `op`, that takes over its body and carries other values.

    Each has its first value, the old argument that stands for it if one does, and its next value. No other
    carried argument may still be in use. The caller replaces the results of `op`, and erases it.
    """
    old = op.body.block
    body = Block(arg_types=[value.type for value in (*firsts, *op.invariants)])
    assert old.last_op is not None
    old.last_op.operands = list(nexts)
    for before, after in zip([*arguments, *old.args[len(op.carried) :]], body.args):
        if before is not None:
            after.name_hint = before.name_hint
            before.replace_all_uses_with(after)
    body.add_ops(detached(old.ops))
    new: hlir.LoopOp
    if isinstance(op, hlir.ForOp):
        new = hlir.ForOp(op.variable.data, op.count.data, firsts, op.invariants, body)
    else:
        new = hlir.WhileOp(firsts, op.invariants, body)
    new.location = op.location
    Rewriter.insert_op(new, InsertPoint.before(op))
    return new
