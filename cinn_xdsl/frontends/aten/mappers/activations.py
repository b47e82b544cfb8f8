"""The activations that PyTorch does not decompose. It does decompose nearly all their gradients."""

from __future__ import annotations

from xdsl.ir import SSAValue

from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.aten.mappers.conversions import fitted
from cinn_xdsl.frontends.aten.mappers.formulas import like, wide
from cinn_xdsl.frontends.aten.mappers.operands import maps, result_type
from cinn_xdsl.frontends.builder import dtype_of
from cinn_xdsl.frontends.builder.terms import Term
from cinn_xdsl.frontends.importer import MappedNode, ModelBuilder


@maps("relu")
def _relu(b: ModelBuilder, node: MappedNode) -> SSAValue:
    return b.emit(hlir.ReluOp(node.inputs[0]))


@maps("sigmoid")
def _sigmoid(b: ModelBuilder, node: MappedNode) -> SSAValue:
    return b.emit(hlir.SigmoidOp(b.cast(node.inputs[0], result_type(node).dtype)))


@maps("gelu")
def _gelu(b: ModelBuilder, node: MappedNode) -> SSAValue:
    x, approximation = node.inputs
    return b.emit({"none": hlir.GeluOp, "tanh": hlir.GeluTanhOp}[approximation](x))


@maps("leaky_relu")
def _leaky_relu(b: ModelBuilder, node: MappedNode) -> SSAValue:
    x = wide(b, node.inputs[0])
    return x.where(x > 0, x * like(b, node.inputs[1], x)).value


@maps("elu")
def _elu(b: ModelBuilder, node: MappedNode) -> SSAValue:
    x = wide(b, node.inputs[0])
    alpha, scale, input_scale = (like(b, each, x) for each in node.inputs[1:])
    return (x * scale).where(x > 0, (x * input_scale).apply(hlir.Expm1Op) * (alpha * scale)).value


@maps("hardtanh")
def _hardtanh(b: ModelBuilder, node: MappedNode) -> SSAValue:
    x = Term(b, node.inputs[0])
    return x.clip(*(fitted(b, bound, dtype_of(x.value)) for bound in node.inputs[1:])).value


@maps("hardshrink_backward", "softshrink_backward")
def _shrink_backward(b: ModelBuilder, node: MappedNode) -> SSAValue:
    gradient, x = Term(b, node.inputs[0]), Term(b, node.inputs[1])
    return b.select((abs(x) <= like(b, node.inputs[2], x)).value, 0, gradient.value)
