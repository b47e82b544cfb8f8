"""Routes a call of a NumPy function to our version of it, or to NumPy if no argument varies."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any, TypeAlias, TypeVar

import numpy as np

from cinn_xdsl.base.errors import CinnTypeError
from cinn_xdsl.frontends.tracer.context import StandIn, current, refusal

_Function = TypeVar("_Function", bound=Callable[..., Any])

Route: TypeAlias = Callable[[Callable[..., Any], Any, Any], Any]
"""Makes a call, given the function, its positional arguments and its keywords."""

IMPLEMENTATIONS: dict[Callable[..., Any], Callable[..., Any]] = {}
"""Our version of each function and `ndarray` method that can be traced."""

SHAPE_ONLY: set[Callable[..., Any]] = set()
"""The functions that we trace even when no argument is a stand-in, as they can make a large array."""

OUTSIDE = "call it outside the jitted function, or write it with the functions that docs/numpy.md lists"

_NOT_GIVEN = inspect.signature(np.sum).parameters["keepdims"].default


def implements(*originals: Callable[..., Any]) -> Callable[[_Function], _Function]:
    def register(function: _Function) -> _Function:
        IMPLEMENTATIONS.update(dict.fromkeys(originals, function))
        return function

    return register


def call(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    current().locate()
    return _routes[-1](function, args, kwargs)


def wrap_calls(wrapper: Callable[[Route, Callable[..., Any], Any, Any], Any]) -> None:
    """From now on every call goes to `wrapper` first, with the route that it took until now."""
    _routes.append(partial(wrapper, _routes[-1]))


def _route(function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    if (ours := IMPLEMENTATIONS.get(function)) is None:
        if getattr(function, "__name__", None) == "at":
            # It writes even to a read-only array.
            raise refusal(f"{name_of(function)} is not supported", OUTSIDE)
        return _fold(function, args, kwargs, f"{name_of(function)} is not supported")
    if function not in SHAPE_ONLY and not any(True for _ in stand_ins((args, kwargs))):
        return _adopted(function(*args, **kwargs))
    kwargs = {name: value for name, value in kwargs.items() if value is not _NOT_GIVEN}
    if kwargs and (unknown := kwargs.keys() - _parameters(ours)):
        if misspelt := _not_taken(function, unknown):
            raise CinnTypeError(f"{name_of(function)} has no argument `{min(misspelt)}`")
        message = f"the argument `{min(unknown)}` of {name_of(function)} is not supported"
        return _fold(function, args, kwargs, message)
    return ours(*args, **kwargs)


_routes: list[Route] = [_route]


def expect_default(name: str, value: object, *defaults: object) -> None:
    """Refuse an argument that is in a signature only to keep the positions of the others."""
    if not any(value is default or (type(value) is str and value == default) for default in defaults):
        shown = f"{name}={value!r}" if type(value) is str else f"{name}="
        raise refusal(f"`{shown}` is not supported here", "leave the argument out")


def name_of(function: Callable[..., Any]) -> str:
    if isinstance(owner := getattr(function, "__self__", None), np.ufunc):
        return f"{name_of(owner)}.{function.__name__}"
    name = getattr(function, "__qualname__", None) or getattr(function, "__name__", repr(function))
    module = getattr(function, "__module__", None) or ""
    return f"np{module.removeprefix('numpy')}.{name}" if module.startswith("numpy") else name


def stand_ins(value: Any) -> Iterator[StandIn]:
    """Those in a value, through tuples, lists, dicts and slices."""
    if isinstance(value, StandIn):
        yield value
    elif isinstance(value, slice):
        yield from stand_ins((value.start, value.stop, value.step))
    elif isinstance(value, tuple | list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from stand_ins(item)


@cache
def _parameters(function: Callable[..., Any]) -> frozenset[str]:
    return frozenset(inspect.signature(function).parameters)


def _not_taken(function: Callable[..., Any], keywords: set[str]) -> set[str]:
    """Those that NumPy is sure to reject too. A method's signature hides some that its function lists."""
    if getattr(function, "__objclass__", None) is np.ndarray:
        function = getattr(np, function.__name__, function)
    try:
        parameters = inspect.signature(function).parameters
    except ValueError:
        return set()
    is_open = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    return set() if is_open else keywords - parameters.keys()


def _fold(function: Callable[..., Any], args: Any, kwargs: Any, message: str) -> Any:
    """Let NumPy compute what we cannot trace, if its arguments are the same in every call."""
    given: list[tuple[StandIn, Any]] = []

    def real(value: Any) -> Any:
        if isinstance(value, StandIn):
            if (concrete := value.concrete()) is None:
                raise refusal(message, OUTSIDE)
            given.append((value, concrete))
            return concrete
        return type(value)(map(real, value)) if type(value) in (tuple, list) else value

    try:
        result = function(*real(args), **{name: real(value) for name, value in kwargs.items()})
    except ValueError as error:
        # The real values are read-only, so that a write to one cannot go unnoticed.
        if "read-only" in str(error):
            raise refusal(message, OUTSIDE) from None
        raise
    arrays = [
        part for part in (result if type(result) in (tuple, list) else [result]) if type(part) is np.ndarray
    ]
    for stand_in, concrete in given:
        if any(np.may_share_memory(array, concrete) for array in arrays):
            stand_in.lend()
    return _adopted(result)


def _adopted(result: Any) -> Any:
    """NumPy's result with stand-ins for its arrays, so that a traced index can select from them."""
    if type(result) is np.ndarray and (result.dtype.kind in "biuf" or result.dtype.name == "bfloat16"):
        return IMPLEMENTATIONS[np.array if result.flags.writeable else np.asarray](result)
    return type(result)(map(_adopted, result)) if type(result) in (tuple, list) else result
