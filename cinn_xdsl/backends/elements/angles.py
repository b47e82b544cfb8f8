"""Argument reduction for sin, cos and tan: an angle as a count of steps and a small remainder.

Near a multiple of the step nearly all bits cancel, so pi is needed to far more bits than a float has.
"""

from __future__ import annotations

from fractions import Fraction
from itertools import pairwise

from cinn_xdsl.backends.elements.constants import PI, TURNS_PER_RADIAN
from cinn_xdsl.backends.elements.emitter import Value, Values, multiply_add, where
from cinn_xdsl.backends.elements.floats import LAYOUTS, flip_sign, signbit
from cinn_xdsl.backends.elements.precision import Pair, exact_sum, split_constant, subtract_multiple
from cinn_xdsl.base.dtypes import DType

HALF_TURN = Fraction(1, 2)
QUARTER_TURN = Fraction(1, 4)

# Up to here, three fused steps leave the remainder accurate, and the count is off by under 1% of a step.
_FUSED_LIMITS = {DType.f32: 2.0**18, DType.f64: 2.0**40}
# Up to here, a count times 32 bits of pi is exact in f64.
_UNFUSED_LIMIT = 2.0**20


def reduce_angle(
    x: Value, step: Fraction, *, half_step_ahead: bool = False, precise: bool = False
) -> tuple[Value, Value]:
    """The remainder of `x` by `step` turns, within about half a step of zero, and the count of steps.

    The count is unsigned, and only its last bit is meaningful. With `half_step_ahead`, half a step is added
    to `x` first. With `precise` the remainder is rounded once instead of twice, which costs more.
    """
    radians = 2 * PI * step
    if x.emitter.has_fma and not precise:
        limit, width = _FUSED_LIMITS[x.dtype], LAYOUTS[x.dtype].fraction_bits + 1
        steps, count = _nearest_steps(x, radians, half_step_ahead)
        remainder = subtract_multiple(x, steps, split_constant(radians, width, width, width))
    else:
        limit, wide = _UNFUSED_LIMIT, x.to(DType.f64)
        steps, count = _nearest_steps(wide, radians, half_step_ahead)
        remainder, count = _subtract_unfused(wide, steps, radians).to(x.dtype), count.to(x.bits.dtype)
    # Passed at run time, so that one routine serves all three functions.
    units = int(step * 2**64)
    step_and_phase = (x.emitter.constant(n, DType.u64) for n in (units, half_step_ahead * units // 2))
    remainder, count = x.emitter.patch_lanes(
        signbit(limit - abs(x)), (remainder, count), _reduce_huge_angle, (x, *step_and_phase)
    )
    return remainder, count


def _nearest_steps(x: Value, step: Fraction, half_step_ahead: bool) -> tuple[Value, Value]:
    """How many steps to take from `x`, as a float, and the count in the low bits of an integer."""
    shifter = LAYOUTS[x.dtype].shifter
    if half_step_ahead:
        shifted = multiply_add(x, float(1 / step), 0.5) + shifter
        return (shifted - shifter) - 0.5, shifted.bits
    shifted = multiply_add(x, float(1 / step), shifter)
    return shifted - shifter, shifted.bits


def _subtract_unfused(x: Value, steps: Value, step: Fraction) -> Value:
    first, second, third, fourth = split_constant(step, 32, 32, 32, 53)
    high, low = exact_sum(x - steps * first, steps * -second)
    high, lower = exact_sum(high, steps * -third)
    # Written as a subtraction, it keeps the sign of a zero.
    return high - (steps * fourth - (low + lower))


def _reduce_huge_angle(x: Value, step: Value, phase: Value) -> Values:
    """Payne and Hanek's reduction. `step` and `phase` are in units of 2**-64 turns."""
    high, low = _fraction_of_turn(abs(x).to(DType.f64))
    # The angle of |x| is reduced, so for negative x the phase and then the remainder change sign.
    high = high + where(signbit(x), -phase, phase)
    whole_steps = (high + (step >> 1)) & -step
    high = high - whole_steps

    def exactly(integer: Value, exponent: int) -> Value:
        return integer.signed.to(DType.f64) * 2.0**exponent

    # The 128 bits of the remainder, in three pieces that each fit a float.
    middle = ((high & (1 << 22) - 1) << 21) | (low >> 43)
    upper, lower = exact_sum(exactly(high.signed >> 22, -42), exactly(middle, -85))
    turns = Pair(upper, lower + exactly(low & (1 << 43) - 1, -128))
    remainder = turns.times(Pair.of(2 * PI, upper)).rounded().to(x.dtype)
    # x - x is NaN for an infinite angle.
    return flip_sign(remainder, x) + (x - x), ((whole_steps & step) != 0).to(x.bits.dtype)


def _fraction_of_turn(x: Value) -> tuple[Value, Value]:
    """The first 128 bits after the point of `x / (2 * pi)`, for an f64 of at least 1."""
    layout, emitter = LAYOUTS[DType.f64], x.emitter
    mantissa = (x.bits & layout.fraction_mask) | (1 << layout.fraction_bits)
    # Earlier bits of 1 / (2 * pi) only add whole turns. The table has one word before the point.
    start = (x.bits >> layout.fraction_bits) - (layout.bias + layout.fraction_bits - 64)
    words = [emitter.lookup("turns_per_radian", TURNS_PER_RADIAN, (start >> 6) + i) for i in range(4)]
    offset = start & 63
    first, second, third = ((a << offset) | ((b >> 1) >> (63 - offset)) for a, b in pairwise(words))
    partial = mantissa * second
    low = partial + emitter.binary("mulhi", mantissa, third)
    carry = (low < partial).to(DType.u64)
    return mantissa * first + emitter.binary("mulhi", mantissa, second) + carry, low
