"""Linear quantisation, and the products of quantised tensors, which are summed in i32."""

from __future__ import annotations

from xdsl.ir import SSAValue

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnTypeError
from cinn_xdsl.base.expr import product
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.builder import dtype_of, shape_of
from cinn_xdsl.frontends.builder.axes import describe, normal_axis, replaced
from cinn_xdsl.frontends.builder.terms import Term
from cinn_xdsl.frontends.importer import MappedNode, ModelBuilder
from cinn_xdsl.frontends.onnx.mappers.convolutions import convolve
from cinn_xdsl.frontends.onnx.mappers.operands import maps
from cinn_xdsl.frontends.onnx.tensors import dtype_named


def _along(b: ModelBuilder, parameter: SSAValue, x: SSAValue, axis: int, block: int = 0) -> Term:
    """A scale or a zero point, for all of `x`, for each index of `axis`, or for each block of them."""
    shape, given = shape_of(x), shape_of(parameter)
    if product(given) == 1:
        return Term(b, b.reshape(parameter, []))
    message = (
        f"a scale or zero point of shape {describe(given)} does not fit axis {axis} of {describe(shape)}"
    )
    axis = normal_axis(axis, len(shape))
    if block > 0:
        parameter = b.conform(parameter, replaced(shape, axis, shape[axis].ceil_div(block)), message)
        return Term(b, b.crop(b.repeat(parameter, block, axis), axis, 0, shape[axis]))
    if len(given) > 1:
        return Term(b, b.broadcast(parameter, shape))
    return Term(b, b.expand_dims(b.conform(parameter, [shape[axis]], message), range(1, len(shape) - axis)))


def _centred(b: ModelBuilder, x: SSAValue, zero: SSAValue | None, axis: int, block: int = 0) -> SSAValue:
    if dtype_of(x).kind not in "iu" or (zero is not None and dtype_of(zero) is not dtype_of(x)):
        raise CinnTypeError("a quantised tensor and its zero point must have one integer dtype")
    wide = Term(b, x).cast(DType.i32)
    return (wide if zero is None else wide - _along(b, zero, x, axis, block).cast(DType.i32)).value


def _quantised(scaled: Term, zero: Term | None, dtype: DType) -> SSAValue:
    """The cast saturates."""
    whole = scaled.widened().apply(hlir.RintOp)
    return (whole if zero is None else whole + zero.cast(dtype_of(whole.value))).cast(dtype).value


def _stated_dtype(node: MappedNode, name: str, default: DType) -> DType:
    return dtype_named(code) if (code := node.attributes.get(name)) else default


def _granularity(node: MappedNode) -> tuple[int, int]:
    rank = len(shape_of(node.inputs[0]))
    return node.attributes.get("axis", 1) if rank != 1 else 0, node.attributes.get("block_size", 0)


@maps("QuantizeLinear")
def _quantize(b: ModelBuilder, node: MappedNode) -> SSAValue:
    x, scale, zero = map(node.input, range(3))
    dtype = _stated_dtype(node, "output_dtype", DType.u8 if zero is None else dtype_of(zero))
    precision = _stated_dtype(
        node, "precision", dtype_of(scale) if dtype_of(scale).kind == "f" else DType.f64
    )
    scaled = Term(b, x).cast(precision) / _along(b, scale, x, *_granularity(node)).cast(precision)
    return _quantised(scaled, None if zero is None else _along(b, zero, x, *_granularity(node)), dtype)


@maps("DequantizeLinear")
def _dequantize(b: ModelBuilder, node: MappedNode) -> SSAValue:
    x, scale, zero = map(node.input, range(3))
    dtype = _stated_dtype(node, "output_dtype", dtype_of(scale))
    centred = Term(b, _centred(b, x, zero, *_granularity(node))).cast(dtype.accumulator)
    return (centred * _along(b, scale, x, *_granularity(node)).cast(dtype.accumulator)).cast(dtype).value


@maps("DynamicQuantizeLinear")
def _dynamic_quantize(b: ModelBuilder, node: MappedNode) -> list[SSAValue]:
    (x,) = node.inputs
    low, high = (
        Term(b, b.reduce(hlir.ReduceMinOp, x)).at_most(0),
        Term(b, b.reduce(hlir.ReduceMaxOp, x)).at_least(0),
    )
    scale = ((high - low) / 255).where(high.differs(low), 1)
    zero = _quantised(-low / scale, None, DType.u8)
    return [_quantised(Term(b, x) / scale, Term(b, zero), DType.u8), scale.value, zero]


@maps("MatMulInteger")
def _matmul_integer(b: ModelBuilder, node: MappedNode) -> SSAValue:
    x, y, x_zero, y_zero = map(node.input, range(4))
    return b.matmul(_centred(b, x, x_zero, -2), _centred(b, y, y_zero, -1))


@maps("ConvInteger")
def _conv_integer(b: ModelBuilder, node: MappedNode) -> SSAValue:
    x, w, x_zero, w_zero = map(node.input, range(4))
    return convolve(b, node, _centred(b, x, x_zero, 1), _centred(b, w, w_zero, 0), None)


def _requantised(b: ModelBuilder, node: MappedNode, sums: SSAValue, axes: tuple[int, int]) -> SSAValue:
    """The node's scales are for these axes of the sums."""
    first, second, last = (
        _along(b, node.inputs[position], sums, axis).cast(DType.f32)
        for position, axis in zip((1, 4, 6), (*axes, axes[0]))
    )
    scaled = Term(b, sums).cast(DType.f32) * (first * second / last)
    return _quantised(scaled, _along(b, node.inputs[7], sums, axes[0]), dtype_of(node.inputs[7]))


@maps("QLinearMatMul")
def _qlinear_matmul(b: ModelBuilder, node: MappedNode) -> SSAValue:
    x, _, x_zero, y, _, y_zero = node.inputs[:6]
    return _requantised(b, node, b.matmul(_centred(b, x, x_zero, -2), _centred(b, y, y_zero, -1)), (-2, -1))


@maps("QLinearConv")
def _qlinear_conv(b: ModelBuilder, node: MappedNode) -> SSAValue:
    x, _, x_zero, w, _, w_zero = node.inputs[:6]
    sums = convolve(b, node, _centred(b, x, x_zero, 1), _centred(b, w, w_zero, 0), node.input(8))
    return _requantised(b, node, sums, (1, 1))
