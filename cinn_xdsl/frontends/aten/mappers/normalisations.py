"""Layer, group and batch norm."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from xdsl.ir import SSAValue

from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.aten.mappers.formulas import expect_elements, like, wide
from cinn_xdsl.frontends.aten.mappers.operands import maps
from cinn_xdsl.frontends.builder import Builder, shape_of
from cinn_xdsl.frontends.builder.terms import Term
from cinn_xdsl.frontends.importer import MappedNode, ModelBuilder


def _statistics(b: Builder, x: Term, axes: Sequence[int]) -> tuple[Term, Term]:
    """The mean and the biased variance."""
    expect_elements(b, [b.count(x.value, axes)])
    return Term(b, b.mean(x.value, axes, keepdims=True)), Term(b, b.variance(x.value, axes, keepdims=True))


def _inverse_deviation(b: Builder, variance: Term, epsilon: Any) -> Term:
    return 1 / (variance + like(b, epsilon, variance)).apply(hlir.SqrtOp)


def _affine(b: Builder, x: Term, node: MappedNode, trailing: int = 0) -> SSAValue:
    """The weight and the bias are followed by so many axes of `x`."""
    for name, op in (("weight", hlir.MulOp), ("bias", hlir.AddOp)):
        if (given := node.attributes[name]) is not None:
            x = Term(b, b.apply(op, x.value, like(b, b.expand_dims(given, range(-trailing, 0)), x).value))
    return x.value


@maps("native_layer_norm")
def _layer_norm(b: ModelBuilder, node: MappedNode) -> list[SSAValue]:
    x, rank = wide(b, node.inputs[0]), len(shape_of(node.inputs[0]))
    mean, variance = _statistics(b, x, range(rank - len(node.attributes["normalized_shape"]), rank))
    factor = _inverse_deviation(b, variance, node.attributes["eps"])
    return [_affine(b, (x - mean) * factor, node), mean.value, factor.value]
