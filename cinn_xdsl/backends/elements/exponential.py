"""Exponentials. Each writes x as `n * ln(2) + r`, takes a polynomial in r, and scales it by `2**n`."""

from __future__ import annotations

import math

from cinn_xdsl.backends.elements.constants import EXP, EXP2, EXPM1, LN2
from cinn_xdsl.backends.elements.emitter import Value, Values, at_least, clamp, multiply_add, where
from cinn_xdsl.backends.elements.floats import LAYOUTS, scale, signbit
from cinn_xdsl.backends.elements.precision import (
    Pair,
    exact_ordered_sum,
    exact_sum,
    polynomial,
    split_constant,
    subtract_multiple,
)


def ln2_parts(x: Value) -> tuple[float, ...]:
    """ln(2) in two parts, the first so short that its product with any exponent is exact."""
    layout = LAYOUTS[x.dtype]
    return split_constant(LN2, layout.fraction_bits - layout.bias.bit_length(), layout.fraction_bits + 1)


def _nearest_doublings(x: Value, bias: int) -> tuple[Value, Value]:
    """n as a float, and `n + bias` in the low bits of an integer."""
    shifter = LAYOUTS[x.dtype].shifter + bias
    shifted = multiply_add(x, float(1 / LN2), shifter)
    return shifted - shifter, shifted.bits


def _reduce(x: Value, bias: int) -> tuple[Value, Value]:
    """r, and `n + bias` in the low bits of an integer."""
    n, biased = _nearest_doublings(x, bias)
    return subtract_multiple(x, n, ln2_parts(x)), biased


def _clamp_for_scale(x: Value) -> Value:
    """To twice the range of finite results, which is the most that `scale` takes.

    At the lower limit `scale` multiplies by zero, so `exp(-inf)` meets no slow subnormal arithmetic.
    """
    return clamp(x, float(2 * LAYOUTS[x.dtype].bias * LN2))


def _expm1_near_zero(r: Value) -> Value:
    return multiply_add(r * r, polynomial(r, EXPM1), r)


def exp(x: Value) -> Value:
    if x.emitter.has_shortcuts:
        return _exp_seldom_huge(x)
    r, biased = _reduce(_clamp_for_scale(x), 2 * LAYOUTS[x.dtype].bias)
    return scale(multiply_add(polynomial(r, EXP), r, 1), biased)


def _exp_seldom_huge(x: Value) -> Value:
    """The same bits with one factor for `2**n`, unless some result is within `2**lift` of overflowing.

    The polynomial is divided by `2**lift` and the factor multiplied by it, so that the factor is a normal
    number wherever the result is not 0. At the lower limit it is 0.
    """
    layout = LAYOUTS[x.dtype]
    lift, shift = layout.fraction_bits + 3, layout.fraction_bits
    r, biased = _reduce(at_least(x, float(-(layout.bias + lift) * LN2)), layout.bias + lift)
    lowered = {x.dtype: [math.ldexp(coefficient, -lift) for coefficient in EXP[x.dtype]]}
    small = multiply_add(polynomial(r, lowered), r, 2.0**-lift)
    usual = small * (biased << shift).view(x.dtype)
    is_huge = signbit(float((layout.bias - lift) * LN2) - x)

    def general() -> Values:
        huge = small * 2.0 ** (lift + 1) * (biased - (lift + 1) << shift).view(x.dtype)
        return [where(_overflows(x), math.inf, where(is_huge, huge, usual))]

    return x.emitter.shortcut(is_huge, [usual], general)[0]


def _overflows(x: Value) -> Value:
    """Where this is false, half of `2**n` is finite."""
    return x > float((LAYOUTS[x.dtype].bias + 1.25) * LN2)


def exp2(x: Value) -> Value:
    layout = LAYOUTS[x.dtype]
    shifter = layout.shifter + 2 * layout.bias
    x = clamp(x, 2 * layout.bias)
    shifted = x + shifter
    r = x - (shifted - shifter)
    return scale(multiply_add(polynomial(r, EXP2), r, 1), shifted.bits)


def expm1(x: Value) -> Value:
    layout = LAYOUTS[x.dtype]
    # Below the limit the result is -1. Half of 2**n is finite whenever the result is.
    r, biased = _reduce(at_least(x, -layout.fraction_bits), layout.bias - 1)
    half = (biased << layout.fraction_bits).view(x.dtype)
    result = multiply_add(half, _expm1_near_zero(r), half - 0.5) * 2
    result = where(_overflows(x), math.inf, result)
    return where(abs(x) < 2.0 ** -(layout.fraction_bits + 2), x, result)


def one_minus_exp(x: Value) -> Value:
    """`-expm1(x)`, with no care for overflow or underflow: `exp(x)` must be a normal number."""
    layout = LAYOUTS[x.dtype]
    r, biased = _reduce(x, layout.bias)
    power = (biased << layout.fraction_bits).view(x.dtype)
    return multiply_add(-power, _expm1_near_zero(r), 1 - power)


def half_exp(x: Value) -> Value:
    """`exp(x) / 2` for x >= 0, which is finite a little further than `exp(x)`."""
    r, biased = _reduce(_clamp_for_scale(x), 2 * LAYOUTS[x.dtype].bias - 1)
    return scale(_expm1_near_zero(r) + 1, biased)


def exp_of_pair(x: Pair) -> Value:
    """`exp(x)` with little more error than its last rounding, so that an exact result comes out exact."""
    high = _clamp_for_scale(x.high)
    low = where(high == x.high, x.low, 0)
    n, biased = _nearest_doublings(high, 2 * LAYOUTS[high.dtype].bias)
    first, second = ln2_parts(high)
    r, error = exact_sum(multiply_add(n, -first, high), multiply_add(n, -second, low))
    linear = exact_ordered_sum(r.like(1), r)
    rest = multiply_add(r * r, polynomial(r, EXPM1), multiply_add(error, linear.high, linear.low))
    return scale(linear.high + rest, biased)
