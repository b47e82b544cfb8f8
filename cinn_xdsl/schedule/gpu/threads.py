"""Shares a block's loops among its threads, and each thread's elements among the lanes of a vector."""

from __future__ import annotations

from cinn_xdsl.analysis import loops
from cinn_xdsl.analysis.dependences import conflict
from cinn_xdsl.dialects import sched
from cinn_xdsl.schedule.gpu.layout import Layout
from cinn_xdsl.schedule.script import KernelSchedule
from cinn_xdsl.schedule.tactics.accuracy import bound_additions, folds_chunks
from cinn_xdsl.schedule.tactics.nests import can_sink

# Merging a variance divides, so a thread first takes this many rows in two passes over its registers.
_SAMPLES_PER_THREAD = 4


def vectorize(schedule: KernelSchedule, layout: Layout) -> None:
    for leaf in loops.loops_in(schedule.kernel):
        if (
            layout.lanes > 1
            and not loops.inner_loops(leaf)
            and not _is_scattered(leaf, layout)
            and can_sink(leaf)
        ):
            leaf = schedule.tile_of(leaf, layout.lanes)
            schedule.vectorize(leaf, layout.lanes)


def _is_scattered(leaf: sched.ForOp, layout: Layout) -> bool:
    """Whether lanes would only take registers, since nothing that the loop touches lies side by side."""
    strides = [layout.stride(access, leaf) for access in loops.accesses_in(leaf)]
    return any(strides) and all(stride is not None and abs(stride) != 1 for stride in strides)


def group_samples(schedule: KernelSchedule, layout: Layout) -> None:
    for number, row in enumerate(layout.rows):
        of_columns = any(loops.reduce_loops(block)[-1] is row for block in _variances(row))
        if of_columns and layout.trips(row) >= layout.height * _SAMPLES_PER_THREAD:
            layout.rows[number] = schedule.split(row, _SAMPLES_PER_THREAD)[0]


def is_leaf(loop: sched.ForOp) -> bool:
    """Whether it is innermost but for a vector, or for the fold of a split reduction's chunks."""
    return not folds_chunks_in(loop) and all(
        inner.kind == "vector" or folds_chunks_in(inner) for inner in loops.loops_in(loop)
    )


def folds_chunks_in(loop: sched.ForOp) -> bool:
    return any(map(folds_chunks, loops.reductions_over(loop)))


def spread_along_rows(schedule: KernelSchedule, layout: Layout) -> None:
    leaves = [loop for loop in loops.loops_in(schedule.kernel) if loop.kind == "serial" and is_leaf(loop)]
    for leaf in leaves:
        if layout.width > 1 and leaf not in layout.rows and not conflict(leaf, True):
            _spread(schedule, leaf, sched.THREAD_X, layout.width)


def spread_down_rows(schedule: KernelSchedule, layout: Layout) -> None:
    for row in layout.rows:
        if layout.height > 1 and row.kind == "serial" and not conflict(row, True):
            _spread(schedule, row, sched.THREAD_Y, layout.height)


def _spread(schedule: KernelSchedule, loop: sched.ForOp, axis: str, threads: int) -> None:
    """Neighbouring threads take neighbouring iterations."""
    loop = schedule.tile_of(loop, threads)
    schedule.bind(loop, axis, threads)
    if samples := [block for block in _variances(loop) if _has_own_samples(block, loop)]:
        schedule.cascade(loop)
        for block in samples:
            schedule.two_pass(block)


def _variances(loop: sched.ForOp) -> list[sched.BlockOp]:
    """The variances over a loop that would merge one sample at a time."""
    blocks = loops.reductions_over(loop)
    return [
        block for block in blocks if isinstance(block.write, sched.ReduceOp) and block.write.takes_samples
    ]


def _has_own_samples(block: sched.BlockOp, loop: sched.ForOp) -> bool:
    """Whether one iteration of `loop` gives the variance a few samples, in a loop of their own."""
    inner = [each for each in loops.loops_around(block, loop) if each in loops.reduce_loops(block)]
    return len(inner) == 1 and (
        inner[0].kind == "vector" or loops.most_iterations(inner[0]) == _SAMPLES_PER_THREAD
    )


def cascade_sums(schedule: KernelSchedule, layout: Layout) -> None:
    """Once a reduction is split across the grid, two levels of accumulators hold all that a thread gets."""
    cascades = 1 if any(map(folds_chunks, loops.blocks_in(schedule.kernel))) else 2
    bound_additions(schedule, layout, layout.gpu.max_additions, cascades, lambda loop: loop.lanes)


def accumulate_in_threads(schedule: KernelSchedule, layout: Layout) -> None:
    """Let each thread reduce all of its iterations before the threads fold theirs."""
    bound = [loop for loop in loops.loops_in(schedule.kernel) if loop.is_bound]
    for loop in bound:
        inner = (each for block in loops.reductions_over(loop) for each in loops.reduce_loops(block))
        if any(each.is_bound and each is not loop and loop.is_ancestor(each) for each in inner):
            schedule.cascade(loop)
    for loop in bound:
        repeats = (each for block in loops.reductions_over(loop) for each in loops.reduce_loops(block))
        if any(each.kind == "serial" for each in repeats):
            schedule.rfactor(loop)
