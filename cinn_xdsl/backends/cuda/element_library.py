"""What the expressions of a module need before them, and the few definitions that no formula gives."""

from __future__ import annotations

import math

from cinn_xdsl.backends.cfamily import syntax
from cinn_xdsl.backends.cuda.element_syntax import TYPES
from cinn_xdsl.base.dtypes import DType

INLINE = "__device__ __forceinline__"
HEADERS = {DType.f16: "cuda_fp16.h", DType.bf16: "cuda_bf16.h"}
TO_FLOAT = {DType.f16: "__half2float", DType.bf16: "__bfloat162float"}
FROM_FLOAT = {DType.f16: "__float2half_rn", DType.bf16: "__float2bfloat16_rn"}

_FROM_BITS = {DType.f32: "__uint_as_float(0x{:X}u)", DType.f64: "__longlong_as_double((long long)0x{:X}ULL)"}
_UNFUSED_PRODUCTS = {DType.f32: "__fmul_rn", DType.f64: "__dmul_rn"}

_ROUNDINGS = {
    DType.f16: f"{INLINE} float round_f16(float x) {{ return __half2float(__float2half_rn(x)); }}",
    DType.bf16: f"""\
{INLINE} float round_bf16(float x) {{
#ifdef __CUDACC_RTC__
    // A pair with a zero for its low half is already the float, so this is one instruction.
    const __nv_bfloat162_raw pair = __floats2bfloat162_rn(0.0f, x);
    unsigned bits;
    memcpy(&bits, &pair, sizeof bits);
    return __uint_as_float(bits);
#else
    return __bfloat162float(__float2bfloat16_rn(x));
#endif
}}""",
}


class Library:
    """The methods that add a definition return its name, which ends in a dtype."""

    def __init__(self) -> None:
        self.definitions: dict[str, str] = {}
        """By name. Each comes after those that it uses."""
        self._headers: set[str] = set()

    def text(self) -> str:
        includes = "\n".join(f"#include <{header}>" for header in sorted(self._headers))
        return "\n".join(f"{part}\n" for part in (includes, *self.definitions.values()) if part)

    def include(self, dtype: DType) -> None:
        self._headers.add(HEADERS[dtype])

    def rounding(self, dtype: DType) -> str:
        self.include(dtype)
        self.definitions[f"round_{dtype}"] = _ROUNDINGS[dtype]
        return f"round_{dtype}"

    def unfused_product(self, dtype: DType) -> str:
        name, real = f"unfused_product_{dtype}", TYPES[dtype]
        self.definitions[name] = f"""\
{INLINE} {real} {name}({real} x, {real} y) {{
#ifdef __CUDACC_RTC__
    return {_UNFUSED_PRODUCTS[dtype]}(x, y);
#else
    return x * y;
#endif
}}"""
        return name

    def not_finite(self, number: float, dtype: DType) -> str:
        """An expression for an infinity or a NaN, which have no literals. NVRTC has no math.h."""
        if number == -math.inf:
            return syntax.prefix("-", self.not_finite(math.inf, dtype))
        if math.isnan(number):
            # Negating a NaN need not set its sign, so each sign has a function.
            number = math.copysign(math.nan, number)
        stem = "infinity" if math.isinf(number) else "nan" if math.copysign(1, number) > 0 else "negative_nan"
        name = f"{stem}_{dtype}"
        value = _FROM_BITS[dtype].format(dtype.numpy.type(number).view(f"u{dtype.bytes}").item())
        self.definitions[name] = f"{INLINE} {TYPES[dtype]} {name}() {{ return {value}; }}"
        return syntax.call(name)
