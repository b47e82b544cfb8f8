"""Reductions over any axes. The result drops those axes."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, prop_def, result_def
from xdsl.utils.exceptions import VerifyException

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.expr import Expr, product
from cinn_xdsl.dialects.attributes import CountAttr, IntsAttr
from cinn_xdsl.dialects.hlir.base import Array, Symbols, TensorOp
from cinn_xdsl.dialects.hlir.types import ANY_TENSOR, TensorType, type_of
from cinn_xdsl.dialects.hlir.views import Index


class FoldOp(TensorOp, ABC):
    """Each element of the result folds the product of its operands' elements, over a space of its own."""

    REDUCER: ClassVar[str]
    """A key of `dialects.reducers.REDUCERS`."""

    @property
    @abstractmethod
    def folded_shape(self) -> Index: ...

    @abstractmethod
    def operand_indices(self, index: Index, folded: Index) -> list[Index]:
        """Where the result's element at `index` reads each operand, at one point of the folded space."""

    @property
    def count(self) -> Expr:
        """How many elements make each result."""
        return product(self.folded_shape)


class ReduceOp(FoldOp, ABC):
    """Folds the elements along `axes` in an unspecified order. f16 and bf16 accumulate in f32."""

    KINDS: ClassVar[str] = "biuf"
    NEEDS_ELEMENTS: ClassVar[bool] = False
    """Whether it has no value for an empty axis."""
    RESULT: ClassVar[DType | None] = None

    input = operand_def(ANY_TENSOR)
    axes = prop_def(IntsAttr)
    result = result_def(ANY_TENSOR)
    assembly_format = "$input `over` $axes attr-dict `:` type($input) `->` type($result)"

    def __init__(self, input: SSAValue, axes: Sequence[int], **properties: Attribute) -> None:
        super().__init__(
            operands=[input],
            properties={"axes": IntsAttr(tuple(sorted(axes))), **properties},
            result_types=[self._reduced(type_of(input), axes)],
        )

    def _reduced(self, source: TensorType, axes: Sequence[int]) -> TensorType:
        kept = (extent for axis, extent in enumerate(source.shape) if axis not in axes)
        return TensorType.of(self.RESULT or source.dtype, kept)

    @property
    def source(self) -> TensorType:
        return type_of(self.input)

    @property
    def folded_shape(self) -> Index:
        return tuple(self.source.shape[axis] for axis in self.axes.data)

    def operand_indices(self, index: Index, folded: Index) -> list[Index]:
        kept, reduced = iter(index), iter(folded)
        return [tuple(next(reduced if axis in self.axes.data else kept) for axis in range(self.source.rank))]

    def verify_(self) -> None:
        source, axes = self.source, self.axes.data
        self.expect_axes(axes, source)
        if list(axes) != sorted(axes):
            raise VerifyException(f"the axes {list(axes)} of {self.name} must be in ascending order")
        if source.dtype.kind not in self.KINDS:
            raise VerifyException(f"{self.name} cannot reduce {source.brief}: cast it first")
        if self.NEEDS_ELEMENTS and self.count == 0:
            raise VerifyException(
                f"{self.name} has no value over the empty axes {list(axes)} of {source.brief}"
            )
        self.expect_result(self._reduced(source, axes))

    def reference(self, operands: Sequence[Array], symbols: Symbols) -> Array:
        wide = operands[0].astype(np.float64) if self.source.dtype.kind == "f" else operands[0]
        return np.asarray(self.fold(wide, self.axes.data)).astype(self.type.dtype.numpy)

    @abstractmethod
    def fold(self, values: Array, axes: tuple[int, ...]) -> Any: ...


@irdl_op_definition
class SumOp(ReduceOp):
    name = "hlir.reduce_sum"
    REDUCER: ClassVar = "add"
    KINDS: ClassVar = "iuf"

    def fold(self, values: Array, axes: tuple[int, ...]) -> Any:
        return values.sum(axes, values.dtype)


@irdl_op_definition
class ProdOp(ReduceOp):
    name = "hlir.reduce_prod"
    REDUCER: ClassVar = "mul"
    KINDS: ClassVar = "iuf"

    def fold(self, values: Array, axes: tuple[int, ...]) -> Any:
        return values.prod(axes, values.dtype)


@irdl_op_definition
class ReduceMinOp(ReduceOp):
    name = "hlir.reduce_min"
    REDUCER: ClassVar = "min"
    NEEDS_ELEMENTS: ClassVar = True

    def fold(self, values: Array, axes: tuple[int, ...]) -> Any:
        return values.min(axes)


@irdl_op_definition
class ReduceMaxOp(ReduceOp):
    name = "hlir.reduce_max"
    REDUCER: ClassVar = "max"
    NEEDS_ELEMENTS: ClassVar = True

    def fold(self, values: Array, axes: tuple[int, ...]) -> Any:
        return values.max(axes)


@irdl_op_definition
class AnyOp(ReduceOp):
    name = "hlir.reduce_any"
    REDUCER: ClassVar = "max"
    KINDS: ClassVar = "b"

    def fold(self, values: Array, axes: tuple[int, ...]) -> Any:
        return values.any(axes)


@irdl_op_definition
class AllOp(ReduceOp):
    name = "hlir.reduce_all"
    REDUCER: ClassVar = "min"
    KINDS: ClassVar = "b"

    def fold(self, values: Array, axes: tuple[int, ...]) -> Any:
        return values.all(axes)


class ArgReduceOp(ReduceOp, ABC):
    """The row-major position, within `axes`, of the first extreme element. NaN is the most extreme."""

    NEEDS_ELEMENTS: ClassVar[bool] = True
    RESULT: ClassVar[DType | None] = DType.i64

    def fold(self, values: Array, axes: tuple[int, ...]) -> Any:
        kept = values.ndim - len(axes)
        moved = np.moveaxis(values, axes, range(kept, values.ndim))
        flat = moved.reshape(*moved.shape[:kept], int(np.prod(moved.shape[kept:])))
        return getattr(flat, self.REDUCER)(-1)


@irdl_op_definition
class ArgMinOp(ArgReduceOp):
    name = "hlir.argmin"
    REDUCER: ClassVar = "argmin"


@irdl_op_definition
class ArgMaxOp(ArgReduceOp):
    name = "hlir.argmax"
    REDUCER: ClassVar = "argmax"


@irdl_op_definition
class VarianceOp(ReduceOp):
    """The sum of squared distances from the mean, over `max(count - ddof, 0)`."""

    name = "hlir.variance"
    REDUCER: ClassVar = "variance"
    KINDS: ClassVar = "f"

    ddof = prop_def(CountAttr, default_value=CountAttr(0))
    assembly_format = "$input `over` $axes (`ddof` $ddof^)? attr-dict `:` type($input) `->` type($result)"

    def __init__(self, input: SSAValue, axes: Sequence[int], ddof: int = 0) -> None:
        super().__init__(input, axes, ddof=CountAttr(ddof))

    def fold(self, values: Array, axes: tuple[int, ...]) -> Any:
        count = np.prod([values.shape[axis] for axis in axes], dtype=np.float64)
        centred = values - values.sum(axes, keepdims=True) / count
        return (centred * centred).sum(axes) / max(count - self.ddof.data, 0)
