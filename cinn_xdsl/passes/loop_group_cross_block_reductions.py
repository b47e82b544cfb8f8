"""Sorts a kernel's statements into upstream, grid reduce and downstream, so that one fence can serve all."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from cinn_xdsl.analysis.phases import Phase, Statement, classify, has_open_grid_reduce, why_not_grouped
from cinn_xdsl.dialects import loop
from cinn_xdsl.dialects.moving import detached


@dataclass(frozen=True)
class LoopGroupCrossBlockReductions(ModulePass):
    """Sort each kernel's statements, stably, into upstream, grid reduce and downstream."""

    name = "loop-group-cross-block-reductions"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in op.ops:
            if isinstance(kernel, loop.KernelOp) and has_open_grid_reduce(kernel):
                statements = classify(kernel)
                if error := why_not_grouped(statements):
                    raise error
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
