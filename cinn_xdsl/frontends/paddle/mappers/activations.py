"""Activations."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from xdsl.ir import SSAValue

from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.builder import dtype_of, shape_of
from cinn_xdsl.frontends.builder.axes import normal_axis
from cinn_xdsl.frontends.builder.terms import Term
from cinn_xdsl.frontends.importer import ModelBuilder
from cinn_xdsl.frontends.paddle.mappers.arguments import channel_axis, chosen, maps, maps_each


def _composite(op: Callable[[SSAValue], hlir.TensorOp], x: Term) -> Term:
    return Term(x.builder, x.builder.emit(op(x.value)))


def _softplus(x: Term, beta: float = 1, threshold: float = 20) -> Term:
    return x.where(x * beta > threshold, (x * beta).apply(hlir.ExpOp).apply(hlir.Log1pOp) / beta)


def _mish(x: Term, threshold: float = 20, lambda_: float | None = None) -> Term:
    return x * _softplus(x, 1, threshold if lambda_ is None else lambda_).apply(hlir.TanhOp)


def _swish(x: Term, beta: float = 1) -> Term:
    return _composite(hlir.SiluOp, x) if beta == 1 else x * _composite(hlir.SigmoidOp, x * beta)


def _elu(x: Term, alpha: float = 1) -> Term:
    return x.where(x > 0, x.apply(hlir.Expm1Op) * alpha)


def _logit(x: Term, eps: float = 1e-6) -> Term:
    x = x.clip(eps, 1 - eps) if eps else x
    return (x / (1 - x)).apply(hlir.LogOp)


# The parameters after the first are the op's attributes.
FORMULAS: dict[str, Callable[..., Term]] = {
    "relu": lambda x: _composite(hlir.ReluOp, x),
    "sigmoid": lambda x: _composite(hlir.SigmoidOp, x),
    "silu": lambda x: _composite(hlir.SiluOp, x),
    "gelu": lambda x, approximate=False: _composite(hlir.GeluTanhOp if approximate else hlir.GeluOp, x),
    "swish": _swish,
    "relu6": lambda x, threshold=6: x.clip(0, threshold),
    "leaky_relu": lambda x, negative_slope=0.02: x.where(x >= 0, x * negative_slope),
    "elu": _elu,
    "selu": lambda x, scale, alpha: _elu(x, alpha) * scale,
    "celu": lambda x, alpha=1: x.where(x > 0, (x / alpha).apply(hlir.Expm1Op) * alpha),
    "hardtanh": lambda x, t_min=0, t_max=24: x.clip(t_min, t_max),
    "hardsigmoid": lambda x, slope=0.2, offset=0.5: (x * slope + offset).clip(0, 1),
    "hardswish": lambda x, threshold=6, scale=6, offset=3: x * (x + offset).clip(0, threshold) / scale,
    "hardshrink": lambda x, threshold=0.5: x.where(abs(x) > threshold, 0),
    "softshrink": lambda x, threshold=0.5: x - x.clip(-threshold, threshold),
    "tanh_shrink": lambda x: x - x.apply(hlir.TanhOp),
    "thresholded_relu": lambda x, threshold=1, value=0: x.where(x > threshold, value),
    "softplus": _softplus,
    "softsign": lambda x: x / (abs(x) + 1),
    "logsigmoid": lambda x: x.at_most(0) - (-abs(x)).apply(hlir.ExpOp).apply(hlir.Log1pOp),
    "mish": _mish,
    "stanh": lambda x, scale_a, scale_b: (x * scale_a).apply(hlir.TanhOp) * scale_b,
    "logit": _logit,
}


def _mapper_of(formula: Callable[..., Term]) -> Callable[..., SSAValue]:
    def mapper(b: ModelBuilder, x: SSAValue, **attributes: Any) -> SSAValue:
        return formula(Term(b, x).widened(), **attributes).cast(dtype_of(x)).value

    operands = list(inspect.signature(mapper).parameters.values())[:2]
    attributes = list(inspect.signature(formula).parameters.values())[1:]
    signature = inspect.Signature([*operands, *(p.replace(kind=p.KEYWORD_ONLY) for p in attributes)])
    mapper.__signature__ = signature  # type: ignore[attr-defined]
    return mapper


for _name, _formula in FORMULAS.items():
    maps(_name)(_mapper_of(_formula))


@maps_each({"softmax": hlir.SoftmaxOp, "log_softmax": hlir.LogSoftmaxOp})
def _softmax(
    op: type[hlir.SoftmaxLikeOp], b: ModelBuilder, x: SSAValue, *, axis: int = -1, data_format: str = ""
) -> SSAValue:
    """Older files have a `data_format`, which `axis` makes redundant."""
    rows = x if shape_of(x) else b.ravel(x)
    return b.reshape(b.emit(op(rows, [normal_axis(axis, len(shape_of(rows)))])), shape_of(x))


@maps("prelu")
def _prelu(
    b: ModelBuilder, x: SSAValue, alpha: SSAValue, *, mode: str, data_format: str = "NCHW"
) -> SSAValue:
    shape = shape_of(x)
    per_channel = [-1, *[1] * (len(shape) - 2 if channel_axis(data_format) == 1 else 0)]
    slope = b.reshape(alpha, chosen("mode", mode, {"all": [], "channel": per_channel, "element": shape[1:]}))
    return Term(b, x).where(Term(b, x) > 0, Term(b, x) * slope).value


@maps("swiglu")
def _swiglu(b: ModelBuilder, x: SSAValue, y: SSAValue | None = None) -> SSAValue:
    gate, value = b.split(x, 2, -1) if y is None else (x, y)
    return b.apply(hlir.MulOp, b.emit(hlir.SiluOp(gate)), value)


@maps("maxout")
def _maxout(b: ModelBuilder, x: SSAValue, *, groups: int, axis: int = 1) -> SSAValue:
    shape, at = shape_of(x), normal_axis(axis, len(shape_of(x)))
    grouped = b.reshape(x, [*shape[:at], shape[at] // groups, groups, *shape[at + 1 :]])
    return b.reduce(hlir.ReduceMaxOp, grouped, at + 1)
