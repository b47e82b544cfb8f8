"""Matmul and convolution."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import SSAValue

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnTypeError, CinnValueError
from cinn_xdsl.base.expr import ExprLike
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.builder.axes import describe
from cinn_xdsl.frontends.builder.core import dtype_of, shape_of
from cinn_xdsl.frontends.builder.windows import WindowBuilder


class ContractionBuilder(WindowBuilder):
    def matmul(self, a: SSAValue, b: SSAValue) -> SSAValue:
        """NumPy's `matmul`: batch axes broadcast, and either operand may be a vector."""
        left, right = shape_of(a), shape_of(b)
        message = f"cannot multiply matrices of the shapes {describe(left)} and {describe(right)}"
        if not left or not right:
            raise CinnValueError(message, hint="use an elementwise product for a scalar")
        _require_one_dtype(a, b)
        if dtype_of(a) is DType.bool:
            counts = self.matmul(self.cast(a, DType.f32), self.cast(b, DType.f32))
            return self.apply(hlir.GreaterOp, counts, 0)
        if len(right) == 1:
            return self.squeeze(self.matmul(a, self.expand_dims(b, -1)), -1)
        if len(left) == 1:
            return self.squeeze(self.matmul(self.expand_dims(a, 0), b), -2)
        depth = self.agree(left[-1], right[-2], message)
        batch = self.broadcast_shapes(left[:-2], right[:-2])
        a = self.broadcast(self.conform(a, (*left[:-1], depth), message), (*batch, left[-2], depth))
        b = self.conform(b, (*right[:-2], depth, right[-1]), message)
        if all(extent == 1 for extent in right[:-2]):
            return self.emit(hlir.MatmulOp(a, self.reshape(b, (depth, right[-1]))))
        return self.emit(hlir.MatmulOp(a, self.broadcast(b, (*batch, depth, right[-1]))))

    def conv(
        self,
        x: SSAValue,
        w: SSAValue,
        *,
        strides: Sequence[int] | None = None,
        dilations: Sequence[int] | None = None,
        low: Sequence[ExprLike] | None = None,
        high: Sequence[ExprLike] | None = None,
        groups: int = 1,
    ) -> SSAValue:
        """Correlate [n, c, spatial...], padded with zeros, with [o, c / groups, window...]."""
        shape, kernel = shape_of(x), shape_of(w)
        message = f"cannot convolve the shape {describe(shape)} with {describe(kernel)} in {groups} groups"
        if len(shape) != len(kernel) or len(shape) < 3 or groups < 1 or kernel[0] % groups != 0:
            raise CinnValueError(message)
        _require_one_dtype(x, w)
        x = self.conform(x, (shape[0], kernel[1] * groups, *shape[2:]), message)
        x = self._pad_spatial(self.moveaxis(x, 1, -1), low, high)
        strides, dilations = self._window_steps(shape_of(x)[1:-1], kernel[2:], strides, dilations)
        w = self.transpose(w, (*range(2, len(kernel)), 1, 0))
        return self.moveaxis(self.emit(hlir.ConvOp(x, w, strides, dilations, groups)), -1, 1)


def _require_one_dtype(a: SSAValue, b: SSAValue) -> None:
    if dtype_of(a) is not dtype_of(b):
        raise CinnTypeError(f"cannot multiply {dtype_of(a)} by {dtype_of(b)}", hint="cast one of them first")
