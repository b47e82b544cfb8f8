"""Ops that make a tensor from nothing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from xdsl.irdl import irdl_op_definition, prop_def, result_def
from xdsl.utils.exceptions import VerifyException

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.expr import Expr, ExprLike
from cinn_xdsl.dialects.attributes import ElementsAttr, ExprAttr
from cinn_xdsl.dialects.hlir.base import Array, Symbols, TensorOp
from cinn_xdsl.dialects.hlir.types import ANY_TENSOR, TensorType
from cinn_xdsl.dialects.wording import counted


@irdl_op_definition
class ConstantOp(TensorOp):
    """Known elements. A single one fills any shape, a symbolic one too."""

    name = "hlir.constant"
    elements = prop_def(ElementsAttr)
    result = result_def(ANY_TENSOR)
    assembly_format = "$elements attr-dict `:` type($result)"

    def __init__(self, values: Any, type: TensorType) -> None:
        elements = ElementsAttr.of(values, type.dtype)
        if elements.weight is None and elements.count > 1:
            bits = elements.array.view(f"u{type.dtype.bytes}")
            if (bits == bits[0]).all():
                elements = ElementsAttr.of(elements.array[:1], type.dtype)
        super().__init__(properties={"elements": elements}, result_types=[type])

    @property
    def splat(self) -> Any | None:
        """The value at every position, as a NumPy scalar, if there is just one."""
        return self.elements.array[0] if self.elements.count == 1 else None

    def verify_(self) -> None:
        dtype, count = self.elements.data.dtype, self.elements.count
        if dtype != self.type.dtype or count not in (1, self.type.size):
            raise VerifyException(f"{counted(count, 'element')} of {dtype} cannot fill {self.type.brief}")

    def reference(self, operands: Sequence[Array], symbols: Symbols) -> Array:
        shape = self.concrete_shape(symbols)
        return (
            self.elements.array.reshape(shape) if self.splat is None else np.broadcast_to(self.splat, shape)
        )


@irdl_op_definition
class IotaOp(TensorOp):
    """0, 1, 2 and so on, as a vector of i64."""

    name = "hlir.iota"
    result = result_def(ANY_TENSOR)
    assembly_format = "attr-dict `:` type($result)"

    def __init__(self, extent: ExprLike) -> None:
        super().__init__(result_types=[TensorType.of(DType.i64, [extent])])

    def verify_(self) -> None:
        self.expect_result(TensorType.of(DType.i64, [self.type.size]))

    def reference(self, operands: Sequence[Array], symbols: Symbols) -> Array:
        return np.arange(self.type.size.evaluate(symbols), dtype=np.int64)


@irdl_op_definition
class ExtentOp(TensorOp):
    """The value of an expression over the symbols, as an i64 of rank 0."""

    name = "hlir.extent"
    value = prop_def(ExprAttr)
    result = result_def(ANY_TENSOR)
    assembly_format = "$value attr-dict `:` type($result)"

    def __init__(self, value: Expr) -> None:
        super().__init__(properties={"value": ExprAttr(value)}, result_types=[TensorType.of(DType.i64, ())])

    def verify_(self) -> None:
        self.expect_result(TensorType.of(DType.i64, ()))

    def reference(self, operands: Sequence[Array], symbols: Symbols) -> Array:
        return np.array(self.value.data.evaluate(symbols), np.int64)
