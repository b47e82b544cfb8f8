"""The threads of a GPU block: which of them run a statement, and where they must wait for each other.

Every thread runs what is outside the loops that are bound to threads. A CPU kernel has no axes of threads,
so each question here has the empty answer.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from cinn_xdsl.analysis import loops
from cinn_xdsl.analysis.dependences import conflict
from cinn_xdsl.base.errors import ScheduleError
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.base.gpu import MAX_THREADS
from cinn_xdsl.dialects import sched
from cinn_xdsl.dialects.locations import place_of
from cinn_xdsl.dialects.names import Names


class Axis(NamedTuple):
    symbol: str
    size: int


class Threads:
    def __init__(self, kernel: sched.KernelOp) -> None:
        self.kernel = kernel
        self.axes = _find_axes(kernel)
        """By the kind of the loops that are bound to each, with the one along a warp last."""
        self.symbols = {axis.symbol for axis in self.axes.values()}
        self.barriers: set[Operation] = set()
        """The statements that a barrier precedes."""
        self._meetings: set[Operation] = set()

    def bound_at(self, op: Operation) -> dict[Axis, sched.ForOp]:
        """The loop of each axis that is around `op`, or is `op`."""
        nest = (*loops.loops_around(op), op) if self.axes else ()
        return {
            self.axes[loop.kind]: loop for loop in nest if isinstance(loop, sched.ForOp) and loop.is_bound
        }

    def unbound_at(self, op: Operation) -> list[Axis]:
        """The axes along which all threads do the same in `op`."""
        bound = self.bound_at(op)
        return [axis for axis in self.axes.values() if axis not in bound]

    def reduced_by(self, block: sched.BlockOp) -> list[Axis]:
        kinds = {loop.kind for loop in loops.reduce_loops(block)} if self.axes else ()
        return [axis for kind, axis in self.axes.items() if kind in kinds]

    def meet_within(self, op: Operation) -> bool:
        """Whether `op` holds a barrier or a fold across threads, which idle threads must reach too."""
        return op in self._meetings

    def plan(self, common: Collection[SSAValue], partials: Collection[SSAValue]) -> None:
        """Find where threads meet. They all see the `common` buffers, and blocks leave the `partials`."""
        if not self.axes:
            return
        self._place_barriers(self.kernel, common)
        folds = [
            block
            for block in loops.blocks_in(self.kernel)
            if self.reduced_by(block) or any(load.buffer in partials for load in block.loads())
        ]
        self._meetings.update(folds, *map(loops.loops_around, (*folds, *self.barriers)))

    def _place_barriers(self, parent: loops.Parent, common: Collection[SSAValue]) -> None:
        # Within loops of all the axes, `bind` has shown that no two threads touch one element.
        if not self.unbound_at(parent):
            return
        read, written = set[SSAValue](), set[SSAValue]()
        for op in loops.children(parent):
            reads, writes = _uses(op, common)
            if reads & written or writes & (read | written):
                self.barriers.add(op)
                read, written = set(), set()
            read, written = read | reads, written | writes
            if isinstance(op, sched.ForOp) and writes:
                self._place_barriers(op, common)
                reused = any(loops.lives_within(buffer, op) for buffer in writes)
                repeats = op.kind in ("serial", "unrolled") and self.unbound_at(op)
                if repeats and (reused or conflict(op, reductions_commute=False, among=writes)):
                    self.barriers.add(loops.children(op)[0])


def _uses(op: Operation, among: Collection[SSAValue]) -> tuple[set[SSAValue], set[SSAValue]]:
    """The buffers that a statement only reads at some place, and those that it writes."""
    reads, writes = set[SSAValue](), set[SSAValue]()
    for inner in op.walk():
        if isinstance(inner, sched.AccessOp):
            (reads if isinstance(inner, sched.LoadOp | sched.TouchOp) else writes).update(inner.buffers)
        elif isinstance(inner, sched.AllocOp) and inner.init is not None:
            writes.add(inner.result)
    return reads.intersection(among), writes.intersection(among)


def _find_axes(kernel: sched.KernelOp) -> dict[str, Axis]:
    """An axis has as many threads as the widest loop that is bound to it."""
    widest: dict[str, sched.ForOp] = {}
    for loop in filter(lambda loop: loop.is_bound, loops.loops_in(kernel)):
        if widest.setdefault(loop.kind, loop).lanes < loop.lanes:
            widest[loop.kind] = loop
        if any(around.kind == loop.kind for around in loops.loops_around(loop)):
            raise _refusal(loop, f"a loop around it is bound to {loop.kind} too")
        if not loops.ranges_at(loop).holds(loop.lanes - loop.extent):
            raise _refusal(loop, f"its extent {loop.extent} may be more than {loop.lanes}")
    if (
        len(widest) == 2
        and (total := widest[sched.THREAD_Y].lanes * widest[sched.THREAD_X].lanes) > MAX_THREADS
    ):
        raise _refusal(widest[sched.THREAD_Y], f"a block has at most {MAX_THREADS} threads, not {total}")
    if not widest:
        return {}
    names = Names(loops.names_in(kernel))
    return {
        kind: Axis(names.fresh(f"t{kind[-1]}"), widest[kind].lanes)
        for kind in sched.THREAD_AXES
        if kind in widest
    }


def first_threads(axes: Collection[Axis]) -> list[Expr]:
    """The conditions that pick one thread along each axis."""
    return [-Expr.of(axis.symbol) for axis in axes if axis.size > 1]


def _refusal(loop: sched.ForOp, cause: str) -> ScheduleError:
    return ScheduleError(f"cannot run loop `{loop.var}` on threads: {cause}", place=place_of(loop))
