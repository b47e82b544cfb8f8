"""Resizing, and sampling at places that are data."""

from __future__ import annotations

from typing import Any

from xdsl.ir import SSAValue

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnValueError
from cinn_xdsl.base.expr import ONE, Expr, maximum, minimum, product
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.builder import dtype_of, shape_of
from cinn_xdsl.frontends.builder.axes import describe, normal_axes
from cinn_xdsl.frontends.builder.terms import Term
from cinn_xdsl.frontends.importer import MappedNode, ModelBuilder, Unsupported
from cinn_xdsl.frontends.onnx.mappers.operands import chosen, maps

# Older opsets name a mode by the number of axes.
_MODES = {prefix + mode: mode for mode in ("linear", "cubic") for prefix in ("", "bi")} | {
    "nearest": "nearest"
}


def _given(value: SSAValue | None) -> SSAValue | None:
    """Opset 11 has an empty tensor for an input that is left out."""
    return None if value is None or product(shape_of(value)) == 0 else value


# It also serves for `Resize` before that had coordinate modes.
@maps("Upsample")
def _rescaled(b: ModelBuilder, node: MappedNode) -> SSAValue:
    x: SSAValue = node.inputs[0]
    given = node.input(1)
    scales = list(node.attributes["scales"] if given is None else b.known(given).ravel())
    if len(scales) != len(shape_of(x)):
        raise CinnValueError(f"there are {len(scales)} scales for the shape {describe(shape_of(x))}")
    mode = chosen(node, "mode", _MODES, "nearest")
    # Nearest rounds down when it grows an axis, and up when it shrinks one.
    for rounding, pick in (("ceil", min), ("floor", max)):
        factors = [pick(scale, 1) for scale in scales]
        x = b.resize(x, scales=factors, mode=mode, coordinates="asymmetric", rounding=rounding)
    return x


def _fitted(b: ModelBuilder, node: MappedNode, old: list[Expr], sizes: list[Expr]) -> dict[str, Any]:
    """The `sizes` and `scales` that the node's policy makes of the sizes asked for."""
    policies = {"stretch": None, "not_larger": minimum, "not_smaller": maximum}
    if (pick := chosen(node, "keep_aspect_ratio_policy", policies, "stretch")) is None:
        return {"sizes": sizes, "scales": list(zip(sizes, old))}
    down = product(old)
    up = pick(*(size * product(old[:i] + old[i + 1 :]) for i, size in enumerate(sizes)))
    return {"sizes": [(n * up * 2 + down) // (down * 2) for n in old], "scales": [(up, down)] * len(old)}


@maps("Resize")
def _resize(b: ModelBuilder, node: MappedNode) -> SSAValue:
    if node.version < 11:
        return _rescaled(b, node)
    x, (roi, scales, sizes) = node.inputs[0], (_given(node.input(i)) for i in (1, 2, 3))
    shape, attribute = shape_of(x), node.attributes.get
    axes = normal_axes(attribute("axes"), len(shape))
    options: dict[str, Any]
    if scales is not None and sizes is None:
        options = {"scales": list(b.known(scales).ravel())}
    elif sizes is not None and scales is None and len(wanted := b.extents(sizes)) == len(axes):
        options = _fitted(b, node, [shape[axis] for axis in axes], wanted)
    else:
        options = {"scales": []}
    if len(options["scales"]) != len(axes):
        raise CinnValueError(f"it needs either a scale or a size for each of {len(axes)} axes")
    coordinates = attribute("coordinate_transformation_mode", "half_pixel")
    if coordinates == "tf_crop_and_resize" and roi is not None:
        roi = b.conform(roi, [ONE * 2 * len(axes)], f"`roi` needs a start and an end for {len(axes)} axes")
        ends = [b.squeeze(end, 0) for end in b.split(roi, 2 * len(axes))]
        options["regions"] = list(zip(ends, ends[len(axes) :]))
    last = range(-len(axes), 0)
    y = b.resize(
        b.moveaxis(x, axes, last),
        mode=chosen(node, "mode", _MODES, "nearest"),
        coordinates=coordinates,
        rounding=attribute("nearest_mode", "round_prefer_floor"),
        cubic_a=attribute("cubic_coeff_a", -0.75),
        antialias=bool(attribute("antialias")),
        exclude_outside=bool(attribute("exclude_outside")),
        fill=attribute("extrapolation_value", 0.0),
        **options,
    )
    return b.moveaxis(y, last, axes)


@maps("GridSample")
def _grid_sample(b: ModelBuilder, node: MappedNode) -> SSAValue:
    x, grid = node.inputs
    shape, aligned = shape_of(x), node.attributes.get("align_corners")
    message = f"the grid {describe(shape_of(grid))} does not hold places in {describe(shape)}"
    if len(shape) < 3 or len(shape_of(grid)) != len(shape):
        raise CinnValueError(message)
    grid = b.conform(grid, [shape[0], *shape_of(grid)[1:-1], Expr.of(len(shape) - 2)], message)
    places = []
    for extent, part in zip(shape[2:], reversed(b.split(grid, len(shape) - 2, -1))):
        shifted = Term(b, b.moveaxis(part, -1, 1)).widened() + 1
        places.append(shifted / 2 * (extent - 1) if aligned else (shifted * extent - 1) / 2)
    borders = {"zeros": "zeros", "border": "edge", "reflection": "reflect" if aligned else "symmetric"}
    mode, border = chosen(node, "mode", _MODES, "linear"), chosen(node, "padding_mode", borders, "zeros")
    return b.sample(x, places, mode, border)


@maps("RoiAlign")
def _roi_align(b: ModelBuilder, node: MappedNode) -> SSAValue:
    """`sampling_ratio` must be set."""
    x, rois, images = node.inputs
    if (samples := node.attributes.get("sampling_ratio", 0)) < 1:
        raise Unsupported("without `sampling_ratio`, the number of samples depends on the data")
    message = "it takes images [n, c, h, w], boxes [r, 4] and the number of each box's image [r]"
    if len(shape_of(x)) != 4 or len(shape_of(images)) != 1:
        raise CinnValueError(message)
    (batch, channels, height, width), (count,) = shape_of(x), shape_of(images)
    default = "half_pixel" if node.version >= 16 else "output_half_pixel"
    shift = chosen(
        node, "coordinate_transformation_mode", {"half_pixel": 0.5, "output_half_pixel": 0}, default
    )
    # The axes are: box, then bin, sample and neighbour for the rows, the same for the columns, and channel.
    corners = b.split(b.conform(rois, [count, Expr.of(4)], message), 4, 1)
    scale = node.attributes.get("spatial_scale", 1.0)
    left, top, right, bottom = (
        Term(b, b.expand_dims(c, range(2, 8))).widened() * scale - shift for c in corners
    )
    dtype = dtype_of(left.value)
    row = Term(b, b.expand_dims(b.cast(images, DType.i64), range(1, 8)))
    weight = Term(b, b.constant(1, dtype))
    for start, end, extent, name, trailing in (
        (top, bottom, height, "height", 4),
        (left, right, width, "width", 1),
    ):
        bins = node.attributes.get(f"output_{name}", 1)
        size = ((end - start) if shift else (end - start).at_least(1)) / bins
        within = (b.positions(samples, trailing + 1).cast(dtype) + 0.5) * size / samples
        place = start + b.positions(bins, trailing + 2).cast(dtype) * size + within
        inside = place.clip(0, extent - 1)
        neighbour = inside.apply(hlir.FloorOp) + b.positions(2, trailing).cast(dtype)
        weight *= (1 - abs(neighbour - inside)).where((place >= -1) & (place <= extent), 0)
        row = row * extent + neighbour.cast(DType.i64).clip(0, extent - 1)
    pixels = b.reshape(b.moveaxis(x, 1, -1), [batch * height * width, channels])
    terms = weight * Term(b, b.take(pixels, b.squeeze(row.value, -1), 0)).widened()
    op = hlir.SumOp if chosen(node, "mode", {"avg": True, "max": False}, "avg") else hlir.ReduceMaxOp
    pooled = Term(b, b.reduce(op, terms.value, (2, 3, 5, 6)))
    return b.moveaxis((pooled / samples**2 if op is hlir.SumOp else pooled).cast(dtype_of(x)).value, -1, 1)
