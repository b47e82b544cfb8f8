"""What a traced function sees in the place of NumPy's ufuncs, and of `np.r_`, `np.mgrid` and their like."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from cinn_xdsl.base.numpy_calls import UFUNC_METHODS
from cinn_xdsl.frontends.tracer.context import current
from cinn_xdsl.frontends.tracer.dispatch import call, stand_ins
from cinn_xdsl.frontends.tracer.operands import as_array

INDEXED = tuple(map(type, (np.r_, np.c_, np.mgrid, np.ogrid)))


class IndexedProxy:
    def __init__(self, real: Any) -> None:
        self._real = real

    def __getitem__(self, key: Any) -> Any:
        return call(type(self._real).__getitem__, self._real, key)


class UfuncProxy:
    """A ufunc asks its operands what to do, but does not look into a list of them."""

    def __init__(self, real: np.ufunc) -> None:
        self._real = real

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return _on_arrays(self._real, *args, **kwargs)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return np.ufunc

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._real, name)
        return partial(_on_arrays, value) if name in UFUNC_METHODS else value

    def __eq__(self, other: object) -> bool:
        return other is self or other is self._real

    def __hash__(self) -> int:
        return hash(self._real)

    def __repr__(self) -> str:
        return repr(self._real)


def _on_arrays(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    def joined(value: Any) -> Any:
        if type(value) not in (list, tuple) or not any(True for _ in stand_ins(value)):
            return value
        current().locate()
        return as_array(value)

    return function(*map(joined, args), **kwargs)
