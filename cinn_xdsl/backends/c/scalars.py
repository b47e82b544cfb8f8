"""The primitives of elementwise operations that ISO C spells in its own way."""

from __future__ import annotations

import math
from typing import Self

from cinn_xdsl.backends.c.library import TYPES, Library
from cinn_xdsl.backends.cfamily import syntax
from cinn_xdsl.backends.cfamily.body import Body
from cinn_xdsl.backends.cfamily.emitter import ScalarEmitter
from cinn_xdsl.backends.elements.emitter import Binary, Unary, Value
from cinn_xdsl.base.dtypes import DType


class CEmitter(ScalarEmitter):
    has_rounding, has_half = True, False
    types = TYPES
    inline, out_of_line, read_only = "static inline", "static", "static const"

    def __init__(self, library: Library, body: Body) -> None:
        super().__init__(library.definitions, body)
        self.library, self.has_fma = library, library.has_fma

    def another(self) -> Self:
        return type(self)(self.library, Body())

    def not_finite(self, number: float, dtype: DType) -> str:
        size = "NAN" if math.isnan(number) else "INFINITY"
        size = size if dtype is DType.f32 else syntax.converted(size, TYPES[dtype])
        return size if math.copysign(1, number) > 0 else syntax.prefix("-", size)

    def unary(self, operation: Unary, x: Value) -> Value:
        if operation == "popcount":
            return self._call(DType.u64, "count_bits", x.bits).to(x.dtype)
        return super().unary(operation, x)

    def binary(self, operation: Binary, x: Value, y: Value) -> Value:
        if operation == "mulhi":
            return self._call(x.dtype, "high_product", x, y)
        if operation == "or" and x.dtype is DType.bool:
            return self._emit(x.dtype, _either, "||", x, y)
        return super().binary(operation, x, y)

    def encode_half(self, x: Value) -> Value:
        raise NotImplementedError("ISO C has no f16")

    def decode_half(self, bits: Value) -> Value:
        raise NotImplementedError("ISO C has no f16")

    def _bit_cast(self, x: Value, dtype: DType) -> Value:
        name, result = f"view_{x.dtype}_as_{dtype}", TYPES[dtype]
        self.definitions[name] = (
            f"{self.inline} {result} {name}({TYPES[x.dtype]} x) "
            f"{{ {result} y; memcpy(&y, &x, sizeof y); return y; }}"
        )
        return self._call(dtype, name, x)

    def _struct(self, name: str, fields: str) -> str:
        return f"typedef struct {{ {fields} }} {name};"

    def struct_of(self, name: str, *fields: str) -> str:
        return syntax.Code(f"({name}){syntax.braces(*fields)}")


def _either(operator: str, *operands: str) -> str:
    """Compilers warn of `a && b || c`."""
    is_bare = (syntax.precedence_of(text) is not syntax.Precedence.AND for text in operands)
    return syntax.infix(operator, *(text if bare else f"({text})" for text, bare in zip(operands, is_bare)))
