"""The circular functions and their inverses."""

from __future__ import annotations

import math

from cinn_xdsl.backends.elements.angles import HALF_TURN, QUARTER_TURN, reduce_angle
from cinn_xdsl.backends.elements.constants import ARCSIN, ARCTAN, SIN, TAN
from cinn_xdsl.backends.elements.emitter import Value, at_least, at_most, clamp, multiply_add, sqrt, where
from cinn_xdsl.backends.elements.floats import flip_sign, isinf, isnan, signbit
from cinn_xdsl.backends.elements.precision import odd_series


def sin(x: Value) -> Value:
    return _sine(*reduce_angle(x, HALF_TURN))


def cos(x: Value) -> Value:
    return _sine(*reduce_angle(x, HALF_TURN, half_step_ahead=True))


def _sine(r: Value, half_turns: Value) -> Value:
    """The sine of r in [-pi/2, pi/2] plus whole half turns: one polynomial, and no blend."""
    signed = (r.bits ^ (half_turns << r.width - 1)).view(r.dtype)
    # The polynomial peaks just above 1, so that after rounding and clamping the peak is exactly 1.
    return clamp(odd_series(signed, r * r, SIN), 1)


def tan(x: Value) -> Value:
    r, quarter_turns = reduce_angle(x, QUARTER_TURN, precise=True)
    tangent = odd_series(r, r * r, TAN)
    return where(x == 0, x, where((quarter_turns & 1) != 0, -1 / tangent, tangent))


def _folded_arcsin(size: Value) -> Value:
    """`arcsin(size)` up to 1/2, and `arccos(size) / 2` beyond, which is `arcsin(sqrt((1 - size) / 2))`."""
    folded = multiply_add(size, -0.5, 0.5)
    # The two arguments cross at 1/2, so the smaller is the right one.
    return odd_series(at_most(sqrt(folded), size), at_most(folded, size * size), ARCSIN)


def arcsin(x: Value) -> Value:
    size = abs(x)
    angle = _folded_arcsin(size)
    return flip_sign(where(size > 0.5, multiply_add(angle, -2, math.pi / 2), angle), x)


def arccos(x: Value) -> Value:
    size = abs(x)
    angle = flip_sign(_folded_arcsin(size), x)
    return where(size > 0.5, multiply_add(angle, 2, where(x < 0, math.pi, x.like(0))), math.pi / 2 - angle)


def _first_quadrant_angle(rise: Value, run: Value) -> Value:
    slope = at_most(rise, run) / at_least(rise, run)
    angle = odd_series(slope, slope * slope, ARCTAN)
    return where(rise > run, math.pi / 2 - angle, angle)


def arctan(x: Value) -> Value:
    return flip_sign(_first_quadrant_angle(abs(x), x.like(1)), x)


def arctan2(y: Value, x: Value) -> Value:
    angle = _first_quadrant_angle(abs(y), abs(x))
    angle = where(y == 0, 0, where(isinf(x) & isinf(y), math.pi / 4, angle))
    angle = where(signbit(x), math.pi - angle, angle)
    return where(isnan(x), x, flip_sign(angle, y))
