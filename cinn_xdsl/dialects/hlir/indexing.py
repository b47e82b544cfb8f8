"""Ops that move elements without computing."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, prop_def, result_def, var_operand_def
from xdsl.utils.exceptions import VerifyException

from cinn_xdsl.base.errors import CinnIndexError
from cinn_xdsl.base.expr import ONE, ZERO, Expr, ExprLike, flatten, total, unflatten
from cinn_xdsl.dialects.attributes import CountAttr, ExprsAttr, IntsAttr
from cinn_xdsl.dialects.hlir.base import Array, Symbols, TensorOp, around
from cinn_xdsl.dialects.hlir.types import ANY_TENSOR, TensorType, type_of
from cinn_xdsl.dialects.locations import place_of
from cinn_xdsl.dialects.wording import counted

Index: TypeAlias = tuple[Expr, ...]

_TYPES = " attr-dict `:` type($input) `->` type($result)"


class ViewOp(TensorOp, ABC):
    """Each element of the result is one element of the input."""

    input = operand_def(ANY_TENSOR)
    result = result_def(ANY_TENSOR)

    @property
    def source(self) -> TensorType:
        return type_of(self.input)

    @abstractmethod
    def source_index(self, index: Index) -> Index:
        """Where the element at `index` comes from."""


@irdl_op_definition
class BroadcastOp(ViewOp):
    """NumPy's `broadcast_to`. Only an extent that is the constant 1 stretches."""

    name = "hlir.broadcast"
    assembly_format = "$input" + _TYPES

    def __init__(self, input: SSAValue, shape: Sequence[ExprLike]) -> None:
        super().__init__(operands=[input], result_types=[TensorType.of(type_of(input).dtype, shape)])

    def verify_(self) -> None:
        pairs = zip(reversed(self.source.shape), reversed(self.type.shape))
        if self.source.rank > self.type.rank or any(old not in (ONE, new) for old, new in pairs):
            raise VerifyException(f"cannot broadcast {self.source.brief} to {self.type.brief}")
        self.expect_result(TensorType.of(self.source.dtype, self.type.shape))

    def source_index(self, index: Index) -> Index:
        shape = self.source.shape
        return tuple(ZERO if n == 1 else i for n, i in zip(shape, index[len(index) - len(shape) :]))

    def reference(self, operands: Sequence[Array], symbols: Symbols) -> Array:
        return np.broadcast_to(operands[0], self.concrete_shape(symbols))


@irdl_op_definition
class TransposeOp(ViewOp):
    """NumPy's `transpose`."""

    name = "hlir.transpose"
    axes = prop_def(IntsAttr)
    assembly_format = "$input `axes` $axes" + _TYPES

    def __init__(self, input: SSAValue, axes: Sequence[int]) -> None:
        source = type_of(input)
        result = TensorType.of(source.dtype, (source.shape[axis] for axis in axes))
        super().__init__(operands=[input], properties={"axes": IntsAttr(tuple(axes))}, result_types=[result])

    def verify_(self) -> None:
        axes = self.axes.data
        if sorted(axes) != list(range(self.source.rank)):
            raise VerifyException(f"{list(axes)} is not a permutation of the axes of {self.source.brief}")
        self.expect_result(TensorType.of(self.source.dtype, (self.source.shape[axis] for axis in axes)))

    def source_index(self, index: Index) -> Index:
        return tuple(index[self.axes.data.index(axis)] for axis in range(len(index)))

    def reference(self, operands: Sequence[Array], symbols: Symbols) -> Array:
        return operands[0].transpose(self.axes.data)


@irdl_op_definition
class ReshapeOp(ViewOp):
    """NumPy's row-major `reshape`. With symbols, an `hlir.require` must show that the sizes agree."""

    name = "hlir.reshape"
    assembly_format = "$input" + _TYPES

    def __init__(self, input: SSAValue, shape: Sequence[ExprLike]) -> None:
        super().__init__(operands=[input], result_types=[TensorType.of(type_of(input).dtype, shape)])

    def verify_(self) -> None:
        if (self.source.size - self.type.size).const not in (0, None):
            raise VerifyException(
                f"cannot reshape {self.source.brief}, of {counted(self.source.size, 'element')}, "
                f"to {self.type.brief}, of {self.type.size}"
            )
        self.expect_result(TensorType.of(self.source.dtype, self.type.shape))

    def runs(self) -> list[tuple[list[int], list[int]]]:
        """The shortest runs of the input's axes and the result's that hold the same elements, less the 1s."""
        before, after = self.source.shape, self.type.shape
        old, new = ([axis for axis, extent in enumerate(shape) if extent != 1] for shape in (before, after))
        found = []
        while old:
            olds, news = _shortest_equal_runs([before[a] for a in old], [after[a] for a in new])
            found.append((old[:olds], new[:news]))
            old, new = old[olds:], new[news:]
        return found

    def source_index(self, index: Index) -> Index:
        # Each run maps alone, which keeps the expressions small.
        before, after, result = self.source.shape, self.type.shape, [ZERO] * self.source.rank
        for old, new in self.runs():
            offset = flatten([index[a] for a in new], [after[a] for a in new])
            for axis, position in zip(old, unflatten(offset, [before[a] for a in old])):
                result[axis] = position
        return tuple(result)

    def reference(self, operands: Sequence[Array], symbols: Symbols) -> Array:
        return operands[0].reshape(self.concrete_shape(symbols))


def _shortest_equal_runs(old: Sequence[Expr], new: Sequence[Expr]) -> tuple[int, int]:
    """The lengths of the shortest prefixes with one product, or of the whole lists."""
    lengths: dict[Expr, int] = {}
    size = ONE
    for count, extent in enumerate(new, 1):
        lengths.setdefault(size := size * extent, count)
    size = ONE
    for count, extent in enumerate(old, 1):
        if (size := size * extent) in lengths:
            return count, lengths[size]
    return len(old), len(new)


class Window(NamedTuple):
    """The elements of an array at `starts + index * steps`, for each index within `shape`."""

    starts: Index
    steps: tuple[int, ...]
    shape: Index

    def verify(self, source: TensorType, verb: str) -> None:
        if {*map(len, self)} != {source.rank} or 0 in self.steps:
            raise VerifyException(
                f"a slice of {source.brief} needs {source.rank} starts, nonzero steps and extents, "
                f"but has {list(self.starts)}, {list(self.steps)} and {list(self.shape)}"
            )
        for axis, (start, step, count, extent) in enumerate(zip(*self, source.shape)):
            for end in (start, start + (count - 1) * step):
                if (count.const or 0) > 0 and min(end.const or 0, (extent - 1 - end).const or 0) < 0:
                    raise VerifyException(f"the slice {verb} index {end} of axis {axis} of {source.brief}")

    def position(self, index: Index) -> Index:
        """Where in the array the element at `index` is."""
        return tuple(i * step + start for i, start, step in zip(index, self.starts, self.steps))

    def bounds(self, axis: int) -> tuple[Expr, Expr]:
        """The lowest and highest position along an axis, if there are any."""
        start, step = self.starts[axis], self.steps[axis]
        end = start + (self.shape[axis] - 1) * step
        return (start, end) if step > 0 else (end, start)

    def of(self, array: Array, symbols: Symbols) -> Array:
        """NumPy's view of these elements."""
        for axis, (start, step, count) in enumerate(zip(*self)):
            array = array[(slice(None),) * axis + (slice(start.evaluate(symbols), None, step),)]
            array = array[(slice(None),) * axis + (slice(count.evaluate(symbols)),)]
        return array


@irdl_op_definition
class SliceOp(ViewOp):
    """The elements at `starts + index * steps`. The result's type says how many; a step may be negative."""

    name = "hlir.slice"
    starts = prop_def(ExprsAttr)
    steps = prop_def(IntsAttr)
    assembly_format = "$input `from` $starts `step` $steps" + _TYPES

    def __init__(
        self, input: SSAValue, starts: Sequence[ExprLike], steps: Sequence[int], shape: Sequence[ExprLike]
    ) -> None:
        super().__init__(
            operands=[input],
            properties={"starts": ExprsAttr(tuple(map(Expr.of, starts))), "steps": IntsAttr(tuple(steps))},
            result_types=[TensorType.of(type_of(input).dtype, shape)],
        )

    @property
    def window(self) -> Window:
        return Window(self.starts.data, self.steps.data, self.type.shape)

    def verify_(self) -> None:
        self.window.verify(self.source, "reads")
        self.expect_result(TensorType.of(self.source.dtype, self.type.shape))

    def source_index(self, index: Index) -> Index:
        return self.window.position(index)

    def reference(self, operands: Sequence[Array], symbols: Symbols) -> Array:
        return self.window.of(operands[0], symbols)


def window_count(extent: Expr, size: Expr, stride: int, dilation: int) -> Expr:
    """How many windows fit along an axis."""
    return (extent - (size - 1) * dilation - 1) // stride + 1


@irdl_op_definition
class WindowsOp(ViewOp):
    """NumPy's `sliding_window_view` along `axes`, with strides and dilations. Reduce it to pool."""

    name = "hlir.windows"
    axes = prop_def(IntsAttr)
    strides = prop_def(IntsAttr)
    dilations = prop_def(IntsAttr)
    assembly_format = "$input `over` $axes `strides` $strides `dilations` $dilations" + _TYPES

    def __init__(
        self,
        input: SSAValue,
        axes: Sequence[int],
        sizes: Sequence[ExprLike],
        strides: Sequence[int],
        dilations: Sequence[int],
    ) -> None:
        given = {"axes": axes, "strides": strides, "dilations": dilations}
        super().__init__(
            operands=[input],
            properties={name: IntsAttr(tuple(values)) for name, values in given.items()},
            result_types=[self._windowed(type_of(input), tuple(map(Expr.of, sizes)), **given)],
        )

    @staticmethod
    def _windowed(
        source: TensorType,
        sizes: Index,
        axes: Sequence[int],
        strides: Sequence[int],
        dilations: Sequence[int],
    ) -> TensorType:
        shape = list(source.shape)
        for axis, size, stride, dilation in zip(axes, sizes, strides, dilations):
            shape[axis] = window_count(shape[axis], size, stride, dilation)
        return TensorType.of(source.dtype, (*shape, *sizes))

    @property
    def sizes(self) -> Index:
        return self.type.shape[self.source.rank :]

    def verify_(self) -> None:
        axes, strides, dilations = self.axes.data, self.strides.data, self.dilations.data
        self.expect_axes(axes, self.source)
        if {len(strides), len(dilations), len(self.sizes)} != {len(axes)} or min(
            (1, *strides, *dilations)
        ) < 1:
            raise VerifyException(
                f"windows over {list(axes)} need a size, and a positive stride and dilation, for each axis, "
                f"but have {list(self.sizes)}, {list(strides)} and {list(dilations)}"
            )
        self.expect_result(self._windowed(self.source, self.sizes, axes, strides, dilations))

    def source_index(self, index: Index) -> Index:
        result = list(index[: self.source.rank])
        steps = zip(self.axes.data, index[len(result) :], self.strides.data, self.dilations.data)
        for axis, tap, stride, dilation in steps:
            result[axis] = result[axis] * stride + tap * dilation
        return tuple(result)

    def reference(self, operands: Sequence[Array], symbols: Symbols) -> Array:
        strides, taps = list(operands[0].strides), []
        for axis, stride, dilation in zip(self.axes.data, self.strides.data, self.dilations.data):
            taps.append(strides[axis] * dilation)
            strides[axis] *= stride
        # NumPy cannot make such a view of bf16.
        bits = operands[0].view(f"u{operands[0].itemsize}")
        # A step that is never taken may be too large for NumPy.
        shape = self.concrete_shape(symbols)
        steps = [step if extent > 1 else 0 for step, extent in zip((*strides, *taps), shape)]
        return np.lib.stride_tricks.as_strided(bits, shape, steps).view(operands[0].dtype)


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
