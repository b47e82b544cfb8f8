"""Activations. In f16 and bf16, each is computed in f32 and rounded once."""

from __future__ import annotations

from collections.abc import Callable

from xdsl.ir import SSAValue

from cinn_xdsl.dialects import hlir
from cinn_xdsl.dialects.hlir import AddOp, DivOp, Expm1Op, GreaterOp, LessOp, MulOp, SubOp
from cinn_xdsl.frontends.builder import Builder, Operand, dtype_of, shape_of
from cinn_xdsl.frontends.importer import MappedNode, ModelBuilder
from cinn_xdsl.frontends.onnx.mappers.operands import as_float, chosen, maps, widened


def _scaled(b: Builder, x: SSAValue, factor: float) -> SSAValue:
    return x if factor == 1 else b.apply(MulOp, x, factor)


def _leaky(b: Builder, x: SSAValue, alpha: Operand) -> SSAValue:
    return b.select(b.apply(LessOp, x, 0), b.apply(MulOp, x, alpha), x)


def _elu(b: Builder, x: SSAValue, alpha: float) -> SSAValue:
    return b.select(b.apply(LessOp, x, 0), _scaled(b, b.apply(Expm1Op, x), alpha), x)


def _selu(b: Builder, x: SSAValue, alpha: float, gamma: float) -> SSAValue:
    return _scaled(b, _elu(b, x, alpha), gamma)


def _celu(b: Builder, x: SSAValue, alpha: float) -> SSAValue:
    below = _scaled(b, b.apply(Expm1Op, b.apply(DivOp, x, alpha)), alpha)
    return b.select(b.apply(LessOp, x, 0), below, x)


def _thresholded(b: Builder, x: SSAValue, alpha: float) -> SSAValue:
    return b.select(b.apply(GreaterOp, x, alpha), x, 0)


def _hard_sigmoid(b: Builder, x: SSAValue, alpha: float, beta: float) -> SSAValue:
    return b.apply(hlir.MaxOp, b.apply(hlir.MinOp, b.apply(AddOp, _scaled(b, x, alpha), beta), 1), 0)


def _softplus(b: Builder, x: SSAValue) -> SSAValue:
    return b.apply(hlir.LogaddexpOp, x, 0)


def _swish(b: Builder, x: SSAValue, alpha: float) -> SSAValue:
    if alpha == 1:
        return b.emit(hlir.SiluOp(x))
    return b.apply(MulOp, x, b.emit(hlir.SigmoidOp(_scaled(b, x, alpha))))


def _shrink(b: Builder, x: SSAValue, bias: float, lambd: float) -> SSAValue:
    above = b.select(b.apply(GreaterOp, x, lambd), b.apply(SubOp, x, bias), 0)
    return b.select(b.apply(LessOp, x, -lambd), b.apply(AddOp, x, bias), above)


ACTIVATIONS: dict[str, tuple[Callable[..., SSAValue], dict[str, float]]] = {
    "Sigmoid": (lambda b, x: b.emit(hlir.SigmoidOp(x)), {}),
    "LeakyRelu": (_leaky, {"alpha": 0.01}),
    "Elu": (_elu, {"alpha": 1}),
    "Selu": (_selu, {"alpha": 1.67326319217681884765625, "gamma": 1.05070102214813232421875}),
    "Celu": (_celu, {"alpha": 1}),
    "ThresholdedRelu": (_thresholded, {"alpha": 1}),
    "HardSigmoid": (_hard_sigmoid, {"alpha": 0.2, "beta": 0.5}),
    "HardSwish": (lambda b, x: b.apply(MulOp, x, _hard_sigmoid(b, x, 1 / 6, 0.5)), {}),
    "Softplus": (_softplus, {}),
    "Softsign": (lambda b, x: b.apply(DivOp, x, b.apply(AddOp, b.apply(hlir.AbsOp, x), 1)), {}),
    "Mish": (lambda b, x: b.apply(MulOp, x, b.apply(hlir.TanhOp, _softplus(b, x))), {}),
    "Swish": (_swish, {"alpha": 1}),
    "Shrink": (_shrink, {"bias": 0, "lambd": 0.5}),
}
"""Each op's formula, and the defaults of the attributes that it takes."""


@maps(*ACTIVATIONS)
def _activation(b: ModelBuilder, node: MappedNode) -> SSAValue:
    (x,) = node.inputs
    formula, defaults = ACTIVATIONS[node.op]
    settings = {name: node.attributes.get(name, default) for name, default in defaults.items()}
    return b.cast(formula(b, as_float(b, x), **settings), dtype_of(x))


@maps("Relu")
def _relu(b: ModelBuilder, node: MappedNode) -> SSAValue:
    return b.emit(hlir.ReluOp(node.inputs[0]))


@maps("PRelu")
def _prelu(b: ModelBuilder, node: MappedNode) -> SSAValue:
    x, slope = node.inputs
    return _leaky(b, x, b.broadcast(slope, shape_of(x)))


def _gelu_of(b: Builder, node: MappedNode, x: SSAValue) -> SSAValue:
    return b.emit(chosen(node, "approximate", {"none": hlir.GeluOp, "tanh": hlir.GeluTanhOp}, "none")(x))


@maps("Gelu")
def _gelu(b: ModelBuilder, node: MappedNode) -> SSAValue:
    return _gelu_of(b, node, node.inputs[0])


@maps("GeGLU", "SwiGLU")
def _gated(b: ModelBuilder, node: MappedNode) -> SSAValue:
    dtype = dtype_of(node.inputs[0])
    gate, value = (widened(b, each) for each in node.inputs)
    value = b.conform(value, shape_of(gate), "the gate and the value must have one shape")
    gate = _gelu_of(b, node, gate) if node.op == "GeGLU" else _swish(b, gate, node.attributes.get("alpha", 1))
    return b.cast(b.apply(MulOp, gate, value), dtype)
