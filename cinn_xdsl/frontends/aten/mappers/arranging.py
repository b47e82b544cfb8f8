"""Joins, repeats, padding, and copies with one part replaced."""

from __future__ import annotations

from xdsl.ir import SSAValue

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.expr import ONE, ZERO, Expr, maximum
from cinn_xdsl.frontends.aten.mappers.arguments import as_constant, as_extent
from cinn_xdsl.frontends.aten.mappers.conversions import converted, fitted
from cinn_xdsl.frontends.aten.mappers.operands import maps, result_type
from cinn_xdsl.frontends.builder import Builder, dtype_of, shape_of
from cinn_xdsl.frontends.builder.axes import Span, normal_axis, replaced, span_of
from cinn_xdsl.frontends.builder.terms import Term
from cinn_xdsl.frontends.importer import MappedNode, ModelBuilder


@maps("cat.default")
def _cat(b: ModelBuilder, node: MappedNode) -> SSAValue:
    (tensors, dim), type = node.inputs, result_type(node)
    if type.size == 0:
        return b.constant(0, type.dtype, type.shape)
    # An empty vector may stand among tensors of any rank.
    return b.concat([converted(b, x, type.dtype) for x in tensors if len(shape_of(x)) == type.rank], dim)


@maps("repeat")
def _repeat(b: ModelBuilder, node: MappedNode) -> SSAValue:
    x, counts = node.inputs
    return b.tile(x, [*map(as_extent, counts)])


@maps("roll")
def _roll(b: ModelBuilder, node: MappedNode) -> SSAValue:
    x, shifts, dims = node.inputs
    y = x if dims and shape_of(x) else b.ravel(x)
    if result_type(node).size != 0:
        for shift, dim in zip(shifts, dims or [0], strict=True):
            y = b.roll(y, as_extent(shift), dim)
    return b.reshape(y, shape_of(x))


@maps("constant_pad_nd")
def _pad(b: ModelBuilder, node: MappedNode) -> SSAValue:
    x, pairs, value = node.inputs
    shape, widths = shape_of(x), [*map(as_extent, pairs)]
    widths += [ZERO] * (2 * len(shape) - len(widths))
    low, high = widths[::2][::-1], widths[1::2][::-1]
    before, after = ([b.ranges.simplify(maximum(width, 0)) for width in side] for side in (low, high))
    # A negative width cuts.
    kept = {
        axis: Span(before[axis] - low[axis], 1, extent + low[axis] - before[axis] + high[axis] - after[axis])
        for axis, extent in enumerate(shape)
    }
    return b.pad(b.window(x, kept), before, after, fill=fitted(b, value, dtype_of(x)))


@maps("tril", "triu")
def _triangle(b: ModelBuilder, node: MappedNode) -> SSAValue:
    x, diagonal = node.inputs
    offsets, limit = _offsets_from_diagonal(b, *shape_of(x)[-2:]), converted(b, diagonal, DType.i64)
    return Term(b, x).where(offsets <= limit if "tril" in node.op else offsets >= limit, 0).value


def _offsets_from_diagonal(b: Builder, rows: Expr, columns: Expr) -> Term:
    return Term(b, b.iota(columns)) - b.expand_dims(b.iota(rows), 1)


@maps("diagonal_scatter")
def _diagonal_scatter(b: ModelBuilder, node: MappedNode) -> SSAValue:
    x, diagonal, offset, *dims = node.inputs
    x, offset = b.moveaxis(x, dims, [-2, -1]), as_constant(offset, "offset")
    (*outer, rows, columns), count = shape_of(x), shape_of(diagonal)[-1]
    # Its elements are in the first rows, or else in the first columns.
    spread = _among_zeros(
        b,
        converted(b, diagonal, dtype_of(x)),
        len(outer),
        Span(ZERO, 1, count),
        rows if offset >= 0 else columns,
    )
    spread = b.expand_dims(spread, -1 if offset >= 0 else -2)
    y = b.select(_offsets_from_diagonal(b, rows, columns).equals(offset).value, spread, x)
    return b.moveaxis(y, [-2, -1], dims)


def _part(b: Builder, node: MappedNode, part: SSAValue) -> tuple[SSAValue, int, Span]:
    """`part` with the rank and dtype of the result, and where in that a `slice` or a `select` finds it."""
    type = result_type(node)
    axis, part = normal_axis(node.attributes["dim"], type.rank), converted(b, part, type.dtype)
    if "index" in node.attributes:
        span = b.position(as_extent(node.attributes["index"]), type.shape[axis], axis)
        return b.expand_dims(part, axis), axis, span
    start, step = as_extent(node.attributes["start"] or 0), as_constant(node.attributes["step"], "step")
    count = shape_of(part)[axis]
    first = span_of(start, None, step, type.shape[axis], b.ranges).start
    # An empty slice may start beyond the end.
    first = first if b.ranges.holds(count - 1) else b.ranges.simplify(-maximum(-first, -type.shape[axis]))
    return part, axis, Span(first, 1 if count in (ZERO, ONE) else step, count)


def _among_zeros(b: Builder, part: SSAValue, axis: int, span: Span, extent: Expr) -> SSAValue:
    """An axis of this extent, with `part` at `span`."""
    shape, none = shape_of(part), (ZERO,) * len(shape_of(part))
    if span.step > 1:
        gaps = replaced(none, axis, ZERO, Expr.of(span.step - 1))
        part = b.pad(b.expand_dims(part, axis + 1), (*none, ZERO), gaps)
        part = b.reshape(part, replaced(shape, axis, span.count * span.step))
        length = b.ranges.simplify(maximum((span.count - 1) * span.step + 1, 0))
        part = b.window(part, {axis: Span(ZERO, 1, length)})
    after = extent - span.start - shape_of(part)[axis]
    return b.pad(part, replaced(none, axis, span.start), replaced(none, axis, after))


@maps("slice_backward", "select_backward")
def _slice_backward(b: ModelBuilder, node: MappedNode) -> SSAValue:
    part, axis, span = _part(b, node, node.inputs[0])
    return _among_zeros(b, part, axis, span, result_type(node).shape[axis])


@maps("slice_scatter", "select_scatter")
def _slice_scatter(b: ModelBuilder, node: MappedNode) -> SSAValue:
    x, (part, axis, span) = node.inputs[0], _part(b, node, node.inputs[1])
    shape, end = shape_of(x), span.start + span.count
    if span.step == 1:
        sides = Span(ZERO, 1, span.start), Span(end, 1, shape[axis] - end)
        before, after = (b.window(x, {axis: side}) for side in sides)
        return b.concat([before, part, after], axis)
    marks = b.constant(True, DType.bool, replaced((ONE,) * len(shape), axis, span.count))
    marks, part = (_among_zeros(b, each, axis, span, shape[axis]) for each in (marks, part))
    return b.select(marks, part, x)
