"""Primitives that mark how a loop runs."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from cinn_xdsl.analysis import loops
from cinn_xdsl.base.errors import ScheduleError
from cinn_xdsl.base.gpu import MAX_THREADS
from cinn_xdsl.dialects import sched
from cinn_xdsl.dialects.attributes import CountAttr, WordAttr
from cinn_xdsl.dialects.locations import place_of
from cinn_xdsl.dialects.loop.structure import MAX_UNROLL
from cinn_xdsl.dialects.loop.types import MAX_LANES
from cinn_xdsl.dialects.wording import counted
from cinn_xdsl.schedule.editing import Editor
from cinn_xdsl.schedule.legality import (
    carried_by,
    folded_over,
    out_of_step,
    require_rectangular,
    require_serial,
)

if TYPE_CHECKING:
    from cinn_xdsl.analysis.polyhedra.conflicts import Conflict

BLOCK_AXES = ("blockIdx.x", "blockIdx.y", "blockIdx.z")
_TO_COPY_TOGETHER = (
    "for threads to share a copy, give it the scope shared, and bind the reader before compute_at"
)


def parallel(editor: Editor, loop: sched.ForOp) -> None:
    """Make each iteration a task of the CPU, or a block of the GPU."""
    _mark(editor, loop, "parallel", 1)


def unroll(editor: Editor, loop: sched.ForOp) -> None:
    """Repeat the body for each of at most 256 iterations. A short last tile stays a loop."""
    _mark(editor, loop, "unrolled", 1)


def vectorize(editor: Editor, loop: sched.ForOp, lanes: int) -> None:
    """Run the iterations at once, one to a lane. Spare lanes are masked, and a reduction folds the lanes."""
    _mark(editor, loop, "vector", lanes)


def bind(editor: Editor, loop: sched.ForOp, axis: str, threads: int | None) -> None:
    """Run the iterations at once, one to each of a GPU block's threads along an axis. Spare threads idle.

    Every thread runs what is outside such loops. A reduction over one is folded across its threads.
    Without a count, there are as many threads as iterations. To bind to `blockIdx` is to make parallel.
    """
    action = f"bind loop `{loop.var}` to {axis}"
    if axis not in (*sched.THREAD_AXES, *BLOCK_AXES):
        axes = ", ".join([*sorted(sched.THREAD_AXES), *BLOCK_AXES])
        raise ScheduleError(f"cannot {action}: the axes are {axes}")
    if axis in BLOCK_AXES:
        if threads is not None:
            raise ScheduleError(f"cannot {action} of {threads}: there is a block for each iteration")
        parallel(editor, loop)
    elif threads is not None:
        _mark(editor, loop, axis, threads)
    elif (most := loops.constant_bound(loop)) is not None:
        _mark(editor, loop, axis, max(most, 1))
    else:
        raise ScheduleError(f"cannot {action}: its extent {loop.extent} has no bound", hint="split it first")


def check_marks(editor: Editor) -> None:
    """Refuse a kernel in which some loop cannot run as it is marked."""
    for loop in _marked(editor):
        try:
            _check(editor, loop, loop.kind, loop.lanes)
        except ScheduleError as error:
            raise ScheduleError(
                f"this step would break a mark: {error.message}", hint="mark the loop later"
            ) from None


def check_written_marks(editor: Editor) -> None:
    """The same for marks that were written in the IR. They are trusted unless two iterations refute them."""
    for loop in _marked(editor):
        action, found = _action(loop, loop.kind, loop.lanes), _conflict(editor, loop, loop.kind)
        try:
            _require_fit(action, loop, loop.kind, loop.lanes)
            if found is not None and not isinstance(found, str) and found.is_certain:
                raise ScheduleError(f"cannot {action}: {found}")
        except ScheduleError as error:
            error.place = place_of(loop)
            raise


def _marked(editor: Editor) -> Iterator[sched.ForOp]:
    return (loop for loop in loops.loops_in(editor.kernel) if loop.kind != "serial")


def _mark(editor: Editor, loop: sched.ForOp, kind: str, width: int) -> None:
    if (loop.kind, loop.lanes) == (kind, width):
        # The copy of a loop has its mark already.
        return
    require_serial(_action(loop, kind, width), loop)
    _check(editor, loop, kind, width)
    loop.mark, loop.width = WordAttr(kind), CountAttr(width)


def _action(loop: sched.ForOp, kind: str, width: int) -> str:
    return {
        "parallel": f"run loop `{loop.var}` in parallel",
        "unrolled": f"unroll loop `{loop.var}`",
        "vector": f"vectorize loop `{loop.var}` with {counted(width, 'lane')}",
    }.get(kind, f"bind loop `{loop.var}` to {kind} of {counted(width, 'thread')}")


def _check(editor: Editor, loop: sched.ForOp, kind: str, width: int) -> None:
    action = _action(loop, kind, width)
    _require_fit(action, loop, kind, width)
    if found := _conflict(editor, loop, kind):
        factorable = kind == "parallel" and not carried_by(editor, loop, folded_over(loop))
        hint = "factorise the reduction first, with cascade and rfactor" if factorable else None
        raise ScheduleError(f"cannot {action}: {found}", hint=hint)


def _require_fit(action: str, loop: sched.ForOp, kind: str, width: int) -> None:
    """The loop's extent, and the loops around and within it, suit the mark."""
    if kind == "vector" and (
        not 2 <= width <= MAX_LANES or (loops.reductions_over(loop) and width & (width - 1))
    ):
        raise ScheduleError(
            f"cannot {action}: there are 2 to {MAX_LANES} lanes, and a power of two in a reduction"
        )
    if kind in sched.THREAD_AXES and not 1 <= width <= MAX_THREADS:
        raise ScheduleError(f"cannot {action}: a block has 1 to {MAX_THREADS} threads")
    most = MAX_UNROLL if kind == "unrolled" else width
    if kind != "parallel" and not loops.ranges_at(loop).holds(most - loop.extent):
        raise ScheduleError(
            f"cannot {action}: its extent {loop.extent} may be more than {most}", hint="split it first"
        )
    if kind == "vector":
        require_rectangular(action, loops.loops_in(loop), [loop])
    for other in (*loops.loops_around(loop), *loops.loops_in(loop)):
        if other.kind == kind and kind not in ("parallel", "unrolled"):
            state, hint = ("a vector", None) if kind == "vector" else ("bound to it", _TO_COPY_TOGETHER)
            raise ScheduleError(
                f"cannot {action}: loop `{other.var}` in the same nest is {state} already", hint=hint
            )
    if kind != "unrolled":
        _require_tasks_outermost(action, loop, kind)


def _require_tasks_outermost(action: str, loop: sched.ForOp, kind: str) -> None:
    if kind != "parallel":
        if task := next((inner for inner in loops.loops_in(loop) if inner.kind == "parallel"), None):
            raise ScheduleError(f"cannot {action}: it holds the parallel loop `{task.var}`")
    elif other := next(
        (outer for outer in loops.loops_around(loop) if outer.kind == "vector" or outer.is_bound), None
    ):
        raise ScheduleError(f"cannot {action}: it is within the {other.kind} loop `{other.var}`")


def _conflict(editor: Editor, loop: sched.ForOp, kind: str) -> Conflict | str | None:
    if kind == "unrolled":
        return None
    if kind == "vector":
        return out_of_step(editor, loop)
    return carried_by(editor, loop, None if kind == "parallel" else folded_over(loop))
