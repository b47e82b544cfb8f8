"""Spreads the phases of a kernel over tasks and vectors, or over blocks and threads."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from cinn_xdsl.analysis import loops
from cinn_xdsl.base.expr import Expr, maximum
from cinn_xdsl.base.gpu import WARP, Gpu
from cinn_xdsl.base.target import Target
from cinn_xdsl.dialects import sched
from cinn_xdsl.passes.ordering.writer import Phase
from cinn_xdsl.schedule.script import KernelSchedule
from cinn_xdsl.schedule.tactics.writing import Bucket, Strategy

# A step is priced as moving one element of this size.
_STEP_BYTES = 4


def write_script(kernel: sched.KernelOp, phases: Sequence[Phase], target: Target | Gpu) -> sched.ScriptOp:
    """Each phase is a tactic. So one that the primitives refuse stays serial, and the log says why."""

    def tactic_for(phase: Phase) -> Callable[[KernelSchedule, None], None]:
        def spread_phase(schedule: KernelSchedule, notes: None) -> None:
            nest = [schedule.editor.loops[variable] for variable in phase.variables]
            if isinstance(target, Gpu):
                _spread_over_threads(schedule, nest, target)
            else:
                _spread_over_tasks(schedule, nest, phase, target)

        return spread_phase

    strategy = Strategy[None]([*map(tactic_for, phases)], essential=lambda schedule, notes: None)
    return strategy.write_scripts(kernel, [Bucket()], lambda bucket: None)[0]


def _spread_over_tasks(schedule: KernelSchedule, nest: list[sched.ForOp], phase: Phase, cpu: Target) -> None:
    """From the innermost loop outwards, a task takes as many iterations as make it worth starting."""
    work, enough = phase.work, cpu.min_bytes_per_task // _STEP_BYTES
    vector, lanes = None, _width(nest[-1], phase.vectors * cpu.vector_bytes // _STEP_BYTES)
    if lanes > 1:
        *nest, vector = *nest[:-1], *_tiled(schedule, nest[-1], Expr.of(lanes))
        work *= lanes
    tasks, within = list[sched.ForOp](), list[sched.ForOp]()
    for each in reversed(nest):
        count = loops.assumptions(each).simplify(maximum(Expr.of(enough) // maximum(work, 1), 1))
        work *= each.extent
        if count == 1 and each.extent != 1:
            tasks.insert(0, each)
        else:
            *outer, inner = _tiled(schedule, each, count)
            tasks, within = [*outer, *tasks], [inner, *within]
    _make_grid(schedule, tasks, within)
    if vector is not None:
        schedule.vectorize(vector, lanes)


def _spread_over_threads(schedule: KernelSchedule, nest: list[sched.ForOp], gpu: Gpu) -> None:
    """The last loop runs along a warp, and the one before it takes the rest of a block's threads."""
    is_long = len(nest) == 1 or (nest[-1].extent.const or 0) >= gpu.threads
    along = _width(nest[-1], gpu.threads if is_long else WARP)
    axes = [(sched.THREAD_X, along), (sched.THREAD_Y, gpu.threads // along)][: 1 if is_long else 2]
    blocks, bound = list[sched.ForOp](), dict[sched.ForOp, tuple[str, int]]()
    for axis, threads in axes:
        threads = _width(each := nest.pop(), threads)
        outer, inner = schedule.split(each, threads)
        blocks, bound = [outer, *blocks], {inner: (axis, threads), **bound}
    _make_grid(schedule, [*nest, *blocks], list(bound))
    for inner, (axis, threads) in bound.items():
        schedule.bind(inner, axis, threads)


def _width(loop: sched.ForOp, most: int) -> int:
    """`most`, or a smaller power of two that covers the loop."""
    bound = loops.constant_bound(loop)
    return most if bound is None else min(most, 1 << (max(bound, 1) - 1).bit_length())


def _tiled(schedule: KernelSchedule, loop: sched.ForOp, size: Expr) -> Sequence[sched.ForOp]:
    """The loops over tiles and within one, or only the loop itself if it fits one."""
    return [loop] if loops.ranges_at(loop).holds(size - loop.extent) else schedule.split(loop, size)


def _make_grid(schedule: KernelSchedule, outer: Sequence[sched.ForOp], inner: Sequence[sched.ForOp]) -> None:
    if outer and inner and inner[0] in loops.loops_around(outer[-1]):
        schedule.reorder(*outer, *inner)
    for each in outer:
        schedule.parallel(each)
