"""Ops that never fuse divide a function into levels, and only the ops of one level may share a kernel."""

from __future__ import annotations

from xdsl.ir import Block, Operation

from cinn_xdsl.dialects import hlir


def levels_of(block: Block) -> dict[Operation, int]:
    """For each op, how many of those run one after another before it. Empty if there are none.

    Such an op runs as early as it can, and any other as late, which keeps it with the ops that use it.
    """
    if not any(isinstance(op, hlir.UnfusedOp) for op in block.ops):
        return {}
    levels: dict[Operation, int] = {}
    for op in block.ops:
        owners = (value.owner for value in op.operands if isinstance(value.owner, Operation))
        levels[op] = max((levels[owner] + isinstance(owner, hlir.UnfusedOp) for owner in owners), default=0)
    last = max(levels.values()) + 1
    for op in reversed(block.ops):
        if not isinstance(op, hlir.UnfusedOp):
            levels[op] = min(
                (levels[use.operation] for value in op.results for use in value.uses), default=last
            )
    return levels
