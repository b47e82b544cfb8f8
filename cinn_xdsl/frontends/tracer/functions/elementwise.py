"""The elementwise functions that are not ufuncs."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnValueError
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.tracer.array import Array
from cinn_xdsl.frontends.tracer.context import builder, refusal
from cinn_xdsl.frontends.tracer.dispatch import call, expect_default, implements
from cinn_xdsl.frontends.tracer.functions.creation import asarray, full_like
from cinn_xdsl.frontends.tracer.functions.pieces import fresh, operand
from cinn_xdsl.frontends.tracer.functions.ufuncs import apply_ufunc
from cinn_xdsl.frontends.tracer.number import Number
from cinn_xdsl.frontends.tracer.operands import Operand, as_array, as_operand, as_value, element_type, probe


@implements(np.where)
def where(condition: Any, /, *choices: Any) -> Any:
    if not choices:
        return call(np.nonzero, condition)
    if len(choices) != 2:
        raise CinnValueError("np.where takes both of its choices or neither")
    operands = [as_operand(choice) for choice in choices]
    dtype = element_type(np.where(True, *map(probe, operands)).dtype)
    # Before NumPy 2.5 it wraps a Python integer that does not fit, where a ufunc raises.
    wraps = dtype.kind in "iu" and np.lib.NumpyVersion(np.__version__) < "2.5.0.dev0"
    values = [as_value(as_array(operand) if wraps else operand, dtype) for operand in operands]
    return Array(builder().select(as_value(as_array(condition), DType.bool), *values))


@implements(np.clip, np.ndarray.clip)
def clip(
    a: Any, a_min: Any = None, a_max: Any = None, out: Any = None, *, min: Any = None, max: Any = None
) -> Any:
    if (a_min is not None or a_max is not None) and (min is not None or max is not None):
        raise CinnValueError("np.clip takes a_min and a_max, or min and max, but not both")
    a = as_array(a)
    given: dict[np.ufunc, Any] = {
        np.maximum: min if a_min is None else a_min,
        np.minimum: max if a_max is None else a_max,
    }
    bounds = {ufunc: as_operand(bound) for ufunc, bound in given.items() if bound is not None}
    bounds = {ufunc: bound for ufunc, bound in bounds.items() if not _beyond(bound, a.dtype, ufunc)}
    low, high = (probe(bounds[ufunc]) if ufunc in bounds else None for ufunc in given)
    dtype = element_type(np.clip(probe(a), low, high).dtype)
    result = Array(as_value(a, dtype), scalar=True)
    for ufunc, bound in bounds.items():
        result = apply_ufunc(ufunc, result, Array(as_value(bound, dtype)))
    return result if out is None else apply_ufunc(np.maximum, result, result, out=out)


def _beyond(bound: Operand, dtype: np.dtype[Any], ufunc: np.ufunc) -> bool:
    """Whether a bound is a Python integer that no element of this integer dtype can pass."""
    if dtype.kind not in "iu" or isinstance(bound, Array) or not isinstance(bound, int):
        return False
    if isinstance(bound, Number) and bound.known is None:
        return False
    return bool(bound <= np.iinfo(dtype).min if ufunc is np.maximum else bound >= np.iinfo(dtype).max)


@implements(np.ndarray.astype, np.astype)
def astype(
    a: Any, dtype: Any, order: str = "K", casting: Any = "unsafe", subok: bool = True, copy: bool = True
) -> Array:
    a, element = as_array(a), element_type(dtype)
    if casting == "same_value":
        raise refusal("`casting='same_value'` is not supported", "leave the argument out")
    np.empty(0, a.dtype).astype(element.numpy, casting=casting)
    if not copy and element is a.type.dtype and not a.is_scalar:
        return asarray(a, dtype, order)
    return Array(as_value(a, element), scalar=a.is_scalar)


@implements(np.round, np.around, np.ndarray.round)
def round_(a: Any, decimals: Any = 0, out: None = None) -> Array:
    expect_default("out", out, None)
    b, a, decimals = builder(), as_array(a), operator.index(decimals)
    result = element_type(np.round(probe(a), decimals).dtype)
    if a.type.dtype.kind in "iu" and decimals >= 0:
        return Array(a.value, scalar=True)
    dtype = element_type(np.multiply(probe(a), 1.0).dtype) if decimals else result
    value, scale = as_value(a, dtype), _power_of_ten(abs(decimals))
    if decimals:
        there, back = (hlir.MulOp, hlir.DivOp) if decimals > 0 else (hlir.DivOp, hlir.MulOp)
        value = b.apply(back, b.apply(hlir.RintOp, b.apply(there, value, scale)), scale)
    else:
        value = b.apply(hlir.RintOp, value)
    return Array(b.cast(value, result), scalar=True)


def _power_of_ten(exponent: int) -> np.float64:
    """As NumPy makes it, with a rounding at each step. It is infinite from 309 on."""
    return np.float64(math.prod([10.0] * min(exponent, 309)))


@implements(np.real)
def real(val: Any) -> Any:
    return val if isinstance(val, Number) else as_array(val)


@implements(np.ndarray.conj, np.ndarray.conjugate)
def conjugate(a: Array, out: None = None) -> Array:
    return a


@implements(np.real_if_close)
def real_if_close(a: Any, tol: Any = 100) -> Array:
    return asarray(a)


@implements(np.imag)
def imag(val: Any) -> Any:
    if isinstance(val, Number):
        return val.kind().imag
    zeros = Array(full_like(val, 0).value, scalar=as_array(val).is_scalar)
    zeros.forbid_writes()
    return zeros


@implements(np.iscomplex)
def iscomplex(x: Any) -> Array:
    return Array(full_like(x, False, bool).value, scalar=True)


@implements(np.isreal)
def isreal(x: Any) -> Any:
    return isinstance(x, Number) or Array(full_like(x, True, bool).value, scalar=True)


@implements(np.angle)
def angle(z: Any, deg: Any = False) -> Any:
    radians = np.arctan2(0, operand(z))
    return radians * (180 / math.pi) if deg else radians


@implements(np.isposinf)
def isposinf(x: Any, out: None = None) -> Any:
    return np.isinf(x := operand(x)) & (x > 0)


@implements(np.isneginf)
def isneginf(x: Any, out: None = None) -> Any:
    return np.isinf(x := operand(x)) & (x < 0)


@implements(np.fix)
def fix(x: Any, out: None = None) -> Any:
    return np.trunc(operand(x))


@implements(np.sinc)
def sinc(x: Any) -> Any:
    angles = math.pi * operand(x)
    return fresh(np.where(angles == 0, 1, np.sin(angles) / angles), scalar=True)


@implements(np.nan_to_num)
def nan_to_num(x: Any, copy: Any = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    result = x = operand(x)
    if x.dtype.kind == "f":
        limits = np.finfo(x.dtype)
        highest, lowest = limits.max if posinf is None else posinf, limits.min if neginf is None else neginf
        for found, fill in ((np.isnan(x), nan), (x == math.inf, highest), (x == -math.inf, lowest)):
            result = np.where(found, operand(operand(fill), x.dtype), result)
    if copy or x.is_scalar:
        return fresh(result, scalar=True)
    if result is not x:
        x.write(result.value)
    return x if x.ndim else x[()]
