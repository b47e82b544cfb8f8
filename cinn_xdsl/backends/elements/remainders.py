"""The exact remainder of a float division, and NumPy's floored division on top of it."""

from __future__ import annotations

import math

from cinn_xdsl.backends.elements.emitter import Value, Values, at_most, multiply_add, where
from cinn_xdsl.backends.elements.floats import (
    LAYOUTS,
    copysign,
    flip_sign,
    floor,
    frexp,
    ldexp,
    signbit,
    trunc,
)
from cinn_xdsl.base.dtypes import DType


def fmod(x: Value, y: Value) -> Value:
    size, modulus = abs(x), abs(y)
    quotient = trunc(size / modulus)
    exact_bits = LAYOUTS[x.dtype].fraction_bits
    if x.emitter.has_fma:
        rest = multiply_add(-quotient, modulus, size)
    else:
        # A short quotient times half of the modulus needs no rounding.
        exact_bits //= 2
        high = (modulus.bits & -(2 << exact_bits)).view(x.dtype)
        rest = (size - quotient * high) - quotient * (modulus - high)
    # The division may have rounded up to the next integer.
    rest = where(size < modulus, size, where(rest < 0, rest + modulus, rest))
    too_long = signbit(where((size < math.inf) & (modulus > 0), 2.0**exact_bits - quotient, 0))
    (rest,) = x.emitter.patch_lanes(too_long, (rest,), _long_division, (size, modulus))
    return flip_sign(rest, x)


def _long_division(size: Value, modulus: Value) -> Values:
    """The remainder of finite, positive floats, from their mantissas as integers."""
    precision = LAYOUTS[DType.f64].fraction_bits + 1

    def as_integer(x: Value) -> tuple[Value, Value]:
        mantissa, exponent = frexp(x.to(DType.f64))
        return (mantissa * 2.0**precision).to(DType.i64).bits, exponent.to(DType.i64) - precision

    dividend, exponent = as_integer(size)
    divisor, unit = as_integer(modulus)

    def bring_down(rest: Value, zeros: Value) -> Values:
        taken = at_most(zeros, 64 - precision)
        return (rest << taken.bits) % divisor, zeros - taken

    rest, _ = size.emitter.loop((dividend, exponent - unit), lambda rest, zeros: zeros > 0, bring_down)
    return (ldexp(rest.signed.to(DType.f64), unit).to(size.dtype),)


def _has_wrong_sign(rest: Value, y: Value) -> Value:
    return flip_sign(rest, y) < 0


def remainder(x: Value, y: Value) -> Value:
    rest = fmod(x, y)
    return copysign(where(_has_wrong_sign(rest, y), rest + y, rest), y)


def floor_divide(x: Value, y: Value) -> Value:
    rest = fmod(x, y)
    nearly = (x - rest) / y
    nearly = where(_has_wrong_sign(rest, y), nearly - 1, nearly)
    quotient = floor(nearly)
    quotient = where(nearly - quotient > 0.5, quotient + 1, quotient)
    ratio = x / y
    return where(y == 0, ratio, copysign(quotient, ratio))
