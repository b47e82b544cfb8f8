"""The hyperbolic functions and their inverses."""

from __future__ import annotations

import math

from cinn_xdsl.backends.elements.constants import LN2, SINH, TANH
from cinn_xdsl.backends.elements.emitter import Value, clamp, multiply_add, sqrt, where
from cinn_xdsl.backends.elements.exponential import half_exp, ln2_parts
from cinn_xdsl.backends.elements.floats import LAYOUTS, flip_sign
from cinn_xdsl.backends.elements.logarithm import log1p
from cinn_xdsl.backends.elements.precision import odd_series, polynomial, subtract_multiple

# Beyond this, 1 is negligible beside x, even in f64. The square of it is finite, even in f32.
_LARGE = 2.0**60


def sinh(x: Value) -> Value:
    size = abs(x)
    half = half_exp(size)
    return flip_sign(where(size < 1, odd_series(size, size * size, SINH), half - 0.25 / half), x)


def cosh(x: Value) -> Value:
    half = half_exp(abs(x))
    return half + 0.25 / half


def tanh(x: Value) -> Value:
    """By the addition formula, for `x = n * ln(2) / 2 + r`.

    The tanh of the first term is `(2**n - 1) / (2**n + 1)`, and that of r is a short series. So one formula
    covers the whole range, with no cancellation near zero and no result beyond 1.
    """
    layout = LAYOUTS[x.dtype]
    x = clamp(x, float((layout.fraction_bits + 5) * LN2 / 2))
    shifter = layout.shifter + layout.bias
    shifted = multiply_add(x, float(2 / LN2), shifter)
    # One fused step is enough: as n grows, tanh flattens faster than the constant's error adds up.
    parts = [float(LN2)] if x.emitter.has_fma else ln2_parts(x)
    r = subtract_multiple(x, shifted - shifter, [part / 2 for part in parts])
    z = r * r
    small = r * multiply_add(polynomial(z, TANH), z, 1)
    power = (shifted.bits << layout.fraction_bits).view(x.dtype)
    # Negating 1 - power gives -0 for n = 0, and adding that keeps the sign of a zero.
    below, above = -(1 - power), power + 1
    return multiply_add(above, small, below) / multiply_add(below, small, above)


def arcsinh(x: Value) -> Value:
    size = abs(x)
    square = size * size
    return flip_sign(_log1p_or_doubled(size + square / (1 + sqrt(1 + square)), size), x)


def arccosh(x: Value) -> Value:
    excess = x - 1
    root = sqrt(multiply_add(excess, excess, excess * 2))
    return where(x < 1, math.nan, _log1p_or_doubled(excess + root, x))


def _log1p_or_doubled(argument: Value, x: Value) -> Value:
    """`log1p(argument)`, or `log(2 * x)` where `x` is so large that `argument` may have overflowed."""
    large = x > _LARGE
    return log1p(where(large, x, argument)) + where(large, float(LN2), x.like(0))


def arctanh(x: Value) -> Value:
    size = abs(x)
    twice = size * 2
    # Both are 2x / (1 - x). The first has an exact leading term, and the second an exact divisor.
    small = size < 0.5
    ratio = where(small, twice * size, twice) / (1 - size)
    return flip_sign(log1p(where(small, twice + ratio, ratio)) * 0.5, x)
