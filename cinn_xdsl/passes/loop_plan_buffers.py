"""Lays out a call's scratch buffers in one arena."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from cinn_xdsl.analysis.launches import arenas
from cinn_xdsl.analysis.planning.arena import Lifetime, lay_out
from cinn_xdsl.analysis.planning.hazards import Span
from cinn_xdsl.analysis.planning.lifetimes import lifetimes_of
from cinn_xdsl.analysis.planning.steps import edges_of, is_planned, plan_of, set_plan, uses_of
from cinn_xdsl.base.gpu import Gpu
from cinn_xdsl.dialects.attributes import ExprAttr
from cinn_xdsl.dialects.module import target_of


@dataclass(frozen=True)
class LoopPlanBuffers(ModulePass):
    """Give each scratch buffer an offset in the arena. Buffers that are never live together share memory.

    A buffer is live through whole waves, so reuse breaks up none of them. Each step then waits for the
    earlier ones that used its memory, too.
    """

    name = "loop-plan-buffers"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in op.ops:
            if isinstance(function, FuncOp) and function.body.blocks:
                _plan(function, isinstance(target_of(op), Gpu))


def _plan(host: FuncOp, on_gpu: bool) -> None:
    uses = uses_of(host)
    steps = [step.op for step in uses]
    waves = {op: step.wave for op, step in zip(steps, plan_of(steps))}
    times = lifetimes_of(host, waves)
    spans: dict[SSAValue, Span] = {}
    bytes_of = cache(lambda type: type.bytes)
    for scopes in arenas(on_gpu):
        allocs = [op for op in times if op.scope.data in scopes]
        lifetimes = [
            Lifetime(bytes_of(op.result.type), times[op].start, max(times[op].stop - 1, times[op].start))
            for op in allocs
        ]
        for op, (offset, span) in zip(allocs, lay_out(lifetimes)):
            op.offset, spans[op.result] = ExprAttr(offset), span
    if is_planned(steps):
        set_plan(steps, waves.values(), edges_of(uses, spans.get))
