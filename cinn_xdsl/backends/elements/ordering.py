"""Operations that follow from the order of numbers: extremes, signs and neighbours."""

from __future__ import annotations

import math

from cinn_xdsl.backends.elements.casts import decode, encode
from cinn_xdsl.backends.elements.emitter import Value, at_least, at_most, where
from cinn_xdsl.backends.elements.floats import isinf, isnan, signbit
from cinn_xdsl.base.dtypes import DType


def minimum(x: Value, y: Value) -> Value:
    if x.dtype is DType.bool:
        return x & y
    if _is_number(y):
        return where(x >= y, y, x)
    if not x.emitter.has_masks:
        return where(isnan(y) | (x >= y), y, x)
    return _or_nan(at_most(y, x), x)


def maximum(x: Value, y: Value) -> Value:
    if x.dtype is DType.bool:
        return x | y
    if _is_number(y):
        return where(x <= y, y, x)
    if not x.emitter.has_masks:
        return where(isnan(y) | (x <= y), y, x)
    return _or_nan(at_least(y, x), x)


def _is_number(x: Value) -> bool:
    """Whether `x` is known not to be NaN, as the 0 of a ReLU is."""
    return x.dtype.kind != "f" or (x.known is not None and not math.isnan(x.known))


def _or_nan(result: Value, x: Value) -> Value:
    """`result`, or NaN where `x` is. A comparison's mask of ones is a NaN, so this needs no blend."""
    if _is_number(x):
        return result
    return (result.bits | -isnan(x).to(x.bits.dtype)).view(x.dtype)


def fmin(x: Value, y: Value) -> Value:
    return where(isnan(x), y, at_most(x, y))


def fmax(x: Value, y: Value) -> Value:
    return where(isnan(x), y, at_least(x, y))


def sign(dtype: DType, x: Value) -> Value:
    if dtype.kind == "f":
        # NumPy drops the sign of a zero, and ml_dtypes keeps it.
        return where(x > 0, 1, where(x < 0, -1, x if dtype is DType.bf16 else abs(x)))
    return (x > 0).to(x.dtype) - (x < 0).to(x.dtype)


def nextafter(dtype: DType, x: Value, toward: Value) -> Value:
    # From zero, the step is outward, on the side of `toward`.
    start = where(x == 0, where(signbit(toward), -abs(x), abs(x)), x)
    bits = encode(start, dtype)
    stepped = decode(where((x < toward) ^ signbit(start), bits + 1, bits - 1), dtype)
    return where(isnan(x) | isnan(toward), math.nan, where(x == toward, toward, stepped))


def spacing(dtype: DType, x: Value) -> Value:
    # NumPy steps away from zero, but always up for f16. Only ml_dtypes counts -0 as negative.
    toward = x.like(math.inf)
    if dtype is not DType.f16:
        toward = where(signbit(x) if dtype is DType.bf16 else x < 0, -math.inf, toward)
    return where(isinf(x), math.nan, nextafter(dtype, x, toward) - x)
