"""Conversions between flat positions and coordinates."""

from __future__ import annotations

from typing import Any

import numpy as np

from cinn_xdsl.base.errors import CinnTypeError, CinnValueError
from cinn_xdsl.base.expr import product
from cinn_xdsl.frontends.builder.axes import describe
from cinn_xdsl.frontends.tracer.dispatch import implements
from cinn_xdsl.frontends.tracer.functions.pieces import checked, count, operand
from cinn_xdsl.frontends.tracer.operands import as_extents


def _fastest_first(items: list[Any], order: Any) -> list[Any]:
    if order not in ("C", "F"):
        raise CinnValueError(f"the order must be 'C' or 'F', not {order!r}")
    return items[::-1] if order == "C" else items


def integers(indices: Any) -> Any:
    if (indices := operand(indices)).type.dtype.kind == "f":
        raise CinnTypeError(f"indices must be integers, not {indices.dtype}")
    return operand(indices, np.int64)


@implements(np.unravel_index)
def unravel_index(indices: Any, shape: Any, order: Any = "C") -> tuple[Any, ...]:
    rest, extents = integers(indices), as_extents(shape)
    is_inside = (rest >= 0) & (rest < count(product(extents)))
    rest, coordinates = checked(rest, is_inside, f"an index is out of bounds for {describe(extents)}"), []
    for extent in _fastest_first(extents, order):
        rest, coordinate = divmod(rest, count(extent))
        coordinates.append(coordinate)
    return tuple(_fastest_first(coordinates, order))


@implements(np.ravel_multi_index)
def ravel_multi_index(multi_index: Any, dims: Any, mode: Any = "raise", order: Any = "C") -> Any:
    extents, coordinates = as_extents(dims), list(map(integers, multi_index))
    modes = [mode] * len(extents) if isinstance(mode, str) else mode
    if not len(extents) == len(coordinates) == len(modes):
        raise CinnValueError(
            f"np.ravel_multi_index needs an index and a mode for each of {describe(extents)}"
        )
    offset = count(0)
    for index, extent, each in reversed(_fastest_first(list(zip(coordinates, extents, modes)), order)):
        offset = offset * count(extent) + within(index, count(extent), each)
    return offset


def within(index: Any, size: Any, mode: Any) -> Any:
    """Indices from 0 to `size - 1`, by the modes "raise", "wrap" and "clip"."""
    if mode == "raise":
        return checked(index, (index >= 0) & (index < size), "an index is out of bounds")
    if mode not in ("wrap", "clip"):
        raise CinnValueError(f"the mode must be 'raise', 'wrap' or 'clip', not {mode!r}")
    return index % size if mode == "wrap" else np.clip(index, 0, size - 1)
