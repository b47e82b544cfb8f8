"""PyTorch's rules for dtypes: promotion, casts, and numbers that must fit."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any

import torch
from xdsl.ir import SSAValue

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.frontends.aten.mappers.operands import maps, operand, result_type
from cinn_xdsl.frontends.aten.values import DTYPES
from cinn_xdsl.frontends.builder import Builder, dtype_of, shape_of
from cinn_xdsl.frontends.importer import MappedNode, ModelBuilder, Unsupported, register_op_mapper

_IN_TORCH = {dtype: theirs for theirs, dtype in DTYPES.items()}
_CATEGORIES = {"b": 0, "i": 1, "u": 1, "f": 2}
# A float reaches a narrow integer through a wide one, and so wraps: -1.0 is 255 as a u8.
_WRAPS_FROM = {DType.i8: DType.i32, DType.i16: DType.i32} | dict.fromkeys(
    (DType.u8, DType.u16, DType.u32), DType.i64
)


def converted(b: Builder, value: Any, dtype: DType) -> SSAValue:
    """A tensor or a number in `dtype`, by the steps that PyTorch takes."""
    source = _own_dtype(value)
    if source is not dtype and dtype is not dtype.accumulator:
        value = operand(b, value, dtype.accumulator)
    elif source.kind == "f" and dtype in _WRAPS_FROM:
        value = operand(b, value, _WRAPS_FROM[dtype])
    return operand(b, value, dtype)


def fitted(b: Builder, value: Any, dtype: DType) -> SSAValue:
    """The same for an argument that PyTorch refuses if it overflows, such as the value of `full`."""
    if isinstance(value, int | float) and not _fits(value, dtype):
        raise Unsupported(f"{value} does not fit {dtype}")
    return converted(b, value, dtype)


def _fits(number: float, dtype: DType) -> bool:
    if dtype.kind == "f":
        return not math.isfinite(number) or abs(number) <= torch.finfo(_IN_TORCH[dtype]).max
    if dtype.kind == "b":
        return True
    limits = torch.iinfo(_IN_TORCH[dtype])
    return bool(limits.min <= number <= limits.max)


def expect_one_dtype(*values: Any) -> None:
    """For an op that does not promote its tensors. Tracing often lets a mixture pass, and a call raises."""
    if len({dtype_of(value) for value in values if isinstance(value, SSAValue)}) > 1:
        raise Unsupported("its tensors differ in dtype, and it must raise")


def promoted(tensors: Sequence[Any], numbers: Sequence[Any] = ()) -> DType:
    """`torch.result_type`. A tensor of rank 0 counts only if its kind is higher, and a number even less."""
    values = [each for each in tensors if isinstance(each, SSAValue)]
    weak = [_own_dtype(each) for each in (*numbers, *(t for t in tensors if not isinstance(t, SSAValue)))]
    tiers = (
        [dtype_of(value) for value in values if shape_of(value)],
        [dtype_of(value) for value in values if not shape_of(value)],
        [DTYPES[torch.get_default_dtype()] if dtype.kind == "f" else dtype for dtype in weak],
    )
    joined = [reduce(_join, tier) for tier in tiers if tier]
    return max(joined, key=lambda dtype: _CATEGORIES[dtype.kind])


def _join(a: DType, b: DType) -> DType:
    return a if a is b else DTYPES[torch.promote_types(_IN_TORCH[a], _IN_TORCH[b])]


def _own_dtype(value: Any) -> DType:
    if isinstance(value, SSAValue):
        return dtype_of(value)
    if isinstance(value, bool):
        return DType.bool
    return DType.i64 if isinstance(value, int | Expr) else DType.f64


@register_op_mapper("torch", "prims.convert_element_type")
@maps("_to_copy", "clone", "alias", "detach", "lift_fresh", "lift_fresh_copy")
def _same_elements(b: ModelBuilder, node: MappedNode) -> SSAValue:
    """A float beyond an i32 or i64 saturates, and NaN gives 0. PyTorch leaves those to the processor."""
    if node.attributes.get("pin_memory"):
        raise Unsupported("its result is in pinned memory")
    return converted(b, node.inputs[0], result_type(node).dtype)


@maps("copy.default", "fill.Tensor")
def _copy(b: ModelBuilder, node: MappedNode) -> SSAValue:
    return converted(b, node.inputs[1], result_type(node).dtype)


@maps("_assert_tensor_metadata")
def _assert_metadata(b: ModelBuilder, node: MappedNode) -> None:
    """Tracing has checked it, and the graph's guards keep it true."""
