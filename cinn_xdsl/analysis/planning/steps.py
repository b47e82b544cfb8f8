"""The steps of a host function: the buffers that each reads and writes, and the plan that the IR gives."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import NamedTuple

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from cinn_xdsl.analysis.overwriting import failing_ops, homes_of
from cinn_xdsl.analysis.planning.hazards import Accesses, Span, fewest_edges
from cinn_xdsl.analysis.planning.lifetimes import Exchanges
from cinn_xdsl.base.errors import CinnValueError
from cinn_xdsl.dialects import loop
from cinn_xdsl.dialects.locations import place_of

REPLAN = "without their `step` attributes, the steps run one after another"

# A user's functions may have state of their own, so their calls keep their order.
_NATIVE_STATE = Span("native state")


class Uses(NamedTuple):
    op: Operation
    reads: Sequence[SSAValue]
    writes: Sequence[SSAValue]
    """It may read these too."""

    @property
    def buffers(self) -> Sequence[SSAValue]:
        return (*self.reads, *self.writes)


def steps_of(host: FuncOp) -> list[Operation]:
    kinds = loop.LaunchOp, loop.BucketsOp, loop.NativeCallOp, loop.ForOp, loop.WhileOp
    return [op for op in host.body.block.ops if isinstance(op, kinds)]


def uses_of(host: FuncOp) -> list[Uses]:
    """Of each step. Any of its buckets may be the one that runs, and any iteration of a loop.

    A buffer that has been swapped stands for all those whose memory it may have. One that can fail counts as
    reading the inputs that are written, since those wait for it.
    """
    siblings = host.parent.ops if host.parent else ()
    kernels = {op.label: op for op in siblings if isinstance(op, loop.KernelOp)}

    @cache
    def written(kernel: str) -> list[bool]:
        return [any(_writes(use.operation) for use in argument.uses) for argument in kernels[kernel].args]

    def accesses(op: Operation) -> Iterable[tuple[SSAValue, bool]]:
        if isinstance(op, loop.LaunchOp):
            return zip(op.buffers, written(op.callee))
        if isinstance(op, loop.NativeCallOp):
            return ((buffer, buffer in op.outputs) for buffer in op.operands)
        return ((buffer, isinstance(op, loop.SwapOp)) for buffer in op.operands)

    found, exchanges = [], Exchanges()
    homes = homes_of(host.body.block).values()
    failing = set(failing_ops(host.body.block, kernels) if homes else ())
    for step in steps_of(host):
        exchanges.note(step)
        is_written = dict.fromkeys(homes if step in failing else (), False)
        for named, writes in (access for op in step.walk() for access in accesses(op)):
            for buffer in exchanges.partners(named):
                is_written[buffer] = writes or is_written.get(buffer, False)
        reads = [buffer for buffer, writes in is_written.items() if not writes]
        found.append(Uses(step, reads, [buffer for buffer, writes in is_written.items() if writes]))
    return found


def _writes(op: Operation) -> bool:
    return isinstance(op, loop.StoreOp | loop.UpdateSemaphoreOp)


def edges_of(
    steps: Iterable[Uses], in_arena: Callable[[SSAValue], Span | None] = lambda _: None
) -> list[tuple[int, ...]]:
    """The positions that each step must wait for, where buffers share the memory that `in_arena` says."""

    def spans(buffers: Sequence[SSAValue]) -> list[Span]:
        # Nothing writes a constant.
        changing = [buffer for buffer in buffers if not isinstance(buffer.owner, loop.ConstantOp)]
        return [*map(Span, changing), *filter(None, map(in_arena, changing))]

    return fewest_edges(
        Accesses(spans(reads), spans(writes) + [_NATIVE_STATE] * _calls_native(op))
        for op, reads, writes in steps
    )


def _calls_native(step: Operation) -> bool:
    return any(isinstance(op, loop.NativeCallOp) for op in step.walk())


def is_planned(steps: Sequence[Operation]) -> bool:
    return all(loop.STEP in op.attributes for op in steps)


def plan_of(steps: Sequence[Operation]) -> list[loop.Step]:
    """With positions for numbers, and waves that count from 0. Unless all have a place, they run in turn."""
    if not is_planned(steps):
        return [loop.Step(at, at, (at - 1,) if at else ()) for at in range(len(steps))]
    plan: list[loop.Step] = []
    positions: dict[int, int] = {}
    waves: dict[int, int] = {}
    for op in steps:
        if not isinstance(given := op.attributes[loop.STEP], loop.StepAttr):
            raise _error(op, f"`step` must be a #loop.step, not {given}")
        number, wave, after = given.data
        if number in positions:
            raise _error(op, f"there is already a step {number}")
        if waves.setdefault(wave, len(waves)) != len(waves) - 1:
            raise _error(op, f"wave {wave} has ended, so step {number} cannot be in it")
        for earlier in after:
            if earlier not in positions or plan[positions[earlier]].wave == waves[wave]:
                raise _error(op, f"step {number} waits for step {earlier}, which is not in an earlier wave")
        positions[number] = len(plan)
        plan.append(loop.Step(len(plan), waves[wave], tuple(positions[earlier] for earlier in after)))
    return plan


def set_plan(steps: Sequence[Operation], waves: Iterable[int], edges: Iterable[tuple[int, ...]]) -> None:
    for number, (op, wave, after) in enumerate(zip(steps, waves, edges, strict=True)):
        op.attributes[loop.STEP] = loop.StepAttr(loop.Step(number, wave, after))


def _error(op: Operation, message: str) -> CinnValueError:
    return CinnValueError(message, place=place_of(op), hint=REPLAN)
