"""Ops that move elements, and are no views: they have several sources, or take their indices from data."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, prop_def, result_def, var_operand_def
from xdsl.utils.exceptions import VerifyException

from cinn_xdsl.base.errors import CinnIndexError
from cinn_xdsl.base.expr import ZERO, Expr, ExprLike, total
from cinn_xdsl.dialects.attributes import CountAttr, ExprsAttr
from cinn_xdsl.dialects.hlir.base import Array, Symbols, TensorOp, around
from cinn_xdsl.dialects.hlir.types import ANY_TENSOR, TensorType, type_of
from cinn_xdsl.dialects.hlir.views import Index
from cinn_xdsl.dialects.locations import place_of


@irdl_op_definition
class ConcatOp(TensorOp):
    """NumPy's `concatenate`."""

    name = "hlir.concat"
    inputs = var_operand_def(ANY_TENSOR)
    axis = prop_def(CountAttr)
    result = result_def(ANY_TENSOR)
    assembly_format = "$inputs `axis` $axis attr-dict `:` type($inputs) `->` type($result)"

    def __init__(self, inputs: Sequence[SSAValue], axis: int) -> None:
        result = self._joined([type_of(value) for value in inputs], axis)
        super().__init__(operands=[inputs], properties={"axis": CountAttr(axis)}, result_types=[result])

    @staticmethod
    def _joined(types: Sequence[TensorType], axis: int) -> TensorType:
        return _with_extent(types[0], axis, total(piece.shape[axis] for piece in types))

    def verify_(self) -> None:
        types, axis = [type_of(value) for value in self.inputs], self.axis.data
        if not types:
            raise VerifyException("hlir.concat needs at least one operand")
        self.expect_axes([axis], types[0])
        for piece in types:
            if piece.rank != types[0].rank or _with_extent(piece, axis, ZERO) != _with_extent(
                types[0], axis, ZERO
            ):
                raise VerifyException(f"cannot join {types[0].brief} and {piece.brief} along axis {axis}")
        self.expect_result(self._joined(types, axis))

    def reference(self, operands: Sequence[Array], symbols: Symbols) -> Array:
        return np.concatenate(operands, self.axis.data)


@irdl_op_definition
class PadOp(TensorOp):
    """Surrounds the input with `value`, of rank 0: `low` elements before each axis, and `high` after."""

    name = "hlir.pad"
    input = operand_def(ANY_TENSOR)
    value = operand_def(ANY_TENSOR)
    low = prop_def(ExprsAttr)
    high = prop_def(ExprsAttr)
    result = result_def(ANY_TENSOR)
    assembly_format = (
        "$input `,` $value `low` $low `high` $high attr-dict"
        " `:` type($input) `,` type($value) `->` type($result)"
    )

    def __init__(
        self, input: SSAValue, value: SSAValue, low: Sequence[ExprLike], high: Sequence[ExprLike]
    ) -> None:
        before, after = tuple(map(Expr.of, low)), tuple(map(Expr.of, high))
        super().__init__(
            operands=[input, value],
            properties={"low": ExprsAttr(before), "high": ExprsAttr(after)},
            result_types=[self._padded(type_of(input), before, after)],
        )

    @staticmethod
    def _padded(source: TensorType, low: Index, high: Index) -> TensorType:
        return TensorType.of(source.dtype, map(total, zip(source.shape, low, high)))

    def verify_(self) -> None:
        source, low, high = type_of(self.input), self.low.data, self.high.data
        if {len(low), len(high)} != {source.rank} or any((width.const or 0) < 0 for width in low + high):
            raise VerifyException(
                f"padding {source.brief} takes {source.rank} widths of 0 or more on each side, "
                f"but got {list(low)} and {list(high)}"
            )
        if type_of(self.value) != TensorType.of(source.dtype, ()):
            raise VerifyException(f"cannot pad {source.brief} with {type_of(self.value).brief}")
        self.expect_result(self._padded(source, low, high))

    def reference(self, operands: Sequence[Array], symbols: Symbols) -> Array:
        result = np.full(self.concrete_shape(symbols), operands[1], operands[0].dtype)
        starts = (width.evaluate(symbols) for width in self.low.data)
        result[tuple(slice(start, start + n) for start, n in zip(starts, operands[0].shape))] = operands[0]
        return result


@irdl_op_definition
class GatherOp(TensorOp):
    """NumPy's `take_along_axis`, with i64 indices and equal extents on the other axes.

    A negative index counts from the end, and one out of range makes the call raise `IndexError`.
    """

    name = "hlir.gather"
    input = operand_def(ANY_TENSOR)
    indices = operand_def(ANY_TENSOR)
    axis = prop_def(CountAttr)
    result = result_def(ANY_TENSOR)
    assembly_format = (
        "$input `,` $indices `axis` $axis attr-dict `:` type($input) `,` type($indices) `->` type($result)"
    )

    def __init__(self, input: SSAValue, indices: SSAValue, axis: int) -> None:
        result = TensorType.of(type_of(input).dtype, type_of(indices).shape)
        super().__init__(
            operands=[input, indices], properties={"axis": CountAttr(axis)}, result_types=[result]
        )

    @property
    def out_of_range(self) -> str:
        return f"an index is out of bounds for an axis with size {type_of(self.input).shape[self.axis.data]}"

    def verify_(self) -> None:
        source, indices, axis = type_of(self.input), type_of(self.indices), self.axis.data
        self.expect_axes([axis], source)
        fits = (
            indices.rank == source.rank
            and _with_extent(source, axis, indices.shape[axis]).shape == indices.shape
        )
        if not fits or indices.dtype.name != "i64":
            raise VerifyException(
                f"cannot gather along axis {axis} of {source.brief} with {indices.brief}: "
                "the indices must be i64, with the same extents on the other axes"
            )
        self.expect_result(TensorType.of(source.dtype, indices.shape))

    def reference(self, operands: Sequence[Array], symbols: Symbols) -> Array:
        source, indices = (around(operand, self.axis.data) for operand in operands)
        try:
            return np.take_along_axis(source, indices, 1).reshape(operands[1].shape)
        except IndexError:
            raise CinnIndexError(self.out_of_range, place=place_of(self)) from None


def _with_extent(tensor: TensorType, axis: int, extent: Expr) -> TensorType:
    return TensorType.of(tensor.dtype, (*tensor.shape[:axis], extent, *tensor.shape[axis + 1 :]))
