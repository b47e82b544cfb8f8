"""Python's view of the memory pool in `ir/memory.ll`."""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from ctypes import c_int64, c_void_p, py_object
from typing import Any

from numpy.typing import NDArray

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.runtime import native


def empty(shape: Sequence[int], dtype: DType) -> NDArray[Any]:
    """Like `np.empty`, but aligned to 64 bytes and taken from the pool."""
    size = math.prod(shape) * dtype.bytes
    if max((size, *shape)) > sys.maxsize:
        raise MemoryError(f"cannot allocate an array of shape {tuple(shape)} and dtype {dtype.numpy}")
    new_array = native.function("cinn_new_array", py_object, py_object, c_int64, c_void_p, c_int64)
    array: NDArray[Any] = new_array(dtype.numpy, len(shape), (c_int64 * len(shape))(*shape), size)
    return array


def pooled_bytes() -> int:
    """The size of the freed blocks that wait to be reused."""
    return native.variable("cinn_pooled_bytes").value


def set_pool_limit(limit: int) -> int:
    """Keep at most `limit` bytes of freed blocks from now on. Returns the old limit."""
    variable = native.variable("cinn_pool_limit")
    old, variable.value = variable.value, limit
    native.function("cinn_trim_pool", None, c_int64)(limit)
    return old
