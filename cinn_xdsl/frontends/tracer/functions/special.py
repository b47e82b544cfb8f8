"""The functions of SciPy that have formulas here. Each is accurate in its tails, as SciPy's is."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.builder import Builder, dtype_of
from cinn_xdsl.frontends.tracer.array import Array
from cinn_xdsl.frontends.tracer.context import builder
from cinn_xdsl.frontends.tracer.dispatch import implements
from cinn_xdsl.frontends.tracer.functions.foreign_functions import call_listed
from cinn_xdsl.frontends.tracer.functions.pieces import floating, fresh, operand
from cinn_xdsl.frontends.tracer.functions.ufuncs import SCIPY_FORMULAS


def _ufunc(formula: Callable[..., Any]) -> Callable[..., Any]:
    def on_values(b: Builder, *values: SSAValue) -> SSAValue:
        return b.cast(formula(*map(Array, values)).value, dtype_of(values[0]))

    SCIPY_FORMULAS[f"scipy.special.{formula.__name__}"] = on_values
    return formula


SCIPY_FORMULAS.update(
    (f"scipy.special.{op.FUNCTION}", lambda b, x, op=op: b.apply(op, x))
    for op in (hlir.ErfOp, hlir.ErfcOp, hlir.Expm1Op, hlir.Log1pOp, hlir.CbrtOp, hlir.Exp2Op)
)


@_ufunc
def ndtr(x: Any) -> Any:
    """In float64, since the tail magnifies the rounding of its argument by `x * x`."""
    return 0.5 * operand(Array(builder().apply(hlir.ErfcOp, (x.astype(float) * -math.sqrt(0.5)).value)))


@_ufunc
def expit(x: Any) -> Any:
    return 1 / (1 + np.exp(-x))


@_ufunc
def log_expit(x: Any) -> Any:
    rest = np.log1p(np.exp(-abs(x)))
    return np.where(x < 0, x - rest, -rest)


@_ufunc
def logit(x: Any) -> Any:
    """Near a half, the logarithm of the odds would lose its leading digits."""
    return np.where(x < 0.3, np.log(x / (1 - x)), np.log1p((2 * x - 1) / (1 - x)))


@_ufunc
def xlogy(x: Any, y: Any) -> Any:
    return np.where((x == 0) & ~np.isnan(y), 0, x * np.log(y))


@_ufunc
def xlog1py(x: Any, y: Any) -> Any:
    return np.where((x == 0) & ~np.isnan(y), 0, x * np.log1p(y))


@_ufunc
def entr(x: Any) -> Any:
    return np.where(x < 0, -np.inf, np.where(x == 0, 0, -x * np.log(x)))


@implements("scipy.special.softplus")
def softplus(x: Any) -> Any:
    return np.logaddexp(0, operand(x))


@implements("scipy.special.softmax")
def softmax(x: Any, axis: Any = None) -> Any:
    exps = np.exp((x := operand(x)) - x.max(axis, keepdims=True))
    return exps / exps.sum(axis, keepdims=True)


@implements("scipy.special.log_softmax")
def log_softmax(x: Any, axis: Any = None) -> Any:
    top = (x := operand(x)).max(axis, keepdims=True)
    shifted = x - np.where(np.isfinite(top), top, top.dtype.type(0))
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


@implements("scipy.special.logsumexp")
def logsumexp(
    a: Any, axis: Any = None, b: Any = None, keepdims: Any = False, return_sign: Any = False
) -> Any:
    if b is not None or return_sign:
        return call_listed("scipy.special.logsumexp", a, axis, b, keepdims, return_sign)
    a = np.atleast_1d(floating(a))
    top = a.max(axis, keepdims=True, initial=-np.inf)
    # Leaving one of the largest terms out of the sum keeps the digits of the others.
    others = np.where(a == top, 0, np.exp(a - top)).sum(axis, keepdims=True)
    ties = np.count_nonzero(a == top, axis, keepdims=True)
    result = np.where(np.isfinite(top), np.log1p(others + (ties - 1).astype(a.dtype)) + top, top)
    return fresh(
        result if keepdims else result.squeeze(tuple(range(a.ndim)) if axis is None else axis), scalar=True
    )


def _define_normal(name: str, formula: Callable[[Any, Any], Any]) -> None:
    @implements(f"scipy.stats.norm.{name}")
    def method(x: Any, loc: Any = 0, scale: Any = 1) -> Any:
        x, loc, scale = operand(x), operand(loc), operand(scale)
        standard = ((x - loc) / scale).astype(float)
        return fresh(np.where(scale > 0, formula(standard, scale), np.nan), scalar=True)


_ROOT_OF_TAU = math.sqrt(math.tau)
_define_normal("cdf", lambda z, scale: ndtr(z))
_define_normal("sf", lambda z, scale: ndtr(-z))
_define_normal("pdf", lambda z, scale: np.exp(-z * z / 2) / _ROOT_OF_TAU / scale)
_define_normal("logpdf", lambda z, scale: -z * z / 2 - math.log(_ROOT_OF_TAU) - np.log(scale))

_METRICS: dict[str, Callable[[Any], Any]] = {
    "sqeuclidean": lambda gaps: (gaps * gaps).sum(-1),
    "euclidean": lambda gaps: np.sqrt((gaps * gaps).sum(-1)),
    "cityblock": lambda gaps: abs(gaps).sum(-1),
}


@implements("scipy.spatial.distance.cdist")
def cdist(XA: Any, XB: Any, metric: Any = "euclidean", **kwargs: Any) -> Any:
    a, b = operand(XA), operand(XB)
    if kwargs or metric not in _METRICS or (a.ndim, b.ndim) != (2, 2):
        return call_listed("scipy.spatial.distance.cdist", a, b, metric, **kwargs)
    builder().agree(a.type.shape[1], b.type.shape[1], "XA and XB must have the same number of columns")
    return _METRICS[metric](a.astype(float)[:, None] - b.astype(float))
