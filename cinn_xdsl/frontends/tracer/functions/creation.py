"""The functions that make an array. A filled one or a range stays a formula, and takes no memory."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnTypeError, CinnValueError
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.builder.axes import count_steps
from cinn_xdsl.frontends.tracer.array import Array
from cinn_xdsl.frontends.tracer.context import StandIn, builder, refusal
from cinn_xdsl.frontends.tracer.dispatch import SHAPE_ONLY, implements
from cinn_xdsl.frontends.tracer.functions.views import at_least
from cinn_xdsl.frontends.tracer.integers import as_extent
from cinn_xdsl.frontends.tracer.number import Number
from cinn_xdsl.frontends.tracer.operands import as_array, as_extents, as_value, element_type

SHAPE_ONLY.update((np.zeros, np.ones, np.empty, np.full, np.arange))

# A shorter one is a constant.
_LONG_RANGE = 256


@implements(np.array)
def array(
    object: Any,
    dtype: Any = None,
    *,
    copy: bool | None = True,
    order: str | None = "K",
    subok: bool = False,
    ndmin: int = 0,
) -> Array:
    result = as_array(object, dtype)
    if result is object and dtype is not None and result.memory.is_swapped and np.dtype(dtype).isnative:
        # We give `x.dtype` as native too, so a dtype object may stand for either order.
        result = (
            result if copy else result.view_or_copy(result, None if isinstance(dtype, np.dtype) else False)
        )
    if copy is False and result is not object:
        raise CinnValueError("cannot make this array without a copy")
    if copy or result.is_scalar:
        result = Array(result.value)
    elif order not in ("K", "A", None):
        result = result.contiguous(str(order).upper())
    elif order == "A":
        raise refusal("`order='A'` is not supported here", "leave the argument out")
    return at_least(ndmin, result) if ndmin > result.ndim else result


@implements(np.asarray, np.asanyarray)
def asarray(a: Any, dtype: Any = None, order: str | None = None, *, copy: bool | None = None) -> Array:
    return array(a, dtype, copy=copy, order=order)


@implements(np.ascontiguousarray)
def ascontiguousarray(a: Any, dtype: Any = None) -> Array:
    return array(a, dtype, copy=None, order="C", ndmin=1)


@implements(np.asfortranarray)
def asfortranarray(a: Any, dtype: Any = None) -> Array:
    return array(a, dtype, copy=None, order="F", ndmin=1)


@implements(np.copy)
def copy(a: Any, order: str = "K", subok: bool = False) -> Array:
    return array(a)


@implements(np.ndarray.copy)
def copy_method(a: Array, order: str = "C") -> Array:
    return Array(a.value, scalar=a.is_scalar)


@implements(np.full)
def full(shape: Any, fill_value: Any, dtype: Any = None, order: str = "C") -> Array:
    b, extents = builder(), as_extents(shape)
    b.require(extents, f"cannot make an array of shape {tuple(extents)}, which has a negative extent")
    # Only a Python integer is checked against the dtype. Anything else is cast.
    fill = as_array(fill_value, dtype if fill_value.__class__ is int else None)
    return Array(b.broadcast(as_array(fill, dtype).value, extents))


@implements(np.full_like)
def full_like(
    a: Any, fill_value: Any, dtype: Any = None, order: str = "K", subok: bool = True, shape: Any = None
) -> Array:
    a = as_array(a)
    return full(a.shape if shape is None else shape, fill_value, a.dtype if dtype is None else dtype)


def _define_filled(fill: int, function: Callable[..., Any], like: Callable[..., Any]) -> None:
    @implements(function)
    def filled(shape: Any, dtype: Any = None, order: str = "C") -> Array:
        return full(shape, fill, np.dtype(dtype))

    @implements(like)
    def filled_like(
        a: Any, dtype: Any = None, order: str = "K", subok: bool = True, shape: Any = None
    ) -> Array:
        return full_like(a, fill, dtype, shape=shape)


_define_filled(0, np.zeros, np.zeros_like)
_define_filled(1, np.ones, np.ones_like)
_define_filled(0, np.empty, np.empty_like)


@implements(np.arange)
def arange(start: Any = None, stop: Any = None, step: Any = None, dtype: Any = None) -> Array:
    if stop is None:
        start, stop = None, start
    if stop is None:
        raise CinnTypeError("np.arange needs a stop")
    bounds = [0 if start is None else start, stop, 1 if step is None else step]
    element = DType.i64 if dtype is None else element_type(dtype)
    symbolic = any(isinstance(bound, Number) and bound.expr is not None for bound in bounds)
    # NumPy steps in the result's dtype, so the formula is only sure to agree with it for i64.
    if not all(bound.__class__ is int for bound in bounds) or not (symbolic or element is DType.i64):
        return _progression(np.arange(*map(_real, bounds), dtype=dtype))
    b, first, step = builder(), as_extent(bounds[0]), int(bounds[2])
    if step == 0:
        raise ZeroDivisionError("the step of np.arange cannot be zero")
    value = b.iota(count_steps(as_extent(stop) - first, step, b.ranges))
    if step != 1:
        value = b.apply(hlir.MulOp, value, step)
    if first != 0:
        value = b.apply(hlir.AddOp, value, b.extent(first))
    return Array(as_value(Array(value), element))


def _progression(elements: Any) -> Array:
    """NumPy's elements as a formula, if they are many and it gives their bits."""
    if len(elements) < _LONG_RANGE or elements.dtype.kind not in "iuf":
        return array(elements)
    first, step = elements[0], np.subtract(elements[1], elements[0])
    if (np.arange(len(elements)).astype(elements.dtype) * step + first).tobytes() != elements.tobytes():
        return array(elements)
    b = builder()
    index = b.cast(b.iota(len(elements)), element_type(elements.dtype))
    return Array(b.apply(hlir.AddOp, b.apply(hlir.MulOp, index, step), first))


def _real(bound: Any) -> Any:
    if isinstance(bound, Number):
        return bound.pin()
    return np.asarray(bound)[()] if isinstance(bound, StandIn) else bound
