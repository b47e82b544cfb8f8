"""Gives the statements of a loop's body their own copies of the loop."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import groupby

from xdsl.ir import Operation
from xdsl.rewriter import InsertPoint, Rewriter

from cinn_xdsl.analysis import loops
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.dialects import sched
from cinn_xdsl.dialects.attributes import substitute_in
from cinn_xdsl.dialects.moving import detached
from cinn_xdsl.schedule.editing import Editor, move, reshape, stem_of, variables_of
from cinn_xdsl.schedule.legality import require_any_order, require_order, require_rectangular, require_serial


def sink(editor: Editor, loop: sched.ForOp) -> None:
    """Make a loop the innermost around each of its blocks. Buffers that it held get an axis for it.

    `for i { alloc s; for r { s += x[r, i] }; y[i] = s }` becomes
    `alloc s[n]; for r { for i { s[i] += x[r, i] } }; for i { y[i] = s[i] }`.
    """
    action = f"sink loop `{loop.var}`"
    require_serial(action, loop)
    require_rectangular(action, loops.loops_in(loop), [loop])
    require_any_order(editor, action, loop)
    for inner in loops.loops_in(loop):
        if loop.var in inner.origin.symbols:
            inner.start = None
    _sink_within(editor, loop, loop)
    Rewriter.inline_block(loop.body.block, InsertPoint.before(loop))
    Rewriter.erase_op(loop)


def _sink_within(editor: Editor, loop: sched.ForOp, parent: sched.ForOp) -> None:
    """Wrap each run of blocks within `parent` in its own copy of `loop`."""
    body = loops.children(parent)
    allocs = [op for op in body if isinstance(op, sched.AllocOp)]
    others = (op for op in body if not isinstance(op, sched.AllocOp))
    runs = [
        list(run) for is_loop, run in groupby(others, lambda op: isinstance(op, sched.ForOp)) if not is_loop
    ]
    run_of: dict[Operation | None, int] = {op: number for number, run in enumerate(runs) for op in run}
    private: dict[int, list[Operation]] = {number: [] for number in range(len(runs))}
    shared = []
    for alloc in allocs:
        homes = {run_of.get(user.parent_op()) for user in loops.users_of_state(alloc.result)}
        if alloc.init is None and len(homes) == 1 and (home := homes.pop()) is not None:
            private[home].append(alloc)
        else:
            shared.append(alloc)
    widen(shared, [loop], at_end=True)
    for inner in loops.inner_loops(parent):
        _sink_within(editor, loop, inner)
    for number, run in enumerate(runs):
        _wrap(editor, loop, [*private[number], *run], InsertPoint.after(run[-1]))


def isolate(editor: Editor, action: str, loop: sched.ForOp, kept: sched.ForOp) -> None:
    """Make `kept` the whole body of `loop`. The temporaries that it uses leave the loop, and get an axis."""
    if len(body := loops.children(loop)) == 1:
        return
    at = body.index(kept)
    part_of = {op: (number > at) - (number < at) for number, op in enumerate(body)}

    def part(op: Operation) -> int:
        return part_of[loops.statement_of(op, loop)]

    position = Expr.of(loop.var)
    require_order(editor, action, loop, [position], lambda access: [Expr.of(part(access)), position])
    shared = []
    for alloc in (op for op in body if isinstance(op, sched.AllocOp)):
        homes = set(map(part, loops.users_of_state(alloc.result)))
        part_of[alloc] = homes.pop() if len(homes) == 1 else 0
        shared += [alloc] * (part_of[alloc] == 0)
    widen(shared, [loop])
    Rewriter.insert_op(detached(shared), InsertPoint.before(loop))
    for side, point in ((-1, InsertPoint.before(loop)), (1, InsertPoint.after(loop))):
        if ops := [op for op in body if part_of[op] == side]:
            _wrap(editor, loop, ops, point)


def widen(allocs: Sequence[sched.AllocOp], nest: Sequence[sched.ForOp], at_end: bool = False) -> None:
    """Give temporaries a copy for each iteration of some loops, on new axes before or after their own."""

    def joined(own: Iterable[Expr], added: Iterable[Expr]) -> list[Expr]:
        return [*own, *added] if at_end else [*added, *own]

    sizes = [loops.most_iterations(loop) for loop in nest] if allocs else []
    reshape(allocs, lambda shape: joined(shape, sizes), lambda index: joined(index, variables_of(nest)))


def _wrap(editor: Editor, loop: sched.ForOp, ops: Sequence[Operation], point: InsertPoint) -> None:
    copy = editor.loop(stem_of(loop), loop.extent)
    copy.start, copy.mark, copy.width = loop.start, loop.mark, loop.width
    Rewriter.insert_op(copy, point)
    move(ops, copy)
    substitute_in(copy, {loop.var: copy.var})
