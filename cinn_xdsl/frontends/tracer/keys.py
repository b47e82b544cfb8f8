"""Reads what stands between the brackets of an array."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnIndexError, CinnValueError
from cinn_xdsl.base.expr import ONE, Expr
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.builder import shape_of
from cinn_xdsl.frontends.builder.axes import Shape, Span, span_of
from cinn_xdsl.frontends.tracer.array import Array
from cinn_xdsl.frontends.tracer.context import builder
from cinn_xdsl.frontends.tracer.integers import as_extent
from cinn_xdsl.frontends.tracer.moving_slices import position_in_loop, positions_at_run_time, span_in_loop
from cinn_xdsl.frontends.tracer.number import Number, settled
from cinn_xdsl.frontends.tracer.operands import as_array, as_value
from cinn_xdsl.frontends.tracer.selection import Selection

_VALID = "an index must be an integer, a slice, `...`, None, or an array of integers or bools"


@dataclass(frozen=True)
class Window:
    """The index map of integers, slices and `None`. Equal ones give the same view."""

    spans: tuple[tuple[int, Span], ...]
    shape: Shape
    moving: tuple[tuple[int, SSAValue], ...] = ()
    """The positions along each axis whose slice starts where only the running program knows."""

    def __call__(self, value: SSAValue) -> SSAValue:
        value = builder().window(value, dict(self.spans))
        for axis, positions in self.moving:
            value = builder().take(value, positions, axis)
        return builder().reshape(value, self.shape)


@dataclass(frozen=True)
class Key:
    window: Window
    """It keeps whole the axes that arrays index."""
    arrays: dict[int, Array]
    """By the window's axis."""
    first: int
    """Where the common shape of the arrays starts in the result."""
    has_ellipsis: bool

    @property
    def is_element(self) -> bool:
        covers_all = not self.has_ellipsis and len(self.window.shape) == len(self.arrays)
        return covers_all and not any(index.ndim for index in self.arrays.values())

    @property
    def gives_view(self) -> bool:
        """NumPy takes a scalar for an integer."""
        return not self.is_element and all(index.is_scalar for index in self.arrays.values())


def items_of(key: Any) -> list[Any]:
    """Each as `None`, `...`, a slice, an extent, an `Array` or a `Selection`."""
    return [_item(item) for item in (key if isinstance(key, tuple) else (key,))]


def _item(item: Any) -> Any:
    item = settled(item)
    if item is None or item is ... or isinstance(item, slice | Expr):
        return item
    if isinstance(item, Number) and item.kind is not float and item.expr is None:
        # An argument as a position decides no shape, so it needs no guard.
        return as_array(item)
    if not isinstance(item, Array | bool) and isinstance(item, int | np.integer):
        return as_extent(item)
    if not isinstance(item, Array | np.ndarray | list | tuple | range | bool | np.bool_):
        raise CinnIndexError(f"{_VALID}, not a {item.__class__.__name__}")
    if not isinstance(item, Selection):
        item = as_array(item, int if isinstance(item, list | tuple | range) and not item else None)
    if item.dtype.kind not in "biu":
        raise CinnIndexError(f"{_VALID}, not an array of {item.dtype}")
    return item


def is_mask(item: Any) -> bool:
    return isinstance(item, Array | Selection) and item.dtype == bool


def axes_taken(item: Any) -> int:
    return int(item.ndim) if is_mask(item) else int(item is not None and item is not ...)


def spelled_out(items: Sequence[Any], rank: int) -> list[Any]:
    """With whole slices for `...` and for the axes at the end."""
    ellipses = [at for at, item in enumerate(items) if item is ...]
    if len(ellipses) > 1:
        raise CinnIndexError("an index can only have a single ellipsis")
    if (used := sum(map(axes_taken, items))) > rank:
        raise CinnIndexError(f"too many indices: {used} for an array of dimension {rank}")
    at = ellipses[0] if ellipses else len(items)
    return [*items[:at], *[slice(None)] * (rank - used), *items[at + 1 :]]


def picks_are_adjacent(items: Sequence[Any]) -> bool:
    """If not, the arrays' shape goes first in the result. NumPy counts integers as arrays here."""
    picking = [at for at, item in enumerate(items) if isinstance(item, Array | Selection | Expr)]
    return not picking or picking[-1] - picking[0] == len(picking) - 1


def key_of(items: Sequence[Any], old: Shape) -> Key:
    """For items without masks or selections."""
    b, axes = builder(), iter(range(len(old)))
    spans: dict[int, Span] = {}
    shape: list[Expr] = []
    arrays: dict[int, Array] = {}
    moving: list[tuple[int, SSAValue]] = []
    for item in spelled_out(items, len(old)):
        if item is None:
            shape.append(ONE)
            continue
        axis = next(axes)
        if isinstance(item, Array):
            arrays[len(shape)] = item
            shape.append(old[axis])
        elif isinstance(item, Expr):
            spans[axis] = position_in_loop(item, old[axis], axis)
        else:
            step = 1 if item.step is None else operator.index(item.step)
            if (positions := positions_at_run_time(item, step)) is not None:
                moving.append((axis, positions))
                shape += shape_of(positions)
                continue
            start, stop = (None if end is None else as_extent(end) for end in (item.start, item.stop))
            extent = old[axis]
            spans[axis] = span_in_loop(start, stop, step, extent) or span_of(
                start, stop, step, extent, b.ranges
            )
            shape.append(spans[axis].count)
    first = min(arrays, default=0) if picks_are_adjacent(items) else 0
    window = Window(tuple(spans.items()), tuple(shape), tuple(moving))
    return Key(window, arrays, first, any(item is ... for item in items))


class Lookup:
    """The arrays of a key as one index, along one axis that has all of theirs."""

    def __init__(self, key: Key) -> None:
        self.axis, self._axes = key.first, list(key.arrays)
        indices = [as_value(index, DType.i64) for index in key.arrays.values()]
        others = [extent for axis, extent in enumerate(key.window.shape) if axis not in key.arrays]
        extents = [key.window.shape[axis] for axis in key.arrays]
        self.before, self.after = others[: self.axis], others[self.axis :]
        self._spread = [*self.before, *extents, *self.after]
        self.index = indices[0] if len(indices) == 1 else _flat_index(indices, extents)
        self._identity = self.axis, self._axes, indices
        self.shape = (*self.before, *shape_of(self.index), *self.after)
        """That of the result."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Lookup) and self._identity == other._identity

    def merged(self, window: SSAValue) -> SSAValue:
        places = range(self.axis, self.axis + len(self._axes))
        moved = builder().moveaxis(window, self._axes, places)
        return builder().reshape(moved, [*self.before, builder().count(moved, places), *self.after])

    def unmerged(self, value: SSAValue) -> SSAValue:
        places = range(self.axis, self.axis + len(self._axes))
        return builder().moveaxis(builder().reshape(value, self._spread), places, self._axes)

    def __call__(self, window: SSAValue) -> SSAValue:
        return builder().take(self.merged(window), self.index, self.axis)


def checked_position(index: SSAValue, extent: Expr) -> SSAValue:
    """Looking an index up among the positions checks it, and resolves a negative one."""
    return builder().take(builder().iota(extent), index, 0)


def _flat_index(indices: Sequence[SSAValue], extents: Iterable[Expr]) -> SSAValue:
    b = builder()
    try:
        offset = b.constant(0, DType.i64, b.broadcast_shapes(*map(shape_of, indices)))
    except CinnValueError as error:
        raise CinnIndexError(error.message, hint=error.hint) from None
    for index, extent in zip(indices, extents):
        scaled = b.apply(hlir.MulOp, offset, b.extent(extent))
        offset = b.apply(hlir.AddOp, scaled, checked_position(index, extent))
    return offset
