"""Binary search, and the functions that rest on it."""

from __future__ import annotations

from typing import Any

import numpy as np

from cinn_xdsl.base.errors import CinnValueError
from cinn_xdsl.frontends.tracer.array import Array
from cinn_xdsl.frontends.tracer.context import builder
from cinn_xdsl.frontends.tracer.dispatch import implements
from cinn_xdsl.frontends.tracer.functions.pieces import (
    checked,
    count,
    either,
    flat,
    fresh,
    never_empty,
    operand,
)

# A search is unrolled, so one of a symbolic length takes this many steps.
_LENGTH_BITS = 32
# Among so few candidates, comparing with each is faster than sorting them.
_FEW_CANDIDATES = 32


def _vector(a: Any, name: str, dtype: Any = None) -> Any:
    if (a := operand(a, dtype)).ndim != 1:
        raise CinnValueError(f"{name} must have one dimension, not {a.ndim}")
    return a


def _at(table: Any, index: Any) -> Any:
    return Array(builder().take(table.value, index.value, 0))


@implements(np.searchsorted, np.ndarray.searchsorted)
def searchsorted(a: Any, v: Any, side: Any = "left", sorter: Any = None) -> Any:
    b, a, v = builder(), _vector(a, "the sorted array"), operand(v)
    is_left, dtype, length = np.searchsorted([0], 0, side) == 0, np.result_type(a, v), a.type.size
    if sorter is not None:
        message = "the `sorter` must be as long as the array"
        a = np.take(a, Array(b.conform(operand(sorter).value, [length], message)))
    table, keys = never_empty(operand(a, dtype)), operand(v, dtype)
    longest = b.ranges.upper(length)
    if longest is None or (length.const is None and longest >> _LENGTH_BITS):
        longest = 2**_LENGTH_BITS - 1
        b.require([longest - length], f"cannot search among more than {longest} elements")

    # NaN sorts last. With the float before each key in its place, one comparison serves for all cases.
    is_float = keys.type.dtype.kind == "f"
    limit = keys
    if is_float and is_left:
        infinity = dtype.type(np.inf)
        limit = np.where(np.isnan(keys), infinity, np.nextafter(keys, -infinity))
    precedes = np.less if is_left and not is_float else np.less_equal
    last, end = np.full_like(keys, -1, np.int64), count(length - 1)
    for bit in reversed(range(longest.bit_length())):
        tried = np.minimum(last + (1 << bit), end)
        last = np.where(precedes(_at(table, tried), limit), tried, last)
    if is_float:
        last = np.where(keys == -np.inf, -1, last) if is_left else np.where(np.isnan(keys), end, last)
    return fresh(last + 1, scalar=True)


@implements(np.digitize)
def digitize(x: Any, bins: Any, right: Any = False) -> Any:
    bins = _vector(bins, "`bins`")
    # NaN may stand at either end, where it counts as the largest.
    order = np.where(np.isnan(bins), np.inf, bins.astype(float))
    rises, falls = np.all(order[:-1] <= order[1:]), np.all(order[:-1] >= order[1:])
    found = searchsorted(either(rises, lambda: bins, lambda: bins[::-1]), x, "left" if right else "right")
    found = fresh(either(rises, lambda: found, lambda: count(bins.type.size) - found), scalar=True)
    return checked(found, rises | falls, "`bins` must be monotonically increasing or decreasing")


@implements(np.interp)
def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None) -> Any:
    b, x, xp, fp = builder(), operand(x, float), _vector(xp, "`xp`", float), _vector(fp, "`fp`", float)
    fp = Array(b.conform(fp.value, xp.type.shape, "`fp` and `xp` must have the same length"))
    b.require([xp.type.size - 1], "cannot interpolate between no points")
    if period is not None:
        period, left, right = abs(operand(period, float)), None, None
        period = checked(period, period != 0, "the period must not be zero")
        x, order = x % period, np.argsort(xp % period)
        xp, fp = (xp % period)[order], fp[order]
        xp, fp = (
            np.concatenate((xp[-1:] - period, xp, xp[:1] + period)),
            np.concatenate((fp[-1:], fp, fp[:1])),
        )
    last = count(xp.type.size - 1)
    below = np.maximum(searchsorted(xp, x, "right") - 1, 0)
    above = np.minimum(below + 1, last)
    x0, x1, y0, y1 = _at(xp, below), _at(xp, above), _at(fp, below), _at(fp, above)
    slope = (y1 - y0) / (x1 - x0)
    # As NumPy does, try from the other end where an infinity makes NaN.
    y = slope * (x - x0) + y0
    y = np.where(np.isnan(y), slope * (x - x1) + y1, y)
    y = np.where((np.isnan(y) & (y0 == y1)) | (x == x0) | (below == last), y0, y)
    y = np.where(np.isnan(x) & (last > 0), x, y)
    y = np.where(x < xp[0], fp[0] if left is None else operand(left, float), y)
    return fresh(np.where(x > xp[-1], fp[-1] if right is None else operand(right, float), y), scalar=True)


@implements(np.isin)
def isin(
    element: Any, test_elements: Any, assume_unique: Any = False, invert: Any = False, *, kind: Any = None
) -> Any:
    element, candidates = operand(element), flat(test_elements)
    np.isin(np.ones(1, element.dtype), np.ones(1, candidates.dtype), kind=kind)
    if builder().ranges.holds(_FEW_CANDIDATES - (size := candidates.type.size)):
        found = np.equal.outer(element, candidates).any(-1)
    else:
        ordered = np.sort(candidates)
        place = searchsorted(ordered, element)
        nearest = _at(never_empty(ordered), np.minimum(place, count(size - 1)))
        found = (nearest == element) & (place < count(size))
    return fresh(~found if invert else found)
