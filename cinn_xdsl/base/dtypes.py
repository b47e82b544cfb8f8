"""The element types that the compiler knows."""

from __future__ import annotations

from enum import Enum
from typing import Any

import ml_dtypes
import numpy as np

from cinn_xdsl.base.errors import CinnTypeError


class DType(Enum):
    """An element type. `kind` is NumPy's letter for it: b, i, u or f."""

    bool = "b", np.bool_
    i8 = "i", np.int8
    i16 = "i", np.int16
    i32 = "i", np.int32
    i64 = "i", np.int64
    u8 = "u", np.uint8
    u16 = "u", np.uint16
    u32 = "u", np.uint32
    u64 = "u", np.uint64
    f16 = "f", np.float16
    bf16 = "f", ml_dtypes.bfloat16
    f32 = "f", np.float32
    f64 = "f", np.float64

    def __init__(self, kind: str, scalar_type: type) -> None:
        self.kind = kind
        self.numpy: np.dtype[Any] = np.dtype(scalar_type)
        self.bytes = self.numpy.itemsize

    def __str__(self) -> str:
        return self.name

    @staticmethod
    def of(dtype: Any) -> DType:
        """The element type for anything that `np.dtype` takes, in either byte order."""
        if isinstance(dtype, DType):
            return dtype
        try:
            return _BY_NUMPY[np.dtype(dtype).newbyteorder("=")]
        except (KeyError, TypeError):
            supported = ", ".join(known.numpy.name for known in DType)
            raise CinnTypeError(f"dtype {dtype} is not supported", hint=f"use one of {supported}") from None

    @property
    def accumulator(self) -> DType:
        """The type in which values of this type are computed and summed."""
        return DType.f32 if self in (DType.f16, DType.bf16) else self


_BY_NUMPY = {dtype.numpy: dtype for dtype in DType}
