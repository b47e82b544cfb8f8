"""Comparisons of whole arrays, and choices among several."""

from __future__ import annotations

from typing import Any

import numpy as np

from cinn_xdsl.base.errors import CinnTypeError, CinnValueError
from cinn_xdsl.frontends.builder.axes import normal_axis
from cinn_xdsl.frontends.tracer.array import Array
from cinn_xdsl.frontends.tracer.context import builder
from cinn_xdsl.frontends.tracer.dispatch import call, implements
from cinn_xdsl.frontends.tracer.functions.coordinates import integers, within
from cinn_xdsl.frontends.tracer.functions.pieces import (
    common_dtype,
    count,
    dtype_from,
    floating,
    fresh,
    operand,
    python_bool,
)
from cinn_xdsl.frontends.tracer.number import from_extent
from cinn_xdsl.frontends.tracer.operands import as_operand, as_value, element_type


@implements(np.isclose)
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: Any = False) -> Any:
    x, y, rtol, atol = (
        each if each.__class__ in (int, float) else operand(each) for each in (a, b, rtol, atol)
    )
    y = floating(y) if isinstance(y, Array) else y * 1.0
    is_near = call(np.less_equal, abs(x - y), atol + rtol * abs(y)) & call(np.isfinite, y)
    is_near = is_near | call(np.equal, x, y)
    return fresh(is_near | (call(np.isnan, x) & call(np.isnan, y)) if equal_nan else is_near, scalar=True)


@implements(np.allclose)
def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: Any = False) -> Any:
    return python_bool(isclose(a, b, rtol, atol, equal_nan).all(), "np.allclose")


@implements(np.array_equal)
def array_equal(a1: Any, a2: Any, equal_nan: Any = False) -> Any:
    x, y = operand(a1), operand(a2)
    if x.ndim != y.ndim or x.shape != y.shape:
        return False
    return python_bool(
        ((x == y) | (np.isnan(x) & np.isnan(y)) if equal_nan else x == y).all(), "np.array_equal"
    )


@implements(np.array_equiv)
def array_equiv(a1: Any, a2: Any) -> Any:
    x, y = operand(a1), operand(a2)
    if not all(n == m or 1 in (n, m) for n, m in zip(x.shape[::-1], y.shape[::-1])):
        return False
    return python_bool((x == y).all(), "np.array_equiv")


def _in_dtype(choices: list[Any], dtype: np.dtype[Any]) -> list[Any]:
    """A Python integer that does not fit wraps."""
    return [Array(as_value(operand(choice), element_type(dtype))) for choice in choices]


@implements(np.select)
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    conditions, choices = list(map(operand, condlist)), [*map(as_operand, choicelist), as_operand(default)]
    if not conditions or len(conditions) + 1 != len(choices):
        raise CinnValueError("np.select needs as many choices as conditions, and at least one")
    if any(condition.dtype != bool for condition in conditions):
        raise CinnTypeError("the conditions of np.select must be arrays of bools")
    *values, result = _in_dtype(choices, common_dtype(*choices))
    for condition, value in reversed(list(zip(conditions, values))):
        result = np.where(condition, value, result)
    return result


@implements(np.choose)
def choose(a: Any, choices: Any, out: None = None, mode: Any = "raise") -> Any:
    if isinstance(choices, np.ndarray):
        b, table = builder(), operand(choices)
        index = within(integers(a), count(table.type.shape[0]), mode)
        rank = max(index.ndim, table.ndim - 1)
        stacked = b.expand_dims(table.value, range(1, rank + 2 - table.ndim))
        b.broadcast_shapes(index.type.shape, table.type.shape[1:])
        picked = b.take_along_axis(stacked, b.expand_dims(index.value, range(rank + 1 - index.ndim)), 0)
        return Array(b.squeeze(picked, 0), scalar=True)
    values = _in_dtype(list(choices), dtype_from(lambda *each: np.choose(0, each), *choices))
    index, result = within(integers(a), len(values), mode), values[0]
    for position, value in enumerate(values):
        result = np.where(index == position, value, result)
    return fresh(result, scalar=True)


@implements(np.ndarray.choose)
def choose_method(a: Any, *choices: Any, mode: Any = "raise") -> Any:
    return choose(a, choices[0] if len(choices) == 1 else choices, mode=mode)


@implements(np.piecewise)
def piecewise(x: Any, condlist: Any, funclist: Any, *args: Any, **kwargs: Any) -> Any:
    x, conditions = operand(x), operand(condlist, bool)
    is_single = not conditions.ndim or (conditions.ndim == 1 and x.ndim > 0)
    masks = [conditions] if is_single else list(conditions)
    if len(masks) == len(funclist) - 1:
        masks.append(~np.any(np.stack(masks), 0))
    if len(masks) != len(funclist):
        raise CinnValueError(f"{len(masks)} conditions need {len(masks)} or {len(masks) + 1} functions")
    values = x if x.ndim else x.reshape(1)
    y = np.zeros_like(values)
    for mask, piece in zip(masks if x.ndim else [mask.reshape(1) for mask in masks], funclist):
        y[mask] = piece(values[mask], *args, **kwargs) if callable(piece) else piece
    return fresh(y.reshape(x.shape))


@implements(np.compress)
def compress(condition: Any, a: Any, axis: Any = None, out: None = None) -> Any:
    a, mask = operand(a), operand(condition, bool)
    if mask.ndim != 1:
        raise CinnValueError("the condition of np.compress must have one dimension")
    a = a.flatten() if axis is None else a
    before = (slice(None),) * normal_axis(axis or 0, a.ndim)
    return a[(*before, slice(from_extent(mask.type.size)))][(*before, mask)]


@implements(np.ndarray.compress)
def compress_method(a: Any, condition: Any, axis: Any = None, out: None = None) -> Any:
    return compress(condition, a, axis)
