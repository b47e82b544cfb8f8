"""Integer operations, which give NumPy's result where C's would be undefined."""

from __future__ import annotations

from cinn_xdsl.backends.elements.emitter import Value, Values, at_most, where
from cinn_xdsl.base.dtypes import DType


def _safe_divisor(y: Value) -> Value:
    """1 in place of the divisors that can trap: 0, and -1. All three leave no remainder."""
    return where((y == 0) | (y == -1) if y.dtype.kind == "i" else y == 0, 1, y)


def _rounded_up(rest: Value, y: Value) -> Value:
    """Whether the truncating division that left `rest` went above the floor."""
    return where(y < 0, -rest, rest) < 0


def fmod(x: Value, y: Value) -> Value:
    return x % _safe_divisor(y)


def remainder(x: Value, y: Value) -> Value:
    rest = fmod(x, y)
    return where(_rounded_up(rest, y), rest + y, rest) if x.dtype.kind == "i" else rest


def floor_divide(x: Value, y: Value) -> Value:
    divisor = _safe_divisor(y)
    quotient = x / divisor
    if x.dtype.kind == "i":
        quotient = quotient - _rounded_up(x - quotient * divisor, y).to(x.dtype)
        quotient = where(y == -1, -x, quotient)
    return where(y == 0, 0, quotient)


def power(x: Value, exponent: Value) -> Value:
    """By repeated squaring. A negative exponent counts as unsigned, so the loop ends."""

    def step(result: Value, square: Value, rest: Value) -> Values:
        return where((rest & 1) != 0, result * square, result), square * square, rest >> 1

    return x.emitter.loop((x.like(1), x, exponent.bits), lambda result, square, rest: rest != 0, step)[0]


def left_shift(x: Value, count: Value) -> Value:
    return where(count.bits < x.width, x << (count & x.width - 1), 0)


def right_shift(x: Value, count: Value) -> Value:
    shifted = x >> at_most(count.bits, x.width - 1).view(x.dtype)
    return shifted if x.dtype.kind == "i" else where(count < x.width, shifted, 0)


def gcd(x: Value, y: Value) -> Value:
    divisor, _ = x.emitter.loop((abs(x).bits, abs(y).bits), lambda a, b: b != 0, lambda a, b: (b, fmod(a, b)))
    return divisor.view(x.dtype)


def lcm(x: Value, y: Value) -> Value:
    return (floor_divide(abs(x).bits, gcd(x, y).bits) * abs(y).bits).view(x.dtype)


def bitwise_count(x: Value) -> Value:
    return x.emitter.unary("popcount", abs(x)).to(DType.u8)
