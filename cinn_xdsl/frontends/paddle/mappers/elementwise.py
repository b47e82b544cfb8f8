"""Elementwise."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce

import numpy as np
from xdsl.ir import SSAValue

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnTypeError
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.builder import dtype_of, shape_of, splat_of
from cinn_xdsl.frontends.builder.terms import Term
from cinn_xdsl.frontends.importer import ModelBuilder, Unsupported
from cinn_xdsl.frontends.paddle.mappers.arguments import Scalar, chosen, maps, maps_each, number, scalar
from cinn_xdsl.frontends.paddle.program import dtype_named

Formula = Callable[[Term], Term]


def _real(x: Term) -> Term:
    """Paddle takes functions of integers in float32."""
    return x if dtype_of(x.value).kind == "f" else x.cast(DType.f32)


def _function(op: type[hlir.ElementwiseOp]) -> Formula:
    return lambda x: _real(x).apply(op)


def _rounding(op: type[hlir.ElementwiseOp]) -> Formula:
    return lambda x: x.apply(op) if dtype_of(x.value).kind == "f" else x


_FUNCTIONS = (
    "sqrt exp expm1 log log2 log10 log1p sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh erf"
)

UNARY: dict[str, Formula] = {
    **{name: _function(getattr(hlir, f"{name.capitalize()}Op")) for name in _FUNCTIONS.split()},
    "floor": _rounding(hlir.FloorOp),
    "ceil": _rounding(hlir.CeilOp),
    "trunc": _rounding(hlir.TruncOp),
    "abs": abs,
    "sign": lambda x: (x > 0).cast(dtype_of(x.value)) - (x < 0).cast(dtype_of(x.value)),
    "square": lambda x: x * x,
    "reciprocal": lambda x: 1 / _real(x),
    "rsqrt": lambda x: 1 / _real(x).apply(hlir.SqrtOp),
    "isnan": lambda x: x.differs(x),
    "isinf": lambda x: abs(_real(x)).equals(np.inf),
    "isfinite": lambda x: abs(_real(x)) < np.inf,
    "bitwise_not": lambda x: x.apply(hlir.NotOp),
    "logical_not": lambda x: x.cast(DType.bool).apply(hlir.NotOp),
}
BINARY: dict[str, type[hlir.ElementwiseOp]] = {
    "add": hlir.AddOp,
    "subtract": hlir.SubOp,
    "multiply": hlir.MulOp,
    "divide": hlir.DivOp,
    "floor_divide": hlir.FloorDivOp,
    "remainder": hlir.ModOp,
    "elementwise_pow": hlir.PowOp,
    "maximum": hlir.MaxOp,
    "minimum": hlir.MinOp,
    "fmax": hlir.FmaxOp,
    "fmin": hlir.FminOp,
    "atan2": hlir.Atan2Op,
    "equal": hlir.EqualOp,
    "not_equal": hlir.NotEqualOp,
    "less_than": hlir.LessOp,
    "less_equal": hlir.LessEqualOp,
    "greater_than": hlir.GreaterOp,
    "greater_equal": hlir.GreaterEqualOp,
    "bitwise_and": hlir.AndOp,
    "bitwise_or": hlir.OrOp,
    "bitwise_xor": hlir.XorOp,
}
LOGICAL: dict[str, type[hlir.ElementwiseOp]] = {
    "logical_and": hlir.AndOp,
    "logical_or": hlir.OrOp,
    "logical_xor": hlir.XorOp,
}
_ON_BOOLS: dict[type, type[hlir.ElementwiseOp]] = {hlir.AddOp: hlir.OrOp, hlir.MulOp: hlir.AndOp}


@maps_each(UNARY)
def _unary(formula: Formula, b: ModelBuilder, x: SSAValue) -> SSAValue:
    return formula(Term(b, x)).value


@maps("round")
def _round(b: ModelBuilder, x: SSAValue, *, decimals: int = 0) -> SSAValue:
    if decimals:
        raise Unsupported("it rounds to a number of decimals")
    return _rounding(hlir.RintOp)(Term(b, x)).value


@maps_each(BINARY)
def _binary(
    op: type[hlir.ElementwiseOp], b: ModelBuilder, x: SSAValue, y: SSAValue, *, axis: int = -1
) -> SSAValue:
    """In a `.pdmodel`, `axis` is where the operand of lower rank starts."""
    if axis != -1:
        rank = max(len(shape_of(x)), len(shape_of(y)))
        x, y = (b.reshape(v, [*shape_of(v), *[1] * (rank - axis - len(shape_of(v)))]) for v in (x, y))
    x, y = _promoted(b, x, y)
    if (dtype := dtype_of(x)) is DType.bool:
        op = _ON_BOOLS.get(op, op)
    elif op is hlir.DivOp and dtype.kind != "f":
        # Integers divide as in C.
        return b.apply(hlir.FloorDivOp, b.apply(hlir.SubOp, x, b.apply(hlir.FmodOp, x, y)), y)
    return b.apply(op, x, y)


def _promoted(b: ModelBuilder, *values: SSAValue) -> list[SSAValue]:
    if len(dtypes := {dtype_of(value) for value in values}) == 1:
        return list(values)
    if any(dtype.kind != "f" for dtype in dtypes):
        raise CinnTypeError(f"it cannot combine {' with '.join(str(dtype_of(value)) for value in values)}")
    return [b.cast(value, DType.f64 if DType.f64 in dtypes else DType.f32) for value in values]


@maps_each(LOGICAL)
def _logical(op: type[hlir.ElementwiseOp], b: ModelBuilder, x: SSAValue, y: SSAValue) -> SSAValue:
    return b.apply(op, b.cast(x, DType.bool), b.cast(y, DType.bool))


@maps("assign", "share_data", "memcpy", "memcpy_d2h", "memcpy_h2d")
def _assign(b: ModelBuilder, x: SSAValue, *, dst_place_type: int = 0) -> SSAValue:
    return x


@maps("assign_out")
def _assign_out(b: ModelBuilder, x: SSAValue, output: SSAValue) -> SSAValue:
    return x


@maps("cast")
def _cast(b: ModelBuilder, x: SSAValue, *, dtype: str) -> SSAValue:
    return b.cast(x, dtype_named(dtype))


@maps("scale")
def _scale(
    b: ModelBuilder, x: SSAValue, scale: Scalar = 1, bias: Scalar = 0, *, bias_after_scale: bool = True
) -> SSAValue:
    dtype = dtype_of(x)
    wide = DType.i32 if dtype is DType.bool else dtype.accumulator
    steps = [(hlir.MulOp, scalar(b, scale, wide), 1), (hlir.AddOp, scalar(b, bias, wide), 0)]
    for op, operand, identity in steps if bias_after_scale else reversed(steps):
        if splat_of(operand) != identity:
            x = b.apply(op, b.cast(x, wide), operand)
    return b.cast(x, dtype)


@maps("pow")
def _pow(b: ModelBuilder, x: SSAValue, y: Scalar = 1) -> SSAValue:
    return b.apply(hlir.PowOp, x, scalar(b, y, dtype_of(x)))


@maps("clip")
def _clip(b: ModelBuilder, x: SSAValue, min: Scalar, max: Scalar) -> SSAValue:
    return Term(b, x).clip(scalar(b, min, dtype_of(x)), scalar(b, max, dtype_of(x))).value


@maps("where")
def _where(b: ModelBuilder, condition: SSAValue, x: SSAValue, y: SSAValue) -> SSAValue:
    return b.select(condition, *_promoted(b, x, y))


@maps("masked_fill")
def _masked_fill(b: ModelBuilder, x: SSAValue, mask: SSAValue, value: SSAValue) -> SSAValue:
    return b.select(b.cast(mask, DType.bool), b.cast(value, dtype_of(x)), x)


@maps("add_n")
def _add_n(b: ModelBuilder, inputs: Sequence[SSAValue]) -> SSAValue:
    return reduce(partial(b.apply, hlir.AddOp), inputs)


@maps("lerp")
def _lerp(b: ModelBuilder, x: SSAValue, y: SSAValue, weight: SSAValue) -> SSAValue:
    return ((Term(b, y) - x) * weight + x).value


@maps("dropout")
def _dropout(
    b: ModelBuilder,
    x: SSAValue,
    seed_tensor: SSAValue | None = None,
    p: Scalar = 0.5,
    *,
    is_test: bool = False,
    mode: str = "downgrade_in_infer",
) -> SSAValue:
    if (rate := number(b, p)) and not is_test:
        raise Unsupported("it drops at random: call eval() on the model before saving it")
    return _scale(b, x, chosen("mode", mode, {"upscale_in_train": 1, "downgrade_in_infer": 1 - rate}))
