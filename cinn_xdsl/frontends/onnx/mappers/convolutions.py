"""Convolutions, and `Col2Im`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from xdsl.ir import SSAValue

from cinn_xdsl.base.errors import CinnValueError
from cinn_xdsl.base.expr import maximum, product
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.builder import dtype_of, shape_of
from cinn_xdsl.frontends.builder.axes import describe
from cinn_xdsl.frontends.builder.pooling import Slide
from cinn_xdsl.frontends.builder.terms import Term
from cinn_xdsl.frontends.importer import MappedNode, ModelBuilder
from cinn_xdsl.frontends.onnx.mappers.operands import maps
from cinn_xdsl.frontends.onnx.mappers.sliding import (
    SAME,
    auto_pad,
    kernel_of,
    per_channel,
    shared_out,
    slides_over,
    spatial,
    stated_slides,
)


def _options(node: MappedNode, slides: Sequence[Slide]) -> dict[str, Any]:
    return {
        "strides": [slide.stride for slide in slides],
        "dilations": [slide.dilation for slide in slides],
        "low": [slide.low for slide in slides],
        "high": [slide.high for slide in slides],
        "groups": node.attributes.get("group", 1),
    }


def _biased(b: ModelBuilder, y: SSAValue, bias: SSAValue | None) -> SSAValue:
    return y if bias is None else b.apply(hlir.AddOp, y, per_channel(b, bias, y))


def convolve(b: ModelBuilder, node: MappedNode, x: SSAValue, w: SSAValue, bias: SSAValue | None) -> SSAValue:
    return _biased(b, b.conv(x, w, **_options(node, slides_over(b, node, x, kernel_of(node, w)))), bias)


@maps("Conv")
def _conv(b: ModelBuilder, node: MappedNode) -> SSAValue:
    return convolve(b, node, node.inputs[0], node.inputs[1], node.input(2))


@maps("ConvTranspose")
def _conv_transpose(b: ModelBuilder, node: MappedNode) -> SSAValue:
    x, w = node.inputs[:2]
    slides = stated_slides(node, kernel_of(node, w))
    extents, mode = spatial(x, len(slides)), auto_pad(node)
    extra = list(node.attributes.get("output_padding", [0] * len(slides)))
    # Some exporters list the batch and the channels too.
    wanted = list(node.attributes.get("output_shape", ()))[-len(slides) :]
    if not wanted and mode in SAME:
        wanted = [extent * slide.stride for extent, slide in zip(extents, slides)]
    if len(extra) != len(slides) or len(wanted) not in (0, len(slides)):
        raise CinnValueError(f"output_padding and output_shape need an extent for each of {len(slides)} axes")
    for axis, size in enumerate(wanted):
        slide = slides[axis]
        excess = (extents[axis] - 1) * slide.stride + slide.span + extra[axis] - size
        # A result that is longer than the kernel reaches has its zeros at the end.
        cut = b.ranges.simplify(maximum(excess, 0))
        shared = shared_out(slide, cut, mode)
        slides[axis] = replace(shared, high=excess - shared.low)
    return _biased(b, b.conv_transpose(x, w, output_padding=extra, **_options(node, slides)), node.input(2))


@maps("DeformConv")
def _deform_conv(b: ModelBuilder, node: MappedNode) -> SSAValue:
    # Sample the input where each tap lands, and then convolve those columns with a kernel of size 1.
    x, w, offsets = node.inputs[:3]
    kernel, sets = kernel_of(node, w), node.attributes.get("offset_group", 1)
    slides, rank, taps = slides_over(b, node, x, kernel), len(kernel), product(kernel)
    batch, channels, *extents = shape_of(x)
    counts = [slide.count(extent) for slide, extent in zip(slides, extents)]
    message = f"the offsets must have the shape {describe([batch, taps * sets * rank, *counts])}"
    offsets = b.conform(offsets, [batch, taps * sets * rank, *counts], message)
    offsets = b.reshape(offsets, [batch, sets, 1, *kernel, rank, *counts])
    places = []
    for axis, slide in enumerate(slides):
        start = b.positions(counts[axis], rank - 1 - axis) * slide.stride - slide.low
        landing = start + b.positions(slide.size, 2 * rank - 1 - axis) * slide.dilation
        shift = Term(b, b.squeeze(b.slice(offsets, 3 + rank, axis, axis + 1), 3 + rank)).widened()
        places.append(shift + landing.cast(dtype_of(shift.value)))
    columns = b.sample(b.reshape(x, [batch, sets, -1, *extents]), places, "linear", "zeros")
    if (mask := node.input(4)) is not None:
        columns = b.apply(hlir.MulOp, columns, b.reshape(mask, [batch, sets, 1, *kernel, *counts]))
    columns = b.reshape(columns, [batch, channels * taps, *counts])
    w = b.reshape(w, [shape_of(w)[0], shape_of(w)[1] * taps, *[1] * rank])
    return _biased(b, b.conv(columns, w, groups=node.attributes.get("group", 1)), node.input(3))


@maps("Col2Im")
def _col2im(b: ModelBuilder, node: MappedNode) -> SSAValue:
    x, image, block = node.inputs[0], b.extents(node.inputs[1]), b.ints(node.inputs[2])
    if len(shape_of(x)) != 3 or len(image) != len(block):
        raise CinnValueError(f"cannot fold {describe(shape_of(x))} into {image}, in blocks of {block}")
    slides, rank = stated_slides(node, block), len(block)
    counts = [slide.count(extent) for slide, extent in zip(slides, image)]
    batch, rows, _ = shape_of(x)
    message = f"{describe(shape_of(x))} does not hold {describe(counts)} blocks of shape {describe(block)}"
    b.require([-(rows % product(block))], message)
    y = b.conform(x, [batch, rows, product(counts)], message)
    y = b.reshape(y, [batch, rows // product(block), *block, *counts])
    y = b.transpose(y, [0, 1, *(axis for i in range(2, 2 + rank) for axis in (i + rank, i))])
    for axis, (slide, extent) in enumerate(zip(slides, image), 2):
        y = b.crop(b.overlap_add(y, axis, slide.stride, slide.dilation), axis, slide.low, extent)
    return y
