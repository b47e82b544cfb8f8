"""Constants, and tensors that are made from their positions."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnValueError
from cinn_xdsl.base.expr import Expr, maximum
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.builder import Builder, dtype_of, shape_of
from cinn_xdsl.frontends.builder.axes import count_steps, describe, normal_axis
from cinn_xdsl.frontends.importer import MappedNode, ModelBuilder, Unsupported
from cinn_xdsl.frontends.onnx.mappers.operands import (
    extent_in,
    maps,
    positions,
    scalar,
    widened,
)
from cinn_xdsl.frontends.onnx.tensors import dtype_named

_LITERALS: dict[str, Any] = {
    "value": None,
    "sparse_value": None,
    **dict.fromkeys(("value_float", "value_floats"), np.float32),
    **dict.fromkeys(("value_int", "value_ints"), np.int64),
}


@maps("Constant")
def _constant(b: ModelBuilder, node: MappedNode) -> SSAValue:
    if len(node.attributes) != 1:
        raise CinnValueError(f"a constant needs exactly one value, but has {sorted(node.attributes)}")
    ((name, value),) = node.attributes.items()
    if name not in _LITERALS:
        raise Unsupported("it holds strings")
    array = np.asarray(value, _LITERALS[name])
    return b.constant(array, DType.of(array.dtype))


@maps("ConstantOfShape")
def _constant_of_shape(b: ModelBuilder, node: MappedNode) -> SSAValue:
    value, shape = np.asarray(node.attributes.get("value", np.float32(0))), b.extents(node.inputs[0])
    if value.size != 1:
        raise CinnValueError(f"`value` must have one element, but has {value.size}")
    b.require(shape, f"an extent of the shape {describe(shape)} is negative")
    return b.constant(value.reshape(()), DType.of(value.dtype), shape)


@maps("Range")
def _range(b: ModelBuilder, node: MappedNode) -> SSAValue:
    """Only integer bounds may be symbolic."""
    dtype = dtype_of(node.inputs[0])
    start, limit, delta = (scalar(b, *each) for each in zip(node.inputs, ("start", "limit", "delta")))
    if (step := b.known(delta).item()) == 0:
        raise CinnValueError("`delta` must not be 0")
    if dtype.kind == "f":
        count = _count_floats(b, start, limit, step)
    else:
        span = extent_in(b, limit, "limit") - extent_in(b, start, "start")
        count = count_steps(span, step, b.ranges)
    values = b.cast(b.iota(count), dtype.accumulator)
    if step != 1:
        values = b.apply(hlir.MulOp, values, step)
    return b.cast(b.apply(hlir.AddOp, values, widened(b, start)), dtype)


def _count_floats(b: ModelBuilder, start: SSAValue, limit: SSAValue, step: float) -> Expr:
    first = float(b.known(start))
    # Exporters write `arange(n, dtype=float)` with a cast of `n`, which may be symbolic.
    whole = limit.owner.input if isinstance(limit.owner, hlir.CastOp) else limit
    if dtype_of(whole).kind in "iu" and step > 0 and first.is_integer() and float(step).is_integer():
        span = extent_in(b, whole, "limit") - int(first)
        return b.ranges.simplify(maximum(span, 0)).ceil_div(int(step))
    if not math.isfinite(count := (float(b.known(limit)) - first) / step):
        raise CinnValueError("the bounds and the step must be finite")
    return Expr.of(max(math.ceil(count), 0))


def _diagonals(b: Builder, rows: Expr, columns: Expr) -> SSAValue:
    """The diagonal that each element of a matrix is on. Those above the main one are positive."""
    return b.apply(hlir.SubOp, b.iota(columns), b.expand_dims(b.iota(rows), 1))


@maps("EyeLike")
def _eye_like(b: ModelBuilder, node: MappedNode) -> SSAValue:
    (x,) = node.inputs
    if len(shape := shape_of(x)) != 2:
        raise CinnValueError(f"the input must be a matrix, but has the shape {describe(shape)}")
    dtype = dtype_named(node.attributes["dtype"]) if "dtype" in node.attributes else dtype_of(x)
    return b.cast(b.apply(hlir.EqualOp, _diagonals(b, *shape), node.attributes.get("k", 0)), dtype)


@maps("Trilu")
def _trilu(b: ModelBuilder, node: MappedNode) -> SSAValue:
    x, k = node.inputs[0], node.input(1)
    if len(shape := shape_of(x)) < 2:
        raise CinnValueError(f"the input needs at least 2 axes, but has the shape {describe(shape)}")
    compare = hlir.GreaterEqualOp if node.attributes.get("upper", 1) else hlir.LessEqualOp
    edge = 0 if k is None else b.cast(scalar(b, k, "k"), DType.i64)
    return b.select(b.apply(compare, _diagonals(b, *shape[-2:]), edge), x, 0)


@maps("OneHot")
def _one_hot(b: ModelBuilder, node: MappedNode) -> SSAValue:
    indices, depth, values = node.inputs
    count = extent_in(b, depth, "depth")
    b.require([count], f"`depth` is {count}, but must not be negative")
    axis = normal_axis(node.attributes.get("axis", -1), len(shape_of(indices)) + 1)
    indices = b.expand_dims(b.cast(indices, DType.i64), axis)
    if node.version >= 11:
        from_end = b.apply(hlir.AddOp, indices, b.extent(count))
        indices = b.select(b.apply(hlir.LessOp, indices, 0), from_end, indices)
    off, on = b.split(b.conform(values, [Expr.of(2)], "`values` must be a pair"), 2)
    places = positions(b, [count] * len(shape_of(indices)), axis)
    return b.select(b.apply(hlir.EqualOp, indices, places), on, off)


_WINDOWS = {
    "HannWindow": (0.5, -0.5),
    "HammingWindow": (25 / 46, -21 / 46),
    "BlackmanWindow": (0.42, -0.5, 0.08),
}
"""The weights of cos(0), cos(a), cos(2 * a)."""


@maps(*_WINDOWS)
def _window(b: ModelBuilder, node: MappedNode) -> SSAValue:
    size, weights = extent_in(b, node.inputs[0], "size"), _WINDOWS[node.op]
    b.require([size], f"`size` is {size}, but must not be negative")
    if node.op == "HammingWindow" and node.version >= 29:
        weights = node.attributes.get("alpha", 0.54), -node.attributes.get("beta", 0.46)
    period = b.extent(size if node.attributes.get("periodic", 1) else size - 1, DType.f64)
    turns = b.apply(hlir.DivOp, b.cast(b.iota(size), DType.f64), period)
    window = b.constant(weights[0], DType.f64, [size])
    for harmonic, weight in enumerate(weights[1:], 1):
        wave = b.apply(hlir.CosOp, b.apply(hlir.MulOp, turns, math.tau * harmonic))
        window = b.apply(hlir.AddOp, window, b.apply(hlir.MulOp, wave, weight))
    return b.cast(window, dtype_named(node.attributes.get("output_datatype", 1)))
