"""The error function."""

from __future__ import annotations

from cinn_xdsl.backends.elements.constants import ERF_FAR, ERF_NEAR
from cinn_xdsl.backends.elements.emitter import Value, at_most, multiply_add, where
from cinn_xdsl.backends.elements.exponential import exp
from cinn_xdsl.backends.elements.floats import flip_sign
from cinn_xdsl.backends.elements.precision import polynomial
from cinn_xdsl.base.dtypes import DType


def erf(x: Value) -> Value:
    """A series below 1, and from there a polynomial for `log(erfc)`, until erf rounds to 1."""
    size = at_most(abs(x), 4 if x.dtype is DType.f32 else 6)
    near = multiply_add(size, polynomial(size * size, ERF_NEAR), size)
    return flip_sign(where(size < 1, near, 1 - exp(polynomial(size - 1, ERF_FAR))), x)
