"""Refuses a body that changes Python's objects, since it is not run once for each iteration."""

from __future__ import annotations

import gc
from collections.abc import Collection, Iterator
from functools import partial
from types import CellType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from cinn_xdsl.base.recipe import PLAIN
from cinn_xdsl.frontends.tracer.array import Array
from cinn_xdsl.frontends.tracer.context import StandIn, refusal
from cinn_xdsl.frontends.tracer.proxies import Watched
from cinn_xdsl.frontends.tracer.user_code import is_from_library

IN_THE_STATE = "keep it in the loop's state, or write to an array, as in `out[i] = value`"

# `Capture` watches globals and the caller's objects.
_OPAQUE = (*PLAIN, StandIn, Watched, ModuleType)


class Surroundings:
    """All that some functions can reach, as it is now."""

    def __init__(self, *roots: Any) -> None:
        self._seen: dict[int, tuple[str, Any, list[Any]]] = {}
        pending = [("the loop's body", root) for root in roots]
        while pending:
            name, value = pending.pop()
            if type(value) is Array and value.memory.version is not None:
                # A view catches up with its memory when it is read, which must not be in the body.
                _ = value.value
            if id(value) in self._seen or issubclass(type(value), _OPAQUE):
                continue
            if isinstance(value, Iterator):
                raise refusal(f"a loop's body cannot use the iterator in {name}", "index an array with `i`")
            self._seen[id(value)] = name, value, (parts := _parts(value))
            names = value.__code__.co_freevars if type(value) is FunctionType else ()
            pending += [
                (f"`{names[at]}`" if at < len(names) else name, part) for at, part in enumerate(parts)
            ]

    def __contains__(self, value: object) -> bool:
        return id(value) in self._seen

    def expect_unchanged(self) -> None:
        for name, value, parts in self._seen.values():
            is_array = type(value) is np.ndarray
            if _parts(value) != parts if is_array else [*map(id, _parts(value))] != [*map(id, parts)]:
                raise refusal(f"a loop's body cannot change {name}", IN_THE_STATE)


def _parts(value: Any) -> list[Any]:
    if type(value) is np.ndarray:
        return [value.tobytes()] if value.flags.writeable else []
    if isinstance(value, type):
        return (
            [*vars(value).values()] if "<locals>" in value.__qualname__ and not is_from_library(value) else []
        )
    if type(value) is FunctionType:
        keywords = (value.__kwdefaults__ or {}).values()
        own = [*(value.__closure__ or ()), *(value.__defaults__ or ()), *keywords, *vars(value).values()]
        return [] if is_from_library(value) else own
    if isinstance(value, Collection | CellType | MethodType | partial):
        return gc.get_referents(value)
    if hasattr(value, "__wrapped__"):
        return [value.__wrapped__]
    if is_from_library(type(value)) and type(value).__module__ != "types":
        return [value.__self__] if hasattr(value, "__self__") else []
    return [type(value), *vars(value).values()] if hasattr(value, "__dict__") else gc.get_referents(value)
