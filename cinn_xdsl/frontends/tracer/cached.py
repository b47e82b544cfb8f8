"""A function with `functools.lru_cache`. Every call asks the real cache, and so gets what NumPy would.

That holds even if the cache has since been cleared, or if its values were drawn at random.
"""

from __future__ import annotations

from collections.abc import Callable
from contextvars import Context
from functools import cache, partial
from typing import Any

import numpy as np

from cinn_xdsl.base.recipe import PLAIN, Known, Recipe
from cinn_xdsl.frontends.tracer.array import Array
from cinn_xdsl.frontends.tracer.number import Number
from cinn_xdsl.frontends.tracer.proxies import TypeProxy

CACHED = type(cache(abs))


class CachedFunction:
    """`view` gives our view of a value, and `origin` the real object for such a view, if there is one."""

    def __init__(
        self,
        real: Any,
        recipe: Recipe,
        view: Callable[[Known], Any],
        origin: Callable[[object], Known | None],
    ) -> None:
        self._real, self._recipe, self._view, self._origin = real, recipe, view, origin
        self._results: dict[tuple[Any, ...], Any] = {}

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else partial(self, instance)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        recipe, given = self._recipe, [self._known(value) for value in (*args, *kwargs.values())]
        if len(known := [each for each in given if each is not None]) < len(given):
            # An object that the function made is in no cache yet.
            plain = self._real.__wrapped__
            return self._view(Known(recipe.constant(plain), plain))(*args, **kwargs)
        if (key := (*kwargs, *((type(each.example), each.example) for each in known))) not in self._results:
            ask = partial(_ask, self._real, tuple(kwargs))
            code = "{}(" + "{}, " * len(known) + ")"
            source = recipe.derive(code, recipe.constant(ask), *(each.source for each in known))
            self._results[key] = self._view(Known(source, ask(*(each.example for each in known))))
        return self._results[key]

    def _known(self, value: Any) -> Known | None:
        value = _plain(value)
        return Known(self._recipe.constant(value), value) if _is_plain(value) else self._origin(value)


def _ask(function: Callable[..., Any], keywords: tuple[str, ...], *values: Any) -> Any:
    """Outside the trace, in case it calls a jitted function."""
    count = len(values) - len(keywords)
    return Context().run(function, *values[:count], **dict(zip(keywords, values[count:])))


def _plain(value: Any) -> Any:
    """With the real value for each stand-in of a scalar, which a guard keeps fixed."""
    if type(value) is tuple:
        return tuple(map(_plain, value))
    if isinstance(value, Array) and value.is_scalar:
        return np.asarray(value)[()]
    if isinstance(value, TypeProxy):
        return value.dtype.type
    return value.pin() if isinstance(value, Number) else value


def _is_plain(value: Any) -> bool:
    return (
        all(map(_is_plain, value))
        if type(value) is tuple
        else isinstance(value, PLAIN) or type(value) is type
    )
