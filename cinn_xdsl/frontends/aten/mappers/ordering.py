"""Scans and sorts."""

from __future__ import annotations

import math

import numpy as np
from xdsl.ir import SSAValue

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.expr import ZERO
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.aten.mappers.arguments import with_axis
from cinn_xdsl.frontends.aten.mappers.conversions import converted
from cinn_xdsl.frontends.aten.mappers.operands import is_on_cpu, maps, result_type
from cinn_xdsl.frontends.builder import Builder, dtype_of, shape_of
from cinn_xdsl.frontends.builder.axes import Span
from cinn_xdsl.frontends.builder.terms import Term
from cinn_xdsl.frontends.importer import MappedNode, ModelBuilder

_WIDER = {DType.f16: DType.f32, DType.bf16: DType.f32, DType.f32: DType.f64}


@maps("cumsum.default", "cumprod.default")
def _scan(b: ModelBuilder, node: MappedNode) -> SSAValue:
    type = result_type(node)
    x, axis = with_axis(b, converted(b, node.inputs[0], type.dtype), node.attributes["dim"])
    # On a CPU, PyTorch keeps the running total of f32 in f64.
    x = b.cast(x, DType.f64) if type.dtype is DType.f32 and is_on_cpu(node) else x
    return b.reshape(b.scan(hlir.SumOp if "cumsum" in node.op else hlir.ProdOp, x, axis), type.shape)


def _order(b: Builder, x: SSAValue, axis: int, descending: bool) -> SSAValue:
    """The positions of a stable sort in which NaN is the largest."""
    if not descending or dtype_of(x).kind != "f":
        return b.sort(x, axis, descending=descending)[1]
    mirrored = b.flip(b.sort(b.flip(x, axis), axis)[1], axis)
    return b.apply(hlir.SubOp, b.extent(shape_of(x)[axis] - 1), mirrored)


def _found(b: Builder, node: MappedNode, x: SSAValue, positions: SSAValue, axis: int) -> list[SSAValue]:
    shape = result_type(node).shape
    return [b.reshape(each, shape) for each in (b.take_along_axis(x, positions, axis), positions)]


@maps("sort.default", "sort.stable")
def _sort(b: ModelBuilder, node: MappedNode) -> list[SSAValue]:
    x, axis = with_axis(b, node.inputs[0], node.attributes["dim"])
    return _found(b, node, x, _order(b, x, axis, node.attributes["descending"]), axis)


@maps("topk")
def _top_k(b: ModelBuilder, node: MappedNode) -> list[SSAValue]:
    """The result is always sorted, and ties go to the first. PyTorch promises no order for either."""
    x, axis = with_axis(b, node.inputs[0], node.attributes["dim"])
    dtype, largest, shape = dtype_of(x), node.attributes["largest"], result_type(node).shape
    count, keys = (shape or shape_of(x))[axis], Term(b, x)
    if largest and dtype is DType.f64:
        return _found(b, node, x, b.window(_order(b, x, axis, True), {axis: Span(ZERO, 1, count)}), axis)
    if largest and dtype in _WIDER:
        # NaN must beat infinity, and a wider float has room for both.
        below_nan = keys.cast(_WIDER[dtype]).at_most(np.finfo(_WIDER[dtype].numpy).max)
        keys = below_nan.where(keys.equals(keys), math.inf)
    return _found(b, node, x, b.top_k(keys.value, count, axis, largest=largest)[1], axis)
