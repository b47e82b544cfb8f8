"""Pools, and `MaxUnpool`."""

from __future__ import annotations

from collections.abc import Callable

from xdsl.ir import SSAValue

from cinn_xdsl.base.errors import CinnValueError
from cinn_xdsl.base.expr import product
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.builder import dtype_of, shape_of
from cinn_xdsl.frontends.builder.pooling import Slide
from cinn_xdsl.frontends.builder.terms import Term
from cinn_xdsl.frontends.importer import MappedNode, ModelBuilder, Unsupported
from cinn_xdsl.frontends.onnx.mappers.operands import maps
from cinn_xdsl.frontends.onnx.mappers.sliding import SAME, auto_pad, slides_over, spatial, stated_slides


def _pooled(b: ModelBuilder, node: MappedNode) -> tuple[SSAValue, list[Slide], bool]:
    """The input, its windows, and whether their number is rounded up."""
    x = node.inputs[0]
    ceil = bool(node.attributes.get("ceil_mode")) and auto_pad(node) not in SAME
    return x, slides_over(b, node, x, node.attributes["kernel_shape"]), ceil


def _image_axes(x: SSAValue) -> range:
    return range(2, len(shape_of(x)))


def lp_norm(x: Term, p: int, total: Callable[[SSAValue], SSAValue]) -> Term:
    """The p-th root of the `total` of the p-th powers, in the dtype that `x` is computed in."""
    if p < 1:
        raise CinnValueError(f"p must be at least 1, but is {p}")
    x = x.widened()
    sums = Term(x.builder, total((abs(x) if p == 1 else x * x if p == 2 else abs(x) ** p).value))
    return sums if p == 1 else sums.apply(hlir.SqrtOp) if p == 2 else sums ** (1 / p)


@maps("MaxPool")
def _max_pool(b: ModelBuilder, node: MappedNode) -> SSAValue | list[SSAValue]:
    x, slides, ceil = _pooled(b, node)
    if node.output_count < 2:
        return b.max_pool(x, slides, ceil=ceil)
    top, within = b.max_pool_with_indices(x, slides, ceil=ceil)
    batch, channels, *plane = shape_of(x)
    index = Term(b, within)
    if node.attributes.get("storage_order"):
        digits = [index // product(plane[axis + 1 :]) % extent for axis, extent in enumerate(plane)]
        index = sum((digit * product(plane[:axis]) for axis, digit in enumerate(digits) if axis), digits[0])
    image = b.positions(batch, len(plane) + 1) * channels + b.positions(channels, len(plane))
    return [top, (image * product(plane) + index).value]


@maps("AveragePool")
def _average_pool(b: ModelBuilder, node: MappedNode) -> SSAValue:
    """Not with all of `dilations`, `ceil_mode` and `count_include_pad`."""
    x, slides, ceil = _pooled(b, node)
    count_padding = bool(node.attributes.get("count_include_pad"))
    # Without dilations we follow ONNX Runtime and PyTorch, which leave out what is past the padding.
    if ceil and count_padding and any(slide.dilation > 1 for slide in slides):
        raise Unsupported("ONNX's tests and ONNX Runtime count a dilated window past the padding differently")
    return b.average_pool(x, slides, ceil=ceil, count_padding=count_padding)


@maps("LpPool")
def _lp_pool(b: ModelBuilder, node: MappedNode) -> SSAValue:
    x, slides, ceil = _pooled(b, node)
    norm = lp_norm(Term(b, x), node.attributes.get("p", 2), lambda v: b.sum_pool(v, slides, ceil=ceil))
    return norm.cast(dtype_of(x)).value


@maps("GlobalAveragePool")
def _global_average_pool(b: ModelBuilder, node: MappedNode) -> SSAValue:
    return b.mean(node.inputs[0], _image_axes(node.inputs[0]), keepdims=True)


@maps("GlobalMaxPool")
def _global_max_pool(b: ModelBuilder, node: MappedNode) -> SSAValue:
    return b.reduce(hlir.ReduceMaxOp, node.inputs[0], _image_axes(node.inputs[0]), keepdims=True)


@maps("GlobalLpPool")
def _global_lp_pool(b: ModelBuilder, node: MappedNode) -> SSAValue:
    x, p = node.inputs[0], node.attributes.get("p", 2)
    norm = lp_norm(Term(b, x), p, lambda v: b.reduce(hlir.SumOp, v, _image_axes(x), keepdims=True))
    return norm.cast(dtype_of(x)).value


@maps("MaxUnpool")
def _max_unpool(b: ModelBuilder, node: MappedNode) -> SSAValue:
    x, indices = node.inputs[:2]
    slides = stated_slides(node, node.attributes["kernel_shape"])
    extents = zip(slides, spatial(x, len(slides)))
    shape = [*shape_of(x)[:2], *((n - 1) * s.stride + s.span - s.low - s.high for s, n in extents)]
    if (stated := node.input(2)) is not None:
        shape = b.extents(stated)
    b.require(shape, f"the result cannot have the shape {shape}")
    indices = b.conform(indices, shape_of(x), "the indices must have the shape of the input")
    zeros = b.constant(0, dtype_of(x), [product(shape)])
    return b.reshape(b.scatter(zeros, b.ravel(indices), b.ravel(x), 0), shape)
