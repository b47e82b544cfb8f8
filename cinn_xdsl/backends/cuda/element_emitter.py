"""The primitives of elementwise operations that CUDA C spells in its own way."""

from __future__ import annotations

from typing import Self

from cinn_xdsl.backends.cfamily import syntax
from cinn_xdsl.backends.cfamily.body import Body, Node
from cinn_xdsl.backends.cfamily.emitter import ScalarEmitter
from cinn_xdsl.backends.cuda.element_library import FROM_FLOAT, INLINE, TO_FLOAT, Library
from cinn_xdsl.backends.cuda.element_syntax import TYPES
from cinn_xdsl.backends.elements.emitter import Binary, Unary, Value
from cinn_xdsl.base.dtypes import DType

_BIT_CASTS = {
    (DType.f32, DType.i32): "__float_as_int",
    (DType.f32, DType.u32): "__float_as_uint",
    (DType.i32, DType.f32): "__int_as_float",
    (DType.u32, DType.f32): "__uint_as_float",
    (DType.f64, DType.i64): "__double_as_longlong",
    (DType.i64, DType.f64): "__longlong_as_double",
}


def register_dtype(dtype: DType) -> DType:
    """The type of a variable that holds `dtype`. Integers are signless, and so are all held as signed."""
    return DType[f"i{8 * dtype.bytes}"] if dtype.kind == "u" else dtype.accumulator


class CudaEmitter(ScalarEmitter):
    has_fma = has_rounding = has_half = True
    types = TYPES
    inline, out_of_line, read_only = INLINE, "__device__ __noinline__", "__device__ const"

    def __init__(self, library: Library) -> None:
        super().__init__(library.definitions, Body())
        self.library = library
        self._magnitude_of: dict[Node, Value] = {}

    def another(self) -> Self:
        return type(self)(self.library)

    def not_finite(self, number: float, dtype: DType) -> str:
        return self.library.not_finite(number, dtype)

    def held(self, dtype: DType) -> DType:
        return register_dtype(dtype)

    def unary(self, operation: Unary, x: Value) -> Value:
        if operation == "popcount":
            builtin, wide = ("__popcll", DType.u64) if x.width == 64 else ("__popc", DType.u32)
            return self._call(DType.i32, builtin, x.bits.to(wide)).to(x.dtype)
        result = super().unary(operation, x)
        if operation == "abs":
            self._magnitude_of[result.handle] = x
        return result

    def binary(self, operation: Binary, x: Value, y: Value) -> Value:
        if operation == "mulhi":
            return self._call(x.dtype, "__umul64hi", x, y)
        return super().binary(operation, x, y)

    def unfused_product(self, x: Value, y: Value) -> Value:
        return self._call(x.dtype, self.library.unfused_product(x.dtype), x, y)

    def select(self, condition: Value, x: Value, y: Value) -> Value:
        for side in (x.handle, y.handle):
            # Work that stays inside a side of `?:` becomes a branch, across which nothing is scheduled.
            side.pinned |= any(operand.operands for operand in side.operands)
        return super().select(condition, x, y)

    def _bit_cast(self, x: Value, dtype: DType) -> Value:
        if x.handle in self._magnitude_of:
            # A GPU's fabs need not clear the sign of a NaN.
            return self._magnitude_of[x.handle].view(dtype) & (1 << x.width - 1) - 1
        if (x.dtype, dtype) not in _BIT_CASTS:
            return x.view(DType.i64).view(dtype)
        return self._call(dtype, _BIT_CASTS[x.dtype, dtype], x)

    def round_natively(self, x: Value, dtype: DType) -> Value:
        return self._call(DType.f32, self.library.rounding(dtype), x)

    def encode_half(self, x: Value) -> Value:
        self.library.include(DType.f16)
        return self._call(DType.u16, "__half_as_ushort", self._call(DType.f16, FROM_FLOAT[DType.f16], x))

    def decode_half(self, bits: Value) -> Value:
        self.library.include(DType.f16)
        return self._call(DType.f32, TO_FLOAT[DType.f16], self._call(DType.f16, "__ushort_as_half", bits))

    def _struct(self, name: str, fields: str) -> str:
        return f"struct {name} {{ {fields} }};"

    def struct_of(self, name: str, *fields: str) -> str:
        return syntax.braces(*fields)
