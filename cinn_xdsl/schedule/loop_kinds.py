"""Primitives that mark how a loop runs."""

from __future__ import annotations

from cinn_xdsl.analysis import loops
from cinn_xdsl.analysis.dependences import conflict_beside
from cinn_xdsl.base.errors import ScheduleError
from cinn_xdsl.base.gpu import MAX_THREADS
from cinn_xdsl.dialects import sched
from cinn_xdsl.dialects.attributes import CountAttr, WordAttr
from cinn_xdsl.dialects.loop.structure import MAX_UNROLL
from cinn_xdsl.dialects.loop.types import MAX_LANES
from cinn_xdsl.dialects.wording import counted
from cinn_xdsl.schedule.editing import Editor, require_any_order, require_rectangular, require_serial


def parallel(editor: Editor, loop: sched.ForOp) -> None:
    """Make each iteration a task. Parallel loops are the outermost, and one lies directly within the next."""
    action = f"run loop `{loop.var}` in parallel"
    require_serial(action, loop)
    require_any_order(action, loop, reductions_commute=False)
    if found := conflict_beside(loop):
        raise ScheduleError(f"cannot {action}: {found}")
    loop.mark = WordAttr("parallel")


def unroll(editor: Editor, loop: sched.ForOp) -> None:
    """Repeat the body for each iteration. A short last tile stays a loop."""
    action = f"unroll loop `{loop.var}`"
    require_serial(action, loop)
    _require_at_most(action, loop, MAX_UNROLL)
    loop.mark = WordAttr("unrolled")


def vectorize(editor: Editor, loop: sched.ForOp, lanes: int) -> None:
    """Run the iterations at once, one to a lane. Spare lanes are masked, and a reduction folds the lanes."""
    action = f"vectorize loop `{loop.var}` with {counted(lanes, 'lane')}"
    require_serial(action, loop)
    if not 2 <= lanes <= MAX_LANES or (loops.reductions_over(loop) and lanes & (lanes - 1)):
        raise ScheduleError(
            f"cannot {action}: there are 2 to {MAX_LANES} lanes, and a power of two in a reduction"
        )
    _require_at_most(action, loop, lanes)
    require_rectangular(action, loops.loops_in(loop), [loop])
    for other in (*loops.loops_around(loop), *loops.loops_in(loop)):
        if other.kind == "vector":
            raise ScheduleError(f"cannot {action}: loop `{other.var}` in the same nest is a vector already")
    require_any_order(action, loop)
    loop.mark, loop.width = WordAttr("vector"), CountAttr(lanes)


def bind(editor: Editor, loop: sched.ForOp, axis: str, threads: int) -> None:
    """Run the iterations at once, one to each of a GPU block's threads along an axis. Spare threads idle.

    Every thread runs what is outside such loops. A reduction over one is folded across its threads.
    """
    action = f"bind loop `{loop.var}` to {axis} of {counted(threads, 'thread')}"
    require_serial(action, loop)
    if axis not in sched.THREAD_AXES:
        raise ScheduleError(
            f"cannot {action}: the axes are {' and '.join(sorted(sched.THREAD_AXES))}",
            hint="`parallel` makes blocks of a loop",
        )
    if not 1 <= threads <= MAX_THREADS:
        raise ScheduleError(f"cannot {action}: a block has 1 to {MAX_THREADS} threads")
    _require_at_most(action, loop, threads)
    for other in (*loops.loops_around(loop), *loops.loops_in(loop)):
        if other.kind == axis:
            raise ScheduleError(
                f"cannot {action}: loop `{other.var}` in the same nest is bound to it already"
            )
    require_any_order(action, loop)
    loop.mark, loop.width = WordAttr(axis), CountAttr(threads)


def _require_at_most(action: str, loop: sched.ForOp, most: int) -> None:
    if not loops.ranges_at(loop).holds(most - loop.extent):
        raise ScheduleError(
            f"cannot {action}: its extent {loop.extent} may be more than {most}", hint="split it first"
        )
