"""What NumPy's functions do with `x[mask]`. Each works on all the elements, and ignores the others."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from xdsl.ir import SSAValue

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnValueError
from cinn_xdsl.base.expr import ONE
from cinn_xdsl.dialects import hlir
from cinn_xdsl.dialects.reducers import identity
from cinn_xdsl.frontends.builder import shape_of
from cinn_xdsl.frontends.builder.axes import normal_axes, normal_axis, replaced
from cinn_xdsl.frontends.tracer.array import Array
from cinn_xdsl.frontends.tracer.context import builder
from cinn_xdsl.frontends.tracer.dispatch import Route, call, implements, stand_ins
from cinn_xdsl.frontends.tracer.operands import as_array, as_axes, as_value
from cinn_xdsl.frontends.tracer.selection import Selection, same_mask

_Function = TypeVar("_Function", bound=Callable[..., Any])

RULES: dict[Callable[..., Any], Callable[..., Any]] = {}
"""Each takes the function, and then its arguments."""


class NeedsElements(Exception):
    """The call cannot be made on all the elements in the place of the selected ones."""


def with_selections(route: Route, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    if not (found := [each for each in stand_ins((args, kwargs)) if isinstance(each, Selection)]):
        return route(function, args, kwargs)
    is_elementwise = isinstance(function, np.ufunc) and function.signature is None
    rule = _elementwise if is_elementwise else RULES.get(_as_function(function))
    if rule is not None and all(each.gathered is None for each in found):
        try:
            return rule(function, *args, **kwargs)
        except NeedsElements:
            pass
    return route(function, _gathered(args), {name: _gathered(value) for name, value in kwargs.items()})


def _as_function(function: Callable[..., Any]) -> Any:
    is_method = getattr(function, "__objclass__", None) is np.ndarray
    return getattr(np, function.__name__, function) if is_method else function


def _gathered(value: Any) -> Any:
    if type(value) in (tuple, list):
        return type(value)(map(_gathered, value))
    return value.gather() if isinstance(value, Selection) else value


def _rule(*functions: Callable[..., Any]) -> Callable[[_Function], _Function]:
    def register(rule: _Function) -> _Function:
        RULES.update(dict.fromkeys(functions, rule))
        return rule

    return register


def takes_selections(*functions: Callable[..., Any]) -> Callable[[_Function], _Function]:
    """Like `implements`, for our own versions that can be given a selection."""

    def register(ours: _Function) -> _Function:
        _rule(*functions)(lambda _, *args, **kwargs: ours(*args, **kwargs))
        return implements(*functions)(ours)

    return register


class Aligned:
    """Operands that broadcast together, with the mask's axes in the place of the selected one."""

    def __init__(self, given: Sequence[Any]) -> None:
        first, *others = (each for each in given if isinstance(each, Selection))
        self._mask, self._after = first.mask, first.ndim - first.axis - 1
        for each in others:
            if each.ndim - each.axis - 1 != self._after or not same_mask(each.mask, first.mask):
                raise NeedsElements
        self.operands = [self._operand(each) for each in given]

    def _operand(self, given: Any) -> Any:
        if isinstance(given, Selection):
            return given.full
        if not isinstance(given, Array | np.ndarray | list | tuple):
            return given
        if (axis := (array := as_array(given)).ndim - 1 - self._after) < 0:
            return given
        if array.type.shape[axis] != 1:
            raise NeedsElements
        shape = replaced(array.type.shape, axis, *[ONE] * len(shape_of(self._mask)))
        return Array(builder().reshape(array.value, shape))

    @property
    def spread_mask(self) -> SSAValue:
        return builder().reshape(self._mask, (*shape_of(self._mask), *[ONE] * self._after))

    def selection(self, full: Array, appended: int = 0) -> Selection:
        """From a result of the operands' shape, with so many more axes at the end."""
        full = Array(full.value) if full.is_scalar else full
        return Selection(full, self._mask, full.ndim - appended - self._after - len(shape_of(self._mask)))


@_rule(np.where, np.clip, np.round, np.around, np.astype, np.ndarray.astype, np.copy, np.asarray, np.array)
@_rule(np.isclose, np.nan_to_num, np.sinc, np.real, np.zeros_like, np.ones_like, np.empty_like, np.full_like)
def _elementwise(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    outs = kwargs.pop("out", None)
    outs = [] if outs is None else list(outs) if isinstance(outs, tuple) else [outs]
    is_direct = any(isinstance(each, Selection) for each in (*args, *kwargs.values()))
    if not is_direct or {"shape", "ndmin"} & kwargs.keys() or (function is np.where and len(args) == 1):
        raise NeedsElements
    if not all(isinstance(out, Selection) for out in outs):
        raise NeedsElements
    aligned = Aligned([*outs, *args, *kwargs.values()])
    fulls, operands = aligned.operands[: len(outs)], aligned.operands[len(outs) :]
    args, named = tuple(operands[: len(args)]), dict(zip(kwargs, operands[len(args) :]))
    if function is np.power and isinstance(args[1], Array) and args[1].dtype.kind == "i":
        # A negative exponent that is not selected is no error.
        args = args[0], Array(builder().select(aligned.spread_mask, args[1].value, 0))
    if outs:
        named["out"] = fulls[0] if len(fulls) == 1 else tuple(fulls)
    result = call(function, *args, **named)
    results = outs or [aligned.selection(each) for each in (result if type(result) is tuple else [result])]
    return tuple(results) if type(result) is tuple else results[0]


@_rule(np.ndarray.__pow__)
def _power(_: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    return _elementwise(np.power, *args, **kwargs)


@_rule(np.transpose)
def _transpose(_: Callable[..., Any], a: Selection, *axes: Any, **named: Any) -> Selection:
    if axes or named:
        raise NeedsElements
    return a.of_flat(a.flat_view().T, a.ndim - 1 - a.axis)


@_rule(np.shape, np.ndim, np.size)
def _query(function: Callable[..., Any], a: Selection, axis: Any = None) -> Any:
    return getattr(a, function.__name__) if axis is None else a.shape[normal_axis(axis, a.ndim)]


@implements(np.nonzero, np.ndarray.nonzero)
def nonzero(a: Any) -> tuple[Selection, ...]:
    b, mask = builder(), as_value(as_array(a), DType.bool)
    if not (shape := shape_of(mask)):
        raise CinnValueError("np.nonzero needs an array of at least one dimension")
    results = []
    for axis, extent in enumerate(shape):
        positions = b.broadcast(b.expand_dims(b.iota(extent), range(1, len(shape) - axis)), shape)
        results.append(Selection(Array(positions), mask, along=axis))
    return tuple(results)


@implements(np.flatnonzero)
def flatnonzero(a: Any) -> Selection:
    return nonzero(Array(builder().ravel(as_array(a).value)))[0]


@implements(np.extract)
def extract(condition: Any, arr: Any) -> Any:
    return as_array(arr).flatten()[flatnonzero(condition)]


def _zeroed(a: Selection) -> Any:
    return call(np.where, a.flat_mask(), a.flat_view(), a.dtype.type(0))


@_rule(np.dot, np.matmul)
def _product(function: Callable[..., Any], a: Any, b: Any, /, **kwargs: Any) -> Any:
    a, b = (each if isinstance(each, Selection) else as_array(each) for each in (a, b))
    if kwargs or not {a.ndim, b.ndim} <= {1, 2}:
        raise NeedsElements
    if isinstance(a, Selection) and isinstance(b, Selection):
        if (a.axis, b.axis) == (a.ndim - 1, 0) and same_mask(a.mask, b.mask):
            return call(function, _zeroed(a), _zeroed(b))
    elif isinstance(a, Selection) and (a.ndim, a.axis) == (2, 0):
        return a.of_flat(call(function, a.flat_view(), b), 0)
    elif isinstance(b, Selection) and (b.ndim, b.axis) == (2, 1):
        return b.of_flat(call(function, a, b.flat_view()), a.ndim - 1)
    raise NeedsElements


def _reduction(*functions: Callable[..., Any]) -> Callable[[_Function], _Function]:
    """The rule is for reducing the selected axis. It takes the function, the selection, and keywords."""

    def register(rule: _Function) -> _Function:
        @_rule(*functions)
        def reduce(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
            function = _as_function(function)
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


@_reduction(np.average)
def _average(function: Callable[..., Any], a: Selection, weights: Any = None, **named: Any) -> Any:
    if weights is None:
        return _where_selected(np.mean, a, **named)
    if not isinstance(weights, Selection) or not same_mask(a.mask, weights.mask):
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
