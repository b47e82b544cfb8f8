"""Differences, integrals and convolutions of sampled functions, and polynomials."""

from __future__ import annotations

import operator
from functools import reduce
from typing import Any

import numpy as np

from cinn_xdsl.base.errors import CinnTypeError, CinnValueError
from cinn_xdsl.base.expr import ZERO, Expr, maximum, minimum
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.builder.axes import Span, normal_axes, normal_axis, replaced
from cinn_xdsl.frontends.tracer.array import Array
from cinn_xdsl.frontends.tracer.context import builder
from cinn_xdsl.frontends.tracer.dispatch import NOT_GIVEN, call, implements
from cinn_xdsl.frontends.tracer.functions.pieces import (
    along,
    constant_of,
    flat,
    floating,
    fresh,
    operand,
    part,
    positions,
)
from cinn_xdsl.frontends.tracer.integers import as_extent
from cinn_xdsl.frontends.tracer.operands import as_array, as_axes

# A kernel of at most so many weights is a sum of shifted copies, which fuses with what is around it.
_SHORT_KERNEL = 16


@implements(np.diff)
def diff(a: Any, n: Any = 1, axis: Any = -1, prepend: Any = NOT_GIVEN, append: Any = NOT_GIVEN) -> Any:
    if (n := operator.index(n)) == 0:
        return a
    if n < 0 or not (a := operand(a)).ndim:
        raise CinnValueError("np.diff needs an order that is not negative, and at least one dimension")
    axis = normal_axis(axis, a.ndim)
    edge = replaced(a.type.shape, axis, Expr.of(1))
    pieces = [operand(piece) for piece in (prepend, a, append) if piece is not NOT_GIVEN]
    a = np.concatenate([p if p.ndim else Array(builder().broadcast(p.value, edge)) for p in pieces], axis)
    for _ in range(n):
        a = (np.not_equal if a.dtype == bool else np.subtract)(
            part(a, axis, 1, None), part(a, axis, None, -1)
        )
    return a


@implements(np.ediff1d)
def ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> Any:
    a = flat(ary)
    pieces = [flat(piece) for piece in (to_begin, a[1:] - a[:-1], to_end) if piece is not None]
    return np.concatenate(pieces, dtype=a.dtype)


@implements(np.gradient)
def gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: Any = 1) -> Any:
    f, edge_order = operand(f), operator.index(edge_order)
    axes = normal_axes(as_axes(axis), f.ndim)
    spacings = list(varargs or [1.0])
    spacings *= len(axes) if len(spacings) == 1 and not operand(spacings[0]).ndim else 1
    if len(spacings) != len(axes):
        raise CinnTypeError(f"np.gradient got {len(spacings)} spacings for {len(axes)} axes")
    if edge_order > 2:
        raise CinnValueError("the `edge_order` of np.gradient is at most 2")
    f = f if f.dtype == bool else floating(f)
    slopes = tuple(_slope(f, each, spacing, edge_order) for each, spacing in zip(axes, spacings))
    return slopes[0] if len(slopes) == 1 else slopes


def _slope(f: Any, axis: int, dx: Any, order: int) -> Any:
    b, length = builder(), f.type.shape[axis]
    b.require([length - order - 1], f"a gradient needs at least {order + 1} elements along axis {axis}")

    def at(a: Any, start: int, stop: int | None = None) -> Any:
        """One position, or a range. A `stop` of 0 is the end."""
        return part(a, axis, start, (start + 1 if stop is None else stop) or None)

    def weighed(weights: tuple[Any, ...], *spans: tuple[int, ...]) -> Any:
        return reduce(operator.add, (weight * at(f, *span) for weight, span in zip(weights, spans)))

    is_even = not (points := floating(dx)).ndim
    if is_even:
        first = last = dx
        inner = (at(f, 2, 0) - at(f, 0, -2)) / (2.0 * dx)
    else:
        message = "the coordinates of np.gradient must be a vector that is as long as their axis"
        gaps = along(diff(Array(b.conform(points.value, [length], message))), axis, f.ndim)
        first, last, p, q = at(gaps, 0), at(gaps, -1), at(gaps, 0, -1), at(gaps, 1, 0)
        uneven = weighed((-q / (p * (p + q)), (q - p) / (p * q), p / (q * (p + q))), (0, -2), (1, -1), (2, 0))
        # With equal gaps NumPy does not read the middle point, which shows if that is NaN.
        inner = np.where(np.all(gaps == first), (at(f, 2, 0) - at(f, 0, -2)) / (2.0 * first), uneven)
    if order == 1:
        ends = (at(f, 1) - at(f, 0)) / first, (at(f, -1) - at(f, -2)) / last
    else:
        if is_even:
            opening, closing = (-1.5 / dx, 2.0 / dx, -0.5 / dx), (0.5 / dx, -2.0 / dx, 1.5 / dx)
        else:
            p, q = first, at(gaps, 1)
            opening = -(2.0 * p + q) / (p * (p + q)), (p + q) / (p * q), -p / (q * (p + q))
            p, q = at(gaps, -2), last
            closing = q / (p * (p + q)), -(q + p) / (p * q), (2.0 * q + p) / (q * (p + q))
        ends = weighed(opening, (0,), (1,), (2,)), weighed(closing, (-3,), (-2,), (-1,))
    whole: Any = np.concatenate([ends[0], inner, ends[1]], axis, dtype=f.dtype)
    return Array(b.conform(whole.value, f.type.shape, "a gradient has the shape of its function"))


@implements(np.trapezoid)
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: Any = -1) -> Any:
    y = operand(y)
    if x is not None:
        x = operand(x)
        dx = along(diff(x), normal_axis(axis, y.ndim), y.ndim) if x.ndim == 1 else diff(x, axis=axis)
    return (dx * (part(y, axis, 1, None) + part(y, axis, None, -1)) / 2.0).sum(axis)


@implements(np.convolve)
def convolve(a: Any, v: Any, mode: Any = "full") -> Any:
    a, v = (call(np.atleast_1d, operand(each)) for each in (a, v))
    return _convolved(a, v, mode, rounds_up=False)


@implements(np.correlate)
def correlate(a: Any, v: Any, mode: Any = "valid") -> Any:
    return _convolved(operand(a), np.flip(operand(v)), mode, rounds_up=True)


def _convolved(a: Any, v: Any, mode: Any, *, rounds_up: bool) -> Any:
    """`rounds_up` says which half of the excess the mode "same" drops first, if `v` is the longer."""
    b, dtype = builder(), np.result_type(a, v)
    if a.ndim != 1 or v.ndim != 1:
        raise CinnValueError(f"cannot convolve arrays of {a.ndim} and {v.ndim} dimensions, but only vectors")
    n, m = a.type.size, v.type.size
    b.require([n - 1, m - 1], "cannot convolve an empty array")
    shorter, longer = minimum(n, m), maximum(n, m)
    shift = minimum(maximum(m - n, 0), 1) if rounds_up else ZERO
    spans = {
        1: (shorter - 1, longer - shorter + 1),
        2: ((shorter - 1 + shift) // 2, longer),
        3: (ZERO, n + m - 1),
    }
    start, length = map(b.ranges.simplify, spans[_overlaps(mode)])
    if b.ranges.holds(m - n) or (n.const is not None and m.const is None):
        a, v, n, m = v, a, m, n
    wide = as_array(dtype.type(0)).type.dtype.accumulator.numpy
    a, v = operand(operand(a, dtype), wide), operand(operand(v, dtype), wide)

    def window(values: Any, first: Expr, size: Expr) -> Any:
        """Of the values between `m - 1` zeros on each side."""
        low, high = (b.ranges.simplify(maximum(n_, 0)) for n_ in (m - 1 - first, first + size - m + 1 - n))
        return b.window(b.pad(values.value, [low], [high]), {0: Span(first - (m - 1) + low, 1, size)})

    if m.const is not None and m.const <= _SHORT_KERNEL:
        terms = (Array(window(a * v[m.const - 1 - k], start + k, length)) for k in range(m.const))
        return reduce(operator.add, terms).astype(dtype)

    def windows(values: Any) -> Any:
        slid = b.emit(hlir.WindowsOp(window(values, start, length + m - 1), [0], [m], [1], [1]))
        return Array(b.conform(slid, [length, m], "a convolution has a window for each result"))

    products = windows(a) * v[::-1]
    if (weights := constant_of(v)) is None or not np.isfinite(weights).all():
        products = np.where(windows(np.ones_like(a, bool)), products, wide.type(0))
    return products.sum(1, wide).astype(dtype)


def _overlaps(mode: Any) -> int:
    """1 for "valid", 2 for "same" and 3 for "full", however NumPy lets them be spelled."""
    return len(np.correlate([0, 0], [0, 0], mode))


@implements(np.polyval)
def polyval(p: Any, x: Any) -> Any:
    x = operand(x)
    return reduce(lambda y, coefficient: y * x + coefficient, operand(p), np.zeros_like(x))


@implements(np.vander)
def vander(x: Any, N: Any = None, increasing: Any = False) -> Any:
    if (x := operand(x)).ndim != 1:
        raise CinnValueError("np.vander takes an array of one dimension")
    columns = positions(x.type.size if N is None else as_extent(N))
    powers = np.cumprod(np.where(columns == 0, 1, x.astype(np.promote_types(x.dtype, int))[:, None]), 1)
    return powers if increasing else fresh(powers[:, ::-1])
