"""The layout of floats, and the operations that work on it: signs, exponents and rounding to integers."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Literal

from cinn_xdsl.backends.elements.emitter import Value, clamp, where
from cinn_xdsl.base.dtypes import DType


@dataclass(frozen=True)
class Layout:
    """The fields of an IEEE 754 format."""

    fraction_bits: int
    bias: int

    @property
    def fraction_mask(self) -> int:
        return (1 << self.fraction_bits) - 1

    @property
    def one_bits(self) -> int:
        return self.bias << self.fraction_bits

    @property
    def infinity_bits(self) -> int:
        return (2 * self.bias + 1) << self.fraction_bits

    @property
    def smallest_normal(self) -> float:
        return 2.0 ** (1 - self.bias)

    @property
    def shifter(self) -> float:
        """Adding this rounds a small number to an integer, and leaves that integer in the sum's low bits."""
        return 1.5 * 2.0**self.fraction_bits


LAYOUTS = {DType.f32: Layout(23, 127), DType.f64: Layout(52, 1023)}


def isnan(x: Value) -> Value:
    return x != x


def isinf(x: Value) -> Value:
    return abs(x) == math.inf


def signbit(x: Value) -> Value:
    return x.signed < 0


def _sign_of(x: Value) -> Value:
    return x.bits & (1 << x.width - 1)


def flip_sign(x: Value, by: Value) -> Value:
    """`-x` where the sign bit of `by` is set, else `x`."""
    return (x.bits ^ _sign_of(by)).view(x.dtype)


def copysign(x: Value, sign: Value) -> Value:
    return (abs(x).bits | _sign_of(sign)).view(x.dtype)


def round_to_integer(mode: Literal["floor", "ceil", "trunc", "rint"], x: Value) -> Value:
    if x.emitter.has_rounding:
        return x.emitter.unary(mode, x)
    # From here up every float is an integer, so adding it rounds a smaller magnitude to one.
    integral = 2.0 ** LAYOUTS[x.dtype].fraction_bits
    size = abs(x)
    rounded = where(size < integral, (size + integral) - integral, size)
    if mode == "trunc":
        rounded = where(rounded > size, rounded - 1, rounded)
    elif mode != "rint":
        rounded = copysign(rounded, x)
        passed, back = (rounded > x, -1) if mode == "floor" else (rounded < x, 1)
        rounded = where(passed, rounded + back, rounded)
    return copysign(rounded, x)


def trunc(x: Value) -> Value:
    return round_to_integer("trunc", x)


def floor(x: Value) -> Value:
    return round_to_integer("floor", x)


def scale(x: Value, biased: Value) -> Value:
    """`x * 2**n`, given `n + 2 * bias` in the low bits of the unsigned `biased`, for |n| <= 2 * bias.

    Each of two factors takes half of n, so the result can overflow or be subnormal, with one rounding.
    At the least n both factors are zero.
    """
    shift = LAYOUTS[x.dtype].fraction_bits
    first = (biased >> 1) << shift
    second = (biased << shift) - first
    return x * first.view(x.dtype) * second.view(x.dtype)


def frexp(x: Value) -> tuple[Value, Value]:
    """A mantissa of magnitude in [0.5, 1) and an i32 exponent. Zero, infinity and NaN have exponent 0."""
    layout = LAYOUTS[x.dtype]
    size = abs(x)
    subnormal = size < layout.smallest_normal
    bits = where(subnormal, size * 2.0**layout.fraction_bits, size).bits
    exponent = (bits >> layout.fraction_bits).to(DType.i32) - (layout.bias - 1)
    exponent = where(subnormal, exponent - layout.fraction_bits, exponent)
    mantissa = ((bits & layout.fraction_mask) | x.like(0.5).bits).view(x.dtype)
    ordinary = (size > 0) & (size < math.inf)
    return where(ordinary, flip_sign(mantissa, x), x), where(ordinary, exponent, 0)


def ldexp(x: Value, power: Value) -> Value:
    bias = LAYOUTS[x.dtype].bias
    mantissa, exponent = frexp(x)
    # The inner limit is beyond any exponent's reach. The outer one keeps both factors finite and nonzero.
    total = clamp(exponent + clamp(power, 4 * bias).to(DType.i32), 2 * bias - 2)
    return scale(mantissa, (total + 2 * bias).to(x.bits.dtype))
