"""Looking rows up in a table."""

from __future__ import annotations

from xdsl.ir import SSAValue

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.frontends.aten.mappers.arguments import from_the_front
from cinn_xdsl.frontends.aten.mappers.formulas import like, wide
from cinn_xdsl.frontends.aten.mappers.operands import maps, result_type
from cinn_xdsl.frontends.builder import shape_of
from cinn_xdsl.frontends.builder.terms import Term
from cinn_xdsl.frontends.importer import MappedNode, ModelBuilder


@maps("embedding")
def _embedding(b: ModelBuilder, node: MappedNode) -> SSAValue:
    table, indices = node.inputs[:2]
    return b.take(table, from_the_front(b, indices, shape_of(table)[0]), 0)


@maps("embedding_dense_backward")
def _embedding_backward(b: ModelBuilder, node: MappedNode) -> SSAValue:
    gradient, indices, _, padding, by_frequency = node.inputs
    type, count = result_type(node), b.count(indices)
    dtype, (rows, width) = type.dtype.accumulator, type.shape
    index = Term(b, b.reshape(indices, [count, 1])).cast(DType.i64)
    updates = wide(b, b.reshape(gradient, [count, width]))
    if by_frequency:
        ones, zeros = b.constant(1, DType.i64), b.constant(0, DType.i64, [rows, 1])
        counts = b.scatter(zeros, index.value, ones, 0, "add")
        updates /= like(b, b.take_along_axis(counts, index.value, 0), updates)
    if padding != -1:
        updates = updates.where(index.differs(padding), 0)
    return b.scatter(b.constant(0, dtype, type.shape), index.value, updates.value, 0, "add")
