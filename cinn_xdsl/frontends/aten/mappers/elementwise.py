"""Math functions, comparisons, logic and choices."""

from __future__ import annotations

import math

from xdsl.ir import SSAValue

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.aten.mappers.arguments import as_constant
from cinn_xdsl.frontends.aten.mappers.conversions import converted, fitted, promoted
from cinn_xdsl.frontends.aten.mappers.operands import maps, result_type
from cinn_xdsl.frontends.builder import dtype_of
from cinn_xdsl.frontends.builder.terms import Term
from cinn_xdsl.frontends.importer import MappedNode, ModelBuilder, Unsupported

_SAME_NAME = (
    *("abs", "neg", "sqrt", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "erf"),
    *("sin", "cos", "tan", "sinh", "cosh", "tanh", "asin", "acos", "atan", "asinh", "acosh", "atanh"),
    *("atan2", "hypot", "logaddexp", "logaddexp2", "copysign", "nextafter"),
)
_BITWISE: dict[str, type[hlir.ElementwiseOp]] = {
    "and": hlir.AndOp,
    "or": hlir.OrOp,
    "xor": hlir.XorOp,
    "not": hlir.NotOp,
}
# Their operands have the dtype of their result.
_DIRECT: dict[str, type[hlir.ElementwiseOp]] = {
    **{name: getattr(hlir, f"{name.capitalize()}Op") for name in _SAME_NAME},
    **{f"{kind}_{name}": op for kind in ("bitwise", "logical") for name, op in _BITWISE.items()},
    **dict.fromkeys(("bitwise_left_shift", "__lshift__"), hlir.ShiftLeftOp),
    **dict.fromkeys(("bitwise_right_shift", "__rshift__"), hlir.ShiftRightOp),
    "minimum": hlir.MinOp,
    "maximum": hlir.MaxOp,
}
_ROUNDINGS: dict[str, type[hlir.ElementwiseOp]] = {
    "floor": hlir.FloorOp,
    "ceil": hlir.CeilOp,
    "trunc": hlir.TruncOp,
    "round": hlir.RintOp,
}
_COMPARISONS: dict[str, type[hlir.ElementwiseOp]] = {
    "eq": hlir.EqualOp,
    "ne": hlir.NotEqualOp,
    "lt": hlir.LessOp,
    "le": hlir.LessEqualOp,
    "gt": hlir.GreaterOp,
    "ge": hlir.GreaterEqualOp,
}


def _name(node: MappedNode) -> str:
    return node.op.split(".")[1]


def _operands(b: ModelBuilder, node: MappedNode) -> list[SSAValue]:
    return [converted(b, value, result_type(node).dtype) for value in node.inputs]


@maps(*_DIRECT)
def _direct(b: ModelBuilder, node: MappedNode) -> SSAValue:
    return b.apply(_DIRECT[_name(node)], *_operands(b, node))


@maps("fmin", "fmax")
def _extreme_number(b: ModelBuilder, node: MappedNode) -> SSAValue:
    ops = (hlir.FminOp, hlir.FmaxOp) if result_type(node).dtype.kind == "f" else (hlir.MinOp, hlir.MaxOp)
    return b.apply(ops[_name(node) == "fmax"], *_operands(b, node))


@maps("reciprocal", "rsqrt")
def _reciprocal(b: ModelBuilder, node: MappedNode) -> SSAValue:
    x = Term(b, *_operands(b, node)).widened()
    return (1 / (x.apply(hlir.SqrtOp) if _name(node) == "rsqrt" else x)).value


@maps(*(f"{name}.default" for name in _ROUNDINGS))
def _round(b: ModelBuilder, node: MappedNode) -> SSAValue:
    x: SSAValue = node.inputs[0]
    return b.apply(_ROUNDINGS[_name(node)], x) if dtype_of(x).kind == "f" else x


@maps("round.decimals")
def _round_decimals(b: ModelBuilder, node: MappedNode) -> SSAValue:
    x, decimals = Term(b, node.inputs[0]).widened(), as_constant(node.inputs[1], "decimals")
    if dtype_of(x.value).kind != "f" or abs(decimals) > 38:
        raise Unsupported("it rounds integers, or to more decimals than an f32 has")
    scale: float = 10.0 ** abs(decimals)
    if decimals < 0:
        return ((x / scale).apply(hlir.RintOp) * scale).value
    return ((x * scale).apply(hlir.RintOp) / scale).value


@maps("sign", "sgn")
def _sign(b: ModelBuilder, node: MappedNode) -> SSAValue:
    x, dtype = Term(b, node.inputs[0]), result_type(node).dtype
    # Unlike NumPy's, it is 0 for NaN.
    return (x if dtype is DType.bool else (x > 0).cast(dtype) - (x < 0).cast(dtype)).value


@maps("signbit")
def _signbit(b: ModelBuilder, node: MappedNode) -> SSAValue:
    (x,) = node.inputs
    return b.apply(hlir.SignbitOp, x) if dtype_of(x).kind == "f" else b.apply(hlir.LessOp, x, 0)


@maps("isnan", "isinf")
def _classify(b: ModelBuilder, node: MappedNode) -> SSAValue:
    x = Term(b, node.inputs[0])
    if dtype_of(x.value).kind != "f":
        return b.constant(False, DType.bool)
    return (x.differs(x) if _name(node) == "isnan" else abs(x).equals(math.inf)).value


@maps(*_COMPARISONS)
def _compare(b: ModelBuilder, node: MappedNode) -> SSAValue:
    x, y = node.inputs
    dtype = promoted([x], [y]) if node.op.endswith("Scalar") else promoted([x, y])
    return b.apply(_COMPARISONS[_name(node)], converted(b, x, dtype), converted(b, y, dtype))


@maps("where.self")
def _where(b: ModelBuilder, node: MappedNode) -> SSAValue:
    condition, *choices = node.inputs
    dtype = result_type(node).dtype
    return b.select(b.cast(condition, DType.bool), *(converted(b, choice, dtype) for choice in choices))


@maps("masked_fill")
def _masked_fill(b: ModelBuilder, node: MappedNode) -> SSAValue:
    x, mask, value = node.inputs
    return b.select(mask, fitted(b, value, dtype_of(x)), x)


@maps("clamp", "clamp_min", "clamp_max")
def _clamp(b: ModelBuilder, node: MappedNode) -> SSAValue:
    dtype = result_type(node).dtype
    x = converted(b, node.inputs[0], dtype)
    for name, op in (("min", hlir.MaxOp), ("max", hlir.MinOp)):
        if (bound := node.attributes.get(name)) is not None:
            x = b.apply(op, x, fitted(b, bound, dtype))
    return x
