"""Views: each element of the result is one element of the input, at an index that is a formula."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, prop_def, result_def
from xdsl.utils.exceptions import VerifyException

from cinn_xdsl.base.expr import ONE, ZERO, Expr, ExprLike, flatten, unflatten
from cinn_xdsl.dialects.attributes import ExprsAttr, IntsAttr
from cinn_xdsl.dialects.hlir.base import Array, Symbols, TensorOp
from cinn_xdsl.dialects.hlir.types import ANY_TENSOR, TensorType, type_of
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
