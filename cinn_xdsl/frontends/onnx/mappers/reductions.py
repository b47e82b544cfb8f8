"""Reductions, running totals and top-k."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from xdsl.ir import SSAValue

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.builder import Builder, dtype_of, shape_of
from cinn_xdsl.frontends.builder.axes import normal_axes, normal_axis
from cinn_xdsl.frontends.importer import MappedNode, ModelBuilder, Unsupported
from cinn_xdsl.frontends.onnx.mappers.operands import (
    as_float,
    axis_of,
    divide,
    extent_in,
    int_in,
    ints_of,
    maps,
    widened,
)

_Axes: TypeAlias = Sequence[int]


def _sum(b: Builder, x: SSAValue, axes: _Axes) -> SSAValue:
    return b.reduce(hlir.SumOp, x, axes)


def _sum_of_squares(b: Builder, x: SSAValue, axes: _Axes) -> SSAValue:
    x = widened(b, x)
    return _sum(b, b.apply(hlir.MulOp, x, x), axes)


def _mean(b: Builder, x: SSAValue, axes: _Axes) -> SSAValue:
    if (kind := dtype_of(x).kind) == "f":
        return b.mean(x, axes)
    wide = DType.u64 if kind == "u" else DType.i64
    return divide(b, _sum(b, b.cast(x, wide), axes), b.extent(b.count(x, axes), wide))


def _limits(dtype: DType) -> tuple[Any, Any]:
    if dtype.kind in "iu":
        return np.iinfo(dtype.numpy).min, np.iinfo(dtype.numpy).max
    return (-math.inf, math.inf) if dtype.kind == "f" else (False, True)


def _extreme(b: Builder, x: SSAValue, axes: _Axes, *, largest: bool) -> SSAValue:
    dtype = dtype_of(x)
    if dtype is DType.bool:
        return b.reduce(hlir.AnyOp if largest else hlir.AllOp, x, axes)
    if b.count(x, axes) == 0:
        kept = [extent for axis, extent in enumerate(shape_of(x)) if axis not in axes]
        return b.constant(_limits(dtype)[not largest], dtype, kept)
    return b.reduce(hlir.ReduceMaxOp if largest else hlir.ReduceMinOp, x, axes)


def _log_sum_exp(b: Builder, x: SSAValue, axes: _Axes) -> SSAValue:
    x = as_float(b, x)
    top = _extreme(b, x, axes, largest=True)
    # Subtracting an infinity would make a NaN of it.
    top = b.select(b.apply(hlir.LessOp, b.apply(hlir.AbsOp, top), math.inf), top, 0)
    exps = b.apply(hlir.ExpOp, b.apply(hlir.SubOp, x, b.expand_dims(top, axes)))
    return b.apply(hlir.AddOp, b.apply(hlir.LogOp, _sum(b, exps, axes)), top)


_REDUCTIONS: dict[str, Callable[[Builder, SSAValue, _Axes], SSAValue]] = {
    "ReduceSum": _sum,
    "ReduceProd": lambda b, x, axes: b.reduce(hlir.ProdOp, x, axes),
    "ReduceMean": _mean,
    "ReduceSumSquare": _sum_of_squares,
    "ReduceL1": lambda b, x, axes: _sum(b, b.apply(hlir.AbsOp, x), axes),
    "ReduceL2": lambda b, x, axes: b.apply(hlir.SqrtOp, _sum_of_squares(b, as_float(b, x), axes)),
    "ReduceLogSum": lambda b, x, axes: b.apply(hlir.LogOp, _sum(b, as_float(b, x), axes)),
    "ReduceLogSumExp": _log_sum_exp,
    "ReduceMax": partial(_extreme, largest=True),
    "ReduceMin": partial(_extreme, largest=False),
}
_NEED_ELEMENTS = ("ReduceMax", "ReduceMin", "ReduceLogSumExp")


@maps(*(name for name in _REDUCTIONS if name not in _NEED_ELEMENTS))
def _reduce(b: ModelBuilder, node: MappedNode) -> SSAValue:
    x = node.inputs[0]
    listed = ints_of(b, node, 1, "axes") or ([] if node.attributes.get("noop_with_empty_axes") else None)
    axes = normal_axes(listed, len(shape_of(x)))
    reduced = b.cast(_REDUCTIONS[node.op](b, x, axes), dtype_of(x))
    return b.expand_dims(reduced, axes if node.attributes.get("keepdims", 1) else ())


@maps(*_NEED_ELEMENTS)
def _reduce_some(b: ModelBuilder, node: MappedNode) -> SSAValue:
    """A symbolic extent that is reduced must not be 0."""
    return _reduce(b, node)


@maps("ArgMax", "ArgMin")
def _arg_extreme(b: ModelBuilder, node: MappedNode) -> SSAValue:
    (x,) = node.inputs
    axis, op = axis_of(node, x, 0), hlir.ArgMaxOp if node.op == "ArgMax" else hlir.ArgMinOp
    keepdims = bool(node.attributes.get("keepdims", 1))
    if not node.attributes.get("select_last_index"):
        return b.reduce(op, x, axis, keepdims=keepdims)
    from_end = b.reduce(op, b.flip(x, axis), axis, keepdims=keepdims)
    return b.apply(hlir.SubOp, b.extent(shape_of(x)[axis] - 1), from_end)


@maps("CumSum", "CumProd")
def _cumulate(b: ModelBuilder, node: MappedNode) -> SSAValue:
    x, axis = node.inputs
    return b.scan(
        hlir.SumOp if node.op == "CumSum" else hlir.ProdOp,
        x,
        normal_axis(int_in(b, axis, "axis"), len(shape_of(x))),
        reverse=bool(node.attributes.get("reverse")),
        exclusive=bool(node.attributes.get("exclusive")),
    )


@maps("LogCumSumExp")
def _log_cum_sum_exp(b: ModelBuilder, node: MappedNode) -> SSAValue:
    """The extent of the axis must not be symbolic."""
    (x,) = node.inputs
    axis, totals = axis_of(node, x, 0), widened(b, x)
    if (extent := shape_of(x)[axis].const) is None:
        raise Unsupported(f"the extent of its axis, {shape_of(x)[axis]}, is symbolic")
    # Each round doubles how many elements a total covers.
    for reach in (2**round for round in range(max(extent - 1, 0).bit_length())):
        done, rest = b.split(totals, [reach], axis)
        totals = b.concat([done, b.apply(hlir.LogaddexpOp, rest, b.slice(totals, axis, 0, -reach))], axis)
    return b.cast(totals, dtype_of(x))


@maps("TopK")
def _top_k(b: ModelBuilder, node: MappedNode) -> Sequence[SSAValue]:
    """NaN counts as the largest."""
    x = node.inputs[0]
    k = node.attributes["k"] if node.version < 10 else extent_in(b, node.inputs[1], "K")
    return b.top_k(x, k, axis_of(node, x, -1), largest=bool(node.attributes.get("largest", 1)))
