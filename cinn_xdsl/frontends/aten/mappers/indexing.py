"""Gathers and scatters. An index out of range makes the call raise `IndexError`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.ir import SSAValue

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.expr import ONE, ZERO, Expr, product
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.aten.mappers.arguments import from_the_front, with_axis
from cinn_xdsl.frontends.aten.mappers.conversions import expect_one_dtype, fitted
from cinn_xdsl.frontends.aten.mappers.operands import maps, result_type
from cinn_xdsl.frontends.builder import Builder, dtype_of, shape_of
from cinn_xdsl.frontends.builder.axes import Shape, Span, replaced
from cinn_xdsl.frontends.builder.terms import Term
from cinn_xdsl.frontends.importer import MappedNode, ModelBuilder, Unsupported

_MASKS = DType.bool, DType.u8
_COMBINERS = {
    **dict.fromkeys(("add", "sum", "mean"), "add"),
    **dict.fromkeys(("multiply", "prod"), "mul"),
    "amin": "min",
    "amax": "max",
}


def _corner(b: Builder, x: SSAValue, shape: Shape, axis: int | None = None) -> SSAValue:
    """The first elements of `x`, and all along `axis`."""
    return b.window(x, {each: Span(ZERO, 1, extent) for each, extent in enumerate(shape) if each != axis})


@maps("index_select.default")
def _index_select(b: ModelBuilder, node: MappedNode) -> SSAValue:
    x, axis = with_axis(b, *node.inputs[:2])
    taken = b.take(x, from_the_front(b, node.inputs[2], shape_of(x)[axis]), axis)
    return b.reshape(taken, result_type(node).shape)


@maps("gather.default")
def _gather(b: ModelBuilder, node: MappedNode) -> SSAValue:
    (x, axis), (index, _), type = (
        with_axis(b, *node.inputs[:2]),
        with_axis(b, node.inputs[2], 0),
        result_type(node),
    )
    if type.size == 0:
        return b.constant(0, type.dtype, type.shape)
    index = from_the_front(b, index, shape_of(x)[axis])
    return b.reshape(b.take_along_axis(_corner(b, x, shape_of(index), axis), index, axis), type.shape)


def _scattered(
    b: Builder, node: MappedNode, x: SSAValue, index: SSAValue, updates: SSAValue, axis: int, how: str | None
) -> SSAValue:
    """`updates` combined into `x` by the reduction that PyTorch calls `how`."""
    dtype, combine, counts_self = (
        dtype_of(x),
        how and _COMBINERS[how],
        node.attributes.get("include_self", True),
    )
    if not counts_self:
        # Where an update lands, start from the identity. For an extreme, any of the updates does as well.
        start = {"add": 0, "mul": 1}.get(combine or "")
        x = b.scatter(x, index, updates if start is None else b.constant(start, dtype), axis)
    y = b.scatter(x, index, updates, axis, combine)
    if how != "mean":
        return y
    own = b.constant(int(counts_self), DType.i64, shape_of(x))
    counts = Term(b, b.scatter(own, index, b.constant(1, DType.i64), axis, "add")).at_least(1).cast(dtype)
    return b.apply(hlir.DivOp if dtype.kind == "f" else hlir.FloorDivOp, y, counts.value)


@maps(
    "scatter.src",
    "scatter.value",
    "scatter.reduce",
    "scatter.value_reduce",
    "scatter_add.default",
    "scatter_reduce.two",
)
def _scatter(b: ModelBuilder, node: MappedNode) -> SSAValue:
    (x, axis), (index, _), source = (
        with_axis(b, *node.inputs[:2]),
        with_axis(b, node.inputs[2], 0),
        node.inputs[3],
    )
    shape, picked = shape_of(x), shape_of(index)
    if product(picked) == 0:
        return b.reshape(x, result_type(node).shape)
    updates = fitted(b, source, dtype_of(x))
    updates = _corner(b, updates, picked) if shape_of(updates) else updates
    how = "add" if "scatter_add" in node.op else node.attributes.get("reduce")
    y = _scattered(
        b, node, _corner(b, x, picked, axis), from_the_front(b, index, shape[axis]), updates, axis, how
    )
    # What the indices do not reach is joined on again, an axis at a time.
    for each, (whole, reached) in enumerate(zip(shape, picked)):
        if each != axis and whole != reached:
            spans = {other: Span(ZERO, 1, extent) for other, extent in enumerate(shape_of(y))}
            y = b.concat([y, b.window(x, {**spans, each: Span(reached, 1, whole - reached)})], each)
    return b.reshape(y, result_type(node).shape)


@maps(
    "index_add.default",
    "index_copy.default",
    "index_reduce.default",
    "index_fill.int_Scalar",
    "index_fill.int_Tensor",
)
def _index_update(b: ModelBuilder, node: MappedNode) -> SSAValue:
    (x, axis), index, source = with_axis(b, *node.inputs[:2]), b.ravel(node.inputs[2]), node.inputs[3]
    shape, dtype, (count,) = shape_of(x), dtype_of(x), shape_of(index)
    if "index_fill" not in node.op:
        expect_one_dtype(x, source)
    updates = fitted(b, source, dtype)
    if (alpha := node.attributes.get("alpha", 1)) != 1:
        updates = b.apply(hlir.MulOp, updates, fitted(b, alpha, dtype))
    index = index if "index_fill" in node.op else from_the_front(b, index, shape[axis])
    index = b.reshape(index, replaced((ONE,) * len(shape), axis, count))
    how = "add" if "index_add" in node.op else node.attributes.get("reduce")
    return b.reshape(_scattered(b, node, x, index, updates, axis, how), result_type(node).shape)


@dataclass(frozen=True)
class _Subscript:
    """`x[indices]` as one index along one axis: that which the indexed axes make together."""

    order: list[int]
    """The axes of `x`, with the indexed ones side by side."""
    axis: int
    shape: Shape
    """That of `x` in this order, with those axes merged."""
    offsets: SSAValue

    @staticmethod
    def of(b: Builder, x: SSAValue, indices: Sequence[SSAValue | None]) -> _Subscript:
        given = {axis: index for axis, index in enumerate(indices) if index is not None}
        if any(dtype_of(index) in _MASKS for index in given.values()):
            raise Unsupported("how many elements its mask picks depends on data")
        shape, others = shape_of(x), [axis for axis in range(len(shape_of(x))) if axis not in given]
        # As in NumPy, indexed axes that lie apart go to the front.
        axis = min(given) if max(given) - min(given) < len(given) else 0
        extents, kept = [shape[each] for each in given], [shape[each] for each in others]
        merged = (*kept[:axis], product(extents), *kept[axis:])
        offsets = _offsets(b, [b.cast(index, DType.i64) for index in given.values()], extents)
        return _Subscript([*others[:axis], *given, *others[axis:]], axis, merged, offsets)


def _offsets(b: Builder, indices: Sequence[SSAValue], extents: Sequence[Expr]) -> SSAValue:
    """Row-major, and out of range if any of the indices is."""
    if len(indices) == 1:
        return indices[0]
    offset, valid = Term(b, b.constant(0, DType.i64)), Term(b, b.constant(True, DType.bool))
    for index, extent in zip((Term(b, each) for each in indices), extents):
        valid &= (index >= -extent) & (index < extent)
        offset = offset * extent + index.where(index >= 0, index + extent)
    return offset.where(valid, product(extents)).value


@maps("index.Tensor", "_unsafe_index.Tensor")
def _index(b: ModelBuilder, node: MappedNode) -> SSAValue:
    x, indices = node.inputs
    at = _Subscript.of(b, x, indices)
    return b.take(b.reshape(b.transpose(x, at.order), at.shape), at.offsets, at.axis)


@maps("index_put.default", "_unsafe_index_put.default")
def _index_put(b: ModelBuilder, node: MappedNode) -> SSAValue:
    """A mask must be the only index, and all that it picks must get the same values."""
    x, indices, values, accumulates = node.inputs
    given = [(axis, index) for axis, index in enumerate(indices) if index is not None]
    expect_one_dtype(x, values)
    if len(given) == 1 and dtype_of(given[0][1]) in _MASKS:
        return _put_where(b, x, *given[0], values, accumulates)
    at = _Subscript.of(b, x, indices)
    moved, picked = b.transpose(x, at.order), shape_of(at.offsets)
    values = b.broadcast(values, replaced(at.shape, at.axis, *picked))
    updates = b.reshape(values, replaced(at.shape, at.axis, product(picked)))
    offsets = b.reshape(at.offsets, replaced((ONE,) * len(at.shape), at.axis, product(picked)))
    y = b.scatter(b.reshape(moved, at.shape), offsets, updates, at.axis, "add" if accumulates else None)
    return b.moveaxis(b.reshape(y, shape_of(moved)), range(len(at.order)), at.order)


def _put_where(
    b: Builder, x: SSAValue, axis: int, mask: SSAValue, values: SSAValue, accumulates: bool
) -> SSAValue:
    covered = shape_of(mask)
    inner = len(shape_of(x)) - axis - len(covered)
    shape = (ONE,) * (axis + 1 + inner - len(shape_of(values))) + shape_of(values)
    if len(shape) != axis + 1 + inner or shape[axis] != 1:
        raise Unsupported("it has a value for each element that its mask picks")
    values = b.reshape(values, replaced(shape, axis, *[ONE] * len(covered)))
    mask = b.reshape(b.cast(mask, DType.bool), [*covered, *[ONE] * inner])
    return b.select(mask, b.apply(hlir.AddOp, x, values) if accumulates else values, x)


@maps("masked_scatter.default")
def _masked_scatter(b: ModelBuilder, node: MappedNode) -> SSAValue:
    x, mask, source = node.inputs
    shape, source = result_type(node).shape, b.ravel(source)
    picks = Term(b, b.ravel(b.broadcast(mask, shape)))
    # What the mask leaves reads a zero before the source, which may be empty.
    ranks = Term(b, b.scan(hlir.SumOp, picks.cast(DType.i64).value, 0)).where(picks, 0)
    return b.select(mask, b.reshape(b.take(b.pad(source, [1], [0]), ranks.value, 0), shape), x)
