"""Running totals and sorts."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from cinn_xdsl.base.errors import CinnTypeError, CinnValueError
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.builder import shape_of
from cinn_xdsl.frontends.builder.axes import normal_axis
from cinn_xdsl.frontends.tracer.array import Array
from cinn_xdsl.frontends.tracer.context import builder
from cinn_xdsl.frontends.tracer.dispatch import expect_default, implements
from cinn_xdsl.frontends.tracer.functions.reductions import REDUCTIONS
from cinn_xdsl.frontends.tracer.operands import as_array, as_value, element_type, probe


def _along(value: SSAValue, axis: Any) -> tuple[SSAValue, int]:
    """Without an axis the array is flattened, and so is one that has no axes."""
    if axis is None or not shape_of(value):
        value = builder().ravel(value)
    return value, normal_axis(0 if axis is None else axis, len(shape_of(value)))


def _accumulate(ufunc: np.ufunc, a: Any, axis: Any, dtype: Any, out: None) -> SSAValue:
    expect_default("out", out, None)
    a = as_array(a)
    element = element_type(ufunc.accumulate(probe(a), dtype=dtype).dtype)
    return builder().scan(REDUCTIONS[ufunc], *_along(as_value(a, element), axis))


def _define_accumulate(ufunc: np.ufunc) -> None:
    @implements(ufunc.accumulate)
    def accumulate(a: Any, axis: Any = 0, dtype: Any = None, out: None = None) -> Array:
        if not (a := as_array(a)).ndim:
            raise CinnTypeError("cannot accumulate on a scalar")
        if axis is None and a.ndim > 1:
            raise CinnValueError("accumulate takes one axis")
        return Array(_accumulate(ufunc, a, axis, dtype, out))


def _define_cumulative(ufunc: np.ufunc, short: str, long: str) -> None:
    @implements(getattr(np, short), getattr(np.ndarray, short))
    def flattening(a: Any, axis: Any = None, dtype: Any = None, out: None = None) -> Array:
        return Array(_accumulate(ufunc, a, axis, dtype, out))

    # It came with NumPy 2.1.
    @implements(*[getattr(np, long)] if hasattr(np, long) else [])
    def cumulative(
        x: Any, /, *, axis: Any = None, dtype: Any = None, out: None = None, include_initial: Any = False
    ) -> Array:
        if axis is None and as_array(x).ndim > 1:
            raise CinnValueError(f"{long} needs an axis for an array that has several")
        value, axis = _along(_accumulate(ufunc, x, axis, dtype, out), axis)
        low = [int(bool(include_initial) and at == axis) for at in range(len(shape_of(value)))]
        return Array(builder().pad(value, low, [0] * len(low), fill=ufunc.identity))


for _ufunc in REDUCTIONS:
    _define_accumulate(_ufunc)
_define_cumulative(np.add, "cumsum", "cumulative_sum")
_define_cumulative(np.multiply, "cumprod", "cumulative_prod")


def _sorted(op: type[hlir.SortingOp], a: Array, axis: Any, kind: Any, order: Any, stable: Any) -> SSAValue:
    """Every kind of sort is the stable one. NumPy says whether the arguments name one."""
    np.sort(probe(a), kind=kind, order=order, stable=stable)
    return builder().emit(op(*_along(a.value, axis)))


@implements(np.sort)
def sort(a: Any, axis: Any = -1, kind: Any = None, order: None = None, *, stable: Any = None) -> Array:
    a = as_array(a)
    axis = None if axis is None else normal_axis(axis, a.ndim)
    return Array(_sorted(hlir.SortOp, a, axis, kind, order, stable))


@implements(np.ndarray.sort)
def sort_in_place(
    a: Array, axis: Any = -1, kind: Any = None, order: None = None, *, stable: Any = None
) -> None:
    a.write(sort(a, operator.index(axis), kind, order, stable=stable).value)


@implements(np.argsort, np.ndarray.argsort)
def argsort(a: Any, axis: Any = -1, kind: Any = None, order: None = None, *, stable: Any = None) -> Array:
    return Array(_sorted(hlir.ArgSortOp, as_array(a), axis, kind, order, stable))
