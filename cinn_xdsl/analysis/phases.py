"""The three phases of a kernel that reduces across its blocks."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

from xdsl.ir import Operation, SSAValue

from cinn_xdsl.base.errors import CinnValueError
from cinn_xdsl.dialects import loop
from cinn_xdsl.dialects.attributes import expressions_of
from cinn_xdsl.dialects.locations import place_of


class Phase(IntEnum):
    UPSTREAM = 0
    """Runs in every block."""
    GRID_REDUCE = 1
    DOWNSTREAM = 2
    """Reads what a grid reduce, or another downstream statement, wrote."""


@dataclass(frozen=True, eq=False)
class Statement:
    """An op directly in a kernel. It reads and writes buffers, values, and the symbols of `loop.let`."""

    op: Operation
    phase: Phase
    reads: frozenset[SSAValue | str]
    writes: frozenset[SSAValue | str]


def has_open_grid_reduce(kernel: loop.KernelOp) -> bool:
    """Whether the kernel reduces across blocks, and has no semaphore for that yet."""
    kinds = {type(op) for op in kernel.walk()}
    return loop.GridReduceOp in kinds and loop.UpdateSemaphoreOp not in kinds


def classify(kernel: loop.KernelOp) -> list[Statement]:
    """The statements in their present order, each with its phase from one forward scan."""
    statements: list[Statement] = []
    late: set[SSAValue | str] = set()
    for op in kernel.body.block.ops:
        reads: set[SSAValue | str] = set()
        writes: set[SSAValue | str] = {op.variable.data} if isinstance(op, loop.LetOp) else {*op.results}
        reduces = False
        for inner in op.walk():
            reduces |= isinstance(inner, loop.GridReduceOp)
            reads.update(*(value.symbols for value in expressions_of(inner)))
            if isinstance(inner, loop.StoreOp):
                reads.add(inner.value)
                writes.add(inner.buffer)
            else:
                reads.update(inner.operands)
        phase = Phase.GRID_REDUCE if reduces else Phase.DOWNSTREAM if reads & late else Phase.UPSTREAM
        if phase is not Phase.UPSTREAM:
            late |= writes
        statements.append(Statement(op, phase, frozenset(reads), frozenset(writes)))
    return statements


def why_not_grouped(statements: Sequence[Statement]) -> CinnValueError | None:
    """No statement may overtake one that it depends on, and no grid reduce may need another."""
    readers: dict[SSAValue | str, Statement] = {}
    writers: dict[SSAValue | str, Statement] = {}
    for statement in statements:
        for fold in statement.op.walk():
            for partials in fold.partials if isinstance(fold, loop.GridReduceOp) else ():
                if partials in writers and writers[partials].phase is not Phase.UPSTREAM:
                    return _conflict(
                        "a grid reduce cannot depend on another", statement.op, writers[partials].op, partials
                    )
        for used, earlier in ((statement.reads | statement.writes, writers), (statement.writes, readers)):
            for key in used & earlier.keys():
                if earlier[key].phase > statement.phase:
                    return _conflict(
                        "grouping the grid reduces would break a dependence",
                        statement.op,
                        earlier[key].op,
                        key,
                    )
        for used, latest in ((statement.reads, readers), (statement.writes, writers)):
            latest.update(
                {key: statement for key in used if key not in latest or latest[key].phase <= statement.phase}
            )
    return None


def _conflict(problem: str, later: Operation, earlier: Operation, through: SSAValue | str) -> CinnValueError:
    name = through if isinstance(through, str) else f"%{through.name_hint or '<unnamed>'}"
    where = f" at {place}" if (place := place_of(earlier)) else ""
    return CinnValueError(
        f"{problem}: this {later.name} must follow the {earlier.name}{where}, since both use {name}",
        place=place_of(later),
        hint="put the later one in a second kernel",
    )
