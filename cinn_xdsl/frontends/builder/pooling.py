"""Pools over the last axes: with a sliding window, or to a given size."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import mul

import numpy as np
from xdsl.ir import SSAValue

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnValueError
from cinn_xdsl.base.expr import ZERO, Expr, ExprLike, maximum, minimum, product
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.builder.axes import as_shape, describe, replaced
from cinn_xdsl.frontends.builder.core import dtype_of, shape_of
from cinn_xdsl.frontends.builder.sampling import SamplingBuilder
from cinn_xdsl.frontends.builder.terms import Term
from cinn_xdsl.frontends.builder.windows import WindowBuilder

# Reading this much padding costs less than a window whose size is known only at the call.
_NARROW_PADDING = 16


@dataclass(frozen=True)
class Slide:
    """How a window moves along one axis, which is padded by `low` and `high`."""

    size: int
    stride: int
    dilation: int
    low: Expr
    high: Expr

    @property
    def span(self) -> int:
        return (self.size - 1) * self.dilation + 1

    def count(self, extent: Expr) -> Expr:
        return (extent + self.low + self.high - self.span) // self.stride + 1

    def idle_taps(self, extent: Expr) -> Expr:
        """How many of the window's last elements only ever meet the padding after the input.

        EfficientNet takes a global average with a window of 1280 by 1280.
        """
        reaching = maximum((extent + self.low).ceil_div(self.dilation), 1)
        count = maximum(minimum(self.size - reaching, self.high // self.dilation), 0)
        is_wide = (self.high.const or 0) > _NARROW_PADDING
        return count if count.const is not None or is_wide else ZERO

    def overhanging(self) -> Slide:
        """With room for a last window that is only partly filled, unless it would start past the input."""
        return replace(self, high=minimum(self.high + self.stride - 1, self.span - 1))


def slides_of(
    sizes: Sequence[int],
    strides: Sequence[int] | None = None,
    dilations: Sequence[int] | None = None,
    low: Sequence[ExprLike] | None = None,
    high: Sequence[ExprLike] | None = None,
) -> list[Slide]:
    ones, zeros = [1] * len(sizes), [0] * len(sizes)
    steps = {"sizes": sizes, "strides": strides or ones, "dilations": dilations or ones}
    for name, given in (steps | {"paddings": low or zeros, "end paddings": high or zeros}).items():
        if len(given) != len(sizes):
            raise CinnValueError(f"a window of {len(sizes)} axes cannot have the {name} {list(given)}")
    for name, given in steps.items():
        if min(given, default=1) < 1:
            raise CinnValueError(f"the {name} of a window must be at least 1, but are {list(given)}")
    widths = as_shape(low or zeros), as_shape(high or zeros)
    return [Slide(int(k), int(s), int(d), a, b) for k, s, d, a, b in zip(*steps.values(), *widths)]


def lowest(dtype: DType) -> float:
    return -np.inf if dtype.kind == "f" else 0 if dtype.kind == "b" else int(np.iinfo(dtype.numpy).min)


class PoolingBuilder(WindowBuilder, SamplingBuilder):
    """Each takes `slides_of(...)` the last axes. With `ceil`, the number of windows is rounded up."""

    def max_pool(self, value: SSAValue, slides: Sequence[Slide], *, ceil: bool = False) -> SSAValue:
        return self._pooled(hlir.ReduceMaxOp, value, _rounded(slides, ceil), lowest(dtype_of(value)))

    def sum_pool(self, value: SSAValue, slides: Sequence[Slide], *, ceil: bool = False) -> SSAValue:
        return self._pooled(hlir.SumOp, value, _rounded(slides, ceil), 0)

    def _pooled(
        self, op: type[hlir.ReduceOp], value: SSAValue, slides: Sequence[Slide], fill: float
    ) -> SSAValue:
        sizes, strides, dilations, low, high = zip(*map(_fields, slides))
        extents = shape_of(value)[-len(slides) :]
        if len(extents) == len(slides):
            idle = [slide.idle_taps(extent) for slide, extent in zip(slides, extents)]
            sizes = tuple(size - count for size, count in zip(sizes, idle))
            high = tuple(width - count * gap for width, count, gap in zip(high, idle, dilations))
        return self.pool(
            op, value, sizes, strides=strides, dilations=dilations, low=low, high=high, fill=fill
        )

    def max_pool_with_indices(
        self, value: SSAValue, slides: Sequence[Slide], *, ceil: bool = False
    ) -> tuple[SSAValue, SSAValue]:
        """Also the row-major position, within the pooled axes, of each window's first maximum or NaN."""
        top = self.max_pool(value, slides, ceil=ceil)
        slides, rank = _rounded(slides, ceil), len(slides)
        plane, inner = shape_of(value)[-rank:], range(-rank, 0)
        # The padding may equal the maximum, so its position is past all others, where argmax would take it.
        beyond = self.extent(product(plane))
        places = self.padded_windows(self.reshape(self.iota(product(plane)), plane), slides, beyond)
        seen = Term(self, self.padded_windows(value, slides, lowest(dtype_of(value))))
        wins = seen.equals(self.expand_dims(top, inner)) | seen.differs(seen)
        return top, self.reduce(hlir.ReduceMinOp, self.select(wins.value, places, beyond), inner)

    def padded_windows(self, value: SSAValue, slides: Sequence[Slide], fill: SSAValue | float) -> SSAValue:
        sizes, strides, dilations, low, high = zip(*map(_fields, slides))
        leading = [ZERO] * (len(shape_of(value)) - len(slides))
        padded = self.pad(value, [*leading, *low], [*leading, *high], fill=fill)
        return self.windows(padded, sizes, strides, dilations)

    def average_pool(
        self, value: SSAValue, slides: Sequence[Slide], *, ceil: bool = False, count_padding: bool = False
    ) -> SSAValue:
        """What `ceil` adds beyond the padding is never counted."""
        sums = self.sum_pool(Term(self, value).widened().value, slides, ceil=ceil)
        rank, counts = len(slides), []
        for axis, (slide, extent) in enumerate(zip(slides, shape_of(value)[-rank:]), -rank):
            windows = shape_of(sums)[axis]
            begin, end = (-slide.low, extent + slide.high) if count_padding else (ZERO, extent)
            reach = (windows - 1) * slide.stride + slide.span - slide.low
            if begin == -slide.low and (
                (not ceil and end == extent + slide.high) or self.ranges.holds(end - reach)
            ):
                counts.append(Term(self, self.extent(slide.size)))
                continue
            start = self.positions(windows, -1 - axis) * slide.stride - slide.low
            first, last = (
                ((-start + bound) + (slide.dilation - 1)) // slide.dilation for bound in (begin, end)
            )
            counts.append(last.clip(0, slide.size) - first.clip(0, slide.size))
        divisor = reduce(mul, (count.cast(dtype_of(sums)) for count in counts))
        return (Term(self, sums) / divisor).cast(dtype_of(value)).value

    def adaptive_pool(self, value: SSAValue, sizes: Sequence[ExprLike], kind: str = "average") -> SSAValue:
        """The "average" or "max" of each bin. Bin i of m spans `i * n / m` to the next, rounded outwards."""
        shape, dtype = shape_of(value), dtype_of(value)
        if kind not in ("average", "max") or len(sizes) > len(shape):
            raise CinnValueError(f"cannot take the {kind} of {describe(shape)} in {describe(sizes)} bins")
        divisors: list[Term] = []
        binned: list[int] = []
        op = hlir.ReduceMaxOp if kind == "max" else hlir.SumOp
        value = value if kind == "max" else self.cast(value, dtype.accumulator)
        for trailing, (extent, bins) in enumerate(zip(reversed(shape), reversed(as_shape(sizes)))):
            axis = len(shape) - 1 - trailing
            self.require([extent - 1, bins - 1], f"cannot pool {extent} elements into {bins} bins")
            binned.append(-1 - 2 * trailing)
            if (width := extent.exact_div(bins)) is not None:
                value = self.reshape(value, replaced(shape_of(value), axis, bins, width))
                divisors.append(Term(self, self.extent(width)))
                continue
            number = self.positions(bins)
            start, stop = number * extent // bins, ((number + 1) * extent + (bins - 1)) // bins
            divisors.append(Term(self, self.reshape((stop - start).value, [bins, *[1] * trailing])))
            start, stop = (Term(self, self.expand_dims(bound.value, 1)) for bound in (start, stop))
            index = start + self.positions(maximum(extent + bins * 2 - 2, bins) // bins)
            # A short bin repeats its last element, which only a sum has to leave out.
            value = self.take(value, index.at_most(stop - 1).value, axis)
            if kind == "average":
                value = self.select(
                    self.expand_dims((index < stop).value, range(2, 2 + 2 * trailing)), value, 0
                )
        pooled = Term(self, self.reduce(op, value, binned))
        if kind == "average" and divisors:
            pooled /= reduce(mul, (divisor.cast(dtype.accumulator) for divisor in divisors))
        return pooled.cast(dtype).value


def _rounded(slides: Sequence[Slide], ceil: bool) -> list[Slide]:
    if not slides:
        raise CinnValueError("a pool needs at least one axis")
    return [slide.overhanging() if ceil else slide for slide in slides]


def _fields(slide: Slide) -> tuple[int, int, int, Expr, Expr]:
    return slide.size, slide.stride, slide.dilation, slide.low, slide.high
