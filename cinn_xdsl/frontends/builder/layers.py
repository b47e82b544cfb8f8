"""The layers of neural networks that every importer needs: pools, resizing and transposed convolution."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce
from math import gcd

from xdsl.ir import SSAValue

from cinn_xdsl.base.errors import CinnValueError
from cinn_xdsl.base.expr import ZERO, Expr, ExprLike, maximum, product
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.builder.axes import Span, as_shape, describe, replaced
from cinn_xdsl.frontends.builder.contractions import ContractionBuilder
from cinn_xdsl.frontends.builder.core import shape_of
from cinn_xdsl.frontends.builder.pooling import PoolingBuilder, Slide, slides_of


class LayerBuilder(ContractionBuilder, PoolingBuilder):
    def conv_transpose(
        self,
        x: SSAValue,
        w: SSAValue,
        *,
        strides: Sequence[int] | None = None,
        dilations: Sequence[int] | None = None,
        low: Sequence[ExprLike] | None = None,
        high: Sequence[ExprLike] | None = None,
        output_padding: Sequence[int] | None = None,
        groups: int = 1,
    ) -> SSAValue:
        """The transpose of `conv`: x is [N, C, *spatial] and w is [C, O / groups, *kernel].

        `low` and `high` are cut off the result, and `output_padding` is added at its end.

        The taps of the kernel that are a stride apart land on the same positions, so each such phase is a
        plain convolution. Phases with equally many taps share one, as its output channels.
        """
        shape, weights = shape_of(x), shape_of(w)
        message = (
            f"cannot convolve {describe(shape)} with the transpose of {describe(weights)}, in {groups} groups"
        )
        kernel = [extent.const or 0 for extent in weights[2:]]
        extra = output_padding or [0] * len(kernel)
        if len(shape) != len(weights) or not kernel or len(extra) != len(kernel) or groups < 1:
            raise CinnValueError(message)
        slides = slides_of(kernel, strides, dilations, low, high)
        self.require([-(weights[0] % groups), *(extent - 1 for extent in shape[2:])], message)
        x = self.conform(x, replaced(shape, 1, weights[0]), message)
        w = self.reshape(w, [groups, weights[0] // groups, *weights[1:]])
        y = self._phases(x, w, slides, [])
        for axis, (slide, extent, more) in enumerate(zip(slides, shape[2:], extra), 1):
            y = self.overlap_add(y, axis, slide.stride, slide.dilation)
            count = (extent - 1) * slide.stride + slide.span + more - slide.low - slide.high
            y = self.crop(y, axis, slide.low, count)
        return self.moveaxis(y, -1, 1)

    def _phases(
        self, x: SSAValue, w: SSAValue, slides: Sequence[Slide], chosen: Sequence[tuple[int, int]]
    ) -> SSAValue:
        """[N, position, phase, position, phase, ..., O]. `chosen` has the phases of the first axes."""
        rank = len(slides)
        periods = [slide.stride // gcd(slide.stride, slide.dilation) for slide in slides]
        if (axis := len(chosen)) < rank:
            size, period = slides[axis].size, periods[axis]
            classes = (0, size % period), (size % period, period if size >= period else 0)
            parts = [self._phases(x, w, slides, [*chosen, (a, b)]) for a, b in classes if a < b]
            return self.concat(parts, 2 * axis + 2)
        groups, inputs, outputs = shape_of(w)[:3]
        for axis, (first, _) in enumerate(chosen, 3):
            w = self.slice(w, axis, first, None)
        phases = [stop - first for first, stop in chosen]
        tap_axes, phase_axes = range(3, 3 + rank), range(3 + rank, 3 + 2 * rank)
        w = self.flip(self.windows(w, phases, periods, [1] * rank), tap_axes)
        taps = shape_of(w)[3 : 3 + rank]
        w = self.transpose(w, [0, *phase_axes, 2, 1, *tap_axes])
        w = self.reshape(w, [groups * product(phases) * outputs, inputs, *taps])
        gaps = [slide.dilation * period // slide.stride for slide, period in zip(slides, periods)]
        low = [(count - 1) * gap for count, gap in zip(taps, gaps)]
        high = [(slide.size - 1) // period * gap for slide, period, gap in zip(slides, periods, gaps)]
        y = self.conv(x, w, dilations=gaps, low=low, high=high, groups=groups.evaluate({}))
        batch, _, *counts = shape_of(y)
        y = self.reshape(self.moveaxis(y, 1, -1), [batch, *counts, groups, *phases, outputs])
        pairs = (axis for i in range(1, rank + 1) for axis in (i, rank + 1 + i))
        y = self.transpose(y, [0, *pairs, rank + 1, 2 * rank + 2])
        return self.reshape(y, [*shape_of(y)[:-2], groups * outputs])

    def overlap_add(self, value: SSAValue, axis: int, stride: int, dilation: int = 1) -> SSAValue:
        """Merge `axis` with the next, whose extent is static: [i, k] adds to `i * stride + k * dilation`.

        The result may end in up to a stride of extra zeros.
        """
        count, size = shape_of(value)[axis], shape_of(value)[axis + 1].evaluate({})
        if dilation > 1 and size > 1:
            gapped = self.crop(self.expand_dims(value, axis + 2), axis + 2, 0, dilation)
            value = self.reshape(gapped, replaced(shape_of(value), axis + 1, Expr.of(size * dilation)))
        shifts = sorted({tap * dilation // stride for tap in range(size)})
        rows = count + shifts[-1]
        terms = (
            self.crop(self.crop(value, axis + 1, shift * stride, stride), axis, -shift, rows)
            for shift in shifts
        )
        shape = shape_of(value)
        summed = reduce(partial(self.apply, hlir.AddOp), terms)
        return self.reshape(summed, [*shape[:axis], rows * stride, *shape[axis + 2 :]])

    def crop(self, value: SSAValue, axis: int, start: ExprLike, count: ExprLike) -> SSAValue:
        """`count` elements along `axis` from `start`, with zeros for those outside it."""
        shape, (start, count) = shape_of(value), as_shape([start, count])
        self.require([count], f"the result would have {count} elements along an axis")
        low, high = (
            self.ranges.simplify(maximum(width, 0)) for width in (-start, start + count - shape[axis])
        )
        zeros = (ZERO,) * len(shape)
        value = self.pad(value, replaced(zeros, axis, low), replaced(zeros, axis, high))
        return self.window(value, {axis: Span(start + low, 1, count)})
