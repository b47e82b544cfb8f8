"""Primitives that mark how a loop runs."""

from __future__ import annotations

from cinn_xdsl.analysis import loops
from cinn_xdsl.base.errors import ScheduleError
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


def _require_at_most(action: str, loop: sched.ForOp, most: int) -> None:
    if not loops.ranges_at(loop).holds(most - loop.extent):
        raise ScheduleError(
            f"cannot {action}: its extent {loop.extent} may be more than {most}", hint="split it first"
        )
