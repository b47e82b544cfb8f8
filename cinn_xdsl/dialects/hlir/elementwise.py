"""Elementwise ops. Operands have the shape of the result: broadcasts and casts are explicit."""

from __future__ import annotations

import math
from abc import ABC
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np
from xdsl.ir import SSAValue
from xdsl.irdl import VarConstraint, irdl_op_definition, operand_def, result_def
from xdsl.utils.exceptions import VerifyException

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.dialects.hlir.base import Array, Symbols, TensorOp
from cinn_xdsl.dialects.hlir.types import ANY_TENSOR, TensorType, type_of

_SAME = VarConstraint("T", ANY_TENSOR)

# The functions that NumPy has, but not as a ufunc of that name.
_REFERENCES: dict[str, Callable[..., Any]] = {
    "erf": np.vectorize(math.erf, otypes=[float]),
    "erfc": np.vectorize(math.erfc, otypes=[float]),
    "frexp_mantissa": lambda x: np.frexp(x)[0],
    "frexp_exponent": lambda x: np.frexp(x)[1],
    "where": np.where,
}


def apply_in_numpy(function: str, operands: Sequence[Array], result: DType) -> Array:
    return np.asarray((_REFERENCES.get(function) or getattr(np, function))(*operands)).astype(
        result.numpy, copy=False
    )


def cast_in_numpy(array: Array, result: DType) -> Array:
    if DType.of(array.dtype).kind != "f" or result.kind not in "iu":
        return array.astype(result.numpy)
    wide, limits = array.astype(np.float64), np.iinfo(result.numpy)
    too_high = wide >= float(limits.max)
    safe = np.where(np.isnan(wide) | too_high, 0, np.maximum(wide, float(limits.min)))
    return np.where(too_high, result.numpy.type(limits.max), safe.astype(result.numpy))


class ElementwiseOp(TensorOp, ABC):
    """Applies one function at every position."""

    FUNCTION: ClassVar[str]
    """NumPy's name for the function, which is also that of the op's scalar form."""
    KINDS: ClassVar[str] = "f"
    """The kinds of dtype that it takes."""
    RESULT: ClassVar[DType | None] = None
    """The dtype of the result, if not that of the operands."""
    COST: ClassVar[int] = 1
    """Roughly, its vector instructions."""

    def __init__(self, *operands: SSAValue) -> None:
        source = type_of(operands[self.data_operand()])
        result = source if self.RESULT is None else TensorType.of(self.RESULT, source.shape)
        super().__init__(operands=operands, result_types=[result])

    @classmethod
    def data_operand(cls) -> int:
        """The operand whose dtype selects the function's variant."""
        return 0

    @property
    def operand_dtype(self) -> DType:
        return type_of(self.operands[self.data_operand()]).dtype

    @classmethod
    def operand_dtypes(cls, dtype: DType) -> Sequence[DType]:
        return [dtype] * len(cls.get_irdl_definition().operands)

    def verify_(self) -> None:
        source = type_of(self.operands[self.data_operand()])
        if source.dtype.kind not in self.KINDS:
            allowed = ", ".join(dtype.name for dtype in DType if dtype.kind in self.KINDS)
            raise VerifyException(f"{self.name} takes {allowed}, but its operand is {source.brief}")
        for position, (operand, dtype) in enumerate(zip(self.operands, self.operand_dtypes(source.dtype))):
            if (found := type_of(operand)) != (expected := TensorType.of(dtype, source.shape)):
                raise VerifyException(
                    f"operand {position} of {self.name} is {found.brief}, but must be {expected.brief}"
                )
        self.expect_result(TensorType.of(self.result_dtype(), source.shape))

    def result_dtype(self) -> DType:
        return self.RESULT or self.operand_dtype

    def reference(self, operands: Sequence[Array], symbols: Symbols) -> Array:
        return apply_in_numpy(self.FUNCTION, operands, self.type.dtype)


class UnaryOp(ElementwiseOp, ABC):
    input = operand_def(_SAME)
    result = result_def(_SAME)
    assembly_format = "$input attr-dict `:` type($result)"


class BinaryOp(ElementwiseOp, ABC):
    lhs = operand_def(_SAME)
    rhs = operand_def(_SAME)
    result = result_def(_SAME)
    assembly_format = "$lhs `,` $rhs attr-dict `:` type($result)"


class ConvertingOp(ElementwiseOp, ABC):
    """A unary op whose result has another dtype."""

    input = operand_def(ANY_TENSOR)
    result = result_def(ANY_TENSOR)
    assembly_format = "$input attr-dict `:` type($input) `->` type($result)"


class ComparisonOp(ElementwiseOp, ABC):
    KINDS: ClassVar[str] = "biuf"
    RESULT: ClassVar[DType | None] = DType.bool

    lhs = operand_def(_SAME)
    rhs = operand_def(_SAME)
    result = result_def(ANY_TENSOR)
    assembly_format = "$lhs `,` $rhs attr-dict `:` type($lhs) `->` type($result)"


@irdl_op_definition
class CastOp(ConvertingOp):
    """NumPy's `astype`. Float to integer saturates, and NaN gives 0."""

    name = "hlir.cast"
    FUNCTION: ClassVar = "cast"
    KINDS: ClassVar = "biuf"

    def __init__(self, input: SSAValue, dtype: DType) -> None:
        TensorOp.__init__(self, operands=[input], result_types=[TensorType.of(dtype, type_of(input).shape)])

    def result_dtype(self) -> DType:
        return self.type.dtype

    def reference(self, operands: Sequence[Array], symbols: Symbols) -> Array:
        return cast_in_numpy(operands[0], self.type.dtype)


@irdl_op_definition
class SelectOp(ElementwiseOp):
    """NumPy's `where`."""

    name = "hlir.select"
    FUNCTION: ClassVar = "where"
    KINDS: ClassVar = "biuf"

    condition = operand_def(ANY_TENSOR)
    if_true = operand_def(_SAME)
    if_false = operand_def(_SAME)
    result = result_def(_SAME)
    assembly_format = "$condition `,` $if_true `,` $if_false attr-dict `:` type($condition) `,` type($result)"

    @classmethod
    def data_operand(cls) -> int:
        return 1

    @classmethod
    def operand_dtypes(cls, dtype: DType) -> Sequence[DType]:
        return DType.bool, dtype, dtype


@irdl_op_definition
class LdexpOp(ElementwiseOp):
    """`input * 2**exponent`, with an i64 exponent."""

    name = "hlir.ldexp"
    FUNCTION: ClassVar = "ldexp"
    COST: ClassVar = 12

    input = operand_def(_SAME)
    exponent = operand_def(ANY_TENSOR)
    result = result_def(_SAME)
    assembly_format = "$input `,` $exponent attr-dict `:` type($input) `,` type($exponent)"

    @classmethod
    def operand_dtypes(cls, dtype: DType) -> Sequence[DType]:
        return dtype, DType.i64
