"""Our versions of the builtins and `math` functions that would otherwise ask a stand-in for its value."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnValueError
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.tracer.arithmetic import ROUNDINGS, compute, converted
from cinn_xdsl.frontends.tracer.array import Array
from cinn_xdsl.frontends.tracer.context import StandIn, current
from cinn_xdsl.frontends.tracer.dispatch import call, implements
from cinn_xdsl.frontends.tracer.extents import extent_result
from cinn_xdsl.frontends.tracer.integers import as_extent
from cinn_xdsl.frontends.tracer.number import PYTHON_NUMBERS, Number, from_extent, settled
from cinn_xdsl.frontends.tracer.operands import as_array
from cinn_xdsl.frontends.tracer.protocols import ArrayLike
from cinn_xdsl.frontends.tracer.python_errors import as_integer
from cinn_xdsl.frontends.tracer.undecided import Undecided, either

_KINDS = {"b": bool, "i": int, "u": int, "f": float}

_MATH_OPS: dict[Callable[..., Any], type[hlir.ElementwiseOp]] = {
    math.fabs: hlir.AbsOp,
    **{
        getattr(math, name): getattr(hlir, f"{name.capitalize()}Op")
        for name in (
            *("sqrt", "cbrt", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "erf"),
            *("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
            *("atan2", "copysign", "pow"),
        )
    },
}


def _python_number(array: Array, kind: type) -> Any:
    """The one element of an array. If it is the same in every call, it is a plain number."""
    trace = current()
    b, value = trace.locate(), array.value
    if (elements := trace.evaluate(value, may_guard=False)) is not None:
        return kind(elements.item())
    value = b.reshape(value, [])
    value = as_integer(b, value) if kind is int else b.cast(value, PYTHON_NUMBERS[kind])
    return Number.of_data(kind, value, f"{kind.__name__}(...)")


def convert(kind: type, *args: Any, **kwargs: Any) -> Any:
    """`bool`, `int` or `float`."""
    value = settled(args[0]) if len(args) == 1 and not kwargs else None
    if isinstance(value, Array) and not value.ndim:
        return _python_number(value, kind)
    if isinstance(value, Undecided):
        return value.map(partial(convert, kind))
    if not isinstance(value, Number):
        return kind(*args, **kwargs)
    return operator.ne(value, 0) if kind is bool else converted(value, kind)


@implements(np.ndarray.item)
def item(a: Array, *index: Any) -> Any:
    if index:
        key = index[0] if len(index) == 1 else index
        a = as_array(a)[key] if isinstance(key, tuple) else call(np.ravel, a)[key]
    elif a.size != 1:
        raise CinnValueError("can only convert an array of size 1 to a Python scalar")
    return _python_number(a, _KINDS[a.type.dtype.kind])


@implements(np.ndarray.tolist)
def tolist(a: Array) -> Any:
    if (elements := current().evaluate(a.value, may_guard=False)) is not None:
        return elements.tolist()
    return [tolist(row) for row in a] if a.ndim else item(a)


def _as_python(value: Any) -> Any:
    """What `math` takes a NumPy scalar for."""
    return convert(float, value) if isinstance(value, Array | Undecided | np.generic) else value


def _math(function: Callable[..., Any], *args: Any) -> Any:
    op = _MATH_OPS[function]
    if not any(isinstance(arg, StandIn) for arg in args) or len(args) != 1 + issubclass(op, hlir.BinaryOp):
        return function(*args)
    result = compute(function, op, *map(_as_python, args))
    return function(*args) if result is NotImplemented else result


def _rounded(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    if len(args) == 1 and not kwargs and isinstance(value := args[0], Array) and value.is_scalar:
        return function(item(value))
    if args and isinstance(value := args[0], Undecided):
        return value.map(lambda side: _rounded(function, side, *args[1:], **kwargs))
    return function(*args, **kwargs)


def _classify(function: Callable[..., Any], value: Any) -> Any:
    if not isinstance(value := _as_python(value), Number):
        return function(value)
    size = abs(convert(float, value))
    return {math.isnan: operator.ne, math.isinf: operator.eq, math.isfinite: operator.lt}[function](
        size, size if function is math.isnan else math.inf
    )


def _extreme(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """`min` or `max`."""
    if kwargs or not args:
        return function(*args, **kwargs)
    if len(args) == 1 and isinstance(array := args[0], Array) and array.ndim == 1:
        return _extreme_element(function, array)
    items = list(args[0]) if len(args) == 1 else args
    return reduce(partial(_better, function), items) if items else function(items)


def _extreme_element(function: Callable[..., Any], array: Array) -> Any:
    reduction, worst = (np.max, -math.inf) if function is max else (np.min, math.inf)
    if array.type.dtype.kind != "f":
        return call(reduction, array)
    # No comparison with NaN is true, so it wins only by being first.
    best = call(reduction, call(np.where, array != array, worst, array))
    return call(np.where, array[0] != array[0], array[0], best)[()]


def _better(function: Callable[..., Any], best: Any, other: Any) -> Any:
    best, other = pair = settled(best), settled(other)
    if not any(isinstance(value, StandIn) for value in pair):
        return function(best, other)
    if all(type(value) is int or (isinstance(value, Number) and value.expr is not None) for value in pair):
        extent = extent_result(function, list(map(as_extent, pair)))
        assert isinstance(extent, Expr)
        return from_extent(extent)
    wins = other > best if function is max else other < best
    if isinstance(wins, Undecided):
        wins = wins.merged(DType.bool)
    if not isinstance(wins, Array | Number) or np.ndarray in (best.__class__, other.__class__):
        return other if wins else best
    current().locate()
    return either(wins.value, other, best)


def _sum(items: Any, /, start: Any = 0) -> Any:
    """Over an array's rows it is one reduction, and not an op for each."""
    if not isinstance(items, ArrayLike) or type(start) not in (int, float) or not getattr(items, "ndim", 0):
        return sum(items, start)
    if isinstance(items, Array) and not items.length:
        return start
    return call(np.sum, items, axis=0, dtype=np.result_type(items.dtype, start)) + start


REPLACEMENTS: dict[Callable[..., Any], Callable[..., Any]] = {
    **{function: partial(_math, function) for function in _MATH_OPS},
    **{function: partial(_rounded, function) for function in ROUNDINGS},
    **{function: partial(_classify, function) for function in (math.isnan, math.isinf, math.isfinite)},
    **{function: partial(_extreme, function) for function in (min, max)},
    sum: _sum,
}
