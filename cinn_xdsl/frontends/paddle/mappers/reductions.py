"""Reductions and ordering."""

from __future__ import annotations

import math

from xdsl.ir import SSAValue

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.builder import dtype_of, shape_of
from cinn_xdsl.frontends.builder.terms import Term
from cinn_xdsl.frontends.importer import ModelBuilder
from cinn_xdsl.frontends.paddle.mappers.arguments import (
    Ints,
    dtype_or,
    extent,
    integer,
    ints,
    maps,
    maps_each,
)
from cinn_xdsl.frontends.paddle.program import dtype_named

_REDUCTIONS: dict[str, type[hlir.ReduceOp]] = {
    "sum": hlir.SumOp,
    "prod": hlir.ProdOp,
    **dict.fromkeys(("max", "amax"), hlir.ReduceMaxOp),
    **dict.fromkeys(("min", "amin"), hlir.ReduceMinOp),
    "any": hlir.AnyOp,
    "all": hlir.AllOp,
}


def _axes(b: ModelBuilder, x: SSAValue, axis: Ints, reduce_all: bool) -> list[int] | None:
    """No axes mean all of them, and a tensor of rank 0 may be reduced along its axis 0."""
    return None if reduce_all or not shape_of(x) else ints(b, axis) or None


@maps_each(_REDUCTIONS)
def _reduce(
    op: type[hlir.ReduceOp],
    b: ModelBuilder,
    x: SSAValue,
    axis: Ints = (),
    *,
    keepdim: bool = False,
    reduce_all: bool = False,
    dtype: str | None = None,
) -> SSAValue:
    result = dtype_or(dtype, x)
    if op in (hlir.AnyOp, hlir.AllOp):
        result = DType.bool
    elif op is hlir.SumOp and result in (DType.bool, DType.i32) and dtype != result.numpy_name:
        result = DType.i64
    return b.reduce(op, b.cast(x, result), _axes(b, x, axis, reduce_all), keepdims=keepdim)


@maps("mean", "mean_all")
def _mean(
    b: ModelBuilder,
    x: SSAValue,
    axis: Ints = (),
    *,
    keepdim: bool = False,
    reduce_all: bool = False,
    dtype: str | None = None,
) -> SSAValue:
    result = dtype_or(dtype, x)
    real = b.cast(x, result if result.kind == "f" else DType.f64)
    return b.cast(b.mean(real, _axes(b, x, axis, reduce_all), keepdims=keepdim), result)


@maps("logsumexp")
def _logsumexp(
    b: ModelBuilder, x: SSAValue, *, axis: Ints = (), keepdim: bool = False, reduce_all: bool = False
) -> SSAValue:
    axes, wide = _axes(b, x, axis, reduce_all), Term(b, x).widened()
    top = Term(b, b.reduce(hlir.ReduceMaxOp, wide.value, axes, keepdims=True))
    top = top.where(abs(top) < math.inf, 0)
    sums = b.reduce(hlir.SumOp, (wide - top).apply(hlir.ExpOp).value, axes, keepdims=keepdim)
    return (Term(b, sums).apply(hlir.LogOp) + b.reshape(top.value, shape_of(sums))).cast(dtype_of(x)).value


def _norm(b: ModelBuilder, x: SSAValue, order: float, axes: list[int] | None, keepdim: bool) -> SSAValue:
    def folded(op: type[hlir.ReduceOp], terms: Term) -> Term:
        return Term(b, b.reduce(op, terms.value, axes, keepdims=keepdim))

    wide = Term(b, x).widened()
    if math.isinf(order):
        norm = folded(hlir.ReduceMaxOp if order > 0 else hlir.ReduceMinOp, abs(wide))
    elif order == 0:
        norm = folded(hlir.SumOp, wide.differs(0).cast(dtype_of(wide.value)))
    elif order == 2:
        norm = folded(hlir.SumOp, wide * wide).apply(hlir.SqrtOp)
    else:
        norm = folded(hlir.SumOp, abs(wide) ** order) ** (1 / order)
    return norm.cast(dtype_of(x)).value


@maps("p_norm")
def _p_norm(
    b: ModelBuilder,
    x: SSAValue,
    *,
    porder: float = 2,
    axis: int = -1,
    keepdim: bool = False,
    asvector: bool = False,
    epsilon: float = 0,
) -> SSAValue:
    """Only the gradient uses `epsilon`."""
    return _norm(b, x, porder, _axes(b, x, axis, asvector), keepdim)


@maps("frobenius_norm")
def _frobenius_norm(
    b: ModelBuilder,
    x: SSAValue,
    axis: Ints = (),
    *,
    keep_dim: bool = False,
    reduce_all: bool = False,
    dtype: str | None = None,
) -> SSAValue:
    return _norm(b, b.cast(x, dtype_or(dtype, x)), 2, _axes(b, x, axis, reduce_all), keep_dim)


@maps_each({"argmax": hlir.ArgMaxOp, "argmin": hlir.ArgMinOp})
def _arg_reduce(
    op: type[hlir.ReduceOp],
    b: ModelBuilder,
    x: SSAValue,
    axis: Ints,
    *,
    keepdims: bool = False,
    flatten: bool = False,
    dtype: str | None = None,
) -> SSAValue:
    found = b.reduce(op, x, _axes(b, x, axis, flatten), keepdims=keepdims)
    return b.cast(found, dtype_named(dtype or "int64"))


@maps("cumsum")
def _cumsum(
    b: ModelBuilder,
    x: SSAValue,
    axis: Ints = -1,
    *,
    flatten: bool = False,
    exclusive: bool = False,
    reverse: bool = False,
) -> SSAValue:
    rows = b.ravel(x) if flatten or not shape_of(x) else x
    sums = b.scan(hlir.SumOp, rows, integer(b, axis), reverse=reverse, exclusive=exclusive)
    return sums if flatten else b.reshape(sums, shape_of(x))


@maps("cumprod")
def _cumprod(
    b: ModelBuilder, x: SSAValue, *, dim: int, exclusive: bool = False, reverse: bool = False
) -> SSAValue:
    return b.scan(hlir.ProdOp, x, dim, reverse=reverse, exclusive=exclusive)


@maps("argsort")
def _argsort(
    b: ModelBuilder, x: SSAValue, *, axis: int = -1, descending: bool = False, stable: bool = False
) -> tuple[SSAValue, SSAValue]:
    """The order is always stable."""
    return b.sort(x, axis, descending=descending)


@maps("topk")
def _topk(
    b: ModelBuilder, x: SSAValue, k: Ints, *, axis: int = -1, largest: bool = True, sorted: bool = True
) -> tuple[SSAValue, SSAValue]:
    """The results are always sorted."""
    return b.top_k(x, extent(b, k), axis, largest=largest)
