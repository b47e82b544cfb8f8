"""Generates the bounds of loops that visit a set of points: triangles, skewed tiles and the like."""

from __future__ import annotations

from collections.abc import Sequence

import islpy as isl

from cinn_xdsl.analysis.polyhedra.sets import Space, bounded_effort
from cinn_xdsl.analysis.ranges import Ranges
from cinn_xdsl.base.expr import ZERO, Expr, apply, maximum, minimum


def loop_bounds(
    variables: Sequence[str],
    conditions: Sequence[Expr],
    known: Ranges | None = None,
    hidden: Sequence[str] = (),
) -> list[tuple[Expr, Expr]] | None:
    """The start and the extent of a loop for each variable, outermost first. An extent may be negative.

    They visit just the points where the conditions hold, for some values of the `hidden` variables. It is
    `None` if no plain nest does. `known` has the ranges of the other symbols.
    """
    known, count = known or Ranges(), len(variables)
    with bounded_effort() as context:
        space = Space(context, [*variables, *hidden])
        points = space.set_of(conditions).project_out(isl.dim_type.set, count, len(hidden))
        if space.approximated:
            return None
        if points.is_empty():
            return [(ZERO, ZERO)] * count or None
        shadows = [points.project_out(isl.dim_type.set, depth, count - depth) for depth in range(count + 1)]
        guards, *levels = map(space.conditions_of, shadows)
        levels = [[c for c in level if name in c.symbols] for name, level in zip(variables, levels)]

        def visited(*more: Expr) -> isl.Set:
            inside = space.set_of([*(c for level in levels for c in level), *more])
            return inside.project_out(isl.dim_type.set, count, len(hidden))

        if not visited(*guards).is_equal(points):
            return None
        # Where a guard fails, the loops are usually empty anyway.
        guards = [g for g in guards if not known.holds(g) and not visited(-g - 1).is_empty()]
    if guards and not variables:
        return None
    bounds: list[tuple[Expr, Expr]] = []
    for name, level in zip(variables, levels):
        lows, highs = map(known.outermost, _ends(name, level), (1, -1))
        if not lows or not highs:
            return None
        extent = known.simplify(minimum(*(high - low + 1 for high in highs for low in lows)))
        for guard in () if bounds else guards:
            extent = minimum(extent, (guard + 1) * (known.upper(extent) or maximum(extent, 0)))
        bounds.append((maximum(*lows), extent))
        known = known.within(name, maximum(*lows), minimum(*highs))
    return bounds


def range_of(value: Expr, variables: Sequence[str], conditions: Sequence[Expr]) -> tuple[Expr, Expr] | None:
    """A least and a greatest value that use no variable, and hold wherever the conditions do."""
    if value.symbols.isdisjoint(variables):
        return value, value
    # The hull of a clamped index would be all of the axis, so take its arguments one by one.
    for call in (call for call in value.calls() if call.kind in ("min", "max")):
        if (parts := value.linear_in(call)) and parts[0] == 1 and parts[1].symbols.isdisjoint(variables):
            ends = [each for arg in call.args if (each := range_of(arg, variables, conditions))]
            if len(ends) == len(call.args):
                low, high = (apply(call.kind, side) + parts[1] for side in zip(*ends))
                return low, high
    name = "value.id"
    with bounded_effort() as context:
        space = Space(context, [name, *variables])
        points = space.set_of([*conditions, value - name, name - value])
        if space.approximated:
            return None
        found = space.conditions_of(points.project_out(isl.dim_type.set, 1, len(variables)))
    lows, highs = _ends(name, [condition for condition in found if name in condition.symbols])
    return (maximum(*lows), minimum(*highs)) if lows and highs else None


def _ends(name: str, conditions: Sequence[Expr]) -> tuple[list[Expr], list[Expr]]:
    """The lower and the upper bounds that affine conditions put on a variable."""
    lows, highs = list[Expr](), list[Expr]()
    for condition in conditions:
        slope, rest = dict(condition.terms)[(name,)], condition.substitute({name: 0})
        if slope > 0:
            lows.append((-rest).ceil_div(slope))
        else:
            highs.append(rest // -slope)
    return lows, highs
