"""Cuts a loop's range where the conditions in its body change, so that most of it runs with no mask.

The ragged last vector of a row, the border of a pad and the seams of a concat are all such places.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from cinn_xdsl.analysis import loops
from cinn_xdsl.analysis.estimates import estimate
from cinn_xdsl.base.expr import ZERO, Expr, choices_of, maximum, minimum
from cinn_xdsl.dialects import loop as loop_dialect, sched
from cinn_xdsl.passes.lowering.scope import Scope

# Each piece is a copy of the body. Past this many ops in all, or twice a long body, conditions stay as masks.
_MAX_COPIED_OPS = 1200


def pieces(loop: sched.ForOp, scope: Scope) -> list[tuple[Expr, Expr]]:
    """Starts and stops that cover the loop's range in order. A piece may turn out empty."""
    extent, inner = scope.expr(loop.extent), loops.loops_in(loop)
    tails = _cuts(loop, scope, extent, _full_tiles(inner))
    ops = [op for block in loops.blocks_in(loop) for op in loops.children(block)]
    tests = [op for op in ops if isinstance(op, loop_dialect.HoldsOp | sched.LoadOp)]
    cuts = _cuts(
        loop, scope, extent, (end for op in tests for c in op.conditions.data for end in _at_ends(c, inner))
    )
    # Most of a long concat drops out of each piece, so its copies are small.
    selects = sum(isinstance(op, loop_dialect.HoldsOp) for op in tests)
    size = len(ops) // selects if selects * 8 > len(ops) else len(ops)
    if (len(cuts) + 1) * size * scope.copies > max(_MAX_COPIED_OPS, 2 * len(ops)):
        cuts = []
    return _between([*tails, *cuts], extent, scope)


def tasks_by_tile(loop: sched.ForOp, within: sched.ForOp, scope: Scope) -> list[tuple[Expr, Expr]]:
    """The tasks of a parallel loop whose tiles are whole, and the rest, if the tiles are used repeatedly."""
    repeated = [
        inner
        for inner in loops.loops_in(within)
        if any(around.kind == "serial" for around in loops.loops_around(inner, within))
    ]
    last = {inner.var: loops.most_iterations(inner) - 1 for inner in repeated if inner.kind == "unrolled"}
    return _while_all_hold(loop, scope, (condition.substitute(last) for condition in _full_tiles(repeated)))


def whole_tiles_first(loop: sched.ForOp, scope: Scope) -> list[tuple[Expr, Expr]]:
    """For a GPU: the iterations in which no thread or lane is idle, so that loads overlap, and the rest."""
    extent, inner = scope.expr(loop.extent), loops.loops_in(loop)
    if any(other.kind == "serial" for other in inner):
        return _between([], extent, scope)
    last = {other.var: loops.most_iterations(other) - 1 for other in inner}
    conditions = (limit - 1 - other.var for other in inner for limit in limits_of(other.extent))
    return _while_all_hold(loop, scope, (condition.substitute(last) for condition in conditions))


def _while_all_hold(loop: sched.ForOp, scope: Scope, conditions: Iterator[Expr]) -> list[tuple[Expr, Expr]]:
    """Two pieces: up to where the first of the conditions changes, and the rest."""
    extent = scope.expr(loop.extent)
    cuts = _cuts(loop, scope, extent, conditions)
    return _between([minimum(*cuts)] if cuts else [], extent, scope)


def limits_of(extent: Expr) -> Sequence[Expr]:
    """What a loop's variable stays below."""
    return choices_of(extent, "min")


def _between(cuts: list[Expr], extent: Expr, scope: Scope) -> list[tuple[Expr, Expr]]:
    points = sorted(dict.fromkeys(cuts), key=estimate)
    starts = [ZERO]
    for point in points:
        starts.append(scope.ranges.simplify(maximum(starts[-1], point)))
    stops = [*(scope.ranges.simplify(minimum(point, extent)) for point in points), extent]
    return [(start, stop) for start, stop in zip(starts, stops) if not scope.ranges.holds(start - stop)]


def _full_tiles(inner: list[sched.ForOp]) -> Iterator[Expr]:
    """The conditions under which each vector or unrolled loop has all its iterations."""
    for loop in inner:
        if loop.kind in ("vector", "unrolled") and (call := loop.extent.call) and call.kind == "min":
            full = min((arg.const for arg in call.args if arg.const is not None), default=loop.lanes)
            yield from (arg - full for arg in call.args)


def _at_ends(condition: Expr, inner: list[sched.ForOp]) -> list[Expr]:
    """`condition` in the first lane and in the last."""
    for loop in inner:
        if loop.kind == "vector" and loop.var in condition.symbols:
            return [
                condition.substitute({loop.var: lane}) for lane in (0, (loop.extent.const or loop.lanes) - 1)
            ]
    return [condition]


def _cuts(loop: sched.ForOp, scope: Scope, extent: Expr, conditions: Iterator[Expr]) -> list[Expr]:
    """The iterations at which a condition that depends on no inner loop changes its value."""
    unknown = {inner.var for inner in loops.loops_in(loop)}.union(
        *map(loops.gathered_symbols, loops.blocks_in(loop))
    )
    cuts: dict[Expr, None] = {}
    for condition in dict.fromkeys(conditions):
        parts = condition.substitute(scope.values).linear_in(loop.var)
        if parts and (slope := parts[0].const) and not parts[1].symbols & {*unknown, loop_dialect.LANE}:
            cuts[
                scope.ranges.simplify((-parts[1]).ceil_div(slope) if slope > 0 else parts[1] // -slope + 1)
            ] = None
    return [cut for cut in cuts if not scope.ranges.holds(-cut) and not scope.ranges.holds(cut - extent)]
