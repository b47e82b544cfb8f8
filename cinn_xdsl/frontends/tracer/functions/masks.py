"""What NumPy's functions do with `x[mask]`. Each works on all the elements, and ignores the others."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from xdsl.ir import SSAValue

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnValueError
from cinn_xdsl.base.expr import ONE
from cinn_xdsl.frontends.builder import shape_of
from cinn_xdsl.frontends.builder.axes import normal_axis, replaced
from cinn_xdsl.frontends.tracer.array import Array
from cinn_xdsl.frontends.tracer.context import builder
from cinn_xdsl.frontends.tracer.dispatch import Route, call, implements, stand_ins
from cinn_xdsl.frontends.tracer.library_names import public_name
from cinn_xdsl.frontends.tracer.operands import as_array, as_value
from cinn_xdsl.frontends.tracer.selection import Selection, same_value

_Function = TypeVar("_Function", bound=Callable[..., Any])

RULES: dict[Callable[..., Any] | str, Callable[..., Any]] = {}
"""Each takes the function, and then its arguments."""


class NeedsElements(Exception):
    """The call cannot be made on all the elements in the place of the selected ones."""


def with_selections(route: Route, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    if not (found := [each for each in stand_ins((args, kwargs)) if isinstance(each, Selection)]):
        return route(function, args, kwargs)
    is_elementwise = isinstance(function, np.ufunc) and function.signature is None
    rule = (
        _elementwise
        if is_elementwise
        else RULES.get(as_function(function)) or RULES.get(public_name(function) or "")
    )
    if rule is not None and all(each.gathered is None for each in found):
        try:
            return rule(function, *args, **kwargs)
        except NeedsElements:
            pass
    return route(function, _gathered(args), {name: _gathered(value) for name, value in kwargs.items()})


def as_function(function: Callable[..., Any]) -> Any:
    is_method = getattr(function, "__objclass__", None) is np.ndarray
    return getattr(np, function.__name__, function) if is_method else function


def _gathered(value: Any) -> Any:
    if type(value) in (tuple, list):
        return type(value)(map(_gathered, value))
    return value.gather() if isinstance(value, Selection) else value


def rule_for(*functions: Callable[..., Any] | str) -> Callable[[_Function], _Function]:
    def register(rule: _Function) -> _Function:
        RULES.update(dict.fromkeys(functions, rule))
        return rule

    return register


def takes_selections(*functions: Callable[..., Any]) -> Callable[[_Function], _Function]:
    """Like `implements`, for our own versions that can be given a selection."""

    def register(ours: _Function) -> _Function:
        rule_for(*functions)(lambda _, *args, **kwargs: ours(*args, **kwargs))
        return implements(*functions)(ours)

    return register


class Aligned:
    """Operands that broadcast together, with the mask's axes in the place of the selected one."""

    def __init__(self, given: Sequence[Any]) -> None:
        if not (selections := [each for each in given if isinstance(each, Selection)]):
            raise NeedsElements
        first, *others = selections
        self._mask, self._after = first.mask, first.ndim - first.axis - 1
        for each in others:
            if each.ndim - each.axis - 1 != self._after or not same_value(each.mask, first.mask):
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


@rule_for(np.where, np.clip, np.round, np.around, np.astype, np.ndarray.astype, np.copy, np.asarray, np.array)
@rule_for(np.fix, np.isposinf, np.isneginf, np.imag)
@rule_for(
    np.isclose, np.nan_to_num, np.sinc, np.real, np.zeros_like, np.ones_like, np.empty_like, np.full_like
)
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


@rule_for(np.ndarray.__pow__)
def _power(_: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    return _elementwise(np.power, *args, **kwargs)


def _define_lookup(function: Callable[..., Any], position: int) -> None:
    """It is elementwise in one argument, and the others are tables."""

    @rule_for(function)
    def lookup(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Selection:
        before, (a, *after) = args[:position], args[position:] or [None]
        others = stand_ins((before, after, kwargs))
        if not isinstance(a, Selection) or any(isinstance(each, Selection) for each in others):
            raise NeedsElements
        if any(as_array(table).ndim != 1 for table in before):
            raise NeedsElements
        return Selection(call(function, *before, a.full, *after, **kwargs), a.mask, a.axis)


for _name, _position in {"interp": 0, "digitize": 0, "isin": 0, "polyval": 1, "searchsorted": 1}.items():
    _define_lookup(getattr(np, _name), _position)


@rule_for(np.select)
def _select(function: Callable[..., Any], condlist: Any, choicelist: Any, default: Any = 0) -> Selection:
    aligned = Aligned([*condlist, *choicelist, default])
    *lists, default = aligned.operands
    return aligned.selection(call(function, lists[: len(condlist)], lists[len(condlist) :], default))


@rule_for(np.stack, np.column_stack)
def _stack(function: Callable[..., Any], arrays: Any, axis: Any = 0, **kwargs: Any) -> Any:
    if kwargs or not all(isinstance(each, Selection) for each in arrays):
        raise NeedsElements
    first, flats = arrays[0], [each.flat_view() for each in arrays]
    if not all(each.axis == first.axis and same_value(each.mask, first.mask) for each in arrays):
        raise NeedsElements
    if function is np.column_stack:
        if first.axis:
            raise NeedsElements
        return first.of_flat(call(function, flats), 0)
    is_moved = normal_axis(axis, first.ndim + 1) <= first.axis
    return first.of_flat(call(function, flats, axis), first.axis + is_moved)


@rule_for(np.ravel, np.ndarray.flatten, np.reshape)
def _ravel(function: Callable[..., Any], a: Selection, *args: Any, **kwargs: Any) -> Selection:
    is_flat = (
        len(args) == 1 and type(args[0]) is int and args[0] == -1
        if as_function(function) is np.reshape
        else not args
    )
    if kwargs or not is_flat or not isinstance(a, Selection):
        raise NeedsElements
    mask = builder().broadcast(Aligned([a]).spread_mask, a.full.type.shape)
    if function is np.ndarray.flatten or a.ndim > 1:
        copy = Array(a.full.value)
        if function is not np.ndarray.flatten:
            a.full.memory.may_be(copy.memory)
        return Selection(copy, mask)
    return a


@rule_for(np.transpose)
def _transpose(_: Callable[..., Any], a: Selection, *axes: Any, **named: Any) -> Selection:
    if axes or named:
        raise NeedsElements
    return a.of_flat(a.flat_view().T, a.ndim - 1 - a.axis)


@rule_for(np.shape, np.ndim, np.size)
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
