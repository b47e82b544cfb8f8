"""Ops that take the elements along an axis in order: scans, sorts and scatters."""

from __future__ import annotations

from abc import ABC
from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, opt_prop_def, prop_def, result_def
from xdsl.utils.exceptions import VerifyException

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnIndexError
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.dialects.attributes import CountAttr, WordAttr
from cinn_xdsl.dialects.hlir.base import Array, PureOp, Symbols, UnfusedOp, around
from cinn_xdsl.dialects.hlir.types import ANY_TENSOR, TensorType, type_of
from cinn_xdsl.dialects.locations import place_of
from cinn_xdsl.dialects.reducers import identity

COMBINERS = {"add": np.add, "mul": np.multiply, "min": np.minimum, "max": np.maximum}
"""The reducers that scans and scatters take. On bools, add is or, and mul is and."""


def _flag(is_set: bool) -> UnitAttr | None:
    return UnitAttr() if is_set else None


class OrderingOp(PureOp, UnfusedOp, ABC):
    """No element of the result is a formula of its index, as fusion needs, so it is a kernel of its own."""

    def expect_combiner(self, name: str) -> None:
        if name not in COMBINERS:
            raise VerifyException(f"{self.name} combines with {', '.join(COMBINERS)}, not {name}")


@irdl_op_definition
class ScanOp(OrderingOp):
    """Each element combined with all before it along `axis`, or with all after it if `reverse`.

    An `exclusive` scan leaves out the element itself. f16 and bf16 accumulate in f32.
    """

    name = "hlir.scan"
    reducer = prop_def(WordAttr)
    input = operand_def(ANY_TENSOR)
    axis = prop_def(CountAttr)
    reverse = opt_prop_def(UnitAttr)
    exclusive = opt_prop_def(UnitAttr)
    result = result_def(ANY_TENSOR)
    assembly_format = (
        "$reducer $input `axis` $axis (`reverse` $reverse^)? (`exclusive` $exclusive^)? attr-dict"
        " `:` type($input) `->` type($result)"
    )

    def __init__(
        self, reducer: str, input: SSAValue, axis: int, reverse: bool = False, exclusive: bool = False
    ) -> None:
        properties = {
            "reducer": WordAttr(reducer),
            "axis": CountAttr(axis),
            "reverse": _flag(reverse),
            "exclusive": _flag(exclusive),
        }
        super().__init__(operands=[input], properties=properties, result_types=[type_of(input)])

    def verify_(self) -> None:
        self.expect_combiner(self.reducer.data)
        self.expect_axes([self.axis.data], type_of(self.input))
        self.expect_result(type_of(self.input))

    def reference(self, operands: Sequence[Array], symbols: Symbols) -> Array:
        reducer, wide = self.reducer.data, self.type.dtype.accumulator
        step = -1 if self.reverse else 1
        rows = np.moveaxis(operands[0], self.axis.data, 0)[::step].astype(wide.numpy)
        totals = COMBINERS[reducer].accumulate(rows, 0, wide.numpy)
        if self.exclusive:
            totals = np.roll(totals, 1, 0)
            totals[:1] = identity(reducer, wide)[0]
        return np.moveaxis(totals[::step], 0, self.axis.data).astype(self.type.dtype.numpy)


class SortingOp(OrderingOp, ABC):
    """A stable sort along `axis`. NaN comes last, even when it is `descending`.

    The result may be shorter than the input along that axis, and then has the first elements: the top k.
    """

    RESULT: ClassVar[DType | None] = None

    input = operand_def(ANY_TENSOR)
    axis = prop_def(CountAttr)
    descending = opt_prop_def(UnitAttr)
    result = result_def(ANY_TENSOR)
    assembly_format = (
        "$input `axis` $axis (`descending` $descending^)? attr-dict `:` type($input) `->` type($result)"
    )

    def __init__(
        self, input: SSAValue, axis: int, descending: bool = False, count: Expr | None = None
    ) -> None:
        source = type_of(input)
        super().__init__(
            operands=[input],
            properties={"axis": CountAttr(axis), "descending": _flag(descending)},
            result_types=[self._first(source, axis, source.shape[axis] if count is None else count)],
        )

    def _first(self, source: TensorType, axis: int, count: Expr) -> TensorType:
        shape = (*source.shape[:axis], count, *source.shape[axis + 1 :])
        return TensorType.of(self.RESULT or source.dtype, shape)

    @property
    def length(self) -> Expr:
        return type_of(self.input).shape[self.axis.data]

    @property
    def count(self) -> Expr:
        return self.type.shape[self.axis.data]

    def verify_(self) -> None:
        source, axis = type_of(self.input), self.axis.data
        self.expect_axes([axis], source)
        count = self.count if self.type.rank == source.rank else self.length
        self.expect_result(self._first(source, axis, count))
        if ((self.length - count).const or 0) < 0:
            raise VerifyException(
                f"{self.name} cannot give {count} elements of axis {axis} of {source.brief}"
            )

    def positions(self, values: Array, symbols: Symbols) -> Array:
        """With three axes, as `around` gives them."""
        keys = around(values, self.axis.data).astype(type_of(self.input).dtype.accumulator.numpy)
        if self.descending:
            keys = -keys if keys.dtype.kind == "f" else ~keys
        order = np.argsort(keys, 1, kind="stable")
        return order.take(np.arange(self.count.evaluate(symbols)), 1).astype(np.int64)


@irdl_op_definition
class SortOp(SortingOp):
    """The elements along `axis` in stable order, with NaN last. A shorter result has the first of them."""

    name = "hlir.sort"

    def reference(self, operands: Sequence[Array], symbols: Symbols) -> Array:
        rows, positions = around(operands[0], self.axis.data), self.positions(operands[0], symbols)
        return np.take_along_axis(rows, positions, 1).reshape(self.concrete_shape(symbols))


@irdl_op_definition
class ArgSortOp(SortingOp):
    """The i64 positions along `axis` of the elements that `hlir.sort` gives."""

    name = "hlir.argsort"
    RESULT: ClassVar = DType.i64

    def reference(self, operands: Sequence[Array], symbols: Symbols) -> Array:
        return self.positions(operands[0], symbols).reshape(self.concrete_shape(symbols))


@irdl_op_definition
class ScatterOp(OrderingOp):
    """A copy of the input, with each update at its i64 index along `axis`, in order: the last one wins.

    With `combine`, each update is combined with the element instead. On the other axes, the updates have the
    input's extents, and the indices those or 1. A negative index counts from the end, and one out of range
    makes the call raise `IndexError`.
    """

    name = "hlir.scatter"
    input = operand_def(ANY_TENSOR)
    indices = operand_def(ANY_TENSOR)
    updates = operand_def(ANY_TENSOR)
    axis = prop_def(CountAttr)
    combine = opt_prop_def(WordAttr)
    result = result_def(ANY_TENSOR)
    assembly_format = (
        "$input `,` $indices `,` $updates `axis` $axis (`combine` $combine^)? attr-dict"
        " `:` type($input) `,` type($indices) `,` type($updates) `->` type($result)"
    )

    def __init__(
        self, input: SSAValue, indices: SSAValue, updates: SSAValue, axis: int, combine: str | None = None
    ) -> None:
        super().__init__(
            operands=[input, indices, updates],
            properties={"axis": CountAttr(axis), "combine": None if combine is None else WordAttr(combine)},
            result_types=[type_of(input)],
        )

    @property
    def out_of_range(self) -> str:
        return f"an index is out of bounds for an axis with size {self.type.shape[self.axis.data]}"

    def verify_(self) -> None:
        source, indices, updates = map(type_of, self.operands)
        axis = self.axis.data
        self.expect_axes([axis], source)
        if self.combine is not None:
            self.expect_combiner(self.combine.data)
        fits = source.rank == indices.rank == updates.rank and all(
            update == index if at == axis else update == extent and index in (extent, 1)
            for at, (extent, index, update) in enumerate(zip(source.shape, indices.shape, updates.shape))
        )
        if not fits or indices.dtype is not DType.i64 or updates.dtype is not source.dtype:
            raise VerifyException(
                f"cannot scatter {updates.brief} at {indices.brief} along axis {axis} of {source.brief}: "
                "it takes one i64 index for each update along that axis, and on the other axes "
                "updates with the input's extents and indices with those or 1"
            )
        self.expect_result(source)

    def reference(self, operands: Sequence[Array], symbols: Symbols) -> Array:
        spread = operands[0], np.broadcast_to(operands[1], operands[2].shape), operands[2]
        source, indices, updates = (around(operand, self.axis.data) for operand in spread)
        result = source.copy()
        places: list[Array] = list(np.indices(updates.shape, sparse=True))
        places[1] = indices
        if np.any((indices < -source.shape[1]) | (indices >= source.shape[1])):
            raise CinnIndexError(self.out_of_range, place=place_of(self))
        if self.combine is not None:
            COMBINERS[self.combine.data].at(result, tuple(places), updates)
            return result.reshape(operands[0].shape)
        # NumPy does not promise which of several assignments to one element is kept.
        last = np.full(source.shape, -1)
        np.maximum.at(last, tuple(places), np.arange(updates.size).reshape(updates.shape))
        result[last >= 0] = updates.ravel()[last[last >= 0]]
        return result.reshape(operands[0].shape)
