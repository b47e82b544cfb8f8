"""DLPack's structures, and where an array's memory is."""

from __future__ import annotations

import ctypes
from functools import lru_cache
from typing import Any

import numpy as np

from cinn_xdsl.base.dtypes import DType

CPU, CUDA, CUDA_MANAGED = 1, 2, 13
# Plain memory, and memory that CUDA or ROCm has pinned.
_HOST_TYPES = (CPU, 3, 11)

VERSION = (1, 0)
_READ_ONLY, _COPIED = 1, 2

CODES = {dtype: 4 if dtype is DType.bf16 else {"i": 0, "u": 1, "f": 2, "b": 6}[dtype.kind] for dtype in DType}
_DTYPES = {(code, dtype.bytes * 8, 1): dtype for dtype, code in CODES.items()}

_is_named = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_IsValid", ctypes.pythonapi)
)
_contents = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class Tensor(ctypes.Structure):
    """`DLTensor`. Its strides count elements, and may be null if they are row-major."""

    _fields_ = (
        ("data", ctypes.c_uint64),
        ("device_type", ctypes.c_int32),
        ("device_number", ctypes.c_int32),
        ("rank", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("offset", ctypes.c_uint64),
    )

    @property
    def dtype(self) -> DType | None:
        return _DTYPES.get((self.code, self.bits, self.lanes))


class _Versioned(ctypes.Structure):
    """`DLManagedTensorVersioned`."""

    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", Tensor),
    )


def opened(capsule: object) -> tuple[Tensor, bool]:
    """The tensor in an unused capsule, valid while the capsule lives, and whether it may be written."""
    if (versioned := _versioned(capsule)) is not None:
        if versioned.major != VERSION[0]:
            raise BufferError(f"it has version {versioned.major}, and only {VERSION[0]} is known")
        return versioned.tensor, not versioned.flags & _READ_ONLY
    if not _is_named(capsule, b"dltensor"):
        raise BufferError(f"its __dlpack__ gave a {type(capsule).__name__} that is no unused DLPack capsule")
    return Tensor.from_address(_contents(capsule, b"dltensor")), True


def mark_as_copy(capsule: object) -> None:
    if (versioned := _versioned(capsule)) is not None:
        versioned.flags |= _COPIED


@lru_cache
def is_foreign(kind: type) -> bool:
    """Whether it is another library's array. Newer NumPy's scalars have DLPack too, and stay numbers."""
    # Looking for an attribute that a type lacks takes as long as a small call.
    return hasattr(kind, "__dlpack__") and not issubclass(kind, np.ndarray | np.generic)


def device_of(value: Any) -> tuple[int, int] | None:
    """DLPack's type and number for the device that holds an array, or `None` for anything on the host."""
    if not hasattr(type(value), "__dlpack_device__"):
        return None
    try:
        kind, number = value.__dlpack_device__()
    except (BufferError, RuntimeError, TypeError, ValueError):
        # Reading it then fails too, in a place that knows its name.
        return None
    return None if kind in _HOST_TYPES else (int(kind), int(number))


def _versioned(capsule: object) -> _Versioned | None:
    name = b"dltensor_versioned"
    return _Versioned.from_address(_contents(capsule, name)) if _is_named(capsule, name) else None
