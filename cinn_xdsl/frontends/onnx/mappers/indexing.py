"""Gathers and scatters. An index out of range makes the call raise `IndexError`."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from xdsl.ir import SSAValue

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnValueError
from cinn_xdsl.base.expr import ONE, ZERO, Expr, product
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.builder import Builder, dtype_of, shape_of, splat_of
from cinn_xdsl.frontends.builder.axes import Span, describe, replaced
from cinn_xdsl.frontends.importer import MappedNode, ModelBuilder, Unsupported
from cinn_xdsl.frontends.onnx.mappers.operands import axis_of, chosen, maps, positions


@maps("Gather")
def _gather(b: ModelBuilder, node: MappedNode) -> SSAValue:
    x, indices = node.inputs[0], b.cast(node.inputs[1], DType.i64)
    axis, shape, picked = axis_of(node, x, 0), shape_of(x), shape_of(indices)
    if (index := splat_of(indices)) is None or product(picked) != 1:
        return b.take(x, indices, axis)
    row = b.window(x, {axis: b.position(int(index), shape[axis], axis)})
    return b.reshape(row, replaced(shape, axis, *picked))


def _corner(b: Builder, x: SSAValue, indices: SSAValue, axis: int) -> SSAValue:
    """The part of `x` that `indices` reach: along the other axes, they may be shorter."""
    shape, picked = shape_of(x), shape_of(indices)
    message = f"the indices, of shape {describe(picked)}, do not fit in the shape {describe(shape)}"
    if len(shape) != len(picked):
        raise CinnValueError(message)
    others = [each for each in range(len(shape)) if each != axis]
    b.require((shape[each] - picked[each] for each in others), message)
    return b.window(x, {each: Span(ZERO, 1, picked[each]) for each in others})


@maps("GatherElements")
def _gather_elements(b: ModelBuilder, node: MappedNode) -> SSAValue:
    x, indices = node.inputs[0], b.cast(node.inputs[1], DType.i64)
    axis = axis_of(node, x, 0)
    return b.take_along_axis(_corner(b, x, indices, axis), indices, axis)


def _is_within(b: Builder, index: SSAValue, low: Expr, high: Expr) -> SSAValue:
    above = b.apply(hlir.GreaterEqualOp, index, b.extent(low))
    return b.apply(hlir.AndOp, above, b.apply(hlir.LessOp, index, b.extent(high)))


def _offsets(b: Builder, tuples: SSAValue, extents: tuple[Expr, ...]) -> SSAValue:
    """The row-major offset of each tuple, or one that is out of range if any of its indices is."""
    indices = [b.squeeze(part, -1) for part in b.split(tuples, len(extents), -1)]
    if len(indices) == 1:
        return indices[0]
    offset, valid = b.constant(0, DType.i64), b.constant(True, DType.bool)
    for index, extent in zip(indices, extents):
        valid = b.apply(hlir.AndOp, valid, _is_within(b, index, -extent, extent))
        size = b.extent(extent)
        index = b.select(b.apply(hlir.LessOp, index, 0), b.apply(hlir.AddOp, index, size), index)
        offset = b.apply(hlir.AddOp, b.apply(hlir.MulOp, offset, size), index)
    return b.select(valid, offset, b.extent(product(extents)))


@maps("GatherND")
def _gather_nd(b: ModelBuilder, node: MappedNode) -> SSAValue:
    x, tuples = node.inputs[0], b.cast(node.inputs[1], DType.i64)
    shape, picked, batch = shape_of(x), shape_of(tuples), node.attributes.get("batch_dims", 0)
    message = f"cannot index the shape {describe(shape)} by {describe(picked)}, with {batch} batch axes"
    if not 0 <= batch < len(picked) or not 1 <= (depth := picked[-1].const or 0) <= len(shape) - batch:
        raise CinnValueError(message)
    tuples = b.conform(tuples, shape[:batch] + picked[batch:], message)
    outer, indexed, inner = shape[:batch], shape[batch : batch + depth], shape[batch + depth :]
    listed = picked[batch:-1] or (ONE,)
    offsets = b.reshape(_offsets(b, tuples, indexed), [*outer, *listed, *[ONE] * len(inner)])
    rows = b.reshape(x, [*outer, *[ONE] * (len(listed) - 1), product(indexed), *inner])
    taken = b.take_along_axis(rows, offsets, batch + len(listed) - 1)
    return b.reshape(taken, [*outer, *picked[batch:-1], *inner])


_COMBINE = {"none": None, **{name: name for name in ("add", "mul", "min", "max", "mean")}}


def _combine(
    b: Builder, node: MappedNode, x: SSAValue, updates: SSAValue, scatter: Callable[..., SSAValue]
) -> SSAValue:
    """`scatter(x, updates, combine)`, with the node's reduction."""
    dtype = dtype_of(x)
    if (combine := chosen(node, "reduction", _COMBINE, "none")) != "mean":
        return scatter(x, updates, combine)
    wide = {"f": dtype.accumulator, "u": DType.u64}.get(dtype.kind, DType.i64)
    sums = scatter(b.cast(x, wide), b.cast(updates, wide), "add")
    counts = scatter(*(b.constant(1, DType.i64, shape_of(each)) for each in (x, updates)), "add")
    return b.cast(
        b.apply(hlir.DivOp if dtype.kind == "f" else hlir.FloorDivOp, sums, b.cast(counts, wide)), dtype
    )


@maps("Scatter", "ScatterElements")
def _scatter_elements(b: ModelBuilder, node: MappedNode) -> SSAValue:
    x, indices = node.inputs[0], b.cast(node.inputs[1], DType.i64)
    axis, shape = axis_of(node, x, 0), shape_of(x)
    updates = b.conform(node.inputs[2], shape_of(indices), "the indices and the updates must have one shape")
    corner = _corner(b, x, indices, axis)
    y = _combine(b, node, corner, updates, lambda x, new, combine: b.scatter(x, indices, new, axis, combine))
    # What the indices do not reach is joined on again, an axis at a time.
    for each, (whole, reached) in enumerate(zip(shape, shape_of(corner))):
        if whole != reached:
            spans = {other: Span(ZERO, 1, extent) for other, extent in enumerate(shape_of(y))}
            y = b.concat([y, b.window(x, {**spans, each: Span(reached, 1, whole - reached)})], each)
    return y


@maps("ScatterND")
def _scatter_nd(b: ModelBuilder, node: MappedNode) -> SSAValue:
    x, tuples = node.inputs[0], b.cast(node.inputs[1], DType.i64)
    shape, picked = shape_of(x), shape_of(tuples)
    message = f"cannot update the shape {describe(shape)} at {describe(picked)} with these updates"
    if not picked or (depth := picked[-1].const) is None or depth > len(shape):
        raise CinnValueError(message)
    updates = b.conform(node.inputs[2], picked[:-1] + shape[depth:], message)
    if depth == 0:
        x, tuples = b.expand_dims(x, 0), b.constant(0, DType.i64, [*picked[:-1], 1])
    y = _combine(b, node, x, updates, lambda x, new, combine: b.scatter_nd(x, tuples, new, combine))
    return b.reshape(y, shape)


def _along(b: Builder, values: SSAValue, shape: tuple[Expr, ...], axis: int, name: str) -> SSAValue:
    """A vector with an element for each position along `axis`, in a form that broadcasts to `shape`."""
    values = b.conform(b.cast(values, DType.i64), [shape[axis]], f"`{name}` must have {shape[axis]} elements")
    return b.reshape(values, replaced((ONE,) * len(shape), axis, shape[axis]))


@maps("TensorScatter")
def _tensor_scatter(b: ModelBuilder, node: MappedNode) -> SSAValue:
    cache, update, starts = map(node.input, range(3))
    shape, axis = shape_of(cache), axis_of(node, cache, -2)
    message = f"cannot write {describe(shape_of(update))} into {describe(shape)} along axis {axis}"
    if axis == 0 or len(shape_of(update)) != len(shape):
        raise CinnValueError(message)
    written = replaced(shape, axis, shape_of(update)[axis])
    b.require([shape[axis] - written[axis]], message)
    places, size = positions(b, written, axis), b.extent(shape[axis])
    if starts is not None:
        places = b.apply(hlir.AddOp, places, _along(b, starts, shape, 0, "write_indices"))
    if chosen(node, "mode", {"linear": False, "circular": True}, "linear"):
        places = b.apply(hlir.ModOp, places, size)
    else:
        places = b.select(b.apply(hlir.LessOp, places, 0), size, places)
    return b.scatter(cache, b.broadcast(places, written), b.conform(update, written, message), axis)


@maps("ReverseSequence")
def _reverse_sequence(b: ModelBuilder, node: MappedNode) -> SSAValue:
    x, lengths = node.inputs
    shape, time, batch = shape_of(x), axis_of(node, x, 0, "time_axis"), axis_of(node, x, 1, "batch_axis")
    if {time, batch} != {0, 1}:
        raise CinnValueError(f"the time and batch axes must be 0 and 1, but are {time} and {batch}")
    steps, lengths = positions(b, shape, time), _along(b, lengths, shape, batch, "sequence_lens")
    mirrored = b.apply(hlir.SubOp, b.apply(hlir.SubOp, lengths, 1), steps)
    sources = b.select(b.apply(hlir.LessOp, steps, lengths), mirrored, steps)
    sources = b.select(b.apply(hlir.LessOp, lengths, 0), b.extent(shape[time]), sources)
    return b.take_along_axis(x, sources, time)


@maps("Compress")
def _compress(b: ModelBuilder, node: MappedNode) -> SSAValue:
    """The condition decides a shape."""
    x, condition = node.inputs
    x = x if "axis" in node.attributes else b.ravel(x)
    if len(shape_of(condition)) != 1:
        raise CinnValueError(
            f"the condition must be a vector, but has the shape {describe(shape_of(condition))}"
        )
    return b.take(x, b.constant(np.flatnonzero(b.known(condition)), DType.i64), axis_of(node, x, 0))


@maps("NonZero")
def _non_zero(b: ModelBuilder, node: MappedNode) -> SSAValue:
    """The input must be a constant."""
    (x,) = node.inputs
    shape = shape_of(x) or (ONE,)
    # Before Range existed, exporters wrote it as the positions in a ConstantOfShape.
    if (splat := splat_of(x)) is not None and splat != 0:
        return b.stack([b.ravel(b.broadcast(positions(b, shape, axis), shape)) for axis in range(len(shape))])
    if not isinstance(x.owner, hlir.ConstantOp):
        raise Unsupported("the shape of its result depends on the data")
    return b.constant(np.array(np.nonzero(np.atleast_1d(b.known(x))), np.int64), DType.i64)
