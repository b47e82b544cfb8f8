"""Caches that do not keep what a dropped program was made from."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache, wraps
from typing import Any, TypeVar, cast
from weakref import WeakKeyDictionary

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Key = TypeVar("_Key")
_Value = TypeVar("_Value")

_MOST_RESULTS = 4096
_clearers: list[Callable[[], None]] = []


def while_building(function: _Function) -> _Function:
    """Remembers results until the IR is built, for arguments that the next program is unlikely to repeat."""
    cached = lru_cache(_MOST_RESULTS, typed=True)(function)
    _clearers.append(cached.cache_clear)
    return cast(_Function, cached)


def end_building() -> None:
    for clear in _clearers:
        clear()


def while_alive(function: Callable[[_Key], _Value]) -> Callable[[_Key], _Value]:
    """Remembers a result for as long as its argument lives, to which the result should not refer."""
    results: WeakKeyDictionary[_Key, _Value] = WeakKeyDictionary()

    @wraps(function)
    def cached(key: _Key) -> _Value:
        try:
            return results[key]
        except KeyError:
            return results.setdefault(key, function(key))
        except TypeError:
            # It cannot be hashed, or weakly referred to.
            return function(key)

    return cached
