"""Primitives that reshape and reorder loops."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby, pairwise

from xdsl.ir import Operation
from xdsl.rewriter import InsertPoint, Rewriter

from cinn_xdsl.analysis import loops
from cinn_xdsl.analysis.multiples import Multiples
from cinn_xdsl.base.errors import ScheduleError
from cinn_xdsl.base.expr import Expr, minimum
from cinn_xdsl.dialects import loop as loop_dialect, sched
from cinn_xdsl.dialects.attributes import ExprsAttr, substitute_in
from cinn_xdsl.dialects.moving import detached
from cinn_xdsl.schedule.editing import (
    Editor,
    move,
    require_any_order,
    require_rectangular,
    require_serial,
    stem_of,
)


def split(editor: Editor, loop: sched.ForOp, factor: Expr) -> tuple[sched.ForOp, sched.ForOp]:
    """`for i < 10` becomes `for io < 3 { for ii < min(4, 10 - io * 4) }`, for a factor of 4."""
    action, ranges = f"split loop `{loop.var}` by {factor}", loops.ranges_at(loop)
    require_serial(action, loop)
    if not ranges.holds(factor - 1) or not factor.symbols <= editor.symbols:
        raise ScheduleError(f"cannot {action}: a factor is at least 1, and uses only the kernel's symbols")
    factor = ranges.simplify(factor)
    is_exact = (
        factor.const and Multiples(editor.kernel.conditions.data).factor(loop.extent) % factor.const == 0
    )
    tiles = loop.extent // factor if is_exact else loop.extent.ceil_div(factor)
    outer = editor.loop(f"{loop.var}o", ranges.simplify(tiles))
    start = factor * outer.var
    extent = factor if is_exact else minimum(factor, loop.extent - start)
    extent = ranges.loops([(outer.var, outer.extent)]).simplify(extent)
    inner = editor.loop(f"{loop.var}i", extent)
    substitute_in(loop, {loop.var: start + inner.var})
    move(loops.children(loop), inner)
    outer.body.block.add_op(inner)
    Rewriter.replace_op(loop, outer)
    return outer, inner


def fuse(editor: Editor, outer: sched.ForOp, inner: sched.ForOp) -> sched.ForOp:
    """`for i < n { for j < m }` becomes `for ij < n * m`, with `i = ij floordiv m` and `j = ij mod m`."""
    action = f"fuse loops `{outer.var}` and `{inner.var}`"
    require_serial(action, outer, inner)
    _require_chain(action, [outer, inner])
    require_rectangular(action, [inner], [outer])
    if loops.reductions_over(outer) != loops.reductions_over(inner):
        raise ScheduleError(f"cannot {action}: a block reduces over one of them and not the other")
    # As one `min`, so that a ragged tile is still known for what it is.
    fused = editor.loop(stem_of(outer), minimum(outer.extent * inner.extent))
    position = Expr.of(fused.var)
    substitute_in(inner, {outer.var: position // inner.extent, inner.var: position % inner.extent})
    move(loops.children(inner), fused)
    Rewriter.replace_op(outer, fused)
    return fused


def reorder(editor: Editor, *order: sched.ForOp) -> None:
    """Nest the loops, each of which is now the whole body of another, in this order."""
    action = f"reorder loops {', '.join(f'`{loop.var}`' for loop in order)}"
    chain = sorted(order, key=lambda loop: len(loops.loops_around(loop)))
    _require_chain(action, chain)
    for depth, loop in enumerate(order):
        require_rectangular(action, [loop], order[depth:])
        require_any_order(action, loop)
    if list(order) == chain:
        return
    body, place = loops.children(chain[-1]), sched.BlockOp("place")
    Rewriter.insert_op(place, InsertPoint.before(chain[0]))
    detached(chain)
    move(body, order[-1])
    for outer, inner in pairwise(order):
        outer.body.block.add_op(inner)
    Rewriter.replace_op(place, order[0])


def sink(editor: Editor, loop: sched.ForOp) -> None:
    """Make a loop the innermost around each of its blocks. Buffers that it held get an axis for it.

    `for i { alloc s; for r { s += x[r, i] }; y[i] = s }` becomes
    `alloc s[n]; for r { for i { s[i] += x[r, i] } }; for i { y[i] = s[i] }`.
    """
    action = f"sink loop `{loop.var}`"
    require_serial(action, loop)
    require_rectangular(action, loops.loops_in(loop), [loop])
    require_any_order(action, loop)
    size = loops.most_iterations(loop)
    _distribute(editor, loop, loop, size)
    Rewriter.inline_block(loop.body.block, InsertPoint.before(loop))
    Rewriter.erase_op(loop)


def _distribute(editor: Editor, loop: sched.ForOp, parent: sched.ForOp, size: Expr) -> None:
    """Wrap each run of blocks within `parent` in its own copy of `loop`."""
    body = loops.children(parent)
    allocs = [op for op in body if isinstance(op, sched.AllocOp)]
    others = (op for op in body if not isinstance(op, sched.AllocOp))
    runs = [
        list(run) for is_loop, run in groupby(others, lambda op: isinstance(op, sched.ForOp)) if not is_loop
    ]
    run_of: dict[Operation | None, int] = {op: number for number, run in enumerate(runs) for op in run}
    private: dict[int, list[Operation]] = {number: [] for number in range(len(runs))}
    indexed: dict[Operation, None] = {}
    for alloc in allocs:
        users = [use.operation for use in alloc.result.uses]
        homes = {run_of.get(user.parent_op()) for user in users}
        if alloc.init is None and len(homes) == 1 and (home := homes.pop()) is not None:
            private[home].append(alloc)
            continue
        type = loop_dialect.buffer_of(alloc.result)
        Rewriter.replace_value_with_new_type(
            alloc.result, loop_dialect.BufferType.of(type.dtype, (*type.shape, size))
        )
        indexed.update(dict.fromkeys(users))
    for access in indexed:
        assert isinstance(access, sched.AccessOp)
        access.index = ExprsAttr((*access.index.data, Expr.of(loop.var)))
    for inner in loops.inner_loops(parent):
        _distribute(editor, loop, inner, size)
    for number, run in enumerate(runs):
        copy = editor.loop(stem_of(loop), loop.extent)
        Rewriter.insert_op(copy, InsertPoint.after(run[-1]))
        move([*private[number], *run], copy)
        substitute_in(copy, {loop.var: copy.var})


def _require_chain(action: str, chain: Sequence[sched.ForOp]) -> None:
    for outer, inner in pairwise(chain):
        if loops.only_inner_loop(outer) is not inner:
            raise ScheduleError(f"cannot {action}: `{inner.var}` is not the whole body of `{outer.var}`")
