"""Checks that the steps which a host function lets overlap touch no memory that one of them writes."""

from __future__ import annotations

from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from cinn_xdsl.analysis.launches import arenas, buckets_of
from cinn_xdsl.analysis.planning.hazards import Span, missing_edges
from cinn_xdsl.analysis.planning.steps import REPLAN, edges_of, is_planned, plan_of, steps_of, uses_of
from cinn_xdsl.analysis.verification.samples import Samples
from cinn_xdsl.analysis.verification.wording import error
from cinn_xdsl.dialects import loop


def check_plan(host: FuncOp, calls: Samples, on_gpu: bool) -> None:
    if not (steps := steps_of(host)) or not is_planned(steps):
        return
    plan, uses = plan_of(steps), uses_of(host)
    for before, op, step in zip(steps, steps[1:], plan[1:]):
        if step.wave == plan[step.number - 1].wave:
            if not (buckets_of(before) and buckets_of(op)):
                raise error(op, "only launches and buckets can share a wave", REPLAN)
            if op.prev_op is not before:
                raise error(op, "the steps of a wave have nothing between them", "move that before the wave")
    for spans in _layouts(host, calls, on_gpu):
        for later, earlier in missing_edges(edges_of(uses, spans.get), (step.after for step in plan)):
            one, other = (_number(steps[at].attributes[loop.STEP]) for at in (later, earlier))
            raise error(
                steps[later],
                f"step {one} does not wait for step {other}, though one writes memory that the other uses",
                REPLAN,
            )


def _number(step: object) -> int:
    assert isinstance(step, loop.StepAttr)
    return step.data.number


def _layouts(host: FuncOp, calls: Samples, on_gpu: bool) -> list[dict[SSAValue, Span]]:
    """Where the planned buffers lie in each of the sample calls."""
    layouts: list[dict[SSAValue, Span]] = [{} for _ in range(len(calls))]
    for scopes in arenas(on_gpu):
        for op in host.walk():
            if isinstance(op, loop.AllocOp) and op.offset is not None and op.scope.data in scopes:
                starts, sizes = map(calls.evaluate, (op.offset.data, loop.buffer_of(op.result).bytes))
                for layout, start, size in zip(layouts, starts.tolist(), sizes.tolist()):
                    layout[op.result] = Span(scopes, start, start + size)
    return layouts if any(layouts) else [{}]
