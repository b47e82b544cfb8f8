"""The attributes that ONNX's convolutions and pools share."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from xdsl.ir import SSAValue

from cinn_xdsl.base.errors import CinnValueError
from cinn_xdsl.base.expr import Expr, maximum
from cinn_xdsl.frontends.builder import shape_of
from cinn_xdsl.frontends.builder.axes import describe
from cinn_xdsl.frontends.builder.pooling import Slide, slides_of
from cinn_xdsl.frontends.importer import MappedNode, ModelBuilder, Unsupported

SAME = ("SAME_UPPER", "SAME_LOWER")


def spatial(x: SSAValue, rank: int) -> tuple[Expr, ...]:
    """The extents after the batch and the channels, of which there must be `rank`."""
    if len(shape_of(x)) != rank + 2 or not rank:
        raise CinnValueError(
            f"a window of {rank} axes does not fit an input of shape {describe(shape_of(x))}"
        )
    return shape_of(x)[2:]


def kernel_of(node: MappedNode, weights: SSAValue) -> list[int]:
    kernel = shape_of(weights)[2:]
    if any(extent.const is None for extent in kernel):
        raise Unsupported(f"the kernel's extents {describe(kernel)} are symbolic")
    if list(stated := node.attributes.get("kernel_shape", kernel)) != list(kernel):
        raise CinnValueError(f"kernel_shape is {list(stated)}, but that of the weights is {list(kernel)}")
    return [extent.evaluate({}) for extent in kernel]


def auto_pad(node: MappedNode) -> str:
    mode: str = node.attributes.get("auto_pad") or "NOTSET"
    if mode not in ("NOTSET", "VALID", *SAME):
        raise CinnValueError(f"auto_pad cannot be {mode!r}", hint=f"use NOTSET, VALID, {' or '.join(SAME)}")
    return mode


def stated_slides(node: MappedNode, kernel: Sequence[int]) -> list[Slide]:
    """The strides, dilations and explicit padding."""
    strides, dilations, pads = (list(node.attributes.get(k, ())) for k in ("strides", "dilations", "pads"))
    if pads and (len(pads) != 2 * len(kernel) or min(pads) < 0):
        raise CinnValueError(f"pads must be {2 * len(kernel)} widths of 0 or more, but is {pads}")
    pads = pads if auto_pad(node) == "NOTSET" else []
    return slides_of(kernel, strides, dilations, pads[: len(kernel)], pads[len(kernel) :])


def shared_out(slide: Slide, padding: Expr, mode: str) -> Slide:
    """With `padding` split between the ends. What is odd goes to the end only for SAME_UPPER."""
    low = padding // 2 if mode == "SAME_UPPER" else padding - padding // 2
    return replace(slide, low=low, high=padding - low)


def slides_over(b: ModelBuilder, node: MappedNode, x: SSAValue, kernel: Sequence[int]) -> list[Slide]:
    """How the node's window moves over `x`, with `auto_pad` worked out."""
    extents, slides = spatial(x, len(kernel)), stated_slides(node, kernel)
    if (mode := auto_pad(node)) not in SAME:
        return slides
    paddings = (maximum(slide.span - 1 - (n - 1) % slide.stride, 0) for slide, n in zip(slides, extents))
    return [shared_out(slide, b.ranges.simplify(padding), mode) for slide, padding in zip(slides, paddings)]


def per_channel(b: ModelBuilder, value: SSAValue, like: SSAValue) -> SSAValue:
    """A vector with an element for each channel of `like`, shaped to broadcast against it."""
    shape = shape_of(like)
    message = f"the shape {describe(shape_of(value))} does not match the channels of {describe(shape)}"
    return b.expand_dims(b.conform(value, shape[1:2], message), range(1, len(shape) - 1))
