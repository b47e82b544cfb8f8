"""Which lanes of a vector its conditions leave active."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from cinn_xdsl.base.expr import ZERO, Expr, maximum, minimum
from cinn_xdsl.dialects.loop import LANE


def active_span(
    conditions: Iterable[Expr], lanes: int, varies: Callable[[Expr], bool]
) -> tuple[Expr, Expr] | None:
    """Their start and stop, if they are one run. `varies` tells what differs from lane to lane."""
    start, stop = ZERO, Expr.of(lanes)
    for condition in conditions:
        slope, rest = condition.linear_in(LANE) or (ZERO, condition)
        if not slope.const or varies(rest):
            return None
        if slope.const > 0:
            start = maximum(start, (-rest).ceil_div(slope))
        else:
            stop = minimum(stop, rest // -slope + 1)
    return start, stop
