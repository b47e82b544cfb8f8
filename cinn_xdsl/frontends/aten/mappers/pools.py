"""Max, average and adaptive pools, and their gradients."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from operator import and_, mul

from xdsl.ir import SSAValue

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.expr import ONE, Expr, product
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.aten.mappers.formulas import cropped, expect_elements, like, per_axis, summed, wide
from cinn_xdsl.frontends.aten.mappers.operands import maps, result_type
from cinn_xdsl.frontends.builder import dtype_of, shape_of
from cinn_xdsl.frontends.builder.axes import replaced
from cinn_xdsl.frontends.builder.pooling import Slide, lowest, slides_of
from cinn_xdsl.frontends.builder.terms import Term
from cinn_xdsl.frontends.importer import MappedNode, ModelBuilder, Unsupported


def _rank(node: MappedNode) -> int:
    return 3 if "3d" in node.op else 2


def _slides(node: MappedNode) -> list[Slide]:
    sizes, strides, padding = (per_axis(node, n, _rank(node)) for n in ("kernel_size", "stride", "padding"))
    dilations = per_axis(node, "dilation", _rank(node)) if "dilation" in node.attributes else None
    return slides_of(sizes, strides or sizes, dilations, padding, padding)


def _index_dtype(b: ModelBuilder, plane: Sequence[Expr]) -> DType:
    """Twice as many i32 fit a vector."""
    return DType.i32 if b.ranges.holds(2**30 - product(plane)) else DType.i64


def _maxima(b: ModelBuilder, seen: SSAValue, places: Term, rank: int) -> list[SSAValue]:
    """Over the last axes, with the place of the first maximum or else of the last NaN, as in PyTorch."""
    axes, x = range(-rank, 0), Term(b, seen)
    top = b.reduce(hlir.ReduceMaxOp, seen, axes)
    never = -1 - lowest(dtype_of(places.value))
    keys = (-1 - places).where(x.differs(x), places.where(x.equals(b.expand_dims(top, axes)), never))
    best = Term(b, b.reduce(hlir.ReduceMinOp, keys.value, axes))
    return [top, best.where(best >= 0, -1 - best).value]


@maps("max_pool2d_with_indices", "max_pool3d_with_indices")
def _max_pool(b: ModelBuilder, node: MappedNode) -> list[SSAValue]:
    x, slides = node.inputs[0], _slides(node)
    plane = shape_of(x)[-len(slides) :]
    if not all(slide.dilation == 1 or b.ranges.holds(n - slide.dilation) for slide, n in zip(slides, plane)):
        raise Unsupported("a window may hold only padding")
    slides = [slide.overhanging() for slide in slides] if node.attributes["ceil_mode"] else slides
    dtype = _index_dtype(b, plane)
    places = b.reshape(b.cast(b.iota(product(plane)), dtype), plane)
    # The padding may equal the maximum, so its place is past all others.
    places = b.padded_windows(places, slides, b.extent(product(plane), dtype))
    return _maxima(b, b.padded_windows(x, slides, lowest(dtype_of(x))), Term(b, places), len(slides))


def _divisors(b: ModelBuilder, node: MappedNode, pooled: Term) -> Term:
    """For each window of an average pool. What `ceil_mode` adds beyond the padding is never counted."""
    if (override := node.attributes["divisor_override"]) is not None:
        return like(b, override, pooled)
    counts = []
    for axis, slide in enumerate(_slides(node), -_rank(node)):
        extent, windows = shape_of(node.attributes["self"])[axis], shape_of(pooled.value)[axis]
        counted = slide.low if node.attributes["count_include_pad"] else Expr.of(0)
        if counted == slide.low and not node.attributes["ceil_mode"]:
            counts.append(like(b, slide.size, pooled))
        else:
            start = b.positions(windows, -1 - axis) * slide.stride - slide.low
            count = (start + slide.size).at_most(extent + counted) - start.at_least(-counted)
            counts.append(like(b, count.value, pooled))
    return reduce(mul, counts)


def _floats(b: ModelBuilder, value: SSAValue) -> Term:
    if dtype_of(value).kind != "f":
        raise Unsupported("it averages integers")
    return wide(b, value)


@maps("avg_pool2d", "avg_pool3d")
def _average_pool(b: ModelBuilder, node: MappedNode) -> SSAValue:
    x = _floats(b, node.inputs[0])
    sums = Term(b, b.sum_pool(x.value, _slides(node), ceil=node.attributes["ceil_mode"]))
    return (sums / _divisors(b, node, sums)).value


class _Covering:
    """The windows that may cover each element of a pool's input, so that its gradient needs no scatter.

    Element `block * stride + phase` lies only in windows whose numbers are near `block`. Values here have a
    block and a phase for each pooled axis, and then for each an axis of those windows.
    """

    def __init__(self, b: ModelBuilder, node: MappedNode) -> None:
        self._b, self.slides, self._rank = b, _slides(node), _rank(node)
        self.plane = result_type(node).shape[-self._rank :]
        self._blocks = [extent.ceil_div(slide.stride) for extent, slide in zip(self.plane, self.slides)]
        reaches = [(slide.low.evaluate({}), slide.span, slide.stride) for slide in self.slides]
        self._firsts = [-((span - 1 - low) // stride) for low, span, stride in reaches]
        lasts = [(stride - 1 + low) // stride for low, _, stride in reaches]
        self._counts = [last - first + 1 for first, last in zip(self._firsts, lasts)]

    def near(self, pooled: Term) -> Term:
        """A window that does not exist has 0."""
        b, kept = self._b, len(shape_of(pooled.value)) - self._rank
        extents = [blocks + count - 1 for blocks, count in zip(self._blocks, self._counts)]
        seen = b.windows(cropped(b, pooled.value, kept, self._firsts, extents), self._counts)
        return Term(b, b.expand_dims(seen, range(kept + 1, kept + 2 * self._rank, 2)))

    def position(self, axis: int) -> Term:
        blocks = self._b.positions(self._blocks[axis], 3 * self._rank - 2 * axis - 1)
        return blocks * self.slides[axis].stride + self._phase(axis)

    def tap(self, axis: int) -> Term:
        """How far the element is from the start of the window."""
        window = self._b.positions(self._counts[axis], self._rank - 1 - axis) + self._firsts[axis]
        return self._phase(axis) + self.slides[axis].low - window * self.slides[axis].stride

    def _phase(self, axis: int) -> Term:
        return self._b.positions(self.slides[axis].stride, 3 * self._rank - 2 * axis - 2)

    def total(self, shares: Term) -> SSAValue:
        sums = summed(self._b, shares, range(-self._rank, 0), keepdims=False).value
        kept = shape_of(sums)[: -2 * self._rank]
        whole = [blocks * slide.stride for blocks, slide in zip(self._blocks, self.slides)]
        return cropped(
            self._b, self._b.reshape(sums, [*kept, *whole]), len(kept), [0] * self._rank, self.plane
        )


@maps("max_pool2d_with_indices_backward", "max_pool3d_with_indices_backward")
def _max_pool_backward(b: ModelBuilder, node: MappedNode) -> SSAValue:
    covering, place = _Covering(b, node), Term(b, b.extent(0))
    for axis, extent in enumerate(covering.plane):
        place = place * extent + covering.position(axis)
    dtype = _index_dtype(b, covering.plane)
    chosen = covering.near(Term(b, node.attributes["indices"]).cast(dtype)).equals(place.cast(dtype))
    return covering.total(covering.near(wide(b, node.inputs[0])).where(chosen, 0))


@maps("avg_pool2d_backward", "avg_pool3d_backward")
def _average_pool_backward(b: ModelBuilder, node: MappedNode) -> SSAValue:
    covering, gradient = _Covering(b, node), _floats(b, node.inputs[0])
    taps = ((covering.tap(axis), slide.size) for axis, slide in enumerate(covering.slides))
    inside = reduce(and_, ((tap >= 0) & (tap < size) for tap, size in taps))
    return covering.total(covering.near(gradient / _divisors(b, node, gradient)).where(inside, 0))


@maps("_adaptive_avg_pool2d", "_adaptive_avg_pool3d")
def _adaptive_average_pool(b: ModelBuilder, node: MappedNode) -> SSAValue:
    x, bins = _floats(b, node.inputs[0]).value, result_type(node).shape[-_rank(node) :]
    expect_elements(b, [*bins, *shape_of(x)[-len(bins) :]])
    return b.adaptive_pool(x, bins)


def _bin(number: Term, extent: Expr, bins: Expr) -> tuple[Term, Term]:
    """Its start and stop. With `extent` and `bins` swapped, those of the bins that hold an element."""
    return number * extent // bins, ((number + 1) * extent + (bins - 1)) // bins


def _members(b: ModelBuilder, extent: Expr, bins: Expr) -> tuple[Term, Term]:
    """The elements of each bin as a row, and which of them count. A short bin repeats its last."""
    start, stop = _bin(b.positions(bins, 1), extent, bins)
    index = start + b.positions(extent.exact_div(bins) or (extent + bins * 2 - 2) // bins)
    return index.at_most(stop - 1), index < stop


@maps("_adaptive_avg_pool2d_backward", "_adaptive_avg_pool3d_backward")
def _adaptive_average_pool_backward(b: ModelBuilder, node: MappedNode) -> SSAValue:
    gradient, shape = _floats(b, node.inputs[0]), result_type(node).shape
    for trailing in range(_rank(node)):
        axis = len(shape) - 1 - trailing
        extent, bins = shape[axis], shape_of(gradient.value)[axis]
        expect_elements(b, [extent, bins])
        if (width := extent.exact_div(bins)) is not None:
            gradient = Term(b, b.repeat((gradient / width).value, width, axis))
            continue
        start, stop = _bin(b.positions(bins, trailing), extent, bins)
        index, counts = _members(b, bins, extent)
        shares = b.take((gradient / like(b, (stop - start).value, gradient)).value, index.value, axis)
        shares = b.select(b.expand_dims(counts.value, range(-trailing, 0)), shares, 0)
        gradient = summed(b, Term(b, shares), axis + 1, keepdims=False)
    return gradient.value


@maps("adaptive_max_pool2d", "adaptive_max_pool3d")
def _adaptive_max_pool(b: ModelBuilder, node: MappedNode) -> list[SSAValue]:
    x, rank = node.inputs[0], _rank(node)
    kept, plane, sizes = shape_of(x)[:-rank], shape_of(x)[-rank:], result_type(node).shape[-rank:]
    expect_elements(b, [*plane, *sizes])
    places = Term(b, b.extent(0))
    for axis, (extent, bins) in enumerate(zip(plane, sizes)):
        index, units = _members(b, extent, bins)[0].value, (ONE,) * rank
        shape = [each for count in shape_of(index) for each in replaced(units, axis, count)]
        places = places * extent + b.reshape(index, shape)
    return _maxima(b, b.take(b.reshape(x, [*kept, product(plane)]), places.value, -1), places, rank)


@maps("adaptive_max_pool2d_backward", "adaptive_max_pool3d_backward")
def _adaptive_max_pool_backward(b: ModelBuilder, node: MappedNode) -> SSAValue:
    def flat(value: SSAValue) -> SSAValue:
        shape = shape_of(value)
        return b.reshape(value, [*shape[: -_rank(node)], product(shape[-_rank(node) :])])

    type = result_type(node)
    zeros, gradient = b.constant(0, type.dtype.accumulator, type.shape), wide(b, node.inputs[0]).value
    return b.reshape(b.scatter(flat(zeros), flat(node.inputs[2]), flat(gradient), -1, "add"), type.shape)
