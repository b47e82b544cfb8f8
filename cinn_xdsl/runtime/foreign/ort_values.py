"""Passes arrays of the dtypes of `ml_dtypes`, such as bfloat16 and int4, to ONNX Runtime and back."""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np
from onnx import TensorProto, TypeProto, helper, numpy_helper
from onnxruntime import OrtValue


def rare_code(type: TypeProto) -> int:
    """ONNX's code for the elements of a tensor that ONNX Runtime cannot convert by itself, or else 0."""
    return type.tensor_type.elem_type if type.tensor_type.elem_type >= TensorProto.BFLOAT16 else 0


def wrap(array: Any, code: int = 0) -> Any:
    """`code` is the dtype that the array must have."""
    if not isinstance(array, np.ndarray | np.generic):
        raise TypeError(f"an operand must be an array, not {type(array).__name__}")
    if code and array.dtype != (expected := helper.tensor_dtype_to_np_dtype(code)):
        raise TypeError(f"an operand must have dtype {expected}, not {array.dtype}")
    if (code := helper.np_dtype_to_tensor_dtype(array.dtype)) < TensorProto.BFLOAT16:
        return OrtValue.ortvalue_from_numpy(np.asarray(array, order="C"))
    packed = numpy_helper.from_array(np.asarray(array)).raw_data
    value = OrtValue.ortvalue_from_shape_and_type(list(array.shape), code)
    if len(packed) != value.tensor_size_in_bytes():
        raise TypeError(f"it stores {array.dtype} in another way than ONNX does")
    if packed:
        ctypes.memmove(value.data_ptr(), packed, len(packed))
    return value


def unwrap(value: Any) -> Any:
    if (code := value.element_type()) < TensorProto.BFLOAT16:
        return value.numpy()
    size = value.tensor_size_in_bytes()
    packed = ctypes.string_at(value.data_ptr(), size) if size else b""
    return numpy_helper.to_array(TensorProto(data_type=code, dims=value.shape(), raw_data=packed)).copy()
