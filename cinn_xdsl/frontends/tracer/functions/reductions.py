"""Reductions, as functions and as methods."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.tracer.array import Array
from cinn_xdsl.frontends.tracer.context import builder, refusal
from cinn_xdsl.frontends.tracer.dispatch import expect_default, implements
from cinn_xdsl.frontends.tracer.operands import as_array, as_axes, as_value, element_type, probe

# On bools, NumPy's add is `or` and its multiply is `and`.
_ON_BOOLS: dict[type[hlir.ReduceOp], type[hlir.ReduceOp]] = {hlir.SumOp: hlir.AnyOp, hlir.ProdOp: hlir.AllOp}


def _axes(a: Array, axis: Any) -> Any:
    """A ufunc's reduction lets an array of dimension 0 have the axis 0 or -1."""
    axes = as_axes(axis)
    return None if not a.ndim and axes in (0, -1) else axes


def _result(value: SSAValue, out: None) -> Array:
    expect_default("out", out, None)
    return Array(value, scalar=True)


def _define_arithmetic(op: type[hlir.ReduceOp], function: Callable[..., Any]) -> None:
    @implements(function, getattr(np.ndarray, function.__name__))
    def reduce(a: Any, axis: Any = None, dtype: Any = None, out: None = None, keepdims: Any = False) -> Array:
        a = as_array(a)
        element = element_type(function(probe(a), dtype=dtype).dtype)
        chosen = _ON_BOOLS[op] if element is DType.bool else op
        value = builder().reduce(chosen, as_value(a, element), _axes(a, axis), keepdims=bool(keepdims))
        return _result(value, out)


def _define_selection(op: type[hlir.ReduceOp], *functions: Callable[..., Any]) -> None:
    @implements(*functions)
    def reduce(a: Any, axis: Any = None, out: None = None, keepdims: Any = False) -> Array:
        a = as_array(a)
        value = as_value(a, DType.bool) if op.KINDS == "b" else a.value
        # A position is within one axis, or within the whole array.
        if issubclass(op, hlir.ArgReduceOp) and axis is not None:
            axis = operator.index(axis)
        return _result(builder().reduce(op, value, _axes(a, axis), keepdims=bool(keepdims)), out)


_define_arithmetic(hlir.SumOp, np.sum)
_define_arithmetic(hlir.ProdOp, np.prod)
_define_selection(hlir.ReduceMinOp, np.min, np.amin, np.ndarray.min)
_define_selection(hlir.ReduceMaxOp, np.max, np.amax, np.ndarray.max)
_define_selection(hlir.AnyOp, np.any, np.ndarray.any)
_define_selection(hlir.AllOp, np.all, np.ndarray.all)
_define_selection(hlir.ArgMinOp, np.argmin, np.ndarray.argmin)
_define_selection(hlir.ArgMaxOp, np.argmax, np.ndarray.argmax)


def _statistic_type(a: Array, dtype: Any) -> DType:
    if dtype is None:
        return a.type.dtype if a.type.dtype.kind == "f" else DType.f64
    if (element := element_type(dtype)).kind != "f":
        raise refusal(
            f"a mean or variance in {element.numpy} is not supported", "use a float dtype, then astype"
        )
    return element


@implements(np.mean, np.ndarray.mean)
def mean(a: Any, axis: Any = None, dtype: Any = None, out: None = None, keepdims: Any = False) -> Array:
    a = as_array(a)
    value = as_value(a, _statistic_type(a, dtype))
    return _result(builder().mean(value, as_axes(axis), keepdims=bool(keepdims)), out)


def _define_spread(function: Callable[..., Any], *, root: bool) -> None:
    @implements(function, getattr(np.ndarray, function.__name__))
    def spread(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        out: None = None,
        ddof: Any = 0,
        keepdims: Any = False,
        *,
        correction: Any = None,
    ) -> Array:
        b, a, axes = builder(), as_array(a), as_axes(axis)
        element, ddof = _statistic_type(a, dtype), float(ddof if correction is None else correction)
        wide = as_value(a, element.accumulator)
        whole = int(ddof) if ddof >= 0 and ddof.is_integer() else 0
        value = b.variance(wide, axes, ddof=whole, keepdims=bool(keepdims))
        if ddof != whole:
            count = b.extent(b.count(wide, axes), element.accumulator)
            freedom = b.apply(hlir.MaxOp, b.apply(hlir.SubOp, count, ddof), 0)
            value = b.apply(hlir.DivOp, b.apply(hlir.MulOp, value, count), freedom)
        return _result(b.cast(b.apply(hlir.SqrtOp, value) if root else value, element), out)


_define_spread(np.var, root=False)
_define_spread(np.std, root=True)


@implements(np.count_nonzero)
def count_nonzero(a: Any, axis: Any = None, *, keepdims: Any = False) -> Array:
    ones = builder().cast(as_value(as_array(a), DType.bool), DType.i64)
    return _result(builder().reduce(hlir.SumOp, ones, as_axes(axis), keepdims=bool(keepdims)), None)
