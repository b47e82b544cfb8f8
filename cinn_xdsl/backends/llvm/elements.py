"""Elementwise operations, casts and reducers on LLVM scalars and vectors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir

from cinn_xdsl.backends.elements import casts, reducers, table
from cinn_xdsl.backends.llvm.element_emitter import LLVMEmitter, Splat, register_type
from cinn_xdsl.backends.llvm.indices import lane_count
from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.target import Target

# NaN and infinity keep their meaning even under fast_math.
_FAST_MATH_FLAGS = ("contract", "arcp", "reassoc")
# The dtypes that registers hold in another form than memory does.
_STORED_AS = {DType.bool: DType.u8, DType.f16: DType.u16, DType.bf16: DType.u16}


class Elements:
    """Emits elementwise code into the functions of `module`.

    The operands of one call have the same number of lanes, and one lane means a scalar type. Branches live
    in `alwaysinline` functions, so a builder always stays in its block.
    """

    def __init__(self, module: ir.Module, target: Target, fast_math: bool = False) -> None:
        self.module = module
        self.target = target
        self.fast_math = fast_math

    def register_type(self, dtype: DType, lanes: int) -> ir.Type:
        """bool is i1, and f16 and bf16 are a float that is already rounded."""
        return register_type(dtype, lanes)

    def memory_type(self, dtype: DType, lanes: int) -> ir.Type:
        return register_type(_STORED_AS.get(dtype, dtype), lanes)

    def from_memory(self, builder: ir.IRBuilder, value: ir.Value, dtype: DType) -> ir.Value:
        if dtype not in _STORED_AS:
            return value
        return casts.decode(self._emitter(builder, value).wrap(value, _STORED_AS[dtype]), dtype).handle

    def to_memory(self, builder: ir.IRBuilder, value: ir.Value, dtype: DType) -> ir.Value:
        if dtype not in _STORED_AS:
            return value
        return casts.encode(self._emitter(builder, value).wrap(value, dtype), dtype).handle

    def constant(self, value: Any, dtype: DType, lanes: int) -> ir.Value:
        """A number, rounded or wrapped to `dtype`, in every lane of its register type."""
        with np.errstate(over="ignore"):
            return Splat(bool(value) if dtype is DType.bool else value, dtype, lanes)

    def apply(self, builder: ir.IRBuilder, name: str, dtype: DType, operands: Sequence[ir.Value]) -> ir.Value:
        """The NumPy ufunc `name`, on data of `dtype`."""
        emitter = self._emitter(builder, operands[0], name, dtype)
        dtypes = table.operand_dtypes(name, dtype, len(operands))
        return table.apply(name, dtype, list(map(emitter.wrap, operands, dtypes))).handle

    def cast(self, builder: ir.IRBuilder, value: ir.Value, source: DType, result: DType) -> ir.Value:
        return casts.cast(self._emitter(builder, value).wrap(value, source), source, result).handle

    def combine(
        self,
        builder: ir.IRBuilder,
        kind: str,
        dtypes: Sequence[DType],
        state: Sequence[ir.Value],
        other: Sequence[ir.Value],
    ) -> list[ir.Value]:
        """Merge two states of the reducer `kind`."""
        emitter = self._emitter(builder, state[0], reducers.PLAIN_REDUCERS.get(kind), dtypes[0])
        sides = (list(map(emitter.wrap, side, dtypes)) for side in (state, other))
        return [value.handle for value in reducers.combine(kind, dtypes, *sides)]

    def _emitter(
        self, builder: ir.IRBuilder, value: ir.Value, name: str | None = None, dtype: DType | None = None
    ) -> LLVMEmitter:
        # Reordering would undo the arithmetic that rounds a result to f16.
        relaxed = self.fast_math and name in table.RELAXABLE and dtype in (DType.f32, DType.f64)
        return LLVMEmitter(builder, self.target, lane_count(value), _FAST_MATH_FLAGS if relaxed else ())
