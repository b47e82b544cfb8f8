"""Softmax and its relatives."""

from __future__ import annotations

import math
from collections.abc import Sequence

from xdsl.ir import SSAValue

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.expr import ONE, product
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.builder import Builder, dtype_of, shape_of
from cinn_xdsl.frontends.importer import MappedNode, ModelBuilder
from cinn_xdsl.frontends.onnx.mappers.operands import axis_of, maps, widened


def _log_of_total(b: Builder, shifted: SSAValue, axes: Sequence[int]) -> SSAValue:
    """`log(sum(exp(shifted)))`, where the largest of each row is 0.

    ONNX asks for a small relative error even in a log-probability near 0. So the 1 that the largest gives is
    left out of the sum, where it would swamp the rest.
    """
    shifted = widened(b, shifted)
    is_top = b.apply(hlir.EqualOp, shifted, 0)
    ties = b.apply(hlir.SubOp, b.reduce(hlir.SumOp, b.cast(is_top, dtype_of(shifted)), axes), 1)
    rest = b.reduce(hlir.SumOp, b.select(is_top, 0, b.apply(hlir.ExpOp, shifted)), axes)
    return b.apply(hlir.Log1pOp, b.apply(hlir.AddOp, rest, ties))


def log_softmax(b: Builder, x: SSAValue, axes: Sequence[int]) -> SSAValue:
    wide = widened(b, x)
    shifted = b.apply(hlir.SubOp, wide, b.reduce(hlir.ReduceMaxOp, wide, axes, keepdims=True))
    logs = b.expand_dims(_log_of_total(b, shifted, axes), axes)
    return b.cast(b.apply(hlir.SubOp, shifted, logs), dtype_of(x))


def _hardmax(b: Builder, x: SSAValue, axes: Sequence[int]) -> SSAValue:
    row = [extent if axis in axes else ONE for axis, extent in enumerate(shape_of(x))]
    first = b.reduce(hlir.ArgMaxOp, x, axes, keepdims=True)
    return b.cast(b.apply(hlir.EqualOp, b.reshape(b.iota(product(row)), row), first), dtype_of(x))


def _softmax(b: Builder, x: SSAValue, axes: Sequence[int]) -> SSAValue:
    if dtype_of(x) is not DType.f16:
        return b.emit(hlir.SoftmaxOp(x, axes))
    # ONNX defines it by steps that each round to f16, and its tests allow less than one such rounding.
    top = b.reduce(hlir.ReduceMaxOp, x, axes, keepdims=True)
    exps = widened(b, b.apply(hlir.ExpOp, b.apply(hlir.SubOp, x, top)))
    total = b.reduce(hlir.SumOp, exps, axes, keepdims=True)
    rounded = widened(b, b.cast(total, DType.f16))
    total = b.select(b.apply(hlir.LessOp, rounded, math.inf), rounded, total)
    return b.cast(b.apply(hlir.DivOp, exps, total), DType.f16)


_FORMULAS = {"Softmax": _softmax, "LogSoftmax": log_softmax, "Hardmax": _hardmax}


@maps(*_FORMULAS)
def _normalise(b: ModelBuilder, node: MappedNode) -> SSAValue:
    """A symbolic extent that is reduced must not be 0."""
    x: SSAValue = node.inputs[0]
    shape, axis = shape_of(x), axis_of(node, x, -1 if node.version >= 13 else 1)
    # Before opset 13, the axes from `axis` on count as one.
    axes = range(axis, axis + 1 if node.version >= 13 else len(shape))
    return x if product(shape) == 0 else _FORMULAS[node.op](b, x, axes)


@maps("Log")
def _log(b: ModelBuilder, node: MappedNode) -> SSAValue:
    """`log(sum(exp(x - max(x))))`, written out, is as accurate as in `LogSoftmax`."""
    (x,) = node.inputs
    total = x.owner.input.owner if isinstance(x.owner, hlir.ReshapeOp) else x.owner
    if (
        isinstance(total, hlir.SumOp)
        and isinstance(exps := total.input.owner, hlir.ExpOp)
        and _is_less_its_maximum(exps.input, total.axes.data)
    ):
        return b.reshape(b.cast(_log_of_total(b, exps.input, total.axes.data), dtype_of(x)), shape_of(x))
    return b.apply(hlir.LogOp, x)


def _is_less_its_maximum(value: SSAValue, axes: tuple[int, ...]) -> bool:
    if not isinstance(difference := value.owner, hlir.SubOp):
        return False
    spread = difference.rhs.owner
    kept = spread.input.owner if isinstance(spread, hlir.BroadcastOp) else spread
    row_shape = tuple(ONE if axis in axes else extent for axis, extent in enumerate(shape_of(value)))
    if not isinstance(kept, hlir.ReshapeOp) or kept.type.shape != row_shape:
        return False
    top = kept.input.owner
    return isinstance(top, hlir.ReduceMaxOp) and top.input is difference.lhs and top.axes.data == axes
