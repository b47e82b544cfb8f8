"""Powers and roots of floats."""

from __future__ import annotations

import math

from cinn_xdsl.backends.elements.emitter import Value, at_least, clamp, multiply_add, sqrt, where
from cinn_xdsl.backends.elements.exponential import exp2, exp_of_pair
from cinn_xdsl.backends.elements.floats import flip_sign, isinf, isnan, trunc
from cinn_xdsl.backends.elements.logarithm import log2, log_as_pair
from cinn_xdsl.backends.elements.precision import Pair, exact_product
from cinn_xdsl.base.dtypes import DType


def power(x: Value, y: Value) -> Value:
    """C99's `pow`."""
    size = abs(x)
    result = _positive_power(size, y)
    integral = trunc(y) == y
    odd = integral & (trunc(y * 0.5) != y * 0.5)
    result = where(odd, flip_sign(result, x), result)
    result = where((x < 0) & (x > -math.inf) & ~integral, math.nan, result)
    return where((y == 0) | (x == 1), 1, result)


def _positive_power(x: Value, y: Value) -> Value:
    """`exp(y * log(x))`. The exponential magnifies the error of its argument, so that needs extra bits."""
    # Any base but 1 has overflowed or vanished by here, and a base of 1 must not meet infinity.
    y = clamp(y, 2.0**64)
    if x.dtype is DType.f32:
        return exp2(y.to(DType.f64) * log2(x.to(DType.f64))).to(DType.f32)
    logarithm = log_as_pair(x)
    high, low = exact_product(y, logarithm.high)
    high = where(x == 0, y * -math.inf, where((x == math.inf) | isnan(x), y * x, high))
    return exp_of_pair(Pair(high, multiply_add(y, logarithm.low, low)))


def cbrt(x: Value) -> Value:
    size = abs(x)
    guess = exp2(log2(size) * (1 / 3))
    # One step of Newton's method.
    root = multiply_add(size / (guess * guess) - guess, 1 / 3, guess)
    return where((size > 0) & (size < math.inf), flip_sign(root, x), x)


def hypot(x: Value, y: Value) -> Value:
    if x.dtype is DType.f32:
        result = _norm(x.to(DType.f64), y.to(DType.f64)).to(DType.f32)
    else:
        # A power of two keeps the larger square clear of overflow and underflow.
        larger = at_least(abs(x), abs(y))
        factor = where(larger > 2.0**500, 2.0**-600, where(larger < 2.0**-450, 2.0**600, x.like(1)))
        # Mirroring its exponent gives its reciprocal, which spares a division.
        reciprocal = (x.like(1).bits + x.like(1).bits - factor.bits).view(x.dtype)
        result = _norm(x * factor, y * factor) * reciprocal
    return where(isinf(x) | isinf(y), math.inf, result)


def _norm(x: Value, y: Value) -> Value:
    return sqrt(multiply_add(x, x, y * y))
