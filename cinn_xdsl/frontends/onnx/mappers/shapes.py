"""Shapes, and ops that move elements to places that do not depend on the data."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate

from xdsl.ir import SSAValue

from cinn_xdsl.base.errors import CinnValueError
from cinn_xdsl.base.expr import ZERO, Expr, maximum, product, total
from cinn_xdsl.frontends.builder import Builder, shape_of
from cinn_xdsl.frontends.builder.axes import Span, describe, normal_axes, span_of
from cinn_xdsl.frontends.importer import MappedNode, ModelBuilder
from cinn_xdsl.frontends.onnx.mappers.operands import (
    axis_of,
    chosen,
    extents_of,
    ints_of,
    maps,
    scalar,
    vector,
)

# Exporters write the limits of i32, or numbers near those of i64, for "to the end".
_INT32_LIMITS = 2**31 - 1, -(2**31) + 1, -(2**31)


@maps("Shape")
def _shape(b: ModelBuilder, node: MappedNode) -> SSAValue:
    return vector(b, shape_of(node.inputs[0])[node.attributes.get("start") : node.attributes.get("end")])


@maps("Size")
def _size(b: ModelBuilder, node: MappedNode) -> SSAValue:
    return b.extent(product(shape_of(node.inputs[0])))


@maps("Reshape")
def _reshape(b: ModelBuilder, node: MappedNode) -> SSAValue:
    """A symbolic extent in the new shape stands for itself, even when it is 0."""
    x, shape = node.inputs[0], b.extents(node.inputs[1])
    old, copies = shape_of(x), not node.attributes.get("allowzero")
    if any((extent.const or 0) < -1 for extent in shape) or (copies and ZERO in shape[len(old) :]):
        raise CinnValueError(f"cannot reshape an array of shape {describe(old)} to {describe(shape)}")
    return b.reshape(x, [old[axis] if copies and n == 0 else n for axis, n in enumerate(shape)])


@maps("Flatten")
def _flatten(b: ModelBuilder, node: MappedNode) -> SSAValue:
    (x,) = node.inputs
    shape = shape_of(x)
    axis = len(shape) if node.attributes.get("axis", 1) == len(shape) else axis_of(node, x, 1)
    return b.reshape(x, [product(shape[:axis]), product(shape[axis:])])


@maps("Squeeze")
def _squeeze(b: ModelBuilder, node: MappedNode) -> SSAValue:
    """With no axes given, a symbolic extent must not be 1."""
    return b.squeeze(node.inputs[0], ints_of(b, node, 1, "axes") or None)


@maps("Unsqueeze")
def _unsqueeze(b: ModelBuilder, node: MappedNode) -> SSAValue:
    return b.expand_dims(node.inputs[0], ints_of(b, node, 1, "axes") or ())


@maps("Transpose")
def _transpose(b: ModelBuilder, node: MappedNode) -> SSAValue:
    return b.transpose(node.inputs[0], node.attributes.get("perm"))


@maps("Concat")
def _concat(b: ModelBuilder, node: MappedNode) -> SSAValue:
    return b.concat(node.inputs, node.attributes["axis"])


def cut(b: Builder, x: SSAValue, axis: int, sizes: Sequence[Expr]) -> list[SSAValue]:
    """Consecutive parts, which must cover the axis."""
    extent = shape_of(x)[axis]
    message = f"cannot split {extent} elements into parts of {describe(sizes)}"
    b.require([*sizes, extent - total(sizes), total(sizes) - extent], message)
    starts = accumulate(sizes, initial=ZERO)
    return [b.window(x, {axis: Span(start, 1, size)}) for start, size in zip(starts, sizes)]


@maps("Split")
def _split(b: ModelBuilder, node: MappedNode) -> list[SSAValue]:
    x, count = node.inputs[0], node.output_count
    axis, sizes = axis_of(node, x, 0), extents_of(b, node, 1, "split")
    if (parts := len(sizes) if sizes else node.attributes.get("num_outputs", count)) != count:
        raise CinnValueError(f"it makes {parts} parts, but has {count} outputs")
    if not sizes and node.version < 18:
        return b.split(x, count, axis)
    extent = shape_of(x)[axis]
    size = extent.ceil_div(count)
    return cut(b, x, axis, sizes or [*[size] * (count - 1), extent - size * (count - 1)])


@maps("Slice")
def _slice(b: ModelBuilder, node: MappedNode) -> SSAValue:
    x = node.inputs[0]
    starts, ends = extents_of(b, node, 1, "starts") or [], extents_of(b, node, 2, "ends") or []
    axes = normal_axes(ints_of(b, node, 3, "axes") or range(len(starts)), len(shape := shape_of(x)))
    steps = ints_of(b, node, 4, "steps") or [1] * len(starts)
    if len({len(starts), len(ends), len(axes), len(steps)}) > 1:
        raise CinnValueError("`starts`, `ends`, `axes` and `steps` must have one length")
    bounds = zip(axes, starts, ends, steps)
    return b.window(x, {axis: _span(b, shape[axis], start, end, step) for axis, start, end, step in bounds})


def _span(b: Builder, extent: Expr, start: Expr, end: Expr, step: int) -> Span:
    first, last = _bound(start, extent), _bound(end, extent)
    if step < 0 and not b.ranges.holds(first + 1):
        # Unlike in Python, a backward slice that starts before the axis still has its first element.
        first = maximum(first, -extent)
    span = span_of(first, last, step, extent, b.ranges)
    # The step of a single element may be too large to multiply by.
    return Span(span.start, 1, span.count) if span.count.const in (0, 1) else span


def _bound(bound: Expr, extent: Expr) -> Expr:
    """A bound that means "to the end" is replaced by the nearest one that says the same."""
    if (number := bound.const) is None or extent.const is not None:
        return bound
    if number in _INT32_LIMITS:
        return extent if number > 0 else -extent - 1
    return bound


@maps("Expand")
def _expand(b: ModelBuilder, node: MappedNode) -> SSAValue:
    x, shape = node.inputs[0], tuple(b.extents(node.inputs[1]))
    b.require(shape, f"an extent of the shape {describe(shape)} is negative")
    return b.broadcast(x, b.broadcast_shapes(shape_of(x), shape))


@maps("Tile")
def _tile(b: ModelBuilder, node: MappedNode) -> SSAValue:
    x, counts = node.inputs[0], b.extents(node.inputs[1])
    if len(counts) != len(shape_of(x)):
        raise CinnValueError(f"the repeats {describe(counts)} do not match the shape {describe(shape_of(x))}")
    return b.tile(x, counts)


def _resize_ends(
    b: Builder,
    x: SSAValue,
    axes: Sequence[int] | None,
    widths: Sequence[Expr],
    mode: str = "constant",
    fill: SSAValue | float = 0,
) -> SSAValue:
    """Add elements before each of `axes` and then after each. A negative width removes them."""
    shape = shape_of(x)
    axes = normal_axes(axes, len(shape))
    if len(widths) != 2 * len(axes):
        raise CinnValueError(f"{len(axes)} axes need {2 * len(axes)} widths, but there are {len(widths)}")
    low, high, kept = [ZERO] * len(shape), [ZERO] * len(shape), {}
    for axis, before, after in zip(axes, widths, widths[len(axes) :]):
        low[axis], high[axis] = (b.ranges.simplify(maximum(width, 0)) for width in (before, after))
        # A constant is added first, and may be removed again. The other modes repeat only what is kept.
        count = shape[axis] + before + after - (ZERO if mode == "constant" else low[axis] + high[axis])
        kept[axis] = Span(b.ranges.simplify(low[axis] - before), 1, b.ranges.simplify(count))
        b.require([kept[axis].count], f"the widths {describe(widths)} remove more than {describe(shape)} has")
    if mode == "constant":
        return b.window(b.pad(x, low, high, mode, fill), kept)
    return b.pad(b.window(x, kept), low, high, mode)


@maps("Pad")
def _pad(b: ModelBuilder, node: MappedNode) -> SSAValue:
    x, fill = node.inputs[0], node.input(2)
    mode = chosen(node, "mode", {mode: mode for mode in ("constant", "reflect", "edge", "wrap")}, "constant")
    fill = node.attributes.get("value", 0) if fill is None else scalar(b, fill, "constant_value")
    return _resize_ends(b, x, ints_of(b, node, 3, "axes"), extents_of(b, node, 1, "pads") or [], mode, fill)


@maps("CenterCropPad")
def _center_crop_pad(b: ModelBuilder, node: MappedNode) -> SSAValue:
    x = node.inputs[0]
    sizes, axes = b.extents(node.inputs[1]), normal_axes(node.attributes.get("axes"), len(shape_of(x)))
    if len(sizes) != len(axes):
        raise CinnValueError(f"the shape {describe(sizes)} does not match the axes {list(axes)}")
    b.require(sizes, f"an extent of the shape {describe(sizes)} is negative")
    growths = [size - shape_of(x)[axis] for axis, size in zip(axes, sizes)]
    before = [maximum(growth, 0) // 2 - maximum(-growth, 0) // 2 for growth in growths]
    return _resize_ends(b, x, axes, [*before, *(growth - low for growth, low in zip(growths, before))])


@maps("DepthToSpace", "SpaceToDepth")
def _move_blocks(b: ModelBuilder, node: MappedNode) -> SSAValue:
    (x,) = node.inputs
    size, shape = node.attributes["blocksize"], shape_of(x)
    if len(shape) != 4 or size < 1:
        raise CinnValueError(f"cannot move blocks of size {size} in an array of shape {describe(shape)}")
    n, c, h, w = shape
    # The axes, with `i` and `j` for the row and the column within a block.
    deep, wide = chosen(node, "mode", {"DCR": "nijchw", "CRD": "ncijhw"}, "DCR"), "nchiwj"
    if node.op == "DepthToSpace":
        b.require([-(c % size**2)], f"{c} channels do not make blocks of {size} by {size}")
        c, source, target = c // size**2, deep, wide
        result = [n, c, h * size, w * size]
    else:
        b.require([-(h % size), -(w % size)], f"blocks of size {size} do not tile {describe(shape)}")
        h, w, source, target = h // size, w // size, wide, deep
        result = [n, c * size**2, h, w]
    extents = dict(zip("nchwij", (n, c, h, w, size, size)))
    x = b.reshape(x, [extents[axis] for axis in source])
    return b.reshape(b.transpose(x, [source.index(axis) for axis in target]), result)
