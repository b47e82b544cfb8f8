"""A jitted function that another calls, and what that one sees in its place."""

from __future__ import annotations

from collections.abc import Callable
from types import MethodType
from typing import Any


class Inlined:
    """A callable that a traced function sees through, to the function that it wraps."""

    __wrapped__: Callable[..., Any]


class InlinedView:
    """`function` is our view of what it wraps."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.__wrapped__ = function

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.__wrapped__(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "__wrapped__"), name)
