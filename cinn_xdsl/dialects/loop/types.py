"""Buffers, and the scalars and vectors that are loaded from them."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache

from xdsl.dialects import builtin
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import irdl_attr_definition
from xdsl.utils.exceptions import VerifyException

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.expr import Expr, ExprLike
from cinn_xdsl.dialects.attributes import ArrayLayout, ArrayType

LANE = "lane.id"
"""The symbol for a lane's number, in the expressions of an op on vectors."""

MAX_LANES = 512


@irdl_attr_definition
class BufferType(ArrayType):
    """Dense row-major memory, as in `!loop.buffer<f32[n, 1024]>`."""

    name = "loop.buffer"

    @staticmethod
    def of(dtype: DType, shape: Iterable[ExprLike]) -> BufferType:
        return BufferType(ArrayLayout(dtype, tuple(map(Expr.of, shape))))


def buffer_of(value: SSAValue) -> BufferType:
    if not isinstance(value.type, BufferType):
        raise VerifyException(f"expected a buffer, but the type is {value.type}")
    return value.type


_SCALARS: dict[DType, Attribute] = {
    DType.bool: builtin.i1,
    **{dtype: builtin.IntegerType(dtype.bytes * 8) for dtype in DType if dtype.kind in "iu"},
    **{dtype: getattr(builtin, dtype.name) for dtype in DType if dtype.kind == "f"},
}
_DTYPES = {scalar: dtype for dtype, scalar in _SCALARS.items() if dtype.kind != "u"}


@cache
def value_type(dtype: DType, lanes: int = 1) -> Attribute:
    """The builtin type of a value. Integers have no sign there, as `arith` needs: their ops say it."""
    return _SCALARS[dtype] if lanes == 1 else builtin.VectorType(_SCALARS[dtype], [lanes])


def lanes_of(value: SSAValue) -> int:
    return value.type.shape.data[0].data if isinstance(value.type, builtin.VectorType) else 1


def dtype_of(value: SSAValue) -> DType:
    """The dtype of a scalar or vector, taking integers as signed."""
    element = value.type
    if (
        isinstance(element, builtin.VectorType)
        and len(element.shape) == 1
        and 1 < lanes_of(value) <= MAX_LANES
    ):
        element = element.element_type
    if (dtype := _DTYPES.get(element)) is None:
        raise VerifyException(
            f"expected a scalar, or a vector of 2 to {MAX_LANES} lanes, but got {value.type}"
        )
    return dtype


def expect_type(value: SSAValue, dtype: DType, lanes: int, role: str) -> None:
    dtype_of(value)
    if value.type != value_type(dtype, lanes):
        raise VerifyException(f"{role} must be {value_type(dtype, lanes)}, but is {value.type}")


def named_dtype(name: str) -> DType:
    if name not in DType.__members__:
        raise VerifyException(f"unknown element type `{name}`: use {', '.join(DType.__members__)}")
    return DType[name]
