"""Reductions, as functions, as methods and as the `reduce` of a ufunc."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnValueError
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.builder import dtype_of, shape_of
from cinn_xdsl.frontends.builder.axes import Axes, normal_axes
from cinn_xdsl.frontends.tracer.array import Array
from cinn_xdsl.frontends.tracer.context import builder, refusal
from cinn_xdsl.frontends.tracer.dispatch import expect_default, implements
from cinn_xdsl.frontends.tracer.functions.ufuncs import apply_ufunc
from cinn_xdsl.frontends.tracer.operands import (
    as_array,
    as_axes,
    as_mask,
    as_operand,
    as_value,
    element_type,
    probe,
)

REDUCTIONS: dict[np.ufunc, type[hlir.ReduceOp]] = {
    np.add: hlir.SumOp,
    np.multiply: hlir.ProdOp,
    np.minimum: hlir.ReduceMinOp,
    np.maximum: hlir.ReduceMaxOp,
    np.logical_or: hlir.AnyOp,
    np.logical_and: hlir.AllOp,
}

# On bools, NumPy's add is `or` and its multiply is `and`.
_ON_BOOLS: dict[np.ufunc, np.ufunc] = {np.add: np.logical_or, np.multiply: np.logical_and}


def _axes(a: Array, axis: Any) -> Any:
    """A ufunc's reduction lets an array of dimension 0 have the axis 0 or -1."""
    axes = as_axes(axis)
    return None if not a.ndim and axes in (0, -1) else axes


def _result(value: SSAValue, out: None) -> Array:
    expect_default("out", out, None)
    return Array(value, scalar=True)


def _mask_for(a: Array, where: Any) -> SSAValue | None:
    mask = as_mask(where)
    return None if mask is None else builder().broadcast(mask, a.type.shape)


def _reduce(
    ufunc: np.ufunc, a: Any, axis: Any, dtype: Any, keepdims: Any, initial: Any, where: Any
) -> SSAValue:
    b, a = builder(), as_array(a)
    element = element_type(ufunc.reduce(probe(a), dtype=dtype).dtype)
    ufunc = _ON_BOOLS.get(ufunc, ufunc) if element is DType.bool else ufunc
    value, axes, mask = as_value(a, element), _axes(a, axis), _mask_for(a, where)
    start = None if initial is None else as_value(as_operand(initial), element)
    if start is not None and shape_of(start):
        raise CinnValueError("`initial` must be one number")

    # A minimum or a maximum has no identity, but `initial` can take part any number of times.
    neutral = start if ufunc.identity is None else b.constant(ufunc.identity, element)
    if mask is not None:
        if neutral is None:
            raise CinnValueError(f"a {ufunc.__name__} with `where` needs `initial`")
        value = b.select(mask, value, neutral)
    if start is not None and ufunc.identity is None:
        value = _never_empty(value, axes, start)
    value = b.reduce(REDUCTIONS[ufunc], value, axes, keepdims=bool(keepdims))
    return value if start is None else as_value(apply_ufunc(ufunc, Array(start), Array(value)), element)


def _never_empty(value: SSAValue, axes: Axes, fill: SSAValue) -> SSAValue:
    """With one more element along each of `axes` that may have none."""
    b, shape = builder(), shape_of(value)
    listed = normal_axes(axes, len(shape))
    added = [int(axis in listed and not b.ranges.holds(extent - 1)) for axis, extent in enumerate(shape)]
    return b.pad(value, [0] * len(shape), added, fill=fill)


def _define_arithmetic(
    ufunc: np.ufunc, *functions: Callable[..., Any], default_axis: int | None = None
) -> None:
    @implements(*functions)
    def reduce(
        a: Any,
        axis: Any = default_axis,
        dtype: Any = None,
        out: None = None,
        keepdims: Any = False,
        initial: Any = None,
        where: Any = True,
    ) -> Array:
        return _result(_reduce(ufunc, a, axis, dtype, keepdims, initial, where), out)


def _define_selection(ufunc: np.ufunc, *functions: Callable[..., Any]) -> None:
    @implements(*functions)
    def reduce(
        a: Any,
        axis: Any = None,
        out: None = None,
        keepdims: Any = False,
        initial: Any = None,
        where: Any = True,
    ) -> Array:
        return _result(_reduce(ufunc, a, axis, None, keepdims, initial, where), out)


def _define_test(ufunc: np.ufunc, *functions: Callable[..., Any]) -> None:
    @implements(*functions)
    def reduce(
        a: Any, axis: Any = None, out: None = None, keepdims: Any = False, *, where: Any = True
    ) -> Array:
        return _result(_reduce(ufunc, a, axis, bool, keepdims, None, where), out)


def _define_position(op: type[hlir.ArgReduceOp], *functions: Callable[..., Any]) -> None:
    @implements(*functions)
    def reduce(a: Any, axis: Any = None, out: None = None, keepdims: Any = False) -> Array:
        # A position is within one axis, or within the whole array.
        a, axis = as_array(a), None if axis is None else operator.index(axis)
        return _result(builder().reduce(op, a.value, _axes(a, axis), keepdims=bool(keepdims)), out)


for _ufunc in REDUCTIONS:
    _define_arithmetic(_ufunc, _ufunc.reduce, default_axis=0)
_define_arithmetic(np.add, np.sum, np.ndarray.sum)
_define_arithmetic(np.multiply, np.prod, np.ndarray.prod)
_define_selection(np.minimum, np.min, np.amin, np.ndarray.min)
_define_selection(np.maximum, np.max, np.amax, np.ndarray.max)
_define_test(np.logical_or, np.any, np.ndarray.any)
_define_test(np.logical_and, np.all, np.ndarray.all)
_define_position(hlir.ArgMinOp, np.argmin, np.ndarray.argmin)
_define_position(hlir.ArgMaxOp, np.argmax, np.ndarray.argmax)


def _statistic_type(a: Array, dtype: Any) -> DType:
    if dtype is None:
        return a.type.dtype if a.type.dtype.kind == "f" else DType.f64
    if (element := element_type(dtype)).kind != "f":
        raise refusal(
            f"a mean or variance in {element.numpy} is not supported", "use a float dtype, then astype"
        )
    return element


def _average(
    value: SSAValue, axes: Axes, mask: SSAValue | None, *, keepdims: bool, ddof: float = 0
) -> SSAValue:
    """The sum of the elements that `mask` keeps, over their number less `ddof`. f16 gives f32."""
    b, wide = builder(), dtype_of(value).accumulator
    value = b.cast(value, wide)
    if mask is None:
        count = b.extent(b.count(value, axes))
    else:
        count = b.reduce(hlir.SumOp, b.cast(mask, DType.i64), axes, keepdims=keepdims)
        value = b.select(mask, value, 0)
    freedom = b.apply(hlir.MaxOp, b.apply(hlir.SubOp, b.cast(count, wide), ddof), 0)
    return b.apply(hlir.DivOp, b.reduce(hlir.SumOp, value, axes, keepdims=keepdims), freedom)


@implements(np.mean, np.ndarray.mean)
def mean(
    a: Any, axis: Any = None, dtype: Any = None, out: None = None, keepdims: Any = False, *, where: Any = True
) -> Array:
    b, a, axes = builder(), as_array(a), as_axes(axis)
    value, mask = as_value(a, _statistic_type(a, dtype)), _mask_for(a, where)
    if mask is None:
        return _result(b.mean(value, axes, keepdims=bool(keepdims)), out)
    return _result(b.cast(_average(value, axes, mask, keepdims=bool(keepdims)), dtype_of(value)), out)


def _variance(value: SSAValue, axes: Axes, *, keepdims: bool, ddof: float) -> SSAValue:
    """`hlir.variance` takes only a whole `ddof` that is not negative, so any other rescales its result."""
    b, whole = builder(), int(ddof) if ddof >= 0 and ddof.is_integer() else 0
    variance = b.variance(value, axes, ddof=whole, keepdims=keepdims)
    if ddof == whole:
        return variance
    count = b.extent(b.count(value, axes), dtype_of(value))
    freedom = b.apply(hlir.MaxOp, b.apply(hlir.SubOp, count, ddof), 0)
    return b.apply(hlir.DivOp, b.apply(hlir.MulOp, variance, count), freedom)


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
        where: Any = True,
        mean: Any = None,
        correction: Any = None,
    ) -> Array:
        b, a, axes = builder(), as_array(a), as_axes(axis)
        element, ddof = _statistic_type(a, dtype), float(ddof if correction is None else correction)
        wide, mask = as_value(a, element.accumulator), _mask_for(a, where)
        if mean is None and mask is None:
            value = _variance(wide, axes, keepdims=bool(keepdims), ddof=ddof)
        else:
            if mean is None:
                deviation = b.apply(hlir.SubOp, wide, _average(wide, axes, mask, keepdims=True))
            else:
                centred = apply_ufunc(np.subtract, a, mean)
                element = _statistic_type(centred, dtype)
                deviation = b.broadcast(as_value(centred, element.accumulator), a.type.shape)
            squares = b.apply(hlir.MulOp, deviation, deviation)
            value = _average(squares, axes, mask, keepdims=bool(keepdims), ddof=ddof)
        return _result(b.cast(b.apply(hlir.SqrtOp, value) if root else value, element), out)


_define_spread(np.var, root=False)
_define_spread(np.std, root=True)


@implements(np.count_nonzero)
def count_nonzero(a: Any, axis: Any = None, *, keepdims: Any = False) -> Array:
    ones = builder().cast(as_value(a := as_array(a), DType.bool), DType.i64)
    return _result(builder().reduce(hlir.SumOp, ones, _axes(a, axis), keepdims=bool(keepdims)), None)
