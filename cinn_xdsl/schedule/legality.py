"""Refuses an order of iterations that would change the result.

A quick test from the ranges of the indices settles all that the automatic schedules ask. What it cannot
prove goes to isl, which is imported only then.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import TYPE_CHECKING

from xdsl.ir import SSAValue

from cinn_xdsl.analysis import loops
from cinn_xdsl.analysis.dependences import conflict
from cinn_xdsl.base.errors import ScheduleError
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.dialects import sched
from cinn_xdsl.schedule.editing import Editor

if TYPE_CHECKING:
    from cinn_xdsl.analysis.polyhedra.conflicts import Commutes, Conflict


def require_serial(action: str, *nest: sched.ForOp) -> None:
    for loop in nest:
        if loop.kind != "serial":
            raise ScheduleError(f"cannot {action}: loop `{loop.var}` is already {loop.kind}")


def require_rectangular(action: str, inner: Iterable[sched.ForOp], outer: Iterable[sched.ForOp]) -> None:
    variables = {loop.var for loop in outer}
    for loop in inner:
        if used := sorted(loop.extent.symbols & variables):
            raise ScheduleError(
                f"cannot {action}: the extent {loop.extent} of loop `{loop.var}` depends on {used[0]}"
            )


def require_any_order(editor: Editor, action: str, loop: sched.ForOp) -> None:
    """Its iterations may run in any order, one at a time."""
    if found := carried_by(editor, loop, lambda write: True):
        raise ScheduleError(f"cannot {action}: {found}")


def require_order(
    editor: Editor,
    action: str,
    loop: sched.ForOp,
    old: Sequence[Expr],
    new: Callable[[sched.AccessOp], Sequence[Expr]],
    hint: str | None = None,
) -> None:
    """The accesses within `loop` may run at the `new` times, where they ran at the `old`."""
    if found := _swapped(editor, loop, True, old, new, lambda write: True):
        raise ScheduleError(f"cannot {action}: {found}", hint=hint)


def carried_by(
    editor: Editor, loop: sched.ForOp, commutes: Commutes | None, among: Collection[SSAValue] | None = None
) -> Conflict | str | None:
    """Two iterations that cannot run at once. With `commutes`, the loop's own reductions can."""
    old, excused = [Expr.of(loop.var)], commutes or (lambda write: False)
    return _swapped(editor, loop, commutes is not None, old, lambda access: (), excused, among)


def out_of_step(editor: Editor, loop: sched.ForOp) -> Conflict | str | None:
    """Two iterations that conflict if each op of the body runs for all of them before the next does."""

    def time(access: sched.AccessOp) -> Sequence[Expr]:
        from cinn_xdsl.analysis.polyhedra.conflicts import time_of

        return time_of(access, loop)

    return _swapped(editor, loop, True, [Expr.of(loop.var)], time, folded_over(loop))


def folded_over(loop: sched.ForOp) -> Commutes:
    """Accepts the reductions whose element is the same in every iteration of the loop."""
    return lambda write: write.parent_op() in loops.reductions_over(loop)


def _swapped(
    editor: Editor,
    loop: sched.ForOp,
    reductions_commute: bool,
    old: Sequence[Expr],
    new: Callable[[sched.AccessOp], Sequence[Expr]],
    commutes: Commutes,
    among: Collection[SSAValue] | None = None,
) -> Conflict | str | None:
    if (suspected := conflict(loop, reductions_commute, among)) is None or not editor.exact:
        return suspected
    from cinn_xdsl.analysis.polyhedra.conflicts import Timed, find_conflict

    editor.marks_in_doubt = True
    accesses = [
        Timed(access, old, new(access))
        for access in loops.accesses_in(loop)
        if among is None or any(buffer in among for buffer in access.buffers)
    ]
    return find_conflict(loops.parent_of(loop), accesses, commutes)
