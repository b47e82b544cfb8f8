"""Sums, extremes, moments and norms."""

from __future__ import annotations

import math

from xdsl.ir import SSAValue

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.aten.mappers.arguments import as_constant, axes_of
from cinn_xdsl.frontends.aten.mappers.conversions import converted
from cinn_xdsl.frontends.aten.mappers.operands import maps, result_type
from cinn_xdsl.frontends.builder import dtype_of
from cinn_xdsl.frontends.builder.terms import Term
from cinn_xdsl.frontends.importer import MappedNode, ModelBuilder

# For numbers, and for bools.
_FOLDS: dict[str, tuple[type[hlir.ReduceOp], type[hlir.ReduceOp]]] = {
    "sum": (hlir.SumOp, hlir.AnyOp),
    "prod": (hlir.ProdOp, hlir.AllOp),
    **dict.fromkeys(("amax", "max"), (hlir.ReduceMaxOp, hlir.AnyOp)),
    **dict.fromkeys(("amin", "min"), (hlir.ReduceMinOp, hlir.AllOp)),
}


def _axes(node: MappedNode) -> list[int]:
    return axes_of(node.inputs[0], node.attributes.get("dim"))


def _folded(b: ModelBuilder, node: MappedNode, op: type[hlir.ReduceOp], x: SSAValue) -> SSAValue:
    return b.reshape(b.reduce(op, x, _axes(node)), result_type(node).shape)


@maps("sum", "prod", "amax", "amin", "max.default", "min.default")
def _fold(b: ModelBuilder, node: MappedNode) -> SSAValue:
    dtype = result_type(node).dtype
    op = _FOLDS[node.op.split(".")[1]][dtype is DType.bool]
    return _folded(b, node, op, converted(b, node.inputs[0], dtype))


@maps("any", "all")
def _any(b: ModelBuilder, node: MappedNode) -> SSAValue:
    x = b.cast(node.inputs[0], DType.bool)
    # Only for these two does an empty list mean no axes.
    if node.attributes.get("dim") == []:
        return x
    return _folded(b, node, hlir.AnyOp if "any" in node.op else hlir.AllOp, x)


@maps("argmax", "argmin")
def _position(b: ModelBuilder, node: MappedNode) -> SSAValue:
    return _folded(b, node, hlir.ArgMaxOp if "max" in node.op else hlir.ArgMinOp, node.inputs[0])


@maps("max.dim", "min.dim")
def _extreme_and_position(b: ModelBuilder, node: MappedNode) -> list[SSAValue]:
    return [_fold(b, node), _position(b, node)]


@maps("mean")
def _mean(b: ModelBuilder, node: MappedNode) -> SSAValue:
    type = result_type(node)
    return b.reshape(b.mean(converted(b, node.inputs[0], type.dtype.accumulator), _axes(node)), type.shape)


@maps("var.correction", "var_mean.correction", "std.correction", "std_mean.correction")
def _variance(b: ModelBuilder, node: MappedNode) -> list[SSAValue]:
    x, axes = Term(b, node.inputs[0]).widened().value, _axes(node)
    correction = 1 if (given := node.attributes["correction"]) is None else given
    if isinstance(correction, int | float) and correction >= 0 and float(correction).is_integer():
        spread = Term(b, b.variance(x, axes, ddof=int(correction)))
    else:
        count = Term(b, b.extent(b.count(x, axes), DType.f64))
        factor = count / (count - converted(b, correction, DType.f64)).at_least(0)
        spread = Term(b, b.variance(x, axes)) * factor.cast(dtype_of(x))
    spread = spread.apply(hlir.SqrtOp) if "std" in node.op else spread
    return [
        b.reshape(spread.value, result_type(node).shape),
        *([_mean(b, node)] if "mean" in node.op else []),
    ]


@maps("linalg_vector_norm")
def _norm(b: ModelBuilder, node: MappedNode) -> SSAValue:
    dtype, order = result_type(node).dtype.accumulator, as_constant(node.attributes["ord"], "ord")
    x = Term(b, node.inputs[0]).cast(dtype)

    def total(terms: Term) -> Term:
        return Term(b, _folded(b, node, hlir.SumOp, terms.value))

    if math.isinf(order):
        return _folded(b, node, hlir.ReduceMaxOp if order > 0 else hlir.ReduceMinOp, abs(x).value)
    if order == 0:
        return total(x.differs(0).cast(dtype)).value
    # The norm of one element is its magnitude, even where its square overflows.
    if order == 1 or b.count(x.value, _axes(node)) == 1:
        return total(abs(x)).value
    return (total(x * x).apply(hlir.SqrtOp) if order == 2 else total(abs(x) ** order) ** (1 / order)).value
