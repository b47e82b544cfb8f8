"""Shares a block's loops among its threads, and each thread's elements among the lanes of a vector."""

from __future__ import annotations

from cinn_xdsl.analysis import loops
from cinn_xdsl.analysis.dependences import conflict
from cinn_xdsl.dialects import sched
from cinn_xdsl.schedule.gpu.layout import Layout
from cinn_xdsl.schedule.script import Schedule
from cinn_xdsl.schedule.tactics.accuracy import bound_additions, folds_chunks
from cinn_xdsl.schedule.tactics.nests import can_sink

# Merging a variance divides, so a thread first takes this many rows in two passes over its registers.
SAMPLES_PER_THREAD = 4


def vectorize(schedule: Schedule, layout: Layout) -> None:
    for leaf in loops.loops_in(schedule.kernel):
        if layout.lanes > 1 and not loops.inner_loops(leaf) and can_sink(leaf):
            if not loops.ranges_at(leaf).holds(layout.lanes - leaf.extent):
                leaf = schedule.split(leaf, layout.lanes)[1]
            schedule.vectorize(leaf, layout.lanes)


def is_leaf(loop: sched.ForOp) -> bool:
    """Whether it is innermost but for a vector, or for the fold of a split reduction's chunks."""
    return not folds_chunks_in(loop) and all(
        inner.kind == "vector" or folds_chunks_in(inner) for inner in loops.loops_in(loop)
    )


def folds_chunks_in(loop: sched.ForOp) -> bool:
    return any(map(folds_chunks, loops.reductions_over(loop)))


def spread_along_rows(schedule: Schedule, layout: Layout) -> None:
    leaves = [loop for loop in loops.loops_in(schedule.kernel) if loop.kind == "serial" and is_leaf(loop)]
    for leaf in leaves:
        if layout.width > 1 and leaf not in layout.rows and not conflict(leaf, True):
            _spread(schedule, leaf, sched.THREAD_X, layout.width)


def spread_down_rows(schedule: Schedule, layout: Layout) -> None:
    for row in layout.rows:
        if layout.height > 1 and row.kind == "serial" and not conflict(row, True):
            if takes_samples(row) and layout.trips(row) >= layout.height * SAMPLES_PER_THREAD:
                row = schedule.split(row, SAMPLES_PER_THREAD)[0]
            _spread(schedule, row, sched.THREAD_Y, layout.height)


def _spread(schedule: Schedule, loop: sched.ForOp, axis: str, threads: int) -> None:
    """Neighbouring threads take neighbouring iterations. Each reduces its own, and then they are folded."""
    if not loops.ranges_at(loop).holds(threads - loop.extent):
        loop = schedule.split(loop, threads)[1]
    schedule.bind(loop, axis, threads)
    if samples := [block for block in takes_samples(loop) if _has_own_samples(block, loop)]:
        schedule.cascade(loop)
        for block in samples:
            schedule.two_pass(block)
    repeats = (inner for block in loops.reductions_over(loop) for inner in loops.reduce_loops(block))
    if any(inner.kind == "serial" for inner in repeats):
        schedule.rfactor(loop)


def takes_samples(loop: sched.ForOp) -> list[sched.BlockOp]:
    """The variances over a loop that would merge one sample at a time."""
    blocks = loops.reductions_over(loop)
    return [
        block for block in blocks if isinstance(block.write, sched.ReduceOp) and block.write.takes_samples
    ]


def _has_own_samples(block: sched.BlockOp, loop: sched.ForOp) -> bool:
    """Whether one iteration of `loop` gives the variance a few samples, in a loop of their own."""
    inner = [each for each in loops.loops_around(block, loop) if each in loops.reduce_loops(block)]
    return len(inner) == 1 and (
        inner[0].kind == "vector" or loops.most_iterations(inner[0]) == SAMPLES_PER_THREAD
    )


def cascade_sums(schedule: Schedule, layout: Layout) -> None:
    bound_additions(schedule, layout, layout.gpu.max_additions, lambda loop: loop.lanes)
