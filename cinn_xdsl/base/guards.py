"""The tests that a recipe's guards apply. Saved programs call them by name, so each keeps its meaning."""

from __future__ import annotations

from collections import deque
from collections.abc import Collection
from typing import Any

import numpy as np


def same(a: Any, b: Any) -> bool:
    """Whether no computation can tell two values apart. 1 is not 1.0, 0.0 is not -0.0, and NaN is NaN."""
    if a is b or type(a) is not type(b):
        return a is b
    if isinstance(a, np.ndarray | np.generic):
        return (a.dtype, a.shape, a.tobytes()) == (b.dtype, b.shape, b.tobytes())
    if isinstance(a, float | complex):
        return repr(a) == repr(b)
    if isinstance(a, dict):
        return same(list(a.items()), list(b.items()))
    if isinstance(a, list | tuple | deque):
        return len(a) == len(b) and all(map(same, a, b))
    return (a == b) is True


def fits(number: Any) -> bool:
    """Whether it is a Python number, and has a dtype that holds it."""
    return type(number) in (bool, float) or (type(number) is int and -(2**63) <= number < 2**63)


def is_within(number: float, low: float, high: float) -> bool:
    return low <= number <= high


def is_among(number: float, numbers: Collection[float]) -> bool:
    return number in numbers


def class_name(kind: type) -> str:
    """With the fields of a named tuple, which are read by their positions."""
    return " ".join((kind.__name__, *(getattr(kind, "_fields", ()) if issubclass(kind, tuple) else ())))


def kind_of_layout(array: Any) -> object:
    if not isinstance(array, np.ndarray) or array.flags.c_contiguous:
        return "C"
    return "F" if array.flags.f_contiguous else (array.shape, array.strides)
