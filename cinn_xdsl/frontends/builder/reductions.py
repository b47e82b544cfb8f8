"""Reductions, with NumPy's `axis` and `keepdims`."""

from __future__ import annotations

from xdsl.ir import SSAValue

from cinn_xdsl.base.expr import Expr, product
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.builder.axes import Axes, describe, normal_axes
from cinn_xdsl.frontends.builder.core import dtype_of, shape_of
from cinn_xdsl.frontends.builder.views import ViewBuilder


class ReductionBuilder(ViewBuilder):
    def count(self, value: SSAValue, axes: Axes = None) -> Expr:
        """How many elements a reduction over `axes` folds into each result."""
        shape = shape_of(value)
        return product(shape[axis] for axis in normal_axes(axes, len(shape)))

    def reduce(
        self, op: type[hlir.ReduceOp], value: SSAValue, axes: Axes = None, *, keepdims: bool = False
    ) -> SSAValue:
        shape = shape_of(value)
        listed = normal_axes(axes, len(shape))
        if op.NEEDS_ELEMENTS:
            message = f"{op.REDUCER} has no value over an empty axis of an array of shape {describe(shape)}"
            self.require((shape[axis] - 1 for axis in listed), message)
        if not listed:
            return self.constant(0, op.RESULT, shape) if op.RESULT else value
        return self.expand_dims(self.emit(op(value, listed)), listed if keepdims else ())

    def mean(self, value: SSAValue, axes: Axes = None, *, keepdims: bool = False) -> SSAValue:
        """The mean of floats. That of f16 or bf16 is rounded once, at the end."""
        dtype = dtype_of(value)
        sums = self.reduce(hlir.SumOp, self.cast(value, dtype.accumulator), axes, keepdims=keepdims)
        count = self.count(value, axes)
        divisor = self.extent(count, dtype.accumulator) if count.const is None else count.const
        return self.cast(self.apply(hlir.DivOp, sums, divisor), dtype)

    def variance(
        self, value: SSAValue, axes: Axes = None, *, ddof: int = 0, keepdims: bool = False
    ) -> SSAValue:
        listed = normal_axes(axes, len(shape_of(value)))
        if not listed:
            return self.variance(self.expand_dims(value, -1), -1, ddof=ddof)
        return self.expand_dims(self.emit(hlir.VarianceOp(value, listed, ddof)), listed if keepdims else ())
