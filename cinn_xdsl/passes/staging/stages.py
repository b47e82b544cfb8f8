"""Finds the stages of a kernel, and who reads and writes each buffer."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TypeAlias

from xdsl.ir import Operation, SSAValue

from cinn_xdsl.analysis import loops
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.dialects import loop as loop_dialect, sched
from cinn_xdsl.dialects.attributes import ConditionsAttr

Stage: TypeAlias = list[Operation]
"""Consecutive statements at the top of a kernel, without the allocations between them."""

# As for a fusion: scheduling a larger kernel takes long, and its values no longer fit in registers.
MAX_OPS = 400


def stages_of(kernel: sched.KernelOp) -> list[Stage]:
    """The shortest runs of statements such that what one writes is final, and only later ones read it."""
    statements = [op for op in loops.children(kernel) if not isinstance(op, sched.AllocOp)]
    first: dict[SSAValue, int] = {}
    reach = list(range(len(statements)))
    for position, statement in enumerate(statements):
        for access in loops.accesses_in(statement):
            for buffer in access.buffers:
                start = first.setdefault(buffer, position)
                if not isinstance(access, sched.LoadOp) or is_accumulator(buffer):
                    reach[start] = position
    stages: list[Stage] = []
    end = -1
    for position, statement in enumerate(statements):
        if position > end:
            stages.append([])
        stages[-1].append(statement)
        end = max(end, reach[position])
    return stages


def is_accumulator(buffer: SSAValue) -> bool:
    return isinstance(buffer.owner, sched.AllocOp) and buffer.owner.init is not None


def readers(buffer: SSAValue) -> list[sched.LoadOp]:
    return [use.operation for use in buffer.uses if isinstance(use.operation, sched.LoadOp)]


def other_users(buffer: SSAValue) -> list[Operation]:
    """Those that write it, or prefetch it."""
    return [use.operation for use in buffer.uses if not isinstance(use.operation, sched.LoadOp)]


def accesses_of(statements: Iterable[Operation]) -> list[sched.AccessOp]:
    return [access for statement in statements for access in loops.accesses_in(statement)]


def written_by(statements: Iterable[Operation]) -> list[SSAValue]:
    writes = (block.write for statement in statements for block in loops.blocks_in(statement))
    return list(dict.fromkeys(buffer for write in writes for buffer in write.buffers))


def own_axes(loop: sched.ForOp) -> dict[SSAValue, set[int]]:
    """For each buffer, the axes on which every access is at the loop's position."""
    axes: dict[SSAValue, set[int]] = {}
    for access in loops.accesses_in(loop):
        own = {axis for axis, position in enumerate(access.index.data) if position.symbol == loop.var}
        for buffer in access.buffers:
            axes[buffer] = axes.get(buffer, own) & own
    return axes


def size_of(statements: Iterable[Operation]) -> int:
    return sum(len(loops.children(block)) for op in statements for block in loops.blocks_in(op))


def statement_in(parent: Operation, op: Operation) -> Operation | None:
    """The statement directly in `parent` that is or holds `op`."""
    while (around := op.parent_op()) is not parent:
        if around is None:
            return None
        op = around
    return op


def comes_before(first: Operation, second: Operation) -> bool:
    """Of two statements in one body."""
    op = first.next_op
    while op is not None and op is not second:
        op = op.next_op
    return op is not None


def guard(ops: Iterable[Operation], conditions: Sequence[Expr]) -> None:
    """Make the loads and checks among `ops` do nothing unless the conditions hold."""
    for op in ops if conditions else ():
        if isinstance(op, sched.LoadOp | loop_dialect.CheckOp):
            op.conditions = ConditionsAttr(tuple(dict.fromkeys((*op.conditions.data, *conditions))))
