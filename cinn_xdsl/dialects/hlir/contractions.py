"""Sums of products: matmul and convolution."""

from __future__ import annotations

import math
from abc import ABC
from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, prop_def, result_def
from xdsl.utils.exceptions import VerifyException

from cinn_xdsl.base.expr import Expr
from cinn_xdsl.dialects.attributes import CountAttr, IntsAttr
from cinn_xdsl.dialects.hlir.base import Array, Symbols
from cinn_xdsl.dialects.hlir.reductions import FoldOp
from cinn_xdsl.dialects.hlir.types import ANY_TENSOR, TensorType, type_of
from cinn_xdsl.dialects.hlir.views import Index, window_count

_TYPES = " attr-dict `:` type($lhs) `,` type($rhs) `->` type($result)"


class ContractionOp(FoldOp, ABC):
    """Each result is a sum of products, in an unspecified order. f16 and bf16 multiply and add in f32.

    The last axis of `rhs` is the last of the result.
    """

    REDUCER: ClassVar[str] = "add"

    lhs = operand_def(ANY_TENSOR)
    rhs = operand_def(ANY_TENSOR)
    result = result_def(ANY_TENSOR)

    def expect_numbers(self) -> None:
        lhs, rhs = type_of(self.lhs), type_of(self.rhs)
        if lhs.dtype is not rhs.dtype or lhs.dtype.kind == "b":
            raise VerifyException(f"{self.name} cannot multiply {lhs.brief} by {rhs.brief}: cast them first")

    def widened(self, operands: Sequence[Array]) -> list[Array]:
        return [x.astype(np.float64) if self.type.dtype.kind == "f" else x for x in operands]


@irdl_op_definition
class MatmulOp(ContractionOp):
    """NumPy's `matmul` of [batch..., m, k] and [batch..., k, n]. `rhs` may lack all the batch axes."""

    name = "hlir.matmul"
    assembly_format = "$lhs `,` $rhs" + _TYPES

    def __init__(self, lhs: SSAValue, rhs: SSAValue) -> None:
        super().__init__(operands=[lhs, rhs], result_types=[self._product(type_of(lhs), type_of(rhs))])

    @staticmethod
    def _product(lhs: TensorType, rhs: TensorType) -> TensorType:
        return TensorType.of(lhs.dtype, (*lhs.shape[:-1], rhs.shape[-1]))

    @property
    def folded_shape(self) -> Index:
        return type_of(self.lhs).shape[-1:]

    def operand_indices(self, index: Index, folded: Index) -> list[Index]:
        batch = index[: type_of(self.rhs).rank - 2]
        return [(*index[:-1], *folded), (*batch, *folded, index[-1])]

    def verify_(self) -> None:
        lhs, rhs = type_of(self.lhs), type_of(self.rhs)
        self.expect_numbers()
        fits = min(lhs.rank, rhs.rank) >= 2 and lhs.shape[-1] == rhs.shape[-2]
        if not fits or rhs.shape[:-2] not in ((), lhs.shape[:-2]):
            raise VerifyException(
                f"hlir.matmul cannot multiply {lhs.brief} by {rhs.brief}: "
                "it takes [batch..., m, k], and [batch..., k, n] or [k, n]"
            )
        self.expect_result(self._product(lhs, rhs))

    def reference(self, operands: Sequence[Array], symbols: Symbols) -> Array:
        return np.asarray(np.matmul(*self.widened(operands))).astype(self.type.dtype.numpy)


@irdl_op_definition
class ConvOp(ContractionOp):
    """The correlation of [n, spatial..., c] with [window..., c / groups, o], with no padding."""

    name = "hlir.conv"
    strides = prop_def(IntsAttr)
    dilations = prop_def(IntsAttr)
    groups = prop_def(CountAttr, default_value=CountAttr(1))
    assembly_format = "$lhs `,` $rhs `strides` $strides `dilations` $dilations (`groups` $groups^)?" + _TYPES

    def __init__(
        self, lhs: SSAValue, rhs: SSAValue, strides: Sequence[int], dilations: Sequence[int], groups: int = 1
    ) -> None:
        super().__init__(
            operands=[lhs, rhs],
            properties={
                "strides": IntsAttr(tuple(strides)),
                "dilations": IntsAttr(tuple(dilations)),
                "groups": CountAttr(groups),
            },
            result_types=[self._convolved(type_of(lhs), type_of(rhs), strides, dilations)],
        )

    @staticmethod
    def _convolved(
        lhs: TensorType, rhs: TensorType, strides: Sequence[int], dilations: Sequence[int]
    ) -> TensorType:
        spatial = map(window_count, lhs.shape[1:-1], rhs.shape[:-2], strides, dilations)
        return TensorType.of(lhs.dtype, (lhs.shape[0], *spatial, rhs.shape[-1]))

    @property
    def folded_shape(self) -> Index:
        return type_of(self.rhs).shape[:-1]

    def operand_indices(self, index: Index, folded: Index) -> list[Index]:
        (*_, inputs, outputs), (*taps, channel) = type_of(self.rhs).shape, folded
        steps = zip(index[1:-1], self.strides.data, taps, self.dilations.data)
        places = (at * stride + tap * dilation for at, stride, tap, dilation in steps)
        group = index[-1] // (outputs // self.groups.data) if self.groups.data > 1 else Expr.of(0)
        return [(index[0], *places, group * inputs + channel), (*folded, index[-1])]

    def verify_(self) -> None:
        lhs, rhs, groups = type_of(self.lhs), type_of(self.rhs), self.groups.data
        strides, dilations = self.strides.data, self.dilations.data
        self.expect_numbers()
        if {lhs.rank - 2, rhs.rank - 2, len(dilations)} != {len(strides)} or min(
            groups, 1, *strides, *dilations
        ) < 1:
            raise VerifyException(
                f"hlir.conv of {lhs.brief} by {rhs.brief} needs a positive stride and dilation for each "
                f"spatial axis, but has {list(strides)} and {list(dilations)}, and {groups} groups"
            )
        if lhs.shape[-1] != rhs.shape[-2] * groups or rhs.shape[-1] % groups != 0:
            raise VerifyException(f"the channels of {lhs.brief} and {rhs.brief} do not make {groups} groups")
        self.expect_result(self._convolved(lhs, rhs, strides, dilations))

    def reference(self, operands: Sequence[Array], symbols: Symbols) -> Array:
        (x, w), shape, groups = self.widened(operands), self.concrete_shape(symbols), self.groups.data
        rows, (inputs, outputs) = math.prod(shape[:-1]), (w.shape[-2], w.shape[-1] // groups)
        sums = np.zeros((groups, rows, outputs), x.dtype)
        for tap in np.ndindex(*w.shape[:-2]):
            steps = zip(tap, self.dilations.data, self.strides.data, shape[1:-1])
            seen = x[:, *(slice(t * d, t * d + n * s, s) for t, d, s, n in steps)]
            taken = w[tap].reshape(inputs, groups, outputs)
            sums += seen.reshape(rows, groups, inputs).swapaxes(0, 1) @ taken.swapaxes(0, 1)
        return sums.swapaxes(0, 1).reshape(shape).astype(self.type.dtype.numpy)
