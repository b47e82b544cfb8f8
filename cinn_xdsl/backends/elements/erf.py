"""The error function."""

from __future__ import annotations

from cinn_xdsl.backends.elements.constants import ERF
from cinn_xdsl.backends.elements.emitter import Value, at_most, multiply_add
from cinn_xdsl.backends.elements.exponential import one_minus_exp
from cinn_xdsl.backends.elements.floats import flip_sign
from cinn_xdsl.backends.elements.precision import polynomial
from cinn_xdsl.base.dtypes import DType

# By here, erf has rounded to 1.
_LIMITS = {DType.f32: 4, DType.f64: 6}


def erf(x: Value) -> Value:
    """From a polynomial for `log(erfc)`, which is smooth enough for one piece to cover the whole range."""
    size = at_most(abs(x), _LIMITS[x.dtype])
    return flip_sign(one_minus_exp(-multiply_add(size, polynomial(size, ERF), size)), x)
