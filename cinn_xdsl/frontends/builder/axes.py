"""Arithmetic on axes and extents that makes no ops."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import SupportsIndex, TypeAlias

import numpy as np

from cinn_xdsl.analysis.ranges import Ranges
from cinn_xdsl.base import memos
from cinn_xdsl.base.errors import CinnIndexError, CinnValueError
from cinn_xdsl.base.expr import LONGEST_AXIS, ZERO, Expr, ExprLike, maximum, minimum

Shape: TypeAlias = tuple[Expr, ...]
Axes: TypeAlias = int | Sequence[int] | None


class CinnAxisError(CinnValueError, CinnIndexError, np.exceptions.AxisError):
    """Raised where NumPy raises `AxisError`."""


def as_shape(extents: Iterable[ExprLike]) -> Shape:
    return tuple(map(Expr.of, extents))


def replaced(shape: Shape, axis: int, *extents: Expr) -> Shape:
    """`shape` with any number of extents in the place of one."""
    return (*shape[:axis], *extents, *shape[axis + 1 :])


def describe(shape: Sequence[ExprLike]) -> str:
    return str(as_shape(shape))


def normal_axis(axis: SupportsIndex, rank: int) -> int:
    if not -rank <= (number := operator.index(axis)) < rank:
        raise CinnAxisError(f"axis {number} is out of bounds for an array of dimension {rank}")
    return number % rank


def indexed_axis(axis: int, shape: Shape, picked: Shape) -> int:
    """The axis of an array of `shape` along which indices of the shape `picked` gather or scatter."""
    if len(shape) != len(picked):
        raise CinnValueError(
            f"the indices, of shape {describe(picked)}, need as many axes as {describe(shape)}"
        )
    return normal_axis(axis, len(shape))


def normal_axes(axes: Axes, rank: int) -> tuple[int, ...]:
    """Distinct axes that count from 0, in the order given. `None` is all of them."""
    if axes is None:
        return tuple(range(rank))
    listed = tuple(normal_axis(axis, rank) for axis in (axes if isinstance(axes, Iterable) else [axes]))
    if len(set(listed)) != len(listed):
        raise CinnValueError(f"an axis is repeated in {axes}")
    return listed


@dataclass(frozen=True)
class Span:
    """`count` positions along an axis, `step` apart. Where there are none, `start` may be anything."""

    start: Expr
    step: int
    count: Expr


@memos.while_building
def span_of(start: ExprLike | None, stop: ExprLike | None, step: int, extent: Expr, ranges: Ranges) -> Span:
    """The positions that Python's `start:stop:step` selects, for every value of the symbols."""
    if step == 0:
        raise CinnValueError("the step of a slice cannot be zero")
    sign = 1 if step > 0 else -1
    if abs(step) > _longest(extent):
        every = span_of(start, stop, sign, extent, ranges)
        return Span(every.start, sign, ranges.simplify(minimum(every.count, 1)))
    ends = [None if bound is None else _nearer(Expr.of(bound), extent) for bound in (start, stop)]
    if extent.const is not None and not any(end.symbols for end in ends if end is not None):
        low, high = (None if end is None else end.const for end in ends)
        chosen = range(extent.const)[low:high:step]
        return Span(Expr.of(chosen.start if chosen else 0), step, Expr.of(len(chosen)))
    # The two ends are limited separately, so that `x[1:]` and `x[:-1]` get one expression as their length.
    firsts, lasts = ([ZERO], [extent]) if step > 0 else ([extent - 1], [Expr.of(-1)])
    for limits, bound in zip((firsts, lasts), ends):
        if bound is not None:
            limits.append(_from_front(bound, extent, step, ranges))
    length = ranges.simplify(minimum(*((last - first) * sign for first in firsts for last in lasts)))
    count = count_steps(length * sign, step, ranges)
    first = ranges.simplify((maximum if step > 0 else minimum)(*firsts))
    return Span(ZERO if count == 0 else first, step, count)


def count_steps(distance: Expr, step: int, ranges: Ranges) -> Expr:
    """The length of Python's `range(0, distance, step)`."""
    length = ranges.simplify(maximum(distance if step > 0 else -distance, 0))
    real = (LONGEST_AXIS - Expr.of(symbol) for symbol in length.symbols)
    if abs(step) >= LONGEST_AXIS and ranges.assuming(real).holds(abs(step) - length):
        return ranges.simplify(minimum(length, 1))
    return length.ceil_div(abs(step))


def _longest(extent: Expr) -> int:
    """A position beyond this only says "past the end", and a schedule's arithmetic on it could overflow."""
    return max(extent.const or 0, LONGEST_AXIS - 1)


def _nearer(bound: Expr, extent: Expr) -> Expr:
    """A bound such as `sys.maxsize` is replaced by the nearest one that says the same."""
    if bound.const is None or abs(bound.const) <= _longest(extent):
        return bound
    return extent if bound.const > 0 else -extent - 1


def _from_front(bound: Expr, extent: Expr, step: int, ranges: Ranges) -> Expr:
    """A bound of a slice as a position, which may lie outside the axis."""
    if (forwards := ranges.decide(bound)) is not None:
        return bound if forwards else bound + extent
    # `n - 1` is negative only when the axis is empty, and then it does not matter where it points.
    if ranges.assuming([-bound - 1]).holds(-(bound + extent) - int(step < 0)):
        return bound
    return bound + extent * minimum(maximum(-bound, 0), 1)
