"""Finds the launches that can run at once, and brings them together."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from cinn_xdsl.analysis.planning.steps import Uses, edges_of, set_plan, uses_of
from cinn_xdsl.analysis.planning.waves import choose_waves
from cinn_xdsl.dialects import hlir, loop
from cinn_xdsl.dialects.module import options_of
from cinn_xdsl.dialects.moving import detached


@dataclass(frozen=True)
class LoopOverlapLaunches(ModulePass):
    """Sort the host function's steps into waves of independent ones, and say which steps each waits for.

    Lifetimes change, so `loop-plan-buffers` must follow. At `opt_level` 0, the steps run in turn.
    """

    name = "loop-overlap-launches"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in op.ops if options_of(op).opt_level else ():
            if isinstance(function, FuncOp) and function.body.blocks and len(uses := uses_of(function)) > 1:
                _overlap(function, uses)


def _overlap(host: FuncOp, uses: list[Uses]) -> None:
    waves = {step.op: wave for step, wave in zip(uses, choose_waves(uses))}
    uses.sort(key=lambda step: waves[step.op])
    *ops, end = host.body.block.ops
    # Whatever no step uses keeps its order, at the end.
    host.body.block.add_ops(detached([*dict.fromkeys([*_in_order(ops, uses, waves), *ops]), end]))
    for op in host.walk():
        if isinstance(op, loop.AllocOp):
            op.offset = None
    steps = [step.op for step in uses]
    set_plan(steps, (waves[op] for op in steps), edges_of(uses))


def _in_order(
    ops: Sequence[Operation], uses: Sequence[Uses], waves: Mapping[Operation, int]
) -> Iterator[Operation]:
    """Each buffer first comes just before the wave that first needs it."""
    yield from (op for op in ops if isinstance(op, hlir.RequireOp))
    positions = {op: at for at, op in enumerate(ops)}
    for _, group in groupby(uses, lambda step: waves[step.op]):
        wave = list(group)
        owners = (buffer.owner for step in wave for buffer in step.buffers)
        yield from sorted(
            (op for op in owners if isinstance(op, Operation) and op in positions), key=positions.__getitem__
        )
        yield from (step.op for step in wave)
