"""Warns, once, that a jitted function keeps compiling."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Hashable, Sequence
from types import FrameType
from typing import Any

from cinn_xdsl.api.jit.binding import Form, is_array
from cinn_xdsl.api.jit.versions import Version
from cinn_xdsl.frontends.tracer.user_code import is_library

# Two flags, each with an exact and a symbolic version, are still a healthy number of compiles.
_TOO_MANY = 8

_ADVICE = (
    "Pass a number that changes as an argument, and leave it out of `static=`. Where Python needs a length "
    "or a count, use whole-array operations or cinn.fori_loop, or pad the arrays to a few sizes."
)


class RecompileWarning(UserWarning):
    """A jitted function compiles so often that it may be slower than NumPy."""


class Recompiles:
    """Counts for each set of types on its own, since there are only so many of those."""

    def __init__(self, name: str) -> None:
        self._name, self._has_warned = name, False
        self._latest: dict[Hashable, tuple[int, Version]] = {}

    def note(self, version: Version, form: Form, values: Sequence[Any]) -> None:
        types = form, *map(_type_of, values)
        count, before = self._latest.get(types, (0, version))
        self._latest[types] = count + 1, version
        if count + 1 >= _TOO_MANY and not self._has_warned and isinstance(why := before.find(*values), str):
            self._has_warned = True
            message = f"{self._name} has been compiled {count + 1} times, now because {why}.\n{_ADVICE}"
            warnings.warn(message, RecompileWarning, stacklevel=_depth_of_caller())


def _type_of(value: Any) -> object:
    if is_array(value) and hasattr(value, "shape"):
        return str(getattr(value, "dtype", "")), len(value.shape)
    return type(value)


def _depth_of_caller() -> int:
    frame: FrameType | None = sys._getframe(1)
    depth = 1
    while frame is not None and is_library(frame.f_code.co_filename):
        frame, depth = frame.f_back, depth + 1
    return depth
