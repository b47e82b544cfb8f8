"""Scans, sorts and scatters."""

from __future__ import annotations

import math

from xdsl.ir import SSAValue

from cinn_xdsl.analysis.estimates import estimate
from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnIndexError, CinnTypeError, CinnValueError
from cinn_xdsl.base.expr import ONE, ZERO, Expr, ExprLike, minimum, product
from cinn_xdsl.dialects import hlir
from cinn_xdsl.dialects.hlir.ordering import COMBINERS
from cinn_xdsl.dialects.reducers import identity
from cinn_xdsl.frontends.builder.arranging import ArrangingBuilder
from cinn_xdsl.frontends.builder.axes import describe, indexed_axis, normal_axis, replaced
from cinn_xdsl.frontends.builder.core import dtype_of, shape_of
from cinn_xdsl.frontends.builder.reductions import ReductionBuilder

# With smaller groups, a top-k would leave out too little to pay for the extra kernels.
_SMALLEST_GROUP = 8
# A row of a symbolic length is taken to be as long as a language model's vocabulary.
_LONG_ROW = 2**15


def _group_size(length: Expr, k: int) -> int:
    """A power of two for which there are about as many groups as there are elements in k of them."""
    typical = estimate(length, dict.fromkeys(length.symbols, _LONG_ROW))
    return 1 << (typical // k).bit_length() // 2 if typical > 256 else 1


class OrderingBuilder(ArrangingBuilder, ReductionBuilder):
    def scan(
        self,
        op: type[hlir.ReduceOp],
        value: SSAValue,
        axis: int,
        *,
        reverse: bool = False,
        exclusive: bool = False,
    ) -> SSAValue:
        """The running sum, product, minimum or maximum. An `exclusive` one starts with the identity."""
        if op.REDUCER not in COMBINERS:
            raise CinnValueError(f"cannot scan with {op.REDUCER}", hint=f"use one of {', '.join(COMBINERS)}")
        axis = normal_axis(axis, len(shape_of(value)))
        return self.emit(hlir.ScanOp(op.REDUCER, value, axis, reverse, exclusive))

    def sort(self, value: SSAValue, axis: int, *, descending: bool = False) -> tuple[SSAValue, SSAValue]:
        """The elements in stable order, with NaN last in either direction, and their i64 positions."""
        axis = normal_axis(axis, len(shape_of(value)))
        return self.top_k(value, shape_of(value)[axis], axis, largest=descending)

    def top_k(
        self, value: SSAValue, k: ExprLike, axis: int, *, largest: bool = True
    ) -> tuple[SSAValue, SSAValue]:
        """The first `k` of what `sort` gives."""
        shape, count = shape_of(value), Expr.of(k)
        axis = normal_axis(axis, len(shape))
        message = f"cannot take the top {count} along axis {axis} of an array of shape {describe(shape)}"
        self.require([count, shape[axis] - count], message)
        if count.const and (size := _group_size(shape[axis], count.const)) >= _SMALLEST_GROUP:
            rows = self.moveaxis(value, axis, -1)
            positions = self.moveaxis(self._top_by_groups(rows, count, size, largest), -1, axis)
        else:
            positions = self.emit(hlir.ArgSortOp(value, axis, largest, count))
        return self.take_along_axis(value, positions, axis), positions

    def _top_by_groups(self, value: SSAValue, k: Expr, size: int, largest: bool) -> SSAValue:
        """The top k lie in the k groups of neighbours that have the best elements, so sort only those."""
        (*rows, length), dtype = shape_of(value), dtype_of(value)
        axis, groups = len(rows), length.ceil_div(size)
        best_of = hlir.ReduceMaxOp if largest else hlir.ReduceMinOp
        (worst,) = identity(best_of.REDUCER, dtype)
        # The padding loses every tie, since it comes later.
        low, high = [0] * (axis + 1), [*[ZERO] * axis, groups * size - length]
        padded = self.pad(value, low, high, fill=math.nan if dtype.kind == "f" else worst)
        grouped = self.reshape(padded, [*rows, groups, size])
        if dtype.kind == "f":
            is_number = self.apply(hlir.EqualOp, grouped, grouped)
            best = self.reduce(best_of, self.select(is_number, grouped, worst), -1)
            best = self.select(self.reduce(hlir.AnyOp, is_number, -1), best, math.nan)
        else:
            best = self.reduce(best_of, grouped, -1)
        count = self.ranges.simplify(minimum(k, groups))
        # In the order of their positions, so that ties still go to the first.
        chosen = self.emit(hlir.SortOp(self.emit(hlir.ArgSortOp(best, axis, largest, count)), axis))
        candidates = self.take_along_axis(grouped, self.expand_dims(chosen, -1), axis)
        found = self.emit(hlir.ArgSortOp(self.reshape(candidates, [*rows, count * size]), axis, largest, k))
        group = self.take_along_axis(chosen, self.apply(hlir.FloorDivOp, found, size), axis)
        return self.apply(
            hlir.AddOp, self.apply(hlir.MulOp, group, size), self.apply(hlir.ModOp, found, size)
        )

    def scatter(
        self, value: SSAValue, indices: SSAValue, updates: SSAValue, axis: int, combine: str | None = None
    ) -> SSAValue:
        """NumPy's `put_along_axis` into a copy. The last duplicate wins, unless `combine` names a reducer."""
        shape, picked = shape_of(value), shape_of(indices)
        if combine is not None and combine not in COMBINERS:
            raise CinnValueError(
                f"cannot combine with {combine!r}", hint=f"use one of {', '.join(COMBINERS)}"
            )
        if dtype_of(updates) is not dtype_of(value):
            raise CinnTypeError(f"cannot scatter {dtype_of(updates)} into an array of {dtype_of(value)}")
        axis = indexed_axis(axis, shape, picked)
        whole = replaced(shape, axis, picked[axis])
        spread = [ONE if extent == ONE else full for extent, full in zip(picked, whole)]
        try:
            indices = self.broadcast(self._as_indices(indices), spread)
        except CinnValueError as error:
            raise CinnIndexError(error.message, hint=error.hint) from None
        return self.emit(hlir.ScatterOp(value, indices, self.broadcast(updates, whole), axis, combine))

    def scatter_nd(
        self, value: SSAValue, indices: SSAValue, updates: SSAValue, combine: str | None = None
    ) -> SSAValue:
        """A copy with `updates[i]` at `value[tuple(indices[i])]`, for each `i` in row-major order."""
        shape, picked = shape_of(value), shape_of(indices)
        if not picked or (depth := picked[-1].const) is None or depth > len(shape):
            raise CinnValueError(
                f"the last extent of the indices, of shape {describe(picked)}, must be a known number "
                f"of axes of {describe(shape)}"
            )
        batch, indices = picked[:-1], self._as_indices(indices)
        row = self.constant(0, DType.i64, batch)
        for axis, extent in enumerate(shape[:depth]):
            index = self.reshape(self.slice(indices, -1, axis, axis + 1), batch)
            # The gather counts from the end, and checks each axis: the flat position alone may be in range.
            index = self.take(self.iota(extent), index, 0)
            row = self.apply(hlir.AddOp, self.apply(hlir.MulOp, row, self.extent(extent)), index)
        count, width = product(batch), product(shape[depth:])
        rows = self.reshape(value, [product(shape[:depth]), width])
        updates = self.reshape(self.broadcast(updates, batch + shape[depth:]), [count, width])
        return self.reshape(self.scatter(rows, self.reshape(row, [count, ONE]), updates, 0, combine), shape)

    def _as_indices(self, indices: SSAValue) -> SSAValue:
        if dtype_of(indices).kind not in "iu":
            raise CinnIndexError(f"indices must be integers, not {dtype_of(indices)}")
        return self.cast(indices, DType.i64)
