"""The reductions and running totals that skip NaN."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from cinn_xdsl.base.errors import CinnTypeError, CinnValueError
from cinn_xdsl.frontends.tracer.dispatch import implements
from cinn_xdsl.frontends.tracer.functions.pieces import checked, fresh, operand


def _has_nans(a: Any) -> bool:
    """NumPy does not count bfloat16 among its floats, and so keeps its NaNs."""
    return bool(a.dtype.kind == "f")


def _replaced(a: Any, fill: float) -> Any:
    return np.where(np.isnan(a), fill, a) if _has_nans(a := operand(a)) else a


def _define_total(function: Callable[..., Any], plain: Callable[..., Any], identity: int) -> None:
    @implements(function)
    def total(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        out: None = None,
        keepdims: Any = False,
        initial: Any = None,
        where: Any = True,
    ) -> Any:
        return plain(_replaced(a, identity), axis, dtype, None, keepdims, initial, where)


def _define_running(function: Callable[..., Any], plain: Callable[..., Any], identity: int) -> None:
    @implements(function)
    def running(a: Any, axis: Any = None, dtype: Any = None, out: None = None) -> Any:
        return plain(_replaced(a, identity), axis, dtype)


def _define_extreme(ufunc: np.ufunc, plain: Any, loser: float, name: str) -> None:
    """What `ufunc` is to `plain`, as `fmin` to `minimum`."""

    @implements(ufunc.reduce)
    def reduce(
        array: Any,
        axis: Any = 0,
        dtype: Any = None,
        out: None = None,
        keepdims: Any = False,
        initial: Any = None,
        where: Any = True,
    ) -> Any:
        a = operand(array, dtype)
        if a.type.dtype.kind != "f":
            return plain.reduce(a, axis, None, None, keepdims, initial, where)
        if initial is None and where is not True:
            raise CinnValueError(f"a reduction by {ufunc.__name__} with `where` needs `initial`")
        is_number, worst = ~np.isnan(a), a.dtype.type(loser)
        start = None if initial is None else worst
        best = plain.reduce(np.where(is_number, a, worst), axis, None, None, keepdims, start, where)
        best = np.where(np.any(is_number, axis, keepdims=keepdims, where=where), best, a.dtype.type(np.nan))
        return fresh(best if initial is None else ufunc(best, operand(initial, a.dtype)), scalar=True)

    @implements(ufunc.accumulate)
    def accumulate(array: Any, axis: Any = 0, dtype: Any = None, out: None = None) -> Any:
        a = operand(array, dtype)
        if a.type.dtype.kind != "f":
            return plain.accumulate(a, axis)
        best = plain.accumulate(np.where(np.isnan(a), a.dtype.type(loser), a), axis)
        return np.where(np.logical_and.accumulate(np.isnan(a), axis), a, best)

    @implements(getattr(np, f"nan{name}"))
    def extreme(
        a: Any,
        axis: Any = None,
        out: None = None,
        keepdims: Any = False,
        initial: Any = None,
        where: Any = True,
    ) -> Any:
        return reduce(a, axis, None, None, keepdims, initial, where)

    @implements(getattr(np, f"nanarg{name}"))
    def position(a: Any, axis: Any = None, out: None = None, *, keepdims: Any = False) -> Any:
        found = getattr(np, f"arg{name}")(_replaced(a, loser), axis, keepdims=keepdims)
        if not _has_nans(a := operand(a)):
            return found
        return checked(found, ~np.isnan(a).all(axis, keepdims=keepdims), "a slice has nothing but NaN")


_define_total(np.nansum, np.sum, 0)
_define_total(np.nanprod, np.prod, 1)
_define_running(np.nancumsum, np.cumsum, 0)
_define_running(np.nancumprod, np.cumprod, 1)
_define_extreme(np.fmin, np.minimum, np.inf, "min")
_define_extreme(np.fmax, np.maximum, -np.inf, "max")


def _numbers(a: Any, dtype: Any, where: Any) -> Any:
    """The mask of the elements that count."""
    if not _has_nans(a):
        return where
    if dtype is not None and np.dtype(dtype).kind != "f":
        raise CinnTypeError(f"the statistics of {a.dtype} need a float dtype, not {np.dtype(dtype)}")
    return ~np.isnan(a) if where is True else ~np.isnan(a) & np.broadcast_to(operand(where, bool), a.shape)


@implements(np.nanmean)
def nanmean(
    a: Any, axis: Any = None, dtype: Any = None, out: None = None, keepdims: Any = False, *, where: Any = True
) -> Any:
    return np.mean(a := operand(a), axis, dtype, keepdims=keepdims, where=_numbers(a, dtype, where))


def _define_spread(function: Callable[..., Any], plain: Callable[..., Any]) -> None:
    @implements(function)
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
    ) -> Any:
        mask, ddof = _numbers(a := operand(a), dtype, where), ddof if correction is None else correction
        result = plain(a, axis, dtype, None, ddof, keepdims, where=mask, mean=mean)
        if not _has_nans(a):
            return result
        is_enough = np.count_nonzero(mask, axis, keepdims=keepdims) > ddof
        return fresh(np.where(is_enough, result, np.nan), scalar=True)


_define_spread(np.nanvar, np.var)
_define_spread(np.nanstd, np.std)
