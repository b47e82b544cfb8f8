"""Primitives that reshape and reorder loops."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.rewriter import InsertPoint, Rewriter

from cinn_xdsl.analysis import loops
from cinn_xdsl.analysis.multiples import Multiples
from cinn_xdsl.analysis.positions import stop_of
from cinn_xdsl.base.errors import ScheduleError
from cinn_xdsl.base.expr import LONGEST_AXIS, ZERO, Expr, choices_of, maximum, minimum
from cinn_xdsl.base.limits import REGION_DEPTH
from cinn_xdsl.dialects import sched
from cinn_xdsl.dialects.attributes import substitute_in
from cinn_xdsl.dialects.moving import detached
from cinn_xdsl.schedule.distribution import isolate
from cinn_xdsl.schedule.editing import (
    Editor,
    move,
    no_longer_than,
    rebound,
    simplify_within,
    stem_of,
)
from cinn_xdsl.schedule.legality import require_order, require_rectangular, require_serial


def split(editor: Editor, loop: sched.ForOp, factor: Expr) -> tuple[sched.ForOp, sched.ForOp]:
    """`for i < 10` becomes `for io < 3 { for ii < min(4, 10 - io * 4) }`, for a factor of 4.

    The tiles of a skewed or triangular loop start at multiples of the factor, so that they line up.
    """
    action, ranges = f"split loop `{loop.var}` by {factor}", loops.ranges_at(loop)
    require_serial(action, loop)
    if not ranges.holds(factor - 1) or not factor.symbols <= editor.symbols:
        raise ScheduleError(f"cannot {action}: a factor is at least 1, and uses only the kernel's symbols")
    if (factor.const or 0) > max(LONGEST_AXIS, loop.extent.const or 0):
        raise ScheduleError(f"cannot {action}: no array is that long, and its offsets would overflow")
    # The kernel, the new loop and the block each have a region too.
    depth = max((len(loops.loops_around(block)) for block in loops.blocks_in(loop)), default=0) + 3
    if depth > REGION_DEPTH.most:
        raise ScheduleError(f"cannot {action}: {REGION_DEPTH.error(depth).message}")
    factor = ranges.simplify(factor)
    if factor.const and not loop.origin.symbols <= editor.symbols:
        return _split_aligned(editor, loop, factor)
    is_exact = (
        factor.const and Multiples(editor.kernel.conditions.data).factor(loop.extent) % factor.const == 0
    )
    tiles = loop.extent // factor if is_exact else loop.extent.ceil_div(factor)
    outer = editor.loop(f"{loop.var}o", ranges.simplify(tiles))
    start = factor * outer.var
    extent = factor if is_exact else minimum(factor, loop.extent - start)
    extent = ranges.loops([(outer.var, outer.extent)]).simplify(extent)
    inner = editor.loop(f"{loop.var}i", extent)
    _replace_by_two(loop, outer, inner, start + inner.var)
    return outer, inner


def _split_aligned(editor: Editor, loop: sched.ForOp, factor: Expr) -> tuple[sched.ForOp, sched.ForOp]:
    stop, first = stop_of(loop), loop.origin // factor
    outer, inner = editor.loop(f"{loop.var}o", ZERO), editor.loop(f"{loop.var}i", ZERO)
    rebound(outer, first, stop.ceil_div(factor) - first)
    corner = factor * outer.position
    starts = ZERO, *(start - corner for start in choices_of(loop.origin, "max"))
    stops = factor, *(end - corner for end in choices_of(stop, "min"))
    rebound(inner, maximum(*starts), minimum(*(end - start for end in stops for start in starts)))
    _replace_by_two(loop, outer, inner, corner + inner.position - loop.origin)
    simplify_within(outer)
    editor.marks_in_doubt = True
    return outer, inner


def _replace_by_two(loop: sched.ForOp, outer: sched.ForOp, inner: sched.ForOp, count: Expr) -> None:
    substitute_in(loop, {loop.var: count})
    move(loops.children(loop), inner)
    outer.body.block.add_op(inner)
    Rewriter.replace_op(loop, outer)


def fuse(editor: Editor, outer: sched.ForOp, inner: sched.ForOp) -> sched.ForOp:
    """`for i < n { for j < m }` becomes `for ij < n * m`, with `i = ij floordiv m` and `j = ij mod m`."""
    action = f"fuse loops `{outer.var}` and `{inner.var}`"
    require_serial(action, outer, inner)
    if loops.only_inner_loop(outer) is not inner:
        raise ScheduleError(f"cannot {action}: `{inner.var}` is not the whole body of `{outer.var}`")
    require_rectangular(action, [inner], [outer])
    if loops.reductions_over(outer) != loops.reductions_over(inner):
        raise ScheduleError(f"cannot {action}: a block reduces over one of them and not the other")
    # Two negative extents are two empty loops.
    known = loops.ranges_at(outer)
    rows = (
        outer.extent if known.holds(outer.extent) or known.holds(inner.extent) else maximum(outer.extent, 0)
    )
    # As one `min`, so that a ragged tile is still known for what it is.
    fused = editor.loop(stem_of(outer), minimum(rows * inner.extent))
    position = Expr.of(fused.var)
    substitute_in(inner, {outer.var: position // inner.extent, inner.var: position % inner.extent})
    move(loops.children(inner), fused)
    Rewriter.replace_op(outer, fused)
    return fused


def tile(
    editor: Editor, rows: sched.ForOp, factors: Sequence[Expr], columns: sched.ForOp
) -> tuple[sched.ForOp, sched.ForOp, sched.ForOp, sched.ForOp]:
    """`for i { for j }` becomes `for io { for jo { for ii { for ji } } }`."""
    if len(factors) != 2 or rows not in loops.loops_around(columns):
        raise ScheduleError(
            f"cannot tile loops `{rows.var}` and `{columns.var}`: "
            "the first must be around the second, and each needs a factor"
        )
    (io, ii), (jo, ji) = split(editor, rows, factors[0]), split(editor, columns, factors[1])
    reorder(editor, io, jo, ii, ji)
    return io, jo, ii, ji


def skew(editor: Editor, outer: sched.ForOp, factor: Expr, inner: sched.ForOp) -> None:
    """Count the inner loop from `factor` times the outer one. Reordering them then makes wavefronts.

    `for i < n { for j < m { x[i, j] } }` becomes `for i < n { for j in i..i + m { x[i, j - i] } }`.
    """
    action = f"skew loop `{inner.var}` by {factor} times `{outer.var}`"
    if outer not in loops.loops_around(inner):
        raise ScheduleError(f"cannot {action}: `{outer.var}` is not around it")
    if factor.const is None:
        raise ScheduleError(f"cannot {action}: the factor must be a number")
    rebound(inner, inner.origin + factor * outer.position, inner.extent)


def reorder(editor: Editor, *order: sched.ForOp) -> None:
    """Nest some loops of one nest in this order. The loops between them stay where they are.

    A statement beside a loop that moves outwards gets its own copies of the loops that this passes, and
    a temporary that they held gets an axis for each.
    """
    action = f"reorder loops {', '.join(f'`{loop.var}`' for loop in order)}"
    if not order or len(set(order)) < len(order):
        raise ScheduleError(f"cannot {action}: name each loop once")
    innermost = max(order, key=lambda loop: len(loops.loops_around(loop)))
    nest, pending = [*loops.loops_around(innermost), innermost], list(order)
    if stray := next((loop for loop in order if loop not in nest), None):
        raise ScheduleError(
            f"cannot {action}: neither of `{stray.var}` and `{innermost.var}` holds the other"
        )
    # If the whole permutation keeps the dependences, so does each swap on the way to it, outermost first.
    for depth, loop in enumerate([pending.pop(0) if loop in order else loop for loop in nest]):
        for outer in reversed(loops.loops_around(loop)[depth:]):
            isolate(editor, action, outer, loop)
            _swap(editor, action, outer, loop)


def _swap(editor: Editor, action: str, outer: sched.ForOp, inner: sched.ForOp) -> None:
    times = [outer.position, inner.position]
    require_order(editor, action, outer, times, lambda access: times[::-1])
    editor.marks_in_doubt |= "parallel" in (outer.kind, inner.kind)
    is_rectangle = outer.var not in inner.extent.symbols | inner.origin.symbols
    if not is_rectangle:
        _swap_bounds(editor, action, outer, inner)
    body = loops.children(inner)
    Rewriter.insert_op(detached([inner]), InsertPoint.before(outer))
    move(body, outer)
    move([outer], inner)
    if not is_rectangle:
        simplify_within(inner)


def _swap_bounds(editor: Editor, action: str, outer: sched.ForOp, inner: sched.ForOp) -> None:
    """Give the loops the bounds with which they visit the same points the other way round."""
    if not editor.exact:
        require_rectangular(action, [inner], [outer])
    from cinn_xdsl.analysis.polyhedra.scanning import loop_bounds

    # In this domain, the variables are the loops' positions.
    counts = {outer.var: outer.var - outer.origin}
    counts[inner.var] = inner.var - inner.origin.substitute(counts)
    domain = [
        gap
        for loop in (outer, inner)
        for gap in (counts[loop.var], stop_of(loop).substitute(counts) - 1 - loop.var)
    ]
    if (bounds := loop_bounds([inner.var, outer.var], domain, loops.ranges_at(outer))) is None:
        raise ScheduleError(
            f"cannot {action}: no two loops visit `{inner.var}` < {inner.extent} with `{outer.var}` inside",
            hint="reorder before fusing, and split by numbers",
        )
    positions = {inner.var: bounds[0][0] + inner.var}
    start, extent = (bound.substitute(positions) for bound in bounds[1])
    positions[outer.var] = start + outer.var
    for op in loops.children(inner):
        substitute_in(op, {name: count.substitute(positions) for name, count in counts.items()})
    rebound(outer, start, no_longer_than(outer, extent))
    rebound(inner, *bounds[0])
    editor.marks_in_doubt = True
