"""Reshapes, transposes and slices. One that would change nothing makes no op."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import pairwise

from xdsl.ir import SSAValue

from cinn_xdsl.base.errors import CinnValueError
from cinn_xdsl.base.expr import ONE, ZERO, Expr, ExprLike, maximum, minimum, product
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.builder.axes import (
    Axes,
    Span,
    as_shape,
    describe,
    normal_axes,
    normal_axis,
    replaced,
    span_of,
)
from cinn_xdsl.frontends.builder.core import CoreBuilder, shape_of


class ViewBuilder(CoreBuilder):
    def reshape(self, value: SSAValue, shape: Sequence[ExprLike]) -> SSAValue:
        """NumPy's `reshape`: one extent may be -1."""
        old, new = shape_of(value), as_shape(shape)
        if old == new:
            return value
        size = product(old)
        message = f"cannot reshape an array of shape {describe(old)} to {describe(new)}"
        unknown = [axis for axis, extent in enumerate(new) if (extent.const or 0) < 0]
        if len(unknown) > 1:
            raise CinnValueError(f"{message}: only one extent can be unknown")
        self.require((extent for extent in new if extent.const is None), message)
        if unknown:
            known = product(replaced(new, unknown[0]))
            self.require([known - 1], message)
            if (rest := size.exact_div(known)) is None:
                self.require([-(size % known)], message)
                rest = size // known
            new = replaced(new, unknown[0], rest)
        elif (excess := self.ranges.simplify(size - product(new))) != 0:
            self.require([excess, -excess], message)
        return value if old == new else self.emit(hlir.ReshapeOp(value, new))

    def ravel(self, value: SSAValue) -> SSAValue:
        return self.reshape(value, [product(shape_of(value))])

    def expand_dims(self, value: SSAValue, axes: int | Sequence[int]) -> SSAValue:
        """Insert extents of 1, which are at `axes` in the result."""
        rank = len(shape_of(value)) + (len(axes) if isinstance(axes, Sequence) else 1)
        added, old = normal_axes(axes, rank), iter(shape_of(value))
        return self.reshape(value, [ONE if axis in added else next(old) for axis in range(rank)])

    def squeeze(self, value: SSAValue, axes: Axes = None) -> SSAValue:
        """Drop `axes`, whose extents must be 1, or else every axis of extent 1."""
        shape = shape_of(value)
        if axes is None:
            for extent in shape:
                if extent.const is None:
                    message = f"the rank of the result depends on whether {extent} is 1: name the axes"
                    self.require([maximum(extent - 2, -extent)], message)
            axes = [axis for axis, extent in enumerate(shape) if extent == 1]
        dropped = normal_axes(axes, len(shape))
        units = [ONE if axis in dropped else extent for axis, extent in enumerate(shape)]
        value = self.conform(value, units, f"cannot squeeze the axes {dropped} out of {describe(shape)}")
        return self.reshape(value, [extent for axis, extent in enumerate(shape) if axis not in dropped])

    def transpose(self, value: SSAValue, axes: Sequence[int] | None = None) -> SSAValue:
        rank = len(shape_of(value))
        if axes is not None and len(axes) != rank:
            raise CinnValueError(f"the axes {tuple(axes)} do not match an array of dimension {rank}")
        order = tuple(reversed(range(rank))) if axes is None else normal_axes(axes, rank)
        return value if order == tuple(range(rank)) else self.emit(hlir.TransposeOp(value, order))

    def moveaxis(self, value: SSAValue, source: Axes, destination: Axes) -> SSAValue:
        rank = len(shape_of(value))
        moved, places = normal_axes(source, rank), normal_axes(destination, rank)
        if len(moved) != len(places):
            raise CinnValueError(f"cannot move the axes {list(moved)} to the places {list(places)}")
        others = (axis for axis in range(rank) if axis not in moved)
        order = [moved[places.index(axis)] if axis in places else next(others) for axis in range(rank)]
        return self.transpose(value, order)

    def window(self, value: SSAValue, spans: Mapping[int, Span]) -> SSAValue:
        """The positions in `spans`, which are in range, and the whole of the other axes."""
        whole = [Span(ZERO, 1, extent) for extent in shape_of(value)]
        if (chosen := [spans.get(axis, span) for axis, span in enumerate(whole)]) == whole:
            return value
        starts, steps, counts = zip(*((span.start, span.step, span.count) for span in chosen))
        return self.emit(hlir.SliceOp(value, starts, steps, counts))

    def slice(
        self, value: SSAValue, axis: int, start: ExprLike | None, stop: ExprLike | None, step: int = 1
    ) -> SSAValue:
        """Python's `start:stop:step` along one axis."""
        axis = normal_axis(axis, len(shape_of(value)))
        return self.window(value, {axis: span_of(start, stop, step, shape_of(value)[axis], self.ranges)})

    def update_slice(
        self, value: SSAValue, update: SSAValue, starts: Sequence[Expr], steps: Sequence[int]
    ) -> SSAValue:
        """A copy of `value` with `update` at these positions, which are in range."""
        if shape_of(update) == shape_of(value):
            return self.flip(update, [axis for axis, step in enumerate(steps) if step < 0])
        return self.emit(hlir.UpdateSliceOp(value, update, starts, steps))

    def position(self, index: ExprLike, extent: Expr, axis: int) -> Span:
        """The one position that an integer selects. It must be in range, and may count from the end."""
        index = Expr.of(index)
        message = f"index {index} is out of bounds for axis {axis} with size {extent}"
        self.require([extent - 1 - index, extent + index], message, "IndexError")
        return Span(self.ranges.simplify(index + extent * minimum(maximum(-index, 0), 1)), 1, ONE)

    def flip(self, value: SSAValue, axes: Axes = None) -> SSAValue:
        shape = shape_of(value)
        flipped = normal_axes(axes, len(shape))
        return self.window(value, {axis: Span(shape[axis] - 1, -1, shape[axis]) for axis in flipped})

    def split(
        self, value: SSAValue, sections: int | Sequence[ExprLike], axis: int = 0, *, even: bool = True
    ) -> list[SSAValue]:
        """A number of parts, or the parts between positions. Unless `even`, the first may be longer."""
        axis = normal_axis(axis, len(shape_of(value)))
        if isinstance(sections, Sequence):
            bounds = [None, *sections, None]
            return [self.slice(value, axis, start, stop) for start, stop in pairwise(bounds)]
        if sections <= 0:
            raise CinnValueError(f"cannot split an array into {sections} parts")
        extent = shape_of(value)[axis]
        if even:
            self.require(
                [-(extent % sections)], f"cannot split {extent} elements into {sections} equal parts"
            )
        parts, start = [], ZERO
        for part in range(sections):
            count = (extent if even else extent + (sections - 1 - part)) // sections
            parts.append(self.window(value, {axis: Span(start, 1, count)}))
            start += count
        return parts
