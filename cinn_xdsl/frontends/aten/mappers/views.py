"""Reshapes, transposes, slices and the other ops whose result is a view."""

from __future__ import annotations

from xdsl.ir import SSAValue

from cinn_xdsl.base.expr import ONE, ZERO
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.aten.mappers.arguments import as_constant, as_extent, axes_of, with_axis
from cinn_xdsl.frontends.aten.mappers.operands import maps, result_type
from cinn_xdsl.frontends.builder import shape_of
from cinn_xdsl.frontends.builder.axes import Span, span_of
from cinn_xdsl.frontends.importer import MappedNode, ModelBuilder


@maps("view.default", "_unsafe_view", "squeeze", "unsqueeze")
def _reshape(b: ModelBuilder, node: MappedNode) -> SSAValue:
    return b.reshape(node.inputs[0], result_type(node).shape)


@maps("expand")
def _expand(b: ModelBuilder, node: MappedNode) -> SSAValue:
    return b.broadcast(node.inputs[0], result_type(node).shape)


@maps("permute", "t")
def _permute(b: ModelBuilder, node: MappedNode) -> SSAValue:
    return b.transpose(node.inputs[0], node.attributes.get("dims"))


@maps("transpose.int")
def _transpose(b: ModelBuilder, node: MappedNode) -> SSAValue:
    x, first, second = node.inputs
    if order := list(range(len(shape_of(x)))):
        order[first], order[second] = order[second], order[first]
    return b.transpose(x, order)


@maps("flip")
def _flip(b: ModelBuilder, node: MappedNode) -> SSAValue:
    x, dims = node.inputs
    return b.flip(x, axes_of(x, dims) if dims else [])


@maps("slice.Tensor")
def _slice(b: ModelBuilder, node: MappedNode) -> SSAValue:
    x, axis = with_axis(b, *node.inputs[:2])
    start, step = as_extent(node.attributes["start"] or 0), as_constant(node.attributes["step"], "step")
    first = span_of(start, None, step, shape_of(x)[axis], b.ranges).start
    return b.window(x, {axis: Span(first, step, result_type(node).shape[axis])})


@maps("select.int")
def _select(b: ModelBuilder, node: MappedNode) -> SSAValue:
    (x, axis), index = with_axis(b, *node.inputs[:2]), node.inputs[2]
    if isinstance(index, SSAValue):
        return b.take(x, index, axis)
    row = b.window(x, {axis: b.position(index, shape_of(x)[axis], axis)})
    return b.reshape(row, result_type(node).shape)


@maps("split.Tensor", "split_with_sizes", "unsafe_split.Tensor", "unsafe_split_with_sizes", "unbind.int")
def _split(b: ModelBuilder, node: MappedNode) -> list[SSAValue]:
    x, axis = with_axis(b, node.inputs[0], node.attributes["dim"])
    parts, start = [], ZERO
    for position in range(len(node.types)):
        shape = result_type(node, position).shape
        count = ONE if "unbind" in node.op else shape[axis]
        parts.append(b.reshape(b.window(x, {axis: Span(start, 1, count)}), shape))
        start += count
    return parts


@maps("diagonal.default")
def _diagonal(b: ModelBuilder, node: MappedNode) -> SSAValue:
    x, offset, *dims = node.inputs
    *outer, count = shape = result_type(node).shape
    if count == 0:
        return b.constant(0, result_type(node).dtype, shape)
    offset, axis = as_constant(offset, "offset"), len(outer)
    rows, columns = (Span(ZERO + max(skipped, 0), 1, count) for skipped in (-offset, offset))
    square = b.window(b.moveaxis(x, dims, [-2, -1]), {axis: rows, axis + 1: columns})
    if count.const is not None:
        return b.window(
            b.reshape(square, [*outer, count * count]), {axis: Span(ZERO, count.const + 1, count)}
        )
    # The step of a slice is a constant.
    positions = b.reshape(b.iota(count), [*[ONE] * axis, count, ONE])
    return b.reshape(b.take_along_axis(square, positions, -1), shape)


@maps("unfold")
def _unfold(b: ModelBuilder, node: MappedNode) -> SSAValue:
    (x, axis), size, step = with_axis(b, *node.inputs[:2]), as_extent(node.inputs[2]), node.inputs[3]
    if size == 0:
        return b.constant(0, result_type(node).dtype, result_type(node).shape)
    windows = b.emit(hlir.WindowsOp(x, [axis], [size], [as_constant(step, "step")], [1]))
    return b.reshape(windows, result_type(node).shape)
