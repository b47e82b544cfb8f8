"""Convolution, pooling and resizing."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from xdsl.ir import SSAValue

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnValueError
from cinn_xdsl.base.expr import maximum
from cinn_xdsl.frontends.builder import shape_of
from cinn_xdsl.frontends.builder.axes import describe
from cinn_xdsl.frontends.builder.pooling import Slide, slides_of
from cinn_xdsl.frontends.builder.resizing import scale_of
from cinn_xdsl.frontends.builder.terms import Term
from cinn_xdsl.frontends.importer import ModelBuilder, Unsupported
from cinn_xdsl.frontends.paddle.mappers.arguments import Ints, channel_axis, chosen, extents, ints, maps

_INTERPOLATIONS = {
    "nearest": "nearest",
    **dict.fromkeys(("linear", "bilinear", "trilinear"), "linear"),
    "bicubic": "cubic",
}


def _slides(
    b: ModelBuilder,
    x: SSAValue,
    sizes: Ints,
    strides: Sequence[int],
    paddings: Sequence[int],
    algorithm: str = "EXPLICIT",
    dilations: Sequence[int] | None = None,
) -> list[Slide]:
    """`paddings` has one width for each spatial axis of `x`, or two. "SAME" turns dilation off."""
    kernel, space = ints(b, sizes), shape_of(x)[2:]
    if len(kernel) != len(space):
        raise CinnValueError(f"the window {kernel} does not match the shape {describe(shape_of(x))}")
    if chosen("padding_algorithm", algorithm, {"EXPLICIT": True, "VALID": False, "SAME": False}):
        low, high = (paddings, paddings) if len(paddings) == len(kernel) else (paddings[::2], paddings[1::2])
        return slides_of(kernel, strides, dilations, low, high)
    if algorithm == "VALID":
        return slides_of(kernel, strides, dilations)
    slides = slides_of(kernel, strides)
    widths = (maximum((n.ceil_div(s.stride) - 1) * s.stride + s.size - n, 0) for s, n in zip(slides, space))
    return [replace(s, low=w // 2, high=w - w // 2) for s, w in zip(slides, map(b.ranges.simplify, widths))]


@maps("conv2d", "conv3d", "depthwise_conv2d")
def _conv(
    b: ModelBuilder,
    x: SSAValue,
    filter: SSAValue,
    *,
    strides: Sequence[int],
    paddings: Sequence[int],
    dilations: Sequence[int],
    groups: int = 1,
    padding_algorithm: str = "EXPLICIT",
    data_format: str = "NCHW",
) -> SSAValue:
    x = b.moveaxis(x, axis := channel_axis(data_format), 1)
    slides = _slides(
        b, x, [*map(b.number, shape_of(filter)[2:])], strides, paddings, padding_algorithm, dilations
    )
    low, high, gaps = zip(*((s.low, s.high, s.dilation) for s in slides))
    y = b.conv(x, filter, strides=strides, dilations=gaps, low=low, high=high, groups=groups)
    return b.moveaxis(y, 1, axis)


@maps("conv2d_transpose", "conv3d_transpose", "depthwise_conv2d_transpose")
def _conv_transpose(
    b: ModelBuilder,
    x: SSAValue,
    filter: SSAValue,
    output_size: Ints = (),
    *,
    strides: Sequence[int],
    paddings: Sequence[int],
    dilations: Sequence[int],
    output_padding: Sequence[int] = (),
    groups: int = 1,
    padding_algorithm: str = "EXPLICIT",
    data_format: str = "NCHW",
) -> SSAValue:
    x = b.moveaxis(x, axis := channel_axis(data_format), 1)
    slides = _slides(
        b, x, [*map(b.number, shape_of(filter)[2:])], strides, paddings, padding_algorithm, dilations
    )
    if sizes := extents(b, output_size):
        wanted = zip(slides, shape_of(x)[2:], sizes, strict=True)
        slides = [replace(s, high=(n - 1) * s.stride + s.span - s.low - size) for s, n, size in wanted]
        output_padding = ()
    low, high, gaps = zip(*((s.low, s.high, s.dilation) for s in slides))
    y = b.conv_transpose(
        x,
        filter,
        strides=strides,
        dilations=gaps,
        low=low,
        high=high,
        output_padding=output_padding,
        groups=groups,
    )
    return b.moveaxis(y, 1, axis)


def _expect_filled_windows(b: ModelBuilder, x: SSAValue, slides: Sequence[Slide]) -> None:
    """With `ceil_mode`, Paddle keeps a last window that starts past the input, though it has no value."""
    for slide, size in zip(slides, shape_of(x)[2:]):
        if not b.ranges.holds(slide.span - slide.stride - slide.high):
            last = (size + slide.low + slide.high - slide.span).ceil_div(slide.stride) * slide.stride
            b.require([size + slide.low - 1 - last], "with ceil_mode, the last window holds only padding")


@maps("pool2d", "pool3d")
def _pool(
    b: ModelBuilder,
    x: SSAValue,
    kernel_size: Ints,
    *,
    pooling_type: str,
    strides: Sequence[int],
    paddings: Sequence[int],
    ceil_mode: bool = False,
    exclusive: bool = True,
    global_pooling: bool = False,
    adaptive: bool = False,
    padding_algorithm: str = "EXPLICIT",
    data_format: str = "NCHW",
) -> SSAValue:
    kind = chosen("pooling_type", pooling_type, {"max": "max", "avg": "average"})
    x = b.moveaxis(x, axis := channel_axis(data_format), 1)
    if global_pooling or adaptive:
        bins = extents(b, [1] * (len(shape_of(x)) - 2) if global_pooling else kernel_size)
        return b.moveaxis(b.adaptive_pool(x, bins, kind), 1, axis)
    slides = _slides(b, x, kernel_size, strides, paddings, padding_algorithm)
    if ceil_mode:
        _expect_filled_windows(b, x, slides)
    if kind == "max":
        return b.moveaxis(b.max_pool(x, slides, ceil=ceil_mode), 1, axis)
    if not exclusive and any(slide.low != slide.high for slide in slides):
        raise Unsupported("it counts a padding that is uneven")
    return b.moveaxis(b.average_pool(x, slides, ceil=ceil_mode, count_padding=not exclusive), 1, axis)


@maps("max_pool2d_with_index", "max_pool3d_with_index")
def _max_pool_with_index(
    b: ModelBuilder,
    x: SSAValue,
    *,
    kernel_size: Sequence[int],
    strides: Sequence[int],
    paddings: Sequence[int],
    global_pooling: bool = False,
    adaptive: bool = False,
    ceil_mode: bool = False,
) -> tuple[SSAValue, SSAValue | None]:
    if global_pooling or adaptive:
        return b.adaptive_pool(x, [1] * len(kernel_size) if global_pooling else kernel_size, "max"), None
    slides = _slides(b, x, kernel_size, strides, paddings)
    if ceil_mode:
        _expect_filled_windows(b, x, slides)
    values, indices = b.max_pool_with_indices(x, slides, ceil=ceil_mode)
    return values, b.cast(indices, DType.i32)


@maps("unfold")
def _unfold(
    b: ModelBuilder,
    x: SSAValue,
    *,
    kernel_sizes: Sequence[int],
    strides: Sequence[int],
    paddings: Sequence[int],
    dilations: Sequence[int],
) -> SSAValue:
    windows = b.padded_windows(x, slides_of(kernel_sizes, strides, dilations, paddings[:2], paddings[2:]), 0)
    n, c, h, w, rows, columns = shape_of(windows)
    return b.reshape(b.transpose(windows, [0, 1, 4, 5, 2, 3]), [n, c * rows * columns, h * w])


@maps(*(f"{method}_interp" for method in _INTERPOLATIONS))
def _interpolate(
    b: ModelBuilder,
    x: SSAValue,
    out_size: SSAValue | None = None,
    size_tensor: Sequence[SSAValue] | None = None,
    scale: SSAValue | Sequence[float] = (),
    *,
    interp_method: str,
    out_d: int = -1,
    out_h: int = -1,
    out_w: int = -1,
    align_corners: bool = True,
    align_mode: int = 1,
    data_format: str = "NCHW",
) -> SSAValue:
    mode = chosen("interp_method", interp_method, _INTERPOLATIONS)
    x = b.moveaxis(x, axis := channel_axis(data_format), 1)
    space = shape_of(x)[2:]
    factors = [float(f) for f in (b.known(scale).ravel() if isinstance(scale, SSAValue) else scale) if f > 0]
    if (given := size_tensor or out_size) is not None or not factors:
        sizes = extents(b, [out_d, out_h, out_w][-len(space) :] if given is None else given)
        scales = list(zip(sizes, space, strict=True))
    else:
        scales = [scale_of(factor) for factor in (factors * len(space) if len(factors) == 1 else factors)]
        sizes = [old * up // down for old, (up, down) in zip(space, scales, strict=True)]
    if mode == "cubic" and not align_corners:
        # Paddle takes that one sample from outside the image.
        b.require((size - 2 for size in sizes), "bicubic resizing to a single row or column is not supported")
    if mode != "nearest":
        linear = chosen("align_mode", align_mode, {0: "pytorch_half_pixel", 1: "asymmetric"})
        coordinates = "align_corners" if align_corners else "half_pixel" if mode == "cubic" else linear
        return b.moveaxis(b.resize(x, sizes, scales=scales, mode=mode, coordinates=coordinates), 1, axis)
    for at, (old, new, (up, down)) in enumerate(zip(space, sizes, scales), 2):
        if not align_corners and (times := up.exact_div(down)) is not None and (times.const or 99) <= 32:
            x = b.repeat(x, times, at)
            continue
        # Paddle finds the places in float32, and where one is nearly whole its rounding picks the element.
        over, under = (old - 1, maximum(new - 1, 1)) if align_corners else (down, up)
        ratio = Term(b, b.extent(over, DType.f32)) / under
        places = b.positions(new).cast(DType.f32) * ratio + 0.5 * align_corners
        x = b.take(x, places.cast(DType.i64).at_most(old - 1).value, at)
    return b.moveaxis(x, 1, axis)


@maps("grid_sample")
def _grid_sample(
    b: ModelBuilder,
    x: SSAValue,
    grid: SSAValue,
    *,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool = True,
) -> SSAValue:
    """The grid runs from -1 to 1, and its last axis starts with the image's last."""
    places = []
    coordinates = b.split(b.expand_dims(grid, 1), len(space := shape_of(x)[2:]), -1)
    for size, coordinate in zip(space, reversed(coordinates)):
        unit = (Term(b, b.squeeze(coordinate, -1)).widened() + 1) / 2
        places.append(unit * (size - 1) if align_corners else unit * size - 0.5)
    reflection = "reflect" if align_corners else "symmetric"
    border = chosen(
        "padding_mode", padding_mode, {"zeros": "zeros", "border": "edge", "reflection": reflection}
    )
    return b.sample(x, places, chosen("mode", mode, {"nearest": "nearest", "bilinear": "linear"}), border)
