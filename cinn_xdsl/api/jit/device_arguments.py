"""Lets the tracer take arrays that are on a device, by their shapes and dtypes alone."""

from __future__ import annotations

from typing import Any

import numpy as np

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.frontends.tracer import ArraySpec
from cinn_xdsl.runtime import dlpack


def device_spec(value: object) -> ArraySpec | None:
    if isinstance(value, np.ndarray) or (found := _type_of(value)) is None:
        return None
    return ArraySpec(found[0], DType.of(found[1]), _type_of)


def _type_of(value: object) -> tuple[tuple[int, ...], np.dtype[Any]] | None:
    """A NumPy array can stand where a device array stood, since the same code serves both."""
    if type(value) is np.ndarray:
        return value.shape, value.dtype
    if dlpack.device_of(value) is None:
        return None
    # Only a program that meets a device array pays for importing this.
    from cinn_xdsl.runtime.cuda.borrowing import borrow

    view = borrow(value, type(value).__name__)
    return view.shape, view.dtype
