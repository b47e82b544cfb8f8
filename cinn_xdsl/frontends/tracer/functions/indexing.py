"""Indexing with integers, slices and arrays of integers."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnIndexError, CinnTypeError, CinnValueError
from cinn_xdsl.base.expr import ONE, Expr
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.builder import shape_of
from cinn_xdsl.frontends.builder.axes import Span, normal_axis, span_of
from cinn_xdsl.frontends.tracer.array import Array
from cinn_xdsl.frontends.tracer.context import builder, refusal
from cinn_xdsl.frontends.tracer.dispatch import expect_default, implements
from cinn_xdsl.frontends.tracer.number import Number, as_extent, settled
from cinn_xdsl.frontends.tracer.operands import as_array, as_value

_VALID = "an index must be an integer, a slice, `...`, None or an array of integers"


@implements(np.ndarray.__getitem__)
def getitem(a: Array, key: Any) -> Array:
    items = [part for item in (key if isinstance(key, tuple) else (key,)) for part in _parts(item)]
    ellipses = [at for at, item in enumerate(items) if item is ...]
    unused = a.ndim - sum(item is not None and item is not ... for item in items)
    if len(ellipses) > 1:
        raise CinnIndexError("an index can only have a single ellipsis")
    if unused < 0:
        raise CinnIndexError(f"too many indices: {a.ndim - unused} for an array of dimension {a.ndim}")
    # With an array among the indices, NumPy counts the integers as arrays too.
    picking = [at for at, item in enumerate(items) if isinstance(item, Array | Expr)]
    adjacent = not picking or picking[-1] - picking[0] == len(picking) - 1
    at = ellipses[0] if ellipses else len(items)
    items[at : at + 1] = [slice(None)] * unused

    b, old = builder(), a.type.shape
    spans: dict[int, Span] = {}
    shape: list[Expr] = []
    arrays: dict[int, Array] = {}
    axes = iter(range(a.ndim))
    for item in items:
        if item is None:
            shape.append(ONE)
        elif isinstance(item, Array):
            arrays[len(shape)] = item
            shape.append(old[next(axes)])
        elif isinstance(item, Expr):
            axis = next(axes)
            spans[axis] = b.position(item, old[axis], axis)
        else:
            start, stop = (None if end is None else as_extent(end) for end in (item.start, item.stop))
            step = 1 if item.step is None else operator.index(item.step)
            axis = next(axes)
            spans[axis] = span_of(start, stop, step, old[axis], b.ranges)
            shape.append(spans[axis].count)

    view = a.viewed(lambda value: b.reshape(b.window(value, spans), shape))
    if arrays:
        indices = {axis: as_value(index, DType.i64) for axis, index in arrays.items()}
        gather = partial(_gather, indices=indices, in_place=adjacent)
        if (ellipses or len(shape) > len(arrays)) and all(index.is_scalar for index in arrays.values()):
            # NumPy takes a scalar for an integer, which gives a view.
            return view.viewed(gather)
        return Array(gather(view.value), scalar=not ellipses)
    return view if shape or ellipses else Array(view.value, scalar=True)


def _parts(item: Any) -> Sequence[Any]:
    """One item of a key as `None`, `...`, slices, extents or arrays of integers."""
    item = settled(item)
    if item is None or item is ... or isinstance(item, slice):
        return [item]
    if isinstance(item, Number) and item.kind is int and item.expr is None:
        # An argument as a position decides no shape, so it needs no guard.
        return [as_array(item)]
    if not isinstance(item, Array | bool) and isinstance(item, int | np.integer):
        return [as_extent(item)]
    if not isinstance(item, Array | np.ndarray | list | tuple | range | bool | np.bool_):
        raise CinnIndexError(f"{_VALID}, not a {item.__class__.__name__}")
    array = as_array(item, int if isinstance(item, list | tuple | range) and not item else None)
    if array.type.dtype is DType.bool:
        hint = "use np.where(mask, a, fill), which keeps the shape"
        raise refusal("cannot index with a mask: the shape of the result would depend on its values", hint)
    if array.type.dtype.kind == "f":
        raise CinnIndexError(f"{_VALID}, not an array of {array.dtype}")
    return [array]


def _gather(value: SSAValue, indices: dict[int, SSAValue], *, in_place: bool) -> SSAValue:
    """Index some axes with arrays. Their common shape goes where they were, or else first."""
    b, first = builder(), min(indices) if in_place else 0
    try:
        common = b.broadcast_shapes(*map(shape_of, indices.values()))
    except CinnValueError as error:
        raise CinnIndexError(error.message, hint=error.hint) from None
    value = b.moveaxis(value, list(indices), range(first, first + len(indices)))
    if len(indices) == 1:
        return b.take(value, indices[min(indices)], first)
    shape = shape_of(value)
    extents = shape[first : first + len(indices)]
    offset = b.constant(0, DType.i64, common)
    for index, extent in zip(indices.values(), extents):
        # Looking the index up among the positions checks it, and resolves a negative one.
        position = b.take(b.iota(extent), index, 0)
        offset = b.apply(hlir.AddOp, b.apply(hlir.MulOp, offset, b.extent(extent)), position)
    merged = b.count(value, range(first, first + len(indices)))
    return b.take(b.reshape(value, [*shape[:first], merged, *shape[first + len(indices) :]]), offset, first)


@implements(np.take, np.ndarray.take)
def take(a: Any, indices: Any, axis: Any = None, out: None = None, mode: str = "raise") -> Array:
    expect_default("out", out, None)
    b, value = builder(), as_array(a).value
    index = as_array(indices, None if isinstance(indices, Array | np.ndarray) else int)
    if index.type.dtype.kind == "f":
        raise CinnTypeError(f"np.take needs indices that are integers, not {index.dtype}")
    value = b.ravel(value) if axis is None or not shape_of(value) else value
    axis, positions = normal_axis(axis or 0, len(shape_of(value))), as_value(index, DType.i64)
    extent = shape_of(value)[axis]
    if mode == "wrap":
        positions = b.apply(hlir.ModOp, positions, b.extent(extent))
    elif mode == "clip":
        positions = b.apply(hlir.MinOp, b.apply(hlir.MaxOp, positions, 0), b.extent(extent - 1))
    elif mode != "raise":
        raise CinnValueError(f"the mode of np.take must be 'raise', 'wrap' or 'clip', not {mode!r}")
    return Array(b.take(value, positions, axis), scalar=True)


@implements(np.take_along_axis)
def take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Array:
    b, value, index = builder(), as_array(arr).value, as_array(indices)
    if index.type.dtype.kind not in "iu":
        raise CinnIndexError(f"np.take_along_axis needs indices that are integers, not {index.dtype}")
    if axis is None:
        value, axis = b.ravel(value), 0
    return Array(b.take_along_axis(value, index.value, operator.index(axis)))
