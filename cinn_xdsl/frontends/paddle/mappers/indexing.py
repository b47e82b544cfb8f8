"""Indexing."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import SSAValue

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnValueError
from cinn_xdsl.base.expr import minimum, product
from cinn_xdsl.frontends.builder import dtype_of, shape_of
from cinn_xdsl.frontends.builder.axes import describe, normal_axis
from cinn_xdsl.frontends.builder.terms import Term
from cinn_xdsl.frontends.importer import ModelBuilder, Unsupported
from cinn_xdsl.frontends.paddle.mappers.arguments import Ints, chosen, extents, integer, ints, literal, maps

OPEN = 2**31 - 1
"""What Paddle writes, with either sign, for a bound that was left out."""

_COMBINERS = {"assign": None, "add": "add", "mul": "mul", "multiply": "mul", "amin": "min", "amax": "max"}


@maps("slice", "strided_slice")
def _slice(
    b: ModelBuilder,
    x: SSAValue,
    starts: Ints,
    ends: Ints,
    strides: Ints = (),
    *,
    axes: Sequence[int],
    decrease_axis: Sequence[int] = (),
) -> SSAValue:
    steps = ints(b, strides) or [1] * len(axes)
    for axis, start, end, step in zip(axes, extents(b, starts), extents(b, ends), steps, strict=True):
        if axis in decrease_axis:
            at = normal_axis(axis, len(shape_of(x)))
            x = b.window(x, {at: b.position(start, shape_of(x)[at], at)})
            continue
        sign = 1 if step > 0 else -1
        first = None if (start.const or 0) * sign <= -OPEN else start
        x = b.slice(x, axis, first, None if (end.const or 0) * sign >= OPEN else end, step)
    return b.squeeze(x, decrease_axis)


@maps("set_value_with_tensor")
def _set_value_with_tensor(
    b: ModelBuilder,
    x: SSAValue,
    values: SSAValue | Sequence[float],
    starts: Ints,
    ends: Ints,
    steps: Ints,
    *,
    axes: Sequence[int],
    decrease_axes: Sequence[int] = (),
    none_axes: Sequence[int] = (),
    shape: Sequence[int] = (),
    dtype: str | None = None,
) -> SSAValue:
    """Literal `values` have a `shape`, and the dtype of `x`."""
    if none_axes:
        raise Unsupported("its index adds an axis")
    places = b.reshape(b.iota(b.count(x)), shape_of(x))
    places = _slice(b, places, starts, ends, steps, axes=axes, decrease_axis=decrease_axes)
    if not isinstance(values, SSAValue):
        values = b.reshape(literal(b, values, dtype_of(x)), shape)
    spare = range(len(shape_of(values)) - len(shape_of(places)))
    updates = b.broadcast(b.cast(b.squeeze(values, spare), dtype_of(x)), shape_of(places))
    return b.reshape(b.scatter(b.ravel(x), b.ravel(places), b.ravel(updates), 0), shape_of(x))


@maps("set_value")
def _set_value(
    b: ModelBuilder,
    x: SSAValue,
    starts: Ints,
    ends: Ints,
    steps: Ints,
    *,
    axes: Sequence[int],
    decrease_axes: Sequence[int],
    none_axes: Sequence[int],
    shape: Sequence[int],
    values: Sequence[float],
) -> SSAValue:
    return _set_value_with_tensor(
        b,
        x,
        values,
        starts,
        ends,
        steps,
        axes=axes,
        decrease_axes=decrease_axes,
        none_axes=none_axes,
        shape=shape,
    )


def _as_vector(b: ModelBuilder, index: SSAValue) -> SSAValue:
    """A column of indices counts as a vector."""
    return b.squeeze(index, 1) if len(shape_of(index)) == 2 else index


@maps("gather", "index_select")
def _gather(
    b: ModelBuilder, x: SSAValue, index: SSAValue, axis: Ints = 0, *, overwrite: bool = False
) -> SSAValue:
    """Only the gradient uses `overwrite`."""
    return b.take(x, _as_vector(b, index), integer(b, axis))


@maps("embedding")
def _embedding(b: ModelBuilder, x: SSAValue, weight: SSAValue, *, padding_idx: int = -1) -> SSAValue:
    rows = b.take(weight, x, 0)
    if padding_idx == -1:
        return rows
    return b.select(Term(b, b.expand_dims(x, -1)).differs(padding_idx).value, rows, 0)


@maps("gather_nd")
def _gather_nd(b: ModelBuilder, x: SSAValue, index: SSAValue) -> SSAValue:
    shape, depth = shape_of(x), b.number(shape_of(index)[-1])
    if depth > len(shape):
        raise CinnValueError(f"cannot index {depth} axes of the shape {describe(shape)}")
    offsets = Term(b, b.constant(0, DType.i64, shape_of(index)[:-1]))
    for axis, size in enumerate(shape[:depth]):
        # Looking each coordinate up checks it against its own axis, and counts a negative one from the end.
        offsets = offsets * size + b.take(b.iota(size), b.squeeze(b.slice(index, -1, axis, axis + 1), -1), 0)
    return b.take(b.reshape(x, [product(shape[:depth]), *shape[depth:]]), offsets.value, 0)


@maps("take_along_axis", "index_sample")
def _take_along_axis(b: ModelBuilder, x: SSAValue, index: SSAValue, *, axis: int = 1) -> SSAValue:
    """Along the other axes, the indices may cover only the start of `x`."""
    at = normal_axis(axis, len(shape_of(x)))
    for other, (size, wanted) in enumerate(zip(shape_of(x), shape_of(index))):
        if other != at and size != 1 and b.ranges.holds(size - wanted - 1):
            x = b.slice(x, other, None, wanted)
    return b.take_along_axis(x, index, at)


@maps("put_along_axis")
def _put_along_axis(
    b: ModelBuilder,
    x: SSAValue,
    index: SSAValue,
    values: SSAValue,
    *,
    axis: int,
    reduce: str = "assign",
    include_self: bool = True,
) -> SSAValue:
    if not include_self and reduce != "assign":
        raise Unsupported("include_self is false")
    return b.scatter(x, index, values, axis, chosen("reduce", reduce, _COMBINERS))


@maps("scatter")
def _scatter(
    b: ModelBuilder, x: SSAValue, index: SSAValue, updates: SSAValue, *, overwrite: bool = True
) -> SSAValue:
    rows = b.expand_dims(_as_vector(b, index), -1)
    if overwrite:
        return b.scatter_nd(x, rows, updates)
    cleared = b.scatter_nd(x, rows, b.constant(0, dtype_of(x), shape_of(updates)))
    return b.scatter_nd(cleared, rows, updates, "add")


@maps("scatter_nd_add")
def _scatter_nd_add(b: ModelBuilder, x: SSAValue, index: SSAValue, updates: SSAValue) -> SSAValue:
    return b.scatter_nd(x, index, updates, "add")


@maps("diagonal")
def _diagonal(b: ModelBuilder, x: SSAValue, *, offset: int = 0, axis1: int = 0, axis2: int = 1) -> SSAValue:
    x = b.slice(b.moveaxis(x, [axis1, axis2], [-2, -1]), -1 if offset > 0 else -2, abs(offset), None)
    *others, rows, columns = shape_of(x)
    places = b.positions(b.ranges.simplify(minimum(rows, columns))) * (columns + 1)
    return b.take(b.reshape(x, [*others, rows * columns]), places.value, -1)
