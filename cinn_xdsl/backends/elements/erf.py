"""The error function and its complement."""

from __future__ import annotations

from cinn_xdsl.backends.elements.constants import ERF, ERFC
from cinn_xdsl.backends.elements.emitter import Value, at_most, multiply_add, where
from cinn_xdsl.backends.elements.exponential import exp_of_pair, one_minus_exp
from cinn_xdsl.backends.elements.floats import flip_sign
from cinn_xdsl.backends.elements.precision import Pair, exact_product, polynomial
from cinn_xdsl.base.dtypes import DType

# By here, erf has rounded to 1.
_LIMITS = {DType.f32: 4, DType.f64: 6}
# And by here, erfc has rounded to 0.
_TAIL_LIMITS = {DType.f32: 10.25, DType.f64: 27.5}
# The x that the change of variable takes to 0.
_CENTRES = {DType.f32: 2, DType.f64: 4}


def erf(x: Value) -> Value:
    """From a polynomial for `log(erfc)`, which is smooth enough for one piece to cover the whole range."""
    size = at_most(abs(x), _LIMITS[x.dtype])
    return flip_sign(one_minus_exp(-multiply_add(size, polynomial(size, ERF), size)), x)


def erfc(x: Value) -> Value:
    """`erfc(x) * exp(x**2) * (1 + 2 * x)` stays near 1, and is a polynomial in `(x - c) / (x + c)`."""
    size = at_most(abs(x), _TAIL_LIMITS[x.dtype])
    rest = polynomial(multiply_add(size / (size + _CENTRES[x.dtype]), 2, -1), ERFC)
    # The exponential magnifies the rounding error of the square, so that is kept.
    square = exact_product(size, size)
    bell = exp_of_pair(Pair(-square.high, -square.low))
    tail = multiply_add(rest, bell, bell) / multiply_add(size, 2, 1)
    return where(x < 0, 2 - tail, tail)
