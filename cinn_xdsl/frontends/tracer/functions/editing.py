"""The functions that add, drop or rearrange parts of an array, in terms of joins and views."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from cinn_xdsl.base.errors import CinnTypeError, CinnValueError
from cinn_xdsl.base.expr import ZERO, Expr, maximum, product
from cinn_xdsl.base.trees import leaves
from cinn_xdsl.frontends.builder.axes import Span, normal_axes, normal_axis, replaced
from cinn_xdsl.frontends.tracer.array import Array
from cinn_xdsl.frontends.tracer.context import StandIn, builder, refusal
from cinn_xdsl.frontends.tracer.dispatch import call, implements
from cinn_xdsl.frontends.tracer.functions.grids import is_count
from cinn_xdsl.frontends.tracer.functions.pieces import (
    checked,
    common_dtype,
    constant_of,
    count,
    flat,
    fresh,
    never_empty,
    operand,
    positions,
)
from cinn_xdsl.frontends.tracer.functions.views import at_least
from cinn_xdsl.frontends.tracer.number import from_extent
from cinn_xdsl.frontends.tracer.operands import as_axes, as_extents, as_operand, as_value, element_type

JOIN_INDEXING = type(np.r_).__getitem__


@implements(np.append)
def append(arr: Any, values: Any, axis: Any = None) -> Any:
    return np.concatenate([operand(arr), operand(values)], axis)


def _with_axis(arr: Any, axis: Any) -> tuple[Any, int]:
    return (flat(arr), 0) if axis is None else (operand(arr), normal_axis(axis, operand(arr).ndim))


def _is_position(obj: Any) -> bool:
    return not isinstance(obj, slice) and operand(obj).type.size == 1 and operand(obj).dtype.kind in "iu"


def _fixed(obj: Any, name: str) -> Any:
    """Several positions, which must be the same in every call."""
    if isinstance(obj, slice):
        return slice(
            *(None if end is None else operator.index(end) for end in (obj.start, obj.stop, obj.step))
        )
    if not isinstance(obj, StandIn) and not np.size(obj):
        return obj
    if (concrete := operand(obj).concrete()) is None:
        message = f"{name} needs positions that are the same in every call, or a single one"
        raise refusal(message, "keep the shape with np.where(mask, a, fill), or list the argument in static=")
    return concrete


def _resolved(obj: Any, extent: Expr, axis: int, *, past_end: bool) -> Any:
    """One position, counted from the front: an expression, or a scalar if it may differ in each call."""
    if (known := constant_of(obj)) is not None:
        at = int(known.item())
        message = f"index {at} is out of bounds for axis {axis} with size {extent}"
        builder().require([extent + at, extent - at - int(not past_end)], message, "IndexError")
        return extent + at if at < 0 else Expr.of(at)
    index, size = operand(obj, int).reshape(()), count(extent)
    is_inside = (index >= -size) & (index < size + int(past_end))
    index = checked(index, is_inside, f"an index is out of bounds for axis {axis}", "IndexError")
    return np.where(index < 0, index + size, index)


def _run(a: Any, axis: int, start: Expr, length: Expr) -> Any:
    return Array(builder().window(a.value, {axis: Span(start, 1, length)}))


@implements(np.delete)
def delete(arr: Any, obj: Any, axis: Any = None) -> Any:
    a, axis = _with_axis(arr, axis)
    if not _is_position(obj):
        return np.take(a, np.delete(np.arange(int(a.shape[axis])), _fixed(obj, "np.delete")), axis)
    extent = a.type.shape[axis]
    builder().require([extent - 1], f"cannot delete from the empty axis {axis}", "IndexError")
    if isinstance(at := _resolved(obj, extent, axis, past_end=False), Expr):
        return np.concatenate([_run(a, axis, ZERO, at), _run(a, axis, at + 1, extent - at - 1)], axis)
    kept = positions(extent - 1)
    return np.take(a, kept + (kept >= at), axis)


@implements(np.insert)
def insert(arr: Any, obj: Any, values: Any, axis: Any = None) -> Any:
    b, (a, axis) = builder(), _with_axis(arr, axis)
    new, extent = operand(at_least(a.ndim, operand(values, a.dtype))), a.type.shape[axis]

    def spread(added: Expr) -> Any:
        return Array(b.broadcast(new.value, replaced(a.type.shape, axis, added)))

    if not _is_position(obj):
        obj, length = _fixed(obj, "np.insert"), int(a.shape[axis])
        number = len(np.insert(np.arange(length), obj, 0)) - length
        order = np.insert(np.arange(length), obj, length + np.arange(number))
        return np.take(np.concatenate([a, spread(Expr.of(number))], axis), order, axis)
    new = new if operand(obj).ndim else np.moveaxis(new, 0, axis)
    added, at = new.type.shape[axis], _resolved(obj, extent, axis, past_end=True)
    if isinstance(at, Expr):
        return np.concatenate([_run(a, axis, ZERO, at), spread(added), _run(a, axis, at, extent - at)], axis)
    index = positions(extent + added)
    later = np.where(index < at + count(added), index - at + count(extent), index - count(added))
    return np.take(np.concatenate([a, spread(added)], axis), np.where(index < at, index, later), axis)


@implements(np.resize)
def resize(a: Any, new_shape: Any) -> Any:
    b, a, shape = builder(), flat(a), as_extents(new_shape)
    b.require(shape, "the extents of a new shape must not be negative")
    cycled = np.take(never_empty(a), positions(product(shape)) % count(maximum(a.type.size, 1)))
    return Array(b.reshape(cycled.value, shape))


def _at_least_3d(a: Any) -> Any:
    return at_least(2, a)[..., None] if operand(a).ndim < 3 else operand(a)


@implements(np.atleast_3d)
def atleast_3d(*arys: Any) -> Any:
    return _at_least_3d(*arys) if len(arys) == 1 else tuple(map(_at_least_3d, arys))


@implements(np.dstack)
def dstack(tup: Any) -> Any:
    return np.concatenate(list(map(_at_least_3d, tup)), 2)


@implements(np.block)
def block(arrays: Any) -> Any:
    def depths(tree: Any) -> set[int]:
        if type(tree) is tuple:
            raise CinnTypeError("only lists can arrange the blocks of np.block, and not tuples")
        if type(tree) is not list:
            return {0}
        if not tree:
            raise CinnValueError("a list of np.block cannot be empty")
        return {depth + 1 for item in tree for depth in depths(item)}

    if len(found := depths(arrays)) > 1:
        raise CinnValueError("the lists of np.block must all have one depth")
    rank = max(*found, *(operand(leaf).ndim for leaf in leaves(arrays)))

    def joined(tree: Any, depth: int) -> Any:
        return (
            np.concatenate([joined(item, depth - 1) for item in tree], -depth)
            if depth
            else at_least(rank, tree)
        )

    return fresh(joined(arrays, found.pop()))


@implements(JOIN_INDEXING)
def joined_items(which: Any, key: Any) -> Any:
    """`np.r_[key]` and `np.c_[key]`."""
    items = list(key) if isinstance(key, tuple) else [key]
    axis, rank, place = which.axis, which.ndmin, which.trans1d
    if isinstance(items[0], str):
        if (directive := items.pop(0)) in ("r", "c"):
            raise refusal("np.matrix is not supported", "leave the letter out")
        numbers = list(map(int, directive.split(",")))
        axis, rank, place = numbers + [axis, rank, place][len(numbers) :]
    pieces = [as_operand(_range(item) if isinstance(item, slice) else item) for item in items]
    dtype = element_type(common_dtype(*pieces))

    def shaped(piece: Any) -> Any:
        array: Any = Array(as_value(piece, dtype))
        if not 0 < array.ndim < rank:
            return at_least(rank, array)
        added = rank - array.ndim
        first = place + added + 1 if place < 0 else place
        return np.moveaxis(
            operand(at_least(rank, array)), range(added, rank), range(first, first + array.ndim)
        )

    return np.concatenate(list(map(shaped, pieces)), axis)


def _range(span: Any) -> Any:
    start = 0 if span.start is None else span.start
    if is_count(span.step):
        return call(np.linspace, start, span.stop, int(abs(span.step)))
    return call(np.arange, start, span.stop, 1 if span.step is None else span.step)


def _define_split(function: Callable[..., Any], axis: int, least_rank: int) -> None:
    @implements(function)
    def split(ary: Any, indices_or_sections: Any) -> Any:
        if (a := operand(ary)).ndim < least_rank:
            raise CinnValueError(f"np.{function.__name__} needs an array of at least {least_rank} dimensions")
        return np.split(a, indices_or_sections, min(axis, a.ndim - 1))


_define_split(np.vsplit, 0, 2)
_define_split(np.hsplit, 1, 1)
_define_split(np.dsplit, 2, 3)


# It came with NumPy 2.1.
@implements(*[np.unstack] if hasattr(np, "unstack") else [])
def unstack(x: Any, /, *, axis: Any = 0) -> tuple[Any, ...]:
    if not (x := operand(x)).ndim:
        raise CinnValueError("np.unstack needs an array of at least one dimension")
    return tuple(np.moveaxis(x, axis, 0))


@implements(np.broadcast_arrays)
def broadcast_arrays(*args: Any, subok: Any = False) -> tuple[Any, ...]:
    arrays = [call(np.asarray, operand(arg)) for arg in args]
    shape = builder().broadcast_shapes(*(array.type.shape for array in arrays))
    sizes: Any = [*map(from_extent, shape)]
    return tuple(a if a.type.shape == shape else np.broadcast_to(a, sizes) for a in arrays)


@implements(np.rollaxis)
def rollaxis(a: Any, axis: Any, start: Any = 0) -> Any:
    a, start = operand(a), operator.index(start)
    axis, start = normal_axis(axis, a.ndim), normal_axis(start - (start < 0), a.ndim + 1)
    return np.moveaxis(a, axis, start - (axis < start))


@implements(np.rot90)
def rot90(m: Any, k: Any = 1, axes: Any = (0, 1)) -> Any:
    m, turns = operand(m), operator.index(k % 4)
    if len(axes) != 2:
        raise CinnValueError("np.rot90 takes two axes")
    first, second = normal_axes(as_axes(axes), m.ndim)
    flipped = np.flip(m, [(), (second,), (first, second), (first,)][turns])
    return np.swapaxes(flipped, first, second) if turns % 2 else flipped


def _define_shift(function: Callable[..., Any], sign: int) -> None:
    @implements(function)
    def shift(x: Any, axes: Any = None) -> Any:
        listed = normal_axes(as_axes(axes), (x := operand(x)).ndim)
        return np.roll(x, [from_extent(x.type.shape[axis] // 2 * sign) for axis in listed], listed)


_define_shift(np.fft.fftshift, 1)
_define_shift(np.fft.ifftshift, -1)
