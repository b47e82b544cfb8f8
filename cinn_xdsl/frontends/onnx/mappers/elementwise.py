"""Arithmetic, comparisons, logic and casts."""

from __future__ import annotations

import math
from functools import partial, reduce

from xdsl.ir import SSAValue

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnTypeError
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.builder import dtype_of, shape_of, splat_of
from cinn_xdsl.frontends.importer import MappedNode, ModelBuilder, Unsupported
from cinn_xdsl.frontends.onnx.mappers.operands import (
    as_float,
    chosen,
    divide,
    maps,
    scalar,
    widened,
)
from cinn_xdsl.frontends.onnx.tensors import dtype_named

_SAME_NAME = (
    *("Abs", "Neg", "Sign", "Add", "Sub", "Mul", "Floor", "Ceil", "Sqrt", "Exp", "Expm1", "Log1p"),
    *("Sin", "Cos", "Tan", "Sinh", "Cosh", "Tanh", "Asin", "Acos", "Atan", "Asinh", "Acosh", "Atanh"),
    *("And", "Or", "Xor", "Not", "Equal", "Less", "Greater"),
)
_DIRECT: dict[str, type[hlir.ElementwiseOp]] = {
    **{name: getattr(hlir, f"{name}Op") for name in _SAME_NAME},
    "Round": hlir.RintOp,
    "LessOrEqual": hlir.LessEqualOp,
    "GreaterOrEqual": hlir.GreaterEqualOp,
    "BitwiseAnd": hlir.AndOp,
    "BitwiseOr": hlir.OrOp,
    "BitwiseXor": hlir.XorOp,
    "BitwiseNot": hlir.NotOp,
}
_VARIADIC: dict[str, type[hlir.ElementwiseOp]] = {"Min": hlir.MinOp, "Max": hlir.MaxOp, "Sum": hlir.AddOp}


@maps(*_DIRECT)
def _direct(b: ModelBuilder, node: MappedNode) -> SSAValue:
    return b.apply(_DIRECT[node.op], *node.inputs)


@maps(*_VARIADIC)
def _variadic(b: ModelBuilder, node: MappedNode) -> SSAValue:
    return reduce(partial(b.apply, _VARIADIC[node.op]), node.inputs)


@maps("Mean")
def _mean(b: ModelBuilder, node: MappedNode) -> SSAValue:
    total = reduce(partial(b.apply, hlir.AddOp), (widened(b, value) for value in node.inputs))
    return b.cast(b.apply(hlir.DivOp, total, len(node.inputs)), dtype_of(node.inputs[0]))


@maps("Div")
def _div(b: ModelBuilder, node: MappedNode) -> SSAValue:
    """An integer over 0 gives 0."""
    return divide(b, *node.inputs)


@maps("Mod")
def _mod(b: ModelBuilder, node: MappedNode) -> SSAValue:
    """An integer modulo 0 gives 0."""
    return b.apply(chosen(node, "fmod", {0: hlir.ModOp, 1: hlir.FmodOp}, 0), *node.inputs)


@maps("BitShift")
def _shift(b: ModelBuilder, node: MappedNode) -> SSAValue:
    op = chosen(node, "direction", {"LEFT": hlir.ShiftLeftOp, "RIGHT": hlir.ShiftRightOp})
    return b.apply(op, *node.inputs)


@maps("Reciprocal")
def _reciprocal(b: ModelBuilder, node: MappedNode) -> SSAValue:
    return b.apply(hlir.DivOp, 1, node.inputs[0])


@maps("Erf")
def _erf(b: ModelBuilder, node: MappedNode) -> SSAValue:
    (x,) = node.inputs
    return b.cast(b.apply(hlir.ErfOp, as_float(b, x)), dtype_of(x))


@maps("Pow")
def _pow(b: ModelBuilder, node: MappedNode) -> SSAValue:
    x, y = node.inputs
    base, exponent = dtype_of(x), dtype_of(y)
    if "f" not in (base.kind, exponent.kind):
        return b.cast(_integer_power(b, b.cast(x, DType.i64), b.cast(y, DType.i64)), base)
    small = (splat := splat_of(y)) is not None and float(splat) in range(-64, 65)
    if base.kind == "f" and (small or exponent is base):
        return b.apply(hlir.PowOp, x, b.cast(y, base))
    # The exponent must not be rounded: whether it is odd decides the sign.
    wide = DType.f32 if {base.accumulator, exponent.accumulator} == {DType.f32} else DType.f64
    return b.cast(b.apply(hlir.PowOp, b.cast(x, wide), b.cast(y, wide)), base)


def _integer_power(b: ModelBuilder, x: SSAValue, y: SSAValue) -> SSAValue:
    """A negative power is truncated, so it is 0 unless `x` is 1 or -1."""
    if (splat := splat_of(y)) is not None and splat >= 0:
        return b.apply(hlir.PowOp, x, y)
    is_negative = b.apply(hlir.LessOp, y, 0)
    power = b.apply(hlir.PowOp, x, b.select(is_negative, b.apply(hlir.AndOp, y, 1), y))
    is_fraction = b.apply(hlir.AndOp, is_negative, b.apply(hlir.NotEqualOp, b.apply(hlir.AbsOp, x), 1))
    return b.select(is_fraction, 0, power)


@maps("IsNaN")
def _is_nan(b: ModelBuilder, node: MappedNode) -> SSAValue:
    (x,) = node.inputs
    return b.apply(hlir.NotEqualOp, x, x)


@maps("IsInf")
def _is_inf(b: ModelBuilder, node: MappedNode) -> SSAValue:
    (x,) = node.inputs
    positive, negative = (node.attributes.get(f"detect_{sign}", 1) for sign in ("positive", "negative"))
    if not positive and not negative:
        return b.constant(False, DType.bool, shape_of(x))
    x = b.apply(hlir.AbsOp, x) if positive and negative else x
    return b.apply(hlir.EqualOp, x, math.inf if positive else -math.inf)


@maps("Where")
def _where(b: ModelBuilder, node: MappedNode) -> SSAValue:
    return b.select(*node.inputs)


@maps("Clip")
def _clip(b: ModelBuilder, node: MappedNode) -> SSAValue:
    x: SSAValue = node.inputs[0]
    for position, name, op in ((1, "min", hlir.MaxOp), (2, "max", hlir.MinOp)):
        if (bound := node.input(position)) is not None:
            x = b.apply(op, x, scalar(b, bound, name))
        elif name in node.attributes:
            x = b.apply(op, x, b.cast(b.constant(node.attributes[name], DType.f32), dtype_of(x)))
    return x


@maps("Cast")
def _cast(b: ModelBuilder, node: MappedNode) -> SSAValue:
    """A float that is out of an integer's range saturates, and NaN gives 0."""
    return b.cast(node.inputs[0], dtype_named(node.attributes["to"]))


@maps("CastLike")
def _cast_like(b: ModelBuilder, node: MappedNode) -> SSAValue:
    return b.cast(node.inputs[0], dtype_of(node.inputs[1]))


@maps("BitCast")
def _bit_cast(b: ModelBuilder, node: MappedNode) -> SSAValue:
    """Only between integers and bools."""
    (x,) = node.inputs
    source, result = dtype_of(x), dtype_named(node.attributes["to"])
    if source.bytes != result.bytes:
        raise CinnTypeError(f"cannot read the bits of {source} as {result}, which has another width")
    if "f" in (source.kind, result.kind) and source is not result:
        raise Unsupported("hlir has no op for the bits of a float")
    return b.cast(x, result)


@maps("Dropout")
def _dropout(b: ModelBuilder, node: MappedNode) -> list[SSAValue]:
    """Inference, or training with a ratio of 0."""
    x, ratio, training = map(node.input, range(3))
    if training is not None and b.known(training).any() and (ratio is None or b.known(ratio).any()):
        raise Unsupported("in training mode, it drops elements at random")
    kept = b.constant(1, DType.bool if node.version >= 10 else dtype_of(x), shape_of(x))
    return [x, kept][: node.output_count]
