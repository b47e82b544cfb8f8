"""Whether two slices of an array, or two accesses to a buffer, can reach the same element."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

from cinn_xdsl.analysis.ranges import Ranges
from cinn_xdsl.base.expr import ZERO, Expr
from cinn_xdsl.dialects.hlir.views import Window


def always_differ(first: Iterable[Expr], second: Iterable[Expr], ranges: Ranges) -> bool:
    """Whether some coordinate of one index is always less than the other's, or has another remainder."""
    return any(
        ranges.holds(gap - 1) or ranges.holds(-gap - 1) or _is_never_whole(gap)
        for gap in (a - b for a, b in zip(first, second))
    )


def _is_never_whole(gap: Expr, steps: Sequence[int] = ()) -> bool:
    """Whether no values of the symbols, and no multiples of `steps`, can bring it to 0."""
    unit = math.gcd(*steps, *(coefficient for atoms, coefficient in gap.terms if atoms))
    return unit > 1 and dict(gap.terms).get((), 0) % unit != 0


def are_apart(first: Window, second: Window) -> bool:
    """Whether it can be proved that they share no element."""
    ranges = Ranges()
    for axis in range(len(first.shape)):
        (low, high), (other_low, other_high) = first.bounds(axis), second.bounds(axis)
        if ranges.holds(other_low - high - 1) or ranges.holds(low - other_high - 1):
            return True
        if _is_never_whole(low - other_low, [_stride(first, axis), _stride(second, axis)]):
            return True
    return False


def within(inner: Window, outer: Window) -> Window | None:
    """`inner` as a window of `outer`'s elements, if it can be proved to be among them."""
    starts, steps = [], []
    for axis, count in enumerate(outer.shape):
        step = outer.steps[axis] if count != 1 else 1
        offset = inner.starts[axis] - outer.starts[axis]
        if (start := offset.exact_div(step)) is None or _stride(inner, axis) % step:
            return None
        starts.append(start)
        steps.append(_stride(inner, axis) // step or 1)
    found = Window(tuple(starts), tuple(steps), inner.shape)
    margins = ((found.bounds(axis), count) for axis, count in enumerate(outer.shape))
    ranges = Ranges()
    fits = all(ranges.holds(low) and ranges.holds(n - 1 - high) for (low, high), n in margins)
    return found if fits else None


def are_same(first: Window, second: Window) -> bool:
    """Whether they have the same elements in the same order."""
    axes = range(len(first.shape))
    return (first.starts, first.shape) == (second.starts, second.shape) and all(
        _stride(first, axis) == _stride(second, axis) for axis in axes
    )


def whole(shape: tuple[Expr, ...]) -> Window:
    return Window((ZERO,) * len(shape), (1,) * len(shape), shape)


def _stride(window: Window, axis: int) -> int:
    """0 along an axis that takes no step."""
    return 0 if window.shape[axis] == 1 else window.steps[axis]
