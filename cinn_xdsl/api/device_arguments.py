"""Lets the tracer take arrays that are on a device, by their shapes and dtypes alone."""

from __future__ import annotations

from typing import Any

import numpy as np

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.frontends.tracer import ArraySpec
from cinn_xdsl.frontends.tracer.context import Trace, current
from cinn_xdsl.runtime import dlpack


class DeviceInputs:
    """The device arrays that a function is given or captures. The tracer guards nothing about a spec."""

    def __init__(self) -> None:
        self._seen: list[tuple[Trace, int, Any]] = []

    def spec_of(self, value: object) -> ArraySpec | None:
        if (found := _type_of(value)) is None or isinstance(value, np.ndarray):
            return None
        # The tracer makes its next input for this value.
        self._seen.append((trace := current(), len(trace.inputs), found))
        return ArraySpec(found[0], DType.of(found[1]))

    def guard(self) -> None:
        """Once the trace is over. It covers the arrays of which only the shape was used."""
        for trace, position, (shape, dtype) in self._seen:
            input, recipe = [*trace.inputs.values()][position], trace.recipe
            recipe.guard(
                f"`{input.name}` is no longer an array of {dtype} with shape {shape}",
                "{1}({0}) == {2}",
                input.source,
                *map(recipe.constant, (_type_of, (shape, dtype))),
                types=input.source,
            )


def _type_of(value: object) -> tuple[tuple[int, ...], np.dtype[Any]] | None:
    """A NumPy array can stand where a device array stood, since the same code serves both."""
    if type(value) is np.ndarray:
        return value.shape, value.dtype
    if dlpack.device_of(value) is None:
        return None
    # Only a program that meets a device array pays for importing this.
    from cinn_xdsl.runtime.cuda.borrowing import borrow

    view = borrow(value, type(value).__name__)
    assert view is not None
    return view.shape, view.dtype
