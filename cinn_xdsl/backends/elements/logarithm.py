"""Logarithms. Each writes x as `m * 2**e` with m near 1, and sums the series of `atanh((m-1) / (m+1))`."""

from __future__ import annotations

import math
from collections.abc import Callable
from fractions import Fraction

from cinn_xdsl.backends.elements.constants import LN2, LN10, LOG, LOG_TAIL
from cinn_xdsl.backends.elements.emitter import Value, Values, at_least, at_most, multiply_add, where
from cinn_xdsl.backends.elements.exponential import exp, exp2, ln2_parts
from cinn_xdsl.backends.elements.floats import LAYOUTS, isnan, signbit
from cinn_xdsl.backends.elements.precision import (
    Pair,
    exact_ordered_sum,
    exact_product,
    exact_sum,
    polynomial,
    split_constant,
)
from cinn_xdsl.base.dtypes import DType


def _split_normal(x: Value) -> Values:
    """m in [sqrt(1/2), sqrt(2)) and e, as floats. Both are finite whatever `x` is."""
    layout = LAYOUTS[x.dtype]
    lowest = x.like(math.sqrt(0.5)).bits
    # The carry into the exponent field happens at sqrt(2).
    moved = x.bits + (layout.one_bits - lowest)
    mantissa = ((moved & layout.fraction_mask) + lowest).view(x.dtype)
    # AVX2 cannot convert 64-bit integers, so the field goes into the low bits of a float.
    shifted = ((moved >> layout.fraction_bits) | x.like(layout.shifter).bits).view(x.dtype)
    return mantissa, shifted - (layout.shifter + layout.bias)


def _split(x: Value) -> Values:
    """m and e for any `x`. Where the logarithm is infinite or NaN, so is e."""
    layout = LAYOUTS[x.dtype]

    def general() -> Values:
        subnormal = x < layout.smallest_normal
        mantissa, exponent = _split_normal(where(subnormal, x * 2.0**layout.fraction_bits, x))
        exponent = where(subnormal, exponent - layout.fraction_bits, exponent)
        special = where(x == 0, -math.inf, x.like(math.nan))
        return mantissa, where(x > 0, where(x < math.inf, exponent, x), special)

    # A step down in the exponent field carries a subnormal into the sign, and a step up does so for infinity.
    step = 1 << layout.fraction_bits
    return x.emitter.shortcut(signbit((x.bits - step) | (x.bits + step)), _split_normal(x), general)


def _log_near_one(m: Value) -> Value:
    f = m - 1
    s = f / (m + 1)
    z = s * s
    # The series starts with 2 * s, which is f - s * f. In that form the division's error barely counts.
    return multiply_add(s, multiply_add(z, polynomial(z, LOG), -f), f)


def log(x: Value) -> Value:
    m, e = _split(x)
    return multiply_add(e, float(LN2), _log_near_one(m))


def log2(x: Value) -> Value:
    m, e = _split(x)
    return multiply_add(_log_near_one(m), float(1 / LN2), e)


def log10(x: Value) -> Value:
    m, e = _split(x)
    # The split constant is what makes powers of ten come out exact.
    high, low = split_constant(LN2 / LN10, 12, LAYOUTS[x.dtype].fraction_bits + 1)
    return multiply_add(e, high, multiply_add(_log_near_one(m), float(1 / LN10), e * low))


def log1p(x: Value) -> Value:
    rounded = x + 1
    # To first order, what the rounding of 1 + x took from the logarithm.
    lost = (x - (rounded - 1)) / rounded
    return where(rounded == 1, x, log(rounded) + where(isnan(lost), 0, lost))


def log_as_pair(x: Value) -> Pair:
    """The logarithm of a finite, positive f64, to about 64 bits."""
    m, e = _split(x)
    f = m - 1
    divisor = exact_ordered_sum(f.like(2), f)
    quotient = f / divisor.high
    back = exact_product(quotient, divisor.high)
    s = Pair(quotient, (((f - back.high) - back.low) - quotient * divisor.low) / divisor.high)
    z = s.times(s)
    two_thirds = Pair.of(Fraction(2, 3), x)
    factor = exact_ordered_sum(
        two_thirds.high, multiply_add(z.high, polynomial(z.high, LOG_TAIL), two_thirds.low)
    )
    series = Pair(s.high * 2, s.low * 2).plus(s.times(z).times(factor))
    first, second = ln2_parts(x)
    return exact_ordered_sum(*Pair(e * first, e * second).plus(series))


def logaddexp(x: Value, y: Value) -> Value:
    return _log_of_sum(x, y, exp, Fraction(1))


def logaddexp2(x: Value, y: Value) -> Value:
    return where(x == y, x + 1, _log_of_sum(x, y, exp2, LN2))


def _log_of_sum(x: Value, y: Value, exponential: Callable[[Value], Value], log_base: Fraction) -> Value:
    """The larger operand plus `log(1 + exponential(-gap))`. The two may cancel, so both carry extra bits."""
    larger, smaller = at_least(x, y).to(DType.f64), at_most(y, x).to(DType.f64)
    gap, lost = exact_sum(smaller, -larger)
    # Equal infinities are no distance apart.
    share = exponential(where(x == y, 0, gap))
    if x.dtype is DType.f32:
        return multiply_add(log1p(share), float(1 / log_base), larger).to(DType.f32)
    high, low = exact_ordered_sum(share.like(1), share)
    low = multiply_add(share * float(log_base), where(abs(gap) < math.inf, lost, 0), low)
    logarithm = log_as_pair(high)
    term = Pair(logarithm.high, logarithm.low + low / high).times(Pair.of(1 / log_base, share))
    return (larger + term.high) + term.low
