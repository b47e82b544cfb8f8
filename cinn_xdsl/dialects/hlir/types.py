"""The tensor type."""

from __future__ import annotations

from collections.abc import Iterable

from xdsl.dialects import builtin
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import base, irdl_attr_definition
from xdsl.utils.exceptions import VerifyException

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.expr import Expr, ExprLike
from cinn_xdsl.dialects.attributes import ArrayLayout, ArrayType


@irdl_attr_definition
class TensorType(ArrayType):
    """An immutable array, as in `!hlir.tensor<f32[n, 1024]>`."""

    name = "hlir.tensor"

    @staticmethod
    def of(dtype: DType, shape: Iterable[ExprLike]) -> TensorType:
        return TensorType(ArrayLayout(dtype, tuple(map(Expr.of, shape))))


ANY_TENSOR = base(TensorType) | base(builtin.TensorType)
"""Ops also take the builtin `tensor<4x8xf32>`, which `type_of` reads as ours."""

_BUILTIN_ELEMENTS = {
    "i1": DType.bool,
    **{dtype.name: dtype for dtype in DType if dtype.kind in "if"},
    **{f"s{dtype.name}": dtype for dtype in DType if dtype.kind == "i"},
    **{f"ui{dtype.bytes * 8}": dtype for dtype in DType if dtype.kind == "u"},
}


def as_tensor_type(attribute: Attribute) -> TensorType:
    if isinstance(attribute, TensorType):
        return attribute
    if not isinstance(attribute, builtin.TensorType):
        raise VerifyException(f"expected a tensor, but the type is {attribute}")
    if (dtype := _BUILTIN_ELEMENTS.get(str(attribute.element_type))) is None:
        raise VerifyException(f"the element type of {attribute} is not supported")
    if not attribute.has_static_shape():
        raise VerifyException(
            f"{attribute} has an extent with no name: write it as in !hlir.tensor<f32[n, 8]>"
        )
    return TensorType.of(dtype, attribute.get_shape())


def type_of(value: SSAValue) -> TensorType:
    found = value.type
    return found if type(found) is TensorType else as_tensor_type(found)
