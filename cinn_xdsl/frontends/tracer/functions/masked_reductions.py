"""The functions that combine the elements of `x[mask]`. Each makes the others count for nothing."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from cinn_xdsl.dialects import hlir
from cinn_xdsl.dialects.reducers import identity
from cinn_xdsl.frontends.builder.axes import normal_axes
from cinn_xdsl.frontends.tracer.array import Array
from cinn_xdsl.frontends.tracer.context import builder
from cinn_xdsl.frontends.tracer.dispatch import call, stand_ins
from cinn_xdsl.frontends.tracer.functions.masks import NeedsElements, as_function, rule_for
from cinn_xdsl.frontends.tracer.operands import as_array, as_axes, is_sequence
from cinn_xdsl.frontends.tracer.selection import Selection, same_value

_Function = TypeVar("_Function", bound=Callable[..., Any])


def _zeroed(a: Selection) -> Any:
    return call(np.where, a.flat_mask(), a.flat_view(), a.dtype.type(0))


@rule_for(np.inner, np.vdot)
def _vector_product(function: Callable[..., Any], a: Any, b: Any, /) -> Any:
    if not all(isinstance(each, Selection) and each.ndim == 1 for each in (a, b)):
        raise NeedsElements
    return _product(function, a, b)


@rule_for(np.cumsum, np.cumprod)
def _running(function: Callable[..., Any], a: Any, axis: Any = None, **kwargs: Any) -> Selection:
    if not isinstance(a, Selection) or kwargs.keys() - {"dtype"} or (axis is None and a.ndim > 1):
        raise NeedsElements
    # Adding -0.0 changes nothing, not even the sign of a zero.
    neutral = a.dtype.type(-0.0 if as_function(function) is np.cumsum else 1)
    return a.of_flat(
        call(function, call(np.where, a.flat_mask(), a.flat_view(), neutral), axis, **kwargs), a.axis
    )


@rule_for(np.histogram)
def _histogram(function: Callable[..., Any], a: Any, bins: Any = 10, range: Any = None, **kwargs: Any) -> Any:
    is_automatic = isinstance(bins, str) or (not is_sequence(bins) and range is None)
    others = stand_ins((bins, range, kwargs))
    if (
        is_automatic
        or kwargs.get("weights") is not None
        or any(isinstance(each, Selection) for each in others)
    ):
        raise NeedsElements
    weights = call(np.broadcast_to, a.flat_mask(), a.flat_view().shape).astype(np.intp)
    return call(function, _zeroed(a), bins, range, **kwargs | {"weights": weights})


@rule_for(np.cov, np.corrcoef)
def _covariance(
    function: Callable[..., Any], x: Any, y: Any = None, rowvar: Any = True, **kwargs: Any
) -> Any:
    given = [x] if y is None else [x, y]
    if kwargs.keys() - {"ddof", "bias"} or not all(isinstance(each, Selection) for each in given):
        raise NeedsElements
    if not all(same_value(each.mask, x.mask) and each.ndim <= 2 for each in given):
        raise NeedsElements
    if any(each.ndim == 2 and each.axis != bool(rowvar) for each in given):
        raise NeedsElements
    if function is np.cov:
        counts = x.flat_mask().flatten().astype(np.intp)
        return call(function, *map(_zeroed, given), rowvar=rowvar, fweights=counts, **kwargs)
    # An observation at the mean changes no correlation.
    means = (call(np.mean, each, each.axis, keepdims=True) for each in given)
    filled = (call(np.where, each.flat_mask(), each.flat_view(), mean) for each, mean in zip(given, means))
    return call(function, *filled, rowvar=rowvar, **kwargs)


@rule_for(np.dot, np.matmul)
def _product(function: Callable[..., Any], a: Any, b: Any, /, **kwargs: Any) -> Any:
    a, b = (each if isinstance(each, Selection) else as_array(each) for each in (a, b))
    if kwargs or not {a.ndim, b.ndim} <= {1, 2}:
        raise NeedsElements
    if isinstance(a, Selection) and isinstance(b, Selection):
        if (a.axis, b.axis) == (a.ndim - 1, 0) and same_value(a.mask, b.mask):
            return call(function, _zeroed(a), _zeroed(b))
    elif isinstance(a, Selection) and (a.ndim, a.axis) == (2, 0):
        return a.of_flat(call(function, a.flat_view(), b), 0)
    elif isinstance(b, Selection) and (b.ndim, b.axis) == (2, 1):
        return b.of_flat(call(function, a, b.flat_view()), a.ndim - 1)
    raise NeedsElements


def _reduction(*functions: Callable[..., Any] | str) -> Callable[[_Function], _Function]:
    """The rule is for reducing the selected axis. It takes the function, the selection, and keywords."""

    def register(rule: _Function) -> _Function:
        @rule_for(*functions)
        def reduce(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
            function = as_function(function)
            named = dict(inspect.signature(function).bind(*args, **kwargs).arguments)
            a = named.pop(next(iter(named)))
            weights = named.get("weights")
            others = (each for each in stand_ins(named) if each is not weights)
            if not isinstance(a, Selection) or any(isinstance(each, Selection) for each in others):
                raise NeedsElements
            if {"where", "mean", "returned"} & named.keys():
                raise NeedsElements
            if a.axis in (axes := normal_axes(as_axes(named.get("axis")), a.ndim)):
                return rule(function, a, **named)
            if {"out", "q", "weights"} & named.keys():
                raise NeedsElements
            gone = 0 if named.get("keepdims") else sum(axis < a.axis for axis in axes)
            return a.of_flat(call(function, a.flat_view(), **named), a.axis - gone)

        return rule

    return register


@_reduction(np.sum, np.prod, np.any, np.all, np.mean, np.var, np.std)
def _where_selected(function: Callable[..., Any], a: Selection, **named: Any) -> Any:
    return call(function, a.flat_view(), where=a.flat_mask(), **named)


@_reduction(np.count_nonzero, np.linalg.norm)
def _with_zeros(function: Callable[..., Any], a: Selection, **named: Any) -> Any:
    if not isinstance(named.get("ord"), str | None) and named["ord"] < 0:
        raise NeedsElements
    return call(function, _zeroed(a), **named)


@_reduction("scipy.special.logsumexp")
def _log_sum_exp(function: Callable[..., Any], a: Selection, **named: Any) -> Any:
    if named.keys() - {"axis", "keepdims"}:
        raise NeedsElements
    return call(function, call(np.where, a.flat_mask(), a.flat_view(), -np.inf), **named)


def _define_reduce(ufunc: np.ufunc, function: Callable[..., Any]) -> None:
    @rule_for(ufunc.reduce)
    def reduce(_: Callable[..., Any], a: Any, axis: Any = 0, **named: Any) -> Any:
        if not isinstance(a, Selection) or "dtype" in named:
            raise NeedsElements
        return call(function, a, axis, **named)


_define_reduce(np.add, np.sum)
_define_reduce(np.multiply, np.prod)
_define_reduce(np.minimum, np.min)
_define_reduce(np.maximum, np.max)


@_reduction(np.average)
def _average(function: Callable[..., Any], a: Selection, weights: Any = None, **named: Any) -> Any:
    if weights is None:
        return _where_selected(np.mean, a, **named)
    if not isinstance(weights, Selection) or not same_value(a.mask, weights.mask):
        raise NeedsElements
    return call(function, _zeroed(a), weights=_zeroed(weights), **named)


def _unless_empty(result: Array, a: Selection, name: str) -> Array:
    b, message = builder(), f"{name} has no value, since the mask selects nothing"
    return Array(b.check(result.value, b.reduce(hlir.AnyOp, a.mask), message), scalar=result.is_scalar)


def _losing(function: Callable[..., Any], a: Selection) -> Any:
    """A value that changes no minimum, or no maximum."""
    return a.dtype.type(identity(function.__name__[-3:], a.full.type.dtype)[0])


@_reduction(np.min, np.amin, np.max, np.amax)
def _extreme(function: Callable[..., Any], a: Selection, out: Any = None, **named: Any) -> Any:
    if "initial" in named:
        return _where_selected(function, a, out=out, **named)
    if out is not None:
        raise NeedsElements
    return _unless_empty(
        _where_selected(function, a, initial=_losing(function, a), **named), a, function.__name__
    )


@_reduction(np.ptp)
def _range(_: Callable[..., Any], a: Selection, **named: Any) -> Any:
    return _extreme(np.max, a, **named) - _extreme(np.min, a, **named)


@_reduction(np.argmin, np.argmax)
def _position(function: Callable[..., Any], a: Selection, **named: Any) -> Any:
    """As many selected elements come before it. One that is not selected only wins if all of those tie."""
    if a.ndim > 1 or named.get("keepdims") or named.get("out") is not None:
        raise NeedsElements
    b, mask = builder(), a.flat_mask()
    found = call(function, call(np.where, mask, a.flat_view(), _losing(function, a)))
    before = call(np.count_nonzero, mask & (Array(b.iota(mask.type.size)) < found))
    return _unless_empty(before, a, function.__name__)


@_reduction(np.nansum, np.nanprod, np.nanmean, np.nanvar, np.nanstd, np.nanmin, np.nanmax, np.nanmedian)
def _as_nan(function: Callable[..., Any], a: Selection, **named: Any) -> Any:
    if a.full.type.dtype.kind != "f":
        return call(getattr(np, function.__name__.removeprefix("nan")), a, **named)
    result = call(function, call(np.where, a.flat_mask(), a.flat_view(), np.nan), **named)
    return _unless_empty(result, a, function.__name__) if function in (np.nanmin, np.nanmax) else result


@_reduction(np.median, np.percentile, np.quantile)
def _quantile(function: Callable[..., Any], a: Selection, **named: Any) -> Any:
    if named.keys() - {"q", "axis", "keepdims"}:
        raise NeedsElements
    ignoring = getattr(np, f"nan{function.__name__}")
    result = call(ignoring, call(np.where, a.flat_mask(), a.flat_view(), np.nan), **named)
    named.pop("q", None)
    spoilt = _where_selected(np.any, call(np.isnan, a), **named)
    return Array(call(np.where, spoilt, np.nan, result).value, scalar=True)
