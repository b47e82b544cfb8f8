"""The element types that the compiler knows."""

from __future__ import annotations

from enum import Enum
from typing import Any

import numpy as np

from cinn_xdsl.base.errors import CinnTypeError
from cinn_xdsl.base.forks import cached_property


class DType(Enum):
    """An element type. `kind` is NumPy's letter for it: b, i, u or f."""

    bool = "b", 1, "bool"
    i8 = "i", 1, "int8"
    i16 = "i", 2, "int16"
    i32 = "i", 4, "int32"
    i64 = "i", 8, "int64"
    u8 = "u", 1, "uint8"
    u16 = "u", 2, "uint16"
    u32 = "u", 4, "uint32"
    u64 = "u", 8, "uint64"
    f16 = "f", 2, "float16"
    bf16 = "f", 2, "bfloat16"
    f32 = "f", 4, "float32"
    f64 = "f", 8, "float64"

    def __init__(self, kind: str, size: int, numpy_name: str) -> None:
        self.kind, self.bytes, self.numpy_name = kind, size, numpy_name

    @cached_property
    def numpy(self) -> np.dtype[Any]:
        if self is DType.bf16:
            # It can take a second to import, and few programs need it.
            import ml_dtypes

            bfloat16: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
            return bfloat16
        return np.dtype(self.numpy_name)

    def __str__(self) -> str:
        return self.name

    @staticmethod
    def of(dtype: Any) -> DType:
        """The element type for anything that `np.dtype` takes, in either byte order."""
        if isinstance(dtype, DType):
            return dtype
        try:
            found = DType.bf16.numpy if isinstance(dtype, str) and dtype == "bfloat16" else np.dtype(dtype)
            return _BY_NUMPY.get(found) or _BY_NAME[found.name]
        except (KeyError, TypeError):
            supported = ", ".join(_BY_NAME)
            raise CinnTypeError(f"dtype {dtype} is not supported", hint=f"use one of {supported}") from None

    @property
    def accumulator(self) -> DType:
        """The type in which values of this type are computed and summed."""
        return DType.f32 if self in (DType.f16, DType.bf16) else self


_BY_NUMPY = {dtype.numpy: dtype for dtype in DType if dtype is not DType.bf16}
_BY_NAME = {dtype.numpy_name: dtype for dtype in DType}
