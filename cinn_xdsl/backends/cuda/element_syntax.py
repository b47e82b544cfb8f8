"""How CUDA C spells scalar types."""

from __future__ import annotations

from cinn_xdsl.backends.cfamily.syntax import converted as converted, prefix as prefix
from cinn_xdsl.base.dtypes import DType

TYPES = {
    DType.bool: "bool",
    DType.i8: "signed char",
    DType.i16: "short",
    DType.i32: "int",
    DType.i64: "long long",
    DType.u8: "unsigned char",
    DType.u16: "unsigned short",
    DType.u32: "unsigned",
    DType.u64: "unsigned long long",
    DType.f16: "__half",
    DType.bf16: "__nv_bfloat16",
    DType.f32: "float",
    DType.f64: "double",
}
