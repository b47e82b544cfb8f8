"""Joins, repeats, padding and gathers."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import SSAValue

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnIndexError, CinnValueError
from cinn_xdsl.base.expr import ONE, ZERO, Expr, ExprLike
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.builder.axes import Span, as_shape, describe, indexed_axis, normal_axis, replaced
from cinn_xdsl.frontends.builder.core import Operand, dtype_of, shape_of
from cinn_xdsl.frontends.builder.views import ViewBuilder

PAD_MODES = ("constant", "edge", "reflect", "symmetric", "wrap")


class ArrangingBuilder(ViewBuilder):
    def concat(self, values: Sequence[SSAValue], axis: int = 0) -> SSAValue:
        if not values or not (first := shape_of(values[0])):
            raise CinnValueError("joining needs at least one array, of at least one dimension")
        axis = normal_axis(axis, len(first))
        pieces = []
        for value in values:
            shape = shape_of(value)
            message = f"cannot join the shapes {describe(first)} and {describe(shape)} along axis {axis}"
            if len(shape) != len(first):
                raise CinnValueError(message)
            pieces.append(self.conform(value, replaced(first, axis, shape[axis]), message))
        pieces = [piece for piece in pieces if shape_of(piece)[axis] != 0] or pieces[:1]
        return pieces[0] if len(pieces) == 1 else self.emit(hlir.ConcatOp(pieces, axis))

    def stack(self, values: Sequence[SSAValue], axis: int = 0) -> SSAValue:
        pieces = []
        for value in values:
            first = shape_of(values[0])
            message = f"cannot stack the shapes {describe(first)} and {describe(shape_of(value))}"
            pieces.append(self.expand_dims(self.conform(value, first, message), axis))
        return self.concat(pieces, axis)

    def roll(self, value: SSAValue, shift: ExprLike, axis: int) -> SSAValue:
        axis = normal_axis(axis, len(shape_of(value)))
        extent = shape_of(value)[axis]
        moved = self.ranges.simplify(Expr.of(shift) % extent)
        if moved.const is None and (steps := Expr.of(shift).const) and self.ranges.holds(extent - abs(steps)):
            moved = Expr.of(steps) if steps > 0 else extent + steps
        spans = Span(extent - moved, 1, moved), Span(ZERO, 1, extent - moved)
        return value if moved == 0 else self.concat([self.window(value, {axis: s}) for s in spans], axis)

    def repeat(self, value: SSAValue, count: ExprLike, axis: int) -> SSAValue:
        """Each element `count` times in a row."""
        return self._duplicate(value, Expr.of(count), normal_axis(axis, len(shape_of(value))), inner=True)

    def tile(self, value: SSAValue, counts: Sequence[ExprLike]) -> SSAValue:
        """The whole array `counts` times along the last axes."""
        value = self.expand_dims(value, range(len(counts) - len(shape_of(value))))
        for axis, count in enumerate(as_shape(counts), len(shape_of(value)) - len(counts)):
            value = self._duplicate(value, count, axis, inner=False)
        return value

    def _duplicate(self, value: SSAValue, count: Expr, axis: int, *, inner: bool) -> SSAValue:
        if count == 1:
            return value
        self.require([count], f"cannot repeat an array {count} times")
        shape = shape_of(value)
        pair = (shape[axis], count) if inner else (count, shape[axis])
        spread = self.broadcast(self.expand_dims(value, axis + inner), replaced(shape, axis, *pair))
        return self.reshape(spread, replaced(shape, axis, shape[axis] * count))

    def pad(
        self,
        value: SSAValue,
        low: Sequence[ExprLike],
        high: Sequence[ExprLike],
        mode: str = "constant",
        fill: Operand = 0,
    ) -> SSAValue:
        """NumPy's `pad`, in one of `PAD_MODES`. `fill` is the constant, of rank 0."""
        if mode not in PAD_MODES:
            raise CinnValueError(f"cannot pad in mode {mode!r}", hint=f"use one of {', '.join(PAD_MODES)}")
        before, after = as_shape(low), as_shape(high)
        self.require(before + after, f"the widths {describe(low)} and {describe(high)} must not be negative")
        if all(width == 0 for width in before + after):
            return value
        if mode == "constant":
            fill = fill if isinstance(fill, SSAValue) else self.constant(fill, dtype_of(value))
            return self.emit(hlir.PadOp(value, fill, before, after))
        for axis, widths in enumerate(zip(before, after)):
            if widths != (ZERO, ZERO):
                value = self._extend(value, axis, *widths, mode)
        return value

    def _extend(self, value: SSAValue, axis: int, low: Expr, high: Expr, mode: str) -> SSAValue:
        """Pad one axis with its own elements."""
        shape = shape_of(value)
        extent, skipped = shape[axis], int(mode == "reflect")
        self.require([extent - 1], f"cannot extend the empty axis {axis} in mode {mode!r}")
        if mode == "edge":
            ends = (self.window(value, {axis: Span(start, 1, ONE)}) for start in (ZERO, extent - 1))
            sides = [self.broadcast(end, replaced(shape, axis, n)) for end, n in zip(ends, (low, high))]
        elif all(self.ranges.holds(extent - skipped - width) for width in (low, high)):
            mirrored = Span(low - 1 + skipped, -1, low), Span(extent - 1 - skipped, -1, high)
            spans = (Span(extent - low, 1, low), Span(ZERO, 1, high)) if mode == "wrap" else mirrored
            sides = [self.window(value, {axis: span}) for span in spans]
        else:
            # The padding may be longer than the axis, and then the pattern repeats.
            period = extent if mode == "wrap" else (extent - skipped) * 2
            index = self.apply(hlir.SubOp, self.iota(low + extent + high), self.extent(low))
            index = self.apply(hlir.ModOp, index, self.extent(period))
            if mode != "wrap":
                mirror = self.apply(hlir.SubOp, self.extent(period - 1 + skipped), index)
                index = self.apply(hlir.MinOp, index, mirror)
            return self.take(value, index, axis)
        return self.concat([sides[0], value, sides[1]], axis)

    def take_along_axis(self, value: SSAValue, indices: SSAValue, axis: int) -> SSAValue:
        """NumPy's `take_along_axis`: the other axes broadcast."""
        shape, picked = shape_of(value), shape_of(indices)
        axis = indexed_axis(axis, shape, picked)
        try:
            common = self.broadcast_shapes(replaced(shape, axis, picked[axis]), picked)
        except CinnValueError as error:
            raise CinnIndexError(error.message, hint=error.hint) from None
        value = self.broadcast(value, replaced(common, axis, shape[axis]))
        return self.emit(hlir.GatherOp(value, self.broadcast(self.cast(indices, DType.i64), common), axis))

    def take(self, value: SSAValue, indices: SSAValue, axis: int) -> SSAValue:
        """NumPy's `take`: the axes of `indices` stand in for `axis`."""
        shape, picked = shape_of(value), shape_of(indices)
        axis = normal_axis(axis, len(shape))
        spread = picked or (ONE,)
        value = self.expand_dims(value, range(axis, axis + len(spread) - 1))
        indices = self.reshape(self.cast(indices, DType.i64), replaced((ONE,) * len(shape), axis, *spread))
        taken = self.take_along_axis(value, indices, axis + len(spread) - 1)
        return self.reshape(taken, replaced(shape, axis, *picked))
