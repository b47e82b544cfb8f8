"""Sliding windows, and pooling."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import SSAValue

from cinn_xdsl.base.errors import CinnValueError
from cinn_xdsl.base.expr import ExprLike
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.builder.arranging import ArrangingBuilder
from cinn_xdsl.frontends.builder.axes import as_shape, describe
from cinn_xdsl.frontends.builder.core import Operand, shape_of
from cinn_xdsl.frontends.builder.reductions import ReductionBuilder


class WindowBuilder(ArrangingBuilder, ReductionBuilder):
    def windows(
        self,
        value: SSAValue,
        sizes: Sequence[ExprLike],
        strides: Sequence[int] | None = None,
        dilations: Sequence[int] | None = None,
    ) -> SSAValue:
        """NumPy's `sliding_window_view` over the last axes. The axes of the window come after them."""
        shape = shape_of(value)
        if (kept := len(shape) - len(sizes)) < 0:
            raise CinnValueError(f"the window {describe(sizes)} has more axes than {describe(shape)}")
        strides, dilations = self._window_steps(shape[kept:], sizes, strides, dilations)
        return self.emit(hlir.WindowsOp(value, range(kept, len(shape)), sizes, strides, dilations))

    def pool(
        self,
        op: type[hlir.ReduceOp],
        value: SSAValue,
        sizes: Sequence[ExprLike],
        *,
        strides: Sequence[int] | None = None,
        dilations: Sequence[int] | None = None,
        low: Sequence[ExprLike] | None = None,
        high: Sequence[ExprLike] | None = None,
        fill: Operand = 0,
    ) -> SSAValue:
        """Reduce each window of the last axes, which are first padded with `fill`."""
        rank = len(shape_of(value))
        before, after = ([0] * (rank - len(sizes)) + _widths(widths, len(sizes)) for widths in (low, high))
        windows = self.windows(self.pad(value, before, after, fill=fill), sizes, strides, dilations)
        return self.reduce(op, windows, range(rank, rank + len(sizes)))

    def _window_steps(
        self,
        extents: Sequence[ExprLike],
        sizes: Sequence[ExprLike],
        strides: Sequence[int] | None,
        dilations: Sequence[int] | None,
    ) -> tuple[list[int], list[int]]:
        """The strides and dilations, once the window is known to fit."""
        steps, gaps = (
            [1] * len(sizes) if given is None else [*map(int, given)] for given in (strides, dilations)
        )
        if {len(steps), len(gaps)} != {len(sizes)} or min(1, *steps, *gaps, 1) < 1:
            raise CinnValueError(
                f"the window {describe(sizes)} needs a positive stride and dilation for each axis, "
                f"not {steps} and {gaps}"
            )
        self.require((size - 1 for size in as_shape(sizes)), f"the window {describe(sizes)} is empty")
        self.require(
            (n - (size - 1) * gap - 1 for n, size, gap in zip(as_shape(extents), as_shape(sizes), gaps)),
            f"the window {describe(sizes)}, with dilations {gaps}, does not fit in {describe(extents)}",
        )
        return steps, gaps

    def _pad_spatial(
        self, value: SSAValue, low: Sequence[ExprLike] | None, high: Sequence[ExprLike] | None
    ) -> SSAValue:
        """With zeros, all axes but the first and the last."""
        count = len(shape_of(value)) - 2
        return self.pad(value, [0, *_widths(low, count), 0], [0, *_widths(high, count), 0])


def _widths(given: Sequence[ExprLike] | None, count: int) -> list[ExprLike]:
    if given is not None and len(given) != count:
        raise CinnValueError(f"the padding {describe(given)} must have a width for each of {count} axes")
    return [0] * count if given is None else list(given)
