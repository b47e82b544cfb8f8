"""Small steps that many functions share.

Most of the library is written in NumPy itself: a call of `np.where` or `+` on stand-ins comes back to us.
That gives NumPy's dtypes and errors with no rules of our own.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from cinn_xdsl.base.expr import Expr, ExprLike
from cinn_xdsl.frontends.builder import dtype_of
from cinn_xdsl.frontends.tracer.array import Array
from cinn_xdsl.frontends.tracer.context import builder, current
from cinn_xdsl.frontends.tracer.number import PYTHON_NUMBERS, Number
from cinn_xdsl.frontends.tracer.operands import as_array, as_operand, probe


def operand(value: Any, dtype: Any = None) -> Any:
    """`as_array`, for code that hands the result to NumPy's functions."""
    return as_array(value, dtype)


def floating(value: Any) -> Any:
    """In float64, unless it has floats already."""
    array = as_array(value)
    return array if array.type.dtype.kind == "f" else as_array(array, float)


def fresh(value: Any, *, scalar: bool = False) -> Any:
    """A copy. With `scalar`, one that has no axes is a NumPy scalar."""
    return Array(as_array(value).value, scalar=scalar)


def positions(extent: ExprLike) -> Any:
    builder().require([Expr.of(extent)], f"cannot make an array with the negative extent {extent}")
    return Array(builder().iota(extent))


def count(extent: ExprLike, dtype: Any = None) -> Any:
    """An extent as a NumPy scalar, on which nothing needs a guard."""
    return as_array(Array(builder().extent(extent), scalar=True), dtype)


def part(a: Any, axis: int, start: ExprLike | None, stop: ExprLike | None, step: int = 1) -> Any:
    """A copy of a slice along one axis."""
    return Array(builder().slice(a.value, axis, start, stop, step))


def along(vector: Any, axis: int, rank: int) -> Any:
    """A vector as that axis of an array whose other extents are 1."""
    return Array(builder().expand_dims(vector.value, [other for other in range(rank) if other != axis]))


def flat(a: Any) -> Any:
    return Array(builder().ravel(as_array(a).value))


def never_empty(a: Any, fill: Any = 0) -> Any:
    """With one more element at the end of its last axis, if that may have none."""
    b = builder()
    added = int(not b.ranges.holds(a.type.shape[-1] - 1))
    return Array(b.pad(a.value, [0] * a.ndim, [0] * (a.ndim - 1) + [added], fill=fill))


def dtype_from(function: Callable[..., Any], *operands: Any, **options: Any) -> np.dtype[Any]:
    """The dtype that NumPy's own function gives for such operands."""
    return np.asarray(function(*(probe(as_operand(each)) for each in operands), **options)).dtype


def common_dtype(*operands: Any) -> np.dtype[Any]:
    return np.result_type(*(probe(as_operand(each)) for each in operands))


def constant_of(a: Any) -> Any | None:
    """The elements, if they are the same in every call."""
    return current().evaluate(as_array(a).value, may_guard=False)


def either(condition: Any, if_true: Callable[[], Any], if_false: Callable[[], Any]) -> Any:
    """`np.where` for one condition, which makes only one of the choices if it is a constant."""
    if (known := constant_of(condition)) is None:
        return np.where(condition, if_true(), if_false())
    return if_true() if known else if_false()


def checked(result: Any, condition: Any, message: str, error: str = "ValueError") -> Any:
    """`result`, but a call that uses it raises that error where the condition is false."""
    if (known := constant_of(condition)) is not None and known.all():
        return result
    return Array(builder().check(result.value, condition.value, message, error), scalar=result.is_scalar)


def python_number(value: SSAValue, name: str) -> Any:
    """What `.item()` would give, though only the running program knows it."""
    kind = {"b": bool, "f": float}.get(dtype_of(value).kind, int)
    return Number.of_data(kind, builder().cast(value, PYTHON_NUMBERS[kind]), name)


def python_bool(answer: Array, name: str) -> Any:
    """For the functions that give `bool(answer)`."""
    concrete = answer.concrete()
    return python_number(answer.value, f"the result of {name}") if concrete is None else bool(concrete)
