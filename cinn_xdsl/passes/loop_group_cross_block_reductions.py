"""Sorts a kernel's statements into upstream, grid reduce and downstream, so that one fence can serve all."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from cinn_xdsl.analysis.phases import Phase, Statement, classify, has_open_grid_reduce
from cinn_xdsl.base.errors import CinnValueError
from cinn_xdsl.dialects import loop
from cinn_xdsl.dialects.locations import place_of
from cinn_xdsl.dialects.moving import detached


@dataclass(frozen=True)
class LoopGroupCrossBlockReductions(ModulePass):
    """Sort each kernel's statements, stably, into upstream, grid reduce and downstream."""

    name = "loop-group-cross-block-reductions"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in op.ops:
            if isinstance(kernel, loop.KernelOp) and has_open_grid_reduce(kernel):
                statements = classify(kernel)
                _check(statements)
                detached(statement.op for statement in statements)
                kernel.body.block.add_ops(op for phase in Phase for op in _of_phase(phase, statements))


def _of_phase(phase: Phase, statements: Sequence[Statement]) -> Iterator[Operation]:
    """A barrier parts the statements of every phase, so each that needs it gets a copy."""
    barrier = None
    for statement in statements:
        if isinstance(statement.op, loop.BarrierOp):
            barrier = statement.op
        elif statement.phase is phase:
            yield from (barrier.clone(), statement.op) if barrier else (statement.op,)
            barrier = None


def _check(statements: Sequence[Statement]) -> None:
    """No statement may overtake one that it depends on, and no grid reduce may need another."""
    readers: dict[SSAValue | str, Statement] = {}
    writers: dict[SSAValue | str, Statement] = {}
    for statement in statements:
        for fold in statement.op.walk():
            for partials in fold.partials if isinstance(fold, loop.GridReduceOp) else ():
                if partials in writers and writers[partials].phase is not Phase.UPSTREAM:
                    raise _conflict(
                        "a grid reduce cannot depend on another", statement.op, writers[partials].op, partials
                    )
        for used, earlier in ((statement.reads | statement.writes, writers), (statement.writes, readers)):
            for key in used & earlier.keys():
                if earlier[key].phase > statement.phase:
                    raise _conflict(
                        "grouping the grid reduces would break a dependence",
                        statement.op,
                        earlier[key].op,
                        key,
                    )
        for used, latest in ((statement.reads, readers), (statement.writes, writers)):
            latest.update(
                {key: statement for key in used if key not in latest or latest[key].phase <= statement.phase}
            )


def _conflict(problem: str, later: Operation, earlier: Operation, through: SSAValue | str) -> CinnValueError:
    name = through if isinstance(through, str) else f"%{through.name_hint or '<unnamed>'}"
    where = f" at {place}" if (place := place_of(earlier)) else ""
    return CinnValueError(
        f"{problem}: this {later.name} must follow the {earlier.name}{where}, since both use {name}",
        place=place_of(later),
        hint="put the later one in a second kernel",
    )
