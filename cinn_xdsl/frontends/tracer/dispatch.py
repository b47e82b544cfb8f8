"""Routes a call of a NumPy function to our version of it, or to NumPy if no argument varies."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Iterator
from functools import cache, lru_cache, partial
from typing import Any, TypeAlias, TypeVar

import numpy as np

from cinn_xdsl.base.errors import CinnTypeError
from cinn_xdsl.frontends.tracer.context import StandIn, current, refusal
from cinn_xdsl.frontends.tracer.library_names import name_of as name_of, public_name

_Function = TypeVar("_Function", bound=Callable[..., Any])

Route: TypeAlias = Callable[[Callable[..., Any], Any, Any], Any]
"""Makes a call, given the function, its positional arguments and its keywords."""

IMPLEMENTATIONS: dict[Callable[..., Any] | str, Callable[..., Any]] = {}
"""Our version of each function and `ndarray` method that can be traced. SciPy's are here by name.

That of a method of `np.ufunc` serves the ufuncs that have none of their own, and takes the ufunc first.
"""

FOREIGN: dict[str, Callable[..., Any]] = {}
"""By name, what makes NumPy or SciPy run a function at each call. It takes that name first."""

REASONS: dict[str, tuple[str, str]] = {}
"""By name, why a function is refused, and the way out."""

SHAPE_ONLY: set[Callable[..., Any]] = set()
"""The functions that we trace even when no argument is a stand-in, as they can make a large array."""

OUTSIDE = (
    "call it outside the jitted function, or write it with the functions that docs/numpy-functions.md lists"
)

NOT_GIVEN = inspect.signature(np.sum).parameters["keepdims"].default


def implements(*originals: Callable[..., Any] | str) -> Callable[[_Function], _Function]:
    def register(function: _Function) -> _Function:
        IMPLEMENTATIONS.update(dict.fromkeys(originals, function))
        return function

    return register


def call(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    current().locate()
    return _routes[-1](function, args, kwargs)


def array_ufunc(stand_in: object, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
    """The `__array_ufunc__` of every kind of stand-in."""
    return call(ufunc if method == "__call__" else getattr(ufunc, method), *inputs, **kwargs)


def wrap_calls(wrapper: Callable[[Route, Callable[..., Any], Any, Any], Any]) -> None:
    """From now on every call goes to `wrapper` first, with the route that it took until now."""
    _routes.append(partial(wrapper, _routes[-1]))


def _route(function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    if (ours := version_of(function)) is None:
        if getattr(function, "__name__", None) == "at":
            # It writes even to a read-only array.
            raise refusal(f"{name_of(function)} is not supported", OUTSIDE)
        return fold(function, args, kwargs, *_refusal_of(function))
    if function not in SHAPE_ONLY and not any(True for _ in stand_ins((args, kwargs))):
        return adopted(function(*args, **kwargs))
    kwargs = {name: value for name, value in kwargs.items() if value is not NOT_GIVEN}
    if kwargs and not takes_any_keyword(ours) and (unknown := kwargs.keys() - _parameters(ours)):
        if misspelt := _not_taken(function, unknown):
            raise CinnTypeError(f"{name_of(function)} has no argument `{min(misspelt)}`")
        message = f"the argument `{min(unknown)}` of {name_of(function)} is not supported"
        return fold(function, args, kwargs, message, OUTSIDE)
    return ours(*args, **kwargs)


_routes: list[Route] = [_route]


@lru_cache(maxsize=4096)
def version_of(function: Callable[..., Any]) -> Callable[..., Any] | None:
    if (ours := IMPLEMENTATIONS.get(function)) is not None or (name := public_name(function)) is None:
        return ours
    if (ours := IMPLEMENTATIONS.get(name)) is not None:
        return ours
    if isinstance(ufunc := getattr(function, "__self__", function), np.ufunc):
        method = getattr(np.ufunc, "__call__" if ufunc is function else function.__name__)
        return partial(IMPLEMENTATIONS[method], ufunc) if method in IMPLEMENTATIONS else None
    foreign = FOREIGN.get(name) or FOREIGN.get(re.sub(r"(?<=^scipy\.stats\.)\w+(?=\.)", "*", name))
    return None if foreign is None else partial(foreign, name)


def _refusal_of(function: Callable[..., Any]) -> tuple[str, str]:
    cause, hint = REASONS.get(str(public_name(function)), ("", OUTSIDE))
    return f"{name_of(function)} is not supported{cause and ': '}{cause}", hint


def expect_default(name: str, value: object, *defaults: object) -> None:
    """Refuse an argument that is in a signature only to keep the positions of the others."""
    if not any(value is default or (type(value) is str and value == default) for default in defaults):
        shown = f"{name}={value!r}" if type(value) is str else f"{name}="
        raise refusal(f"`{shown}` is not supported here", "leave the argument out")


def stand_ins(value: Any) -> Iterator[StandIn]:
    """Those in a value, through tuples, lists, dicts and slices."""
    pending = [value]
    while pending:
        if (kind := type(value := pending.pop())) is int or value is None:
            continue
        if issubclass(kind, StandIn):
            yield value
        elif kind is slice:
            pending += value.step, value.stop, value.start
        elif isinstance(value, tuple | list | dict):
            pending += [*(value.values() if isinstance(value, dict) else value)][::-1]


@cache
def _parameters(function: Callable[..., Any]) -> frozenset[str]:
    return frozenset(inspect.signature(function).parameters)


def takes_any_keyword(ours: Callable[..., Any]) -> bool:
    return "kwargs" in _parameters(ours)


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


def fold(function: Callable[..., Any], args: Any, kwargs: Any, message: str, hint: str) -> Any:
    """Let NumPy compute what we cannot trace, if its arguments are the same in every call."""
    given: list[tuple[StandIn, Any]] = []

    def real(value: Any) -> Any:
        if isinstance(value, StandIn):
            if (concrete := value.concrete()) is None:
                raise refusal(message, hint)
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
    return adopted(result)


def adopted(result: Any) -> Any:
    """NumPy's result with stand-ins for its arrays, so that a traced index can select from them."""
    if type(result) is np.ndarray and (result.dtype.kind in "biuf" or result.dtype.name == "bfloat16"):
        return IMPLEMENTATIONS[np.array if result.flags.writeable else np.asarray](result)
    if type(result) in (tuple, list) or (isinstance(result, tuple) and hasattr(result, "_make")):
        return getattr(result, "_make", type(result))(map(adopted, result))
    return result
