"""Exponentials. Each writes x as `n * ln(2) + r`, takes a polynomial in r, and scales it by `2**n`."""

from __future__ import annotations

from typing import NamedTuple

from cinn_xdsl.backends.elements.constants import EXP, EXP2, EXPM1, LN2
from cinn_xdsl.backends.elements.emitter import Value, at_least, clamp, multiply_add, where
from cinn_xdsl.backends.elements.floats import LAYOUTS, scale
from cinn_xdsl.backends.elements.precision import (
    Pair,
    exact_ordered_sum,
    exact_sum,
    polynomial,
    split_constant,
    subtract_multiple,
)


class _Doublings(NamedTuple):
    """The n of a reduction, as a float and in the form that `scale` takes."""

    count: Value
    biased: Value


def _nearest_doublings(x: Value) -> _Doublings:
    layout = LAYOUTS[x.dtype]
    shifter = layout.shifter + 2 * layout.bias
    shifted = multiply_add(x, float(1 / LN2), shifter)
    return _Doublings(shifted - shifter, shifted.bits)


def _limit(x: Value) -> float:
    """Twice the range of finite results, and the most that `scale` takes.

    At the lower limit `scale` multiplies by zero, so `exp(-inf)` meets no slow subnormal arithmetic.
    """
    return float(2 * LAYOUTS[x.dtype].bias * LN2)


def ln2_parts(x: Value) -> tuple[float, ...]:
    """ln(2) in two parts, the first so short that its product with any exponent is exact."""
    layout = LAYOUTS[x.dtype]
    return split_constant(LN2, layout.fraction_bits - layout.bias.bit_length(), layout.fraction_bits + 1)


def exp(x: Value) -> Value:
    x = clamp(x, _limit(x))
    n = _nearest_doublings(x)
    r = subtract_multiple(x, n.count, ln2_parts(x))
    return scale(multiply_add(polynomial(r, EXP), r, 1), n.biased)


def exp2(x: Value) -> Value:
    layout = LAYOUTS[x.dtype]
    shifter = layout.shifter + 2 * layout.bias
    x = clamp(x, 2 * layout.bias)
    shifted = x + shifter
    r = x - (shifted - shifter)
    return scale(multiply_add(polynomial(r, EXP2), r, 1), shifted.bits)


def _reduce_to_expm1(x: Value) -> tuple[Value, Value]:
    """`exp(r) - 1` and the biased n."""
    n = _nearest_doublings(x)
    r = subtract_multiple(x, n.count, ln2_parts(x))
    return multiply_add(r * r, polynomial(r, EXPM1), r), n.biased


def expm1(x: Value) -> Value:
    layout = LAYOUTS[x.dtype]
    # Below this the result is -1.
    lowest = -float(layout.fraction_bits)
    fraction, biased = _reduce_to_expm1(at_least(x, lowest))
    # Half of 2**n is finite whenever the result is.
    half = ((biased - (layout.bias + 1)) << layout.fraction_bits).view(x.dtype)
    result = multiply_add(half, fraction, half - 0.5) * 2
    result = where(x > float((layout.bias + 1.25) * LN2), float("inf"), result)
    return where(abs(x) < 2.0 ** -(layout.fraction_bits + 2), x, result)


def half_exp(x: Value) -> Value:
    """`exp(x) / 2` for x >= 0, which is finite a little further than `exp(x)`."""
    fraction, biased = _reduce_to_expm1(clamp(x, _limit(x)))
    return scale(fraction + 1, biased - 1)


def exp_of_pair(x: Pair) -> Value:
    """`exp(x)` with little more error than its last rounding, so that an exact result comes out exact."""
    high = clamp(x.high, _limit(x.high))
    low = where(high == x.high, x.low, 0)
    n = _nearest_doublings(high)
    first, second = ln2_parts(high)
    r, error = exact_sum(multiply_add(n.count, -first, high), multiply_add(n.count, -second, low))
    linear = exact_ordered_sum(r.like(1), r)
    rest = multiply_add(r * r, polynomial(r, EXPM1), multiply_add(error, linear.high, linear.low))
    return scale(linear.high + rest, n.biased)
