"""A long list of numbers, as an argument that only goes to NumPy, is one input and not one for each item."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any, NoReturn

import numpy as np

from cinn_xdsl.base.guards import fits
from cinn_xdsl.frontends.tracer.array import Array
from cinn_xdsl.frontends.tracer.choices import Retrace
from cinn_xdsl.frontends.tracer.context import StandIn, current
from cinn_xdsl.frontends.tracer.dispatch import Route, array_ufunc

# A shorter one is more likely a shape or a few parameters, and its items need no conversion at each call.
_FEWEST = 17

_CONVERTING = {np.array, np.asarray, np.asanyarray, np.ascontiguousarray, np.atleast_1d, np.atleast_2d}
_TAKING_ARRAYS = {
    *(np.sum, np.mean, np.std, np.var, np.min, np.max, np.cumsum, np.sort, np.diff, np.dot, np.outer),
    *(
        np.interp,
        np.polyval,
        np.convolve,
        np.searchsorted,
        np.take,
        np.ndarray.__getitem__,
        np.ndarray.__pow__,
    ),
}


def key_of_list(value: object, name: str) -> Hashable | None:
    """`None` if each item should be an input."""
    if type(value) is not list or not _has_only_numbers(value):
        return None
    symbols, array = current().symbols, np.array(value)
    key = symbols.distinct((name, list))
    is_long = symbols.choices.has_changed(key, len(value)) or array.size >= _FEWEST
    if is_long and key not in symbols.choices.itemised and array.dtype.kind in "bif":
        return key
    # So that its length is a symbol as soon as it is one input.
    symbols.changed_axes(name, array.dtype, array.shape)
    return None


def _has_only_numbers(items: list[Any]) -> bool:
    if items and all(type(item) is list for item in items):
        return len(set(map(len, items))) == 1 and all(all(map(fits, row)) for row in items)
    return all(fits(item) or isinstance(item, np.floating) for item in items)


class NumberList(StandIn):
    """Any other use of it ends the trace, and the next has a real list."""

    __slots__ = ("_key", "array")

    def __init__(self, array: Array, key: Hashable) -> None:
        self.array, self._key = array, key

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return list

    def __bool__(self) -> bool:
        return bool(self.array.length)

    def concrete(self, *args: object, **kwargs: object) -> NoReturn:
        choices = current().symbols.choices
        choices.itemised.add(self._key)
        choices.lessons += 1
        raise Retrace

    def __getattr__(self, name: str) -> Any:
        return self.concrete() if hasattr(list, name) else getattr([], name)

    __array_ufunc__ = array_ufunc

    def _operator(self, other: object) -> Any:
        return NotImplemented if isinstance(other, Array) and other.ndim else self.concrete()

    __add__ = __radd__ = __mul__ = __rmul__ = __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _operator
    __iter__ = __len__ = __getitem__ = __setitem__ = __delitem__ = __contains__ = __reversed__ = concrete
    __repr__ = __array__ = __copy__ = __deepcopy__ = __iadd__ = __imul__ = concrete


def with_number_lists(route: Route, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    if not (lists := [value for value in (*args, *kwargs.values()) if type(value) is NumberList]):
        return route(function, args, kwargs)
    if function in _CONVERTING:
        # Only a Python integer is checked against a narrower dtype.
        dtype = kwargs.get("dtype", args[1] if len(args) > 1 and function is not np.atleast_1d else None)
        is_sound = dtype is None or np.dtype(dtype).kind == "f" or np.dtype(dtype) == lists[0].array.dtype
    else:
        is_sound = isinstance(function, np.ufunc) or function in _TAKING_ARRAYS
    if not is_sound or not lists[0].array.size or any(type(value) is NumberList for value in kwargs.values()):
        lists[0].concrete()
    return route(function, [Array(a.array.value) if type(a) is NumberList else a for a in args], kwargs)
