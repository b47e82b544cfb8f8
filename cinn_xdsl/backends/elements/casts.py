"""Conversions between dtypes, and between a value and its bits in memory.

An f16 or bf16 value is held in an f32 that is already rounded to it.
"""

from __future__ import annotations

import math

import numpy as np

from cinn_xdsl.backends.elements.emitter import Value, at_least, at_most, where
from cinn_xdsl.backends.elements.floats import LAYOUTS, flip_sign, isnan
from cinn_xdsl.base.dtypes import DType

_F32 = LAYOUTS[DType.f32]
_HALF_MAX = 65504.0
_HALF_SMALLEST_NORMAL = 2.0**-14
# What an f32 has beyond an f16: fraction bits, and exponent bias.
_HALF_SHIFT = 13
_HALF_REBIAS = (127 - 15) << 10
# The floats just above this are as far apart as f16's subnormals.
_HALF_SUBNORMAL_GRID = 0.5


def cast(x: Value, source: DType, result: DType) -> Value:
    """NumPy's `astype`, except that a float saturates to an integer, and NaN becomes 0."""
    if source is result:
        return x
    if result is DType.bool:
        return x != 0
    if result.kind != "f":
        return _saturate(x, result) if source.kind == "f" else x.to(result)
    if result is DType.bf16 and source.kind != "f" and source.bytes > 2:
        x = _to_odd_f64(x)
    if x.dtype is DType.f64 and result in (DType.f16, DType.bf16):
        # Two bits more than an f16 has pass through f32 unchanged, even as a subnormal.
        x = _round_to_odd(x.bits, LAYOUTS[DType.f64].fraction_bits - 12).view(DType.f64)
    return round_to(x.to(result.accumulator), result)


def round_to(x: Value, dtype: DType) -> Value:
    """Round a value that was computed in `dtype.accumulator` to `dtype`."""
    if dtype is dtype.accumulator:
        return x
    if (rounded := x.emitter.round_natively(x, dtype)) is not None:
        return rounded
    if dtype is DType.bf16:
        nearest_even = (x.bits + 0x7FFF + ((x.bits >> 16) & 1)) & 0xFFFF0000
        return where(isnan(x), math.nan, nearest_even.view(DType.f32))
    return x.emitter.decode_half(x.emitter.encode_half(x)) if x.emitter.has_half else _round_to_half(x)


def encode(x: Value, dtype: DType) -> Value:
    """The bits that a value of `dtype` has in memory, as an unsigned integer."""
    if dtype is DType.bool:
        return x.to(DType.u8)
    if dtype is DType.bf16:
        return (x.bits >> 16).to(DType.u16)
    if dtype is DType.f16:
        return x.emitter.encode_half(x) if x.emitter.has_half else _encode_half(x)
    return x.bits


def decode(bits: Value, dtype: DType) -> Value:
    """The inverse of `encode`. Any nonzero byte is true."""
    if dtype is DType.bool:
        return bits != 0
    if dtype is DType.bf16:
        return (bits.to(DType.u32) << 16).view(DType.f32)
    if dtype is DType.f16:
        return bits.emitter.decode_half(bits) if bits.emitter.has_half else _decode_half(bits)
    return bits.view(dtype)


def _saturate(x: Value, dtype: DType) -> Value:
    limits = np.iinfo(dtype.numpy)
    if limits.bits <= LAYOUTS[x.dtype].fraction_bits:
        # Both limits are floats, so clamping takes two instructions and no mask of another width.
        number = where(x > 0, x, 0) if limits.min == 0 else at_least(where(isnan(x), 0, x), float(limits.min))
        return at_most(number, float(limits.max)).to(dtype)
    # Unlike the maximum itself, this is a float.
    beyond = float(limits.max + 1)
    inside = where(x < beyond, at_least(x, float(limits.min)), 0)
    return where(x >= beyond, limits.max, inside.to(dtype))


def _round_to_odd(bits: Value, dropped: int) -> Value:
    """Clear the low bits, and set the next if any was set. A later, coarser rounding is not changed by it."""
    mask = (1 << dropped) - 1
    return (bits | ((bits & mask) + mask)) & ~mask


def _to_odd_f64(integer: Value) -> Value:
    """An integer as an f64: exactly if it fits, and else rounded to odd."""
    if integer.width == 64:
        integer = where(abs(integer).bits < 2**53, integer, _round_to_odd(integer, 11))
    return integer.to(DType.f64)


def _round_to_half(x: Value) -> Value:
    size = abs(x)
    binade = (size.bits & _F32.infinity_bits).view(DType.f32)
    # The floats just above `grid` are as far apart as the f16 values around `size`.
    grid = at_most(at_least(binade, _HALF_SMALLEST_NORMAL), 2.0**16) * 2.0**_HALF_SHIFT
    rounded = (size + grid) - grid
    return flip_sign(where(rounded > _HALF_MAX, math.inf, rounded), x)


def _encode_half(x: Value) -> Value:
    size = abs(x)
    grid = x.like(_HALF_SUBNORMAL_GRID)
    finite = where(
        size < _HALF_SMALLEST_NORMAL,
        (size + grid).bits - grid.bits,
        (size.bits >> _HALF_SHIFT) - _HALF_REBIAS,
    )
    bits = where(isnan(x), 0x7E00, where(size > _HALF_MAX, 0x7C00, finite))
    return (bits | ((x.bits >> 16) & 0x8000)).to(DType.u16)


def _decode_half(bits: Value) -> Value:
    bits = bits.to(DType.u32)
    size = (bits & 0x7FFF).signed
    normal = (size + _HALF_REBIAS) << _HALF_SHIFT
    normal = where(size >= 0x7C00, normal | _F32.infinity_bits, normal).view(DType.f32)
    subnormal = size.to(DType.f32) * 2.0**-24
    return flip_sign(where(size < 0x400, subnormal, normal), bits << 16)
