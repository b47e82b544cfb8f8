"""Custom calls divide a function into levels, and only the ops of one level may share a kernel."""

from __future__ import annotations

from xdsl.ir import Block, Operation

from cinn_xdsl.dialects import hlir


def levels_of(block: Block) -> dict[Operation, int]:
    """For each op, how many custom calls run one after another before it. Empty if there are none.

    A call runs as early as it can, and any other op as late, which keeps it with the ops that use it.
    """
    if not any(isinstance(op, hlir.CustomCallOp) for op in block.ops):
        return {}
    levels: dict[Operation, int] = {}
    for op in block.ops:
        owners = (value.owner for value in op.operands if isinstance(value.owner, Operation))
        levels[op] = max(
            (levels[owner] + isinstance(owner, hlir.CustomCallOp) for owner in owners), default=0
        )
    last = max(levels.values()) + 1
    for op in reversed(block.ops):
        if not isinstance(op, hlir.CustomCallOp):
            levels[op] = min(
                (levels[use.operation] for value in op.results for use in value.uses), default=last
            )
    return levels
