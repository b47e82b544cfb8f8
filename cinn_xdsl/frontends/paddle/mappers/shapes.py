"""Shapes."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate

from xdsl.ir import SSAValue

from cinn_xdsl.base.errors import CinnValueError
from cinn_xdsl.base.expr import Expr, product, total
from cinn_xdsl.frontends.builder import dtype_of, shape_of
from cinn_xdsl.frontends.builder.axes import Span, describe, normal_axis
from cinn_xdsl.frontends.importer import ModelBuilder, Unsupported
from cinn_xdsl.frontends.paddle.mappers.arguments import (
    Ints,
    Scalar,
    channel_axis,
    chosen,
    extent,
    extents,
    integer,
    ints,
    maps,
    scalar,
)

_PAD_MODES = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


@maps("reshape")
def _reshape(b: ModelBuilder, x: SSAValue, shape: Ints) -> SSAValue:
    """A 0 copies the extent."""
    return b.reshape(x, [shape_of(x)[axis] if n == 0 else n for axis, n in enumerate(extents(b, shape))])


@maps("flatten")
def _flatten(b: ModelBuilder, x: SSAValue, *, start_axis: int = 1, stop_axis: int = 1) -> SSAValue:
    if not (shape := shape_of(x)):
        return b.ravel(x)
    start, stop = normal_axis(start_axis, len(shape)), normal_axis(stop_axis, len(shape)) + 1
    return b.reshape(x, [*shape[:start], product(shape[start:stop]), *shape[stop:]])


@maps("squeeze")
def _squeeze(b: ModelBuilder, x: SSAValue, axis: Ints = ()) -> SSAValue:
    """An axis whose extent is not 1 stays."""
    shape = shape_of(x)
    listed = {normal_axis(each, len(shape) or 1) for each in ints(b, axis)} or range(len(shape))
    return b.reshape(x, [n for at, n in enumerate(shape) if at not in listed or not _is_one(b, n)])


def _is_one(b: ModelBuilder, size: Expr) -> bool:
    """If only a call can tell, the rank depends on it, and the model is compiled for that extent."""
    if size.symbols and b.ranges.holds(1 - size):
        # This is `x[i : i + 1]`, on the way to `x[i]`.
        return True
    return not b.ranges.holds(size - 2) and b.number(size) == 1


@maps("unsqueeze")
def _unsqueeze(b: ModelBuilder, x: SSAValue, axis: Ints) -> SSAValue:
    for each in ints(b, axis):
        x = b.expand_dims(x, each)
    return x


@maps("transpose")
def _transpose(b: ModelBuilder, x: SSAValue, *, perm: list[int]) -> SSAValue:
    return b.transpose(x, perm)


@maps("concat")
def _concat(b: ModelBuilder, x: Sequence[SSAValue], axis: Ints = 0) -> SSAValue:
    return b.concat(x, integer(b, axis))


@maps("stack")
def _stack(b: ModelBuilder, x: Sequence[SSAValue], *, axis: int = 0) -> SSAValue:
    return b.stack(x, axis)


@maps("split")
def _split(
    b: ModelBuilder, x: SSAValue, sections: Ints = (), axis: Ints = 0, *, num: int = 0
) -> list[SSAValue]:
    if num:
        return _split_with_num(b, x, axis, num=num)
    at, sizes = normal_axis(integer(b, axis), len(shape_of(x))), extents(b, sections)
    whole = shape_of(x)[at]
    message = f"cannot split {whole} elements into parts of {describe(sizes)}"
    sizes = [whole - total(sizes) - 1 if size == -1 else size for size in sizes]
    b.require(sizes, message)
    b.agree(whole, total(sizes), message)
    starts = accumulate(sizes, initial=Expr.of(0))
    return [b.window(x, {at: Span(start, 1, size)}) for start, size in zip(starts, sizes)]


@maps("split_with_num")
def _split_with_num(b: ModelBuilder, x: SSAValue, axis: Ints, *, num: int) -> list[SSAValue]:
    return b.split(x, num, integer(b, axis))


@maps("unbind", "unstack")
def _unbind(b: ModelBuilder, x: SSAValue, *, axis: int = 0, num: int = 0) -> list[SSAValue]:
    return [b.squeeze(part, axis) for part in b.split(x, num or b.number(shape_of(x)[axis]), axis)]


@maps("expand")
def _expand(b: ModelBuilder, x: SSAValue, shape: Ints) -> SSAValue:
    """A -1 copies the extent."""
    sizes = extents(b, shape)
    sizes = [shape_of(x)[axis] if n == -1 else n for axis, n in enumerate(sizes, -len(sizes))]
    b.require(sizes, f"an extent of the shape {describe(sizes)} is negative")
    return b.broadcast(x, sizes)


@maps("expand_as")
def _expand_as(
    b: ModelBuilder, x: SSAValue, y: SSAValue | None = None, *, target_shape: Ints = ()
) -> SSAValue:
    return _expand(b, x, target_shape) if y is None else b.broadcast(x, shape_of(y))


@maps("tile")
def _tile(b: ModelBuilder, x: SSAValue, repeat_times: Ints) -> SSAValue:
    return b.tile(x, extents(b, repeat_times))


@maps("repeat_interleave")
def _repeat_interleave(
    b: ModelBuilder, x: SSAValue, *, repeats: int, axis: int, output_size: int = -1
) -> SSAValue:
    """`output_size` only repeats what the other two imply."""
    return b.repeat(x, repeats, axis)


@maps("flip")
def _flip(b: ModelBuilder, x: SSAValue, *, axis: list[int]) -> SSAValue:
    return b.flip(x, axis)


@maps("roll")
def _roll(b: ModelBuilder, x: SSAValue, shifts: Ints, *, axis: Sequence[int] = ()) -> SSAValue:
    if not axis:
        return b.reshape(b.roll(b.ravel(x), extent(b, shifts), 0), shape_of(x))
    for shift, each in zip(extents(b, shifts), axis, strict=True):
        x = b.roll(x, shift, each)
    return x


def _padded(
    b: ModelBuilder, x: SSAValue, low: list[Expr], high: list[Expr], mode: str, fill: Scalar
) -> SSAValue:
    if len(low) != len(shape_of(x)) or len(high) != len(low):
        raise CinnValueError(f"cannot pad {describe(shape_of(x))} by {describe(low)} and {describe(high)}")
    if any((width.const or 0) < 0 for width in low + high):
        raise Unsupported("a padding is negative")
    return b.pad(x, low, high, mode, scalar(b, fill, dtype_of(x)))


@maps("pad")
def _pad(b: ModelBuilder, x: SSAValue, pad_value: Scalar = 0, *, paddings: Ints) -> SSAValue:
    widths = extents(b, paddings)
    return _padded(b, x, widths[::2], widths[1::2], "constant", pad_value)


@maps("pad3d")
def _pad3d(
    b: ModelBuilder,
    x: SSAValue,
    paddings: Ints,
    *,
    mode: str = "constant",
    pad_value: float = 0,
    data_format: str = "NCDHW",
) -> SSAValue:
    """The widths start at the last spatial axis."""
    widths, zero = extents(b, paddings), [Expr.of(0)]
    before, after = (zero * 2, []) if channel_axis(data_format) == 1 else (zero, zero)
    low, high = ([*before, *widths[side::2][::-1], *after] for side in (0, 1))
    return _padded(b, x, low, high, chosen("mode", mode, _PAD_MODES), pad_value)


def _regrouped(
    b: ModelBuilder,
    x: SSAValue,
    data_format: str,
    parts: Sequence[Expr | int],
    groups: Sequence[Sequence[int]],
) -> SSAValue:
    """Cut the axes of an NCHW tensor into `parts`, and make one axis of each group of those."""
    x = b.transpose(b.reshape(x, parts), [axis for group in groups for axis in group])
    x = b.reshape(x, [product(parts[axis] for axis in group) for group in groups])
    return b.moveaxis(x, 1, channel_axis(data_format))


@maps("pixel_shuffle")
def _pixel_shuffle(
    b: ModelBuilder, x: SSAValue, *, upscale_factor: int, data_format: str = "NCHW"
) -> SSAValue:
    x, r = b.moveaxis(x, channel_axis(data_format), 1), upscale_factor
    n, c, h, w = shape_of(x)
    return _regrouped(b, x, data_format, [n, c // (r * r), r, r, h, w], [[0], [1], [4, 2], [5, 3]])


@maps("pixel_unshuffle")
def _pixel_unshuffle(
    b: ModelBuilder, x: SSAValue, *, downscale_factor: int, data_format: str = "NCHW"
) -> SSAValue:
    x, r = b.moveaxis(x, channel_axis(data_format), 1), downscale_factor
    n, c, h, w = shape_of(x)
    return _regrouped(b, x, data_format, [n, c, h // r, r, w // r, r], [[0], [1, 3, 5], [2], [4]])


@maps("channel_shuffle")
def _channel_shuffle(b: ModelBuilder, x: SSAValue, *, groups: int, data_format: str = "NCHW") -> SSAValue:
    x = b.moveaxis(x, channel_axis(data_format), 1)
    n, c, h, w = shape_of(x)
    return _regrouped(b, x, data_format, [n, groups, c // groups, h, w], [[0], [2, 1], [3], [4]])
