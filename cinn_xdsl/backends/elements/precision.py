"""Tools for keeping rounding errors small: polynomials, split constants, and exact sums and products."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from fractions import Fraction
from functools import cache
from typing import NamedTuple

from cinn_xdsl.backends.elements.emitter import Value, multiply_add
from cinn_xdsl.backends.elements.floats import LAYOUTS
from cinn_xdsl.base.dtypes import DType

Coefficients = Mapping[DType, Sequence[float]]


def polynomial(x: Value, coefficients: Coefficients) -> Value:
    """The polynomial for the dtype of `x`, whose coefficients start with the constant term."""
    *lower, second, highest = coefficients[x.dtype]
    total = multiply_add(x, highest, second)
    for coefficient in reversed(lower):
        total = multiply_add(total, x, coefficient)
    return total


def odd_series(x: Value, square: Value, coefficients: Coefficients) -> Value:
    """`x + x**3 * P(x**2)`. The leading term is exact, which hides the rounding errors of the rest."""
    # A zero cube is made to give the product -0, since adding that keeps the sign of a zero x.
    falls = coefficients[x.dtype][0] < 0
    cube = multiply_add(x, square, 0) if falls else x * square
    return multiply_add(cube, polynomial(square, coefficients), x)


@cache
def split_constant(constant: Fraction, *widths: int) -> tuple[float, ...]:
    """Positive floats that sum to a positive constant, each with at most so many significant bits."""
    parts = []
    for width in widths:
        unit = Fraction(2) ** (math.frexp(constant)[1] - width)
        part = constant // unit * unit
        parts.append(float(part))
        constant -= part
    return tuple(parts)


def subtract_multiple(x: Value, count: Value, parts: Sequence[float]) -> Value:
    """`x - count * sum(parts)`, a part at a time, so that the leading bits cancel exactly."""
    for part in parts:
        x = multiply_add(count, -part, x)
    return x


class Pair(NamedTuple):
    """The unevaluated sum of a float and a much smaller one, which has about twice the precision."""

    high: Value
    low: Value

    @staticmethod
    def of(constant: Fraction, like: Value) -> Pair:
        width = LAYOUTS[like.dtype].fraction_bits + 1
        high, low = split_constant(constant, width, width)
        return Pair(like.like(high), like.like(low))

    def plus(self, other: Pair) -> Pair:
        high, low = exact_sum(self.high, other.high)
        return Pair(high, low + (self.low + other.low))

    def times(self, other: Pair) -> Pair:
        high, low = exact_product(self.high, other.high)
        return Pair(high, multiply_add(self.high, other.low, multiply_add(self.low, other.high, low)))

    def rounded(self) -> Value:
        return self.high + self.low


def exact_sum(x: Value, y: Value) -> Pair:
    """The rounded sum and its error, by Knuth's method."""
    total = x + y
    from_y = total - x
    return Pair(total, (x - (total - from_y)) + (y - from_y))


def exact_ordered_sum(larger: Value, smaller: Value) -> Pair:
    """`exact_sum` in half the operations, where the order of the magnitudes is known."""
    total = larger + smaller
    return Pair(total, smaller - (total - larger))


def exact_product(x: Value, y: Value) -> Pair:
    """The rounded product and its error, for operands far from overflow."""
    product = x.emitter.unfused_product(x, y)
    if x.emitter.has_fma:
        return Pair(product, multiply_add(x, y, -product))
    # Dekker's method: products of halves are exact.
    (a, b), (c, d) = _halves(x), _halves(y)
    return Pair(product, (((a * c - product) + a * d) + b * c) + b * d)


def _halves(x: Value) -> Pair:
    spread = x * (2.0 ** (LAYOUTS[x.dtype].fraction_bits // 2 + 1) + 1)
    high = spread - (spread - x)
    return Pair(high, x - high)
