"""Turns what a NumPy function was given into SSA values, with NumPy 2's weak Python numbers."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
from xdsl.ir import SSAValue

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnTypeError
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.base.guards import is_within
from cinn_xdsl.frontends.tracer.array import Array
from cinn_xdsl.frontends.tracer.context import builder, refusal
from cinn_xdsl.frontends.tracer.dispatch import stand_ins
from cinn_xdsl.frontends.tracer.integers import as_extent
from cinn_xdsl.frontends.tracer.number import PYTHON_NUMBERS, Number, settled
from cinn_xdsl.frontends.tracer.python_errors import within
from cinn_xdsl.frontends.tracer.selection import Selection

Operand: TypeAlias = Array | Number | int | float
"""All but an `Array` are weak: they take their dtype from the other operands."""


def element_type(dtype: Any) -> DType:
    """The element type for a dtype that NumPy accepts."""
    try:
        return DType.of(np.dtype(dtype))
    except CinnTypeError as error:
        raise refusal(error.message, error.hint or "", CinnTypeError) from None


def expect_plain(array: object, name: str) -> None:
    """Refuse a subclass of `ndarray`, whose operators may mean something else."""
    if isinstance(array, np.ndarray) and type(array) not in (np.ndarray, np.memmap):
        hint = "convert it with np.asarray, and pass any mask as an array of its own"
        raise refusal(f"{name} is a {type(array).__name__}, which is not supported", hint, CinnTypeError)


def as_array(value: Any, dtype: Any = None) -> Array:
    """NumPy's `asarray`, except that a scalar stays one."""
    value, wanted = settled(value), None if dtype is None else element_type(dtype)
    if isinstance(value, Selection):
        value = value.gather()
    if isinstance(value, Array):
        if wanted in (None, value.type.dtype):
            return value
        return Array(as_value(value, element_type(dtype)), scalar=value.is_scalar)
    if isinstance(value, Number):
        return Array(as_value(value, wanted or PYTHON_NUMBERS[value.kind]), scalar=True)
    if isinstance(value, tuple | list) and any(True for _ in stand_ins(value)):
        items = [as_array(item, dtype) for item in value]
        common = element_type(np.result_type(*(item.dtype for item in items)))
        return Array(builder().stack([as_value(item, common) for item in items]))
    expect_plain(value, "an operand")
    elements = np.asarray(value, dtype)
    constant = builder().constant(elements, element_type(elements.dtype))
    if isinstance(value, np.ndarray):
        return Array(constant, owner="an array that was made outside the traced code")
    return Array(constant, scalar=True)


def as_operand(value: Any) -> Operand:
    value = settled(value)
    if type(value) in (int, float) or (isinstance(value, Number) and value.kind is not bool):
        weak: Operand = value
        return weak
    return as_array(value)


def promotion_type(operand: Operand) -> Any:
    """What `ufunc.resolve_dtypes` takes for it."""
    return operand.dtype if isinstance(operand, Array) else operand.__class__


def probe(operand: Operand) -> Any:
    """A real value that promotes as `operand` does, for asking NumPy about a result's dtype."""
    return np.ones(1, operand.dtype) if isinstance(operand, Array) else operand.__class__(1)


def as_value(operand: Operand, dtype: DType) -> SSAValue:
    """The operand in `dtype`. A Python integer that does not fit is an error, as in NumPy."""
    if isinstance(operand, Number) and operand.kind is int and dtype.kind in "iu" and dtype is not DType.i64:
        low, high = int(np.iinfo(dtype.numpy).min), min(int(np.iinfo(dtype.numpy).max), 2**63 - 2)
        if operand.expr is not None:
            message = f"the extent {operand.expr} is out of bounds for {dtype.numpy}"
            builder().require([operand.expr - low, high - operand.expr], message)
        elif operand.known is not None and not operand.check(is_within, low, high):
            operand = operand.pin()
        elif operand.is_data:
            message = f"a Python integer is out of bounds for {dtype.numpy}"
            return builder().cast(within(builder(), operand.value, low, high, message), dtype)
    if isinstance(operand, Array | Number):
        return builder().cast(operand.value, dtype)
    with np.errstate(all="ignore"):
        return builder().constant(np.array(operand, dtype.numpy), dtype)


def as_mask(where: Any) -> SSAValue | None:
    """A `where` argument, unless it is the default. NumPy converts anything to bools but an array."""
    if where is True:
        return None
    mask = as_array(where)
    if isinstance(where, np.ndarray) and mask.type.dtype is not DType.bool:
        raise CinnTypeError(f"`where` must be an array of bools, not of {mask.dtype}")
    return as_value(mask, DType.bool)


def is_sequence(value: Any) -> bool:
    """Whether an argument that takes one integer or several has several."""
    return bool(value.ndim) if isinstance(value, np.ndarray | Array) else isinstance(value, Iterable)


def as_extents(value: Any) -> list[Expr]:
    return [as_extent(item) for item in (value if is_sequence(value) else [value])]


def as_axes(value: Any) -> Any:
    """An `axis` argument, with plain integers."""
    if value is None:
        return None
    return tuple(map(operator.index, value)) if is_sequence(value) else operator.index(value)
