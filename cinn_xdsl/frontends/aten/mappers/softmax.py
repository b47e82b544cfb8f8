"""Softmax and its relatives."""

from __future__ import annotations

import math

from xdsl.ir import SSAValue

from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.aten.mappers.formulas import expect_elements, summed, wide
from cinn_xdsl.frontends.aten.mappers.operands import maps, result_type
from cinn_xdsl.frontends.builder import Builder, shape_of
from cinn_xdsl.frontends.builder.terms import Term
from cinn_xdsl.frontends.importer import MappedNode, ModelBuilder


def exponentials(b: Builder, x: Term, axis: int) -> tuple[Term, Term, Term]:
    """`exp(x - top)`, their sum, and `top`. A row of only -inf has zeros, a sum of 1 and a top of 0."""
    expect_elements(b, [shape_of(x.value)[axis]])
    top = Term(b, b.reduce(hlir.ReduceMaxOp, x.value, axis, keepdims=True))
    top = top.where(top.differs(-math.inf), 0)
    exps = (x - top).apply(hlir.ExpOp)
    return exps, summed(b, exps, axis).at_least(1), top


@maps("_softmax", "_log_softmax", "_safe_softmax")
def _softmax(b: ModelBuilder, node: MappedNode) -> SSAValue:
    type = result_type(node)
    x = b.reshape(b.cast(node.inputs[0], type.dtype), type.shape or [1])
    axis = node.attributes["dim"] % max(type.rank, 1)
    if type.size == 0:
        return x
    if node.op.startswith("aten._safe"):
        exps, total, _ = exponentials(b, wide(b, x), axis)
        return b.reshape((exps / total).value, type.shape)
    expect_elements(b, [shape_of(x)[axis]])
    op = hlir.LogSoftmaxOp if node.op.startswith("aten._log") else hlir.SoftmaxOp
    return b.reshape(b.emit(op(x, [axis])), type.shape)
