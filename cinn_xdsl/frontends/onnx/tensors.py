"""ONNX's tensors, in all their encodings, as constants."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from onnx import SparseTensorProto, TensorProto

from cinn_xdsl.base import limits
from cinn_xdsl.base.capacity import expect_room
from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnValueError
from cinn_xdsl.base.files import OpenFile
from cinn_xdsl.dialects.hlir.base import Array
from cinn_xdsl.dialects.wording import counted
from cinn_xdsl.frontends.importer.errors import Unsupported, place_in, printable, quoted
from cinn_xdsl.frontends.importer.files import constant_in, constant_of
from cinn_xdsl.frontends.importer.graph import Constant, Stored
from cinn_xdsl.frontends.onnx.wire import Skipped

DTYPES: dict[int, DType] = {
    TensorProto.BOOL: DType.bool,
    TensorProto.INT8: DType.i8,
    TensorProto.INT16: DType.i16,
    TensorProto.INT32: DType.i32,
    TensorProto.INT64: DType.i64,
    TensorProto.UINT8: DType.u8,
    TensorProto.UINT16: DType.u16,
    TensorProto.UINT32: DType.u32,
    TensorProto.UINT64: DType.u64,
    TensorProto.FLOAT16: DType.f16,
    TensorProto.BFLOAT16: DType.bf16,
    TensorProto.FLOAT: DType.f32,
    TensorProto.DOUBLE: DType.f64,
}
CODES = {dtype: code for code, dtype in DTYPES.items()}

# The field that lists a dtype's elements, and its own dtype. The others are in `int32_data`, floats as bits.
_LISTS = {
    DType.f32: ("float_data", np.float32),
    DType.f64: ("double_data", np.float64),
    DType.i64: ("int64_data", np.int64),
    DType.u32: ("uint64_data", np.uint64),
    DType.u64: ("uint64_data", np.uint64),
}


def dtype_named(code: int) -> DType:
    if code not in DTYPES:
        name = TensorProto.DataType.Name(code) if code in TensorProto.DataType.values() else str(code)
        raise Unsupported(f"the dtype {name.lower()} is not supported")
    return DTYPES[code]


def text(value: str | bytes) -> str:
    """Protobuf gives bytes for a string that is not UTF-8."""
    return value if isinstance(value, str) else value.decode(errors="backslashreplace")


def domain_of(name: str | bytes) -> str:
    return "" if name == "ai.onnx" else text(name)


def as_array(constant: Constant) -> Array | Unsupported:
    return constant.weight.array.reshape(constant.shape) if isinstance(constant, Stored) else constant


def _packed_bytes(tensor: TensorProto) -> int:
    """The name of a dtype has its width, but for those of the oldest."""
    name = (
        TensorProto.DataType.Name(tensor.data_type)
        if tensor.data_type in TensorProto.DataType.values()
        else ""
    )
    width = re.search(r"\d+", name)
    bits = int(width[0]) if width else DTYPES.get(tensor.data_type, DType.u8).bytes * 8
    return (math.prod(tensor.dims) * bits + 7) // 8


@dataclass
class TensorReader:
    source: str
    file: OpenFile | None = None
    """The model's own, if it came from one."""
    skipped: Mapping[str, Skipped] = field(default_factory=dict)
    _external: WeakValueDictionary[Path, OpenFile] = field(default_factory=WeakValueDictionary)
    """A model may have a file for each tensor, so only those of weights stay open."""

    def __reduce__(self) -> tuple[Any, ...]:
        return TensorReader, (self.source, self.file, self.skipped)

    def dense(self, tensor: TensorProto) -> Constant:
        try:
            dtype = dtype_named(tensor.data_type)
        except Unsupported as refusal:
            return refusal
        shape = tuple(tensor.dims)
        self._check(limits.RANK, len(shape), tensor)
        if min(shape, default=0) < 0 or math.prod(filter(None, shape)) >= 2**59:
            raise self._error(tensor, f"cannot have the shape {printable(str(shape))}")
        count, (listing, listed) = math.prod(shape), _LISTS.get(dtype, ("int32_data", np.int32))

        def expect(found: int, unit: str) -> None:
            if found != (needed := count * dtype.bytes if unit == "byte" else count):
                problem = f"is {dtype}{list(shape)}, which takes {counted(needed, unit)}, but has {found}"
                raise self._error(tensor, problem)

        if tensor.data_location == TensorProto.EXTERNAL:
            file, offset, length = self._locate(tensor, count * dtype.bytes)
            expect(length, "byte")
            return constant_in(file, offset, dtype, shape)
        if self.file and (skipped := self.skipped.get(tensor.doc_string)):
            expect(skipped.length if skipped.field in ("raw_data", listing) else 0, "byte")
            return constant_in(self.file, skipped.offset, dtype, shape)
        if raw := tensor.raw_data:
            expect(len(raw), "byte")
            array = np.frombuffer(raw, np.uint8 if dtype is DType.bool else dtype.numpy)
        else:
            array = np.array(getattr(tensor, listing), listed)
            expect(len(array), "element")
            if dtype in (DType.f16, DType.bf16):
                array = array.astype(np.uint16).view(dtype.numpy)
        return constant_of(array.astype(dtype.numpy, copy=False).reshape(shape))

    def sparse(self, tensor: SparseTensorProto) -> Constant:
        values, indices = as_array(self.dense(tensor.values)), as_array(self.dense(tensor.indices))
        if isinstance(values, Unsupported):
            return values
        shape = tuple(tensor.dims)
        self._check(limits.RANK, len(shape), tensor.values)
        self._check(limits.SPARSE_ELEMENTS, math.prod(filter(None, shape)), tensor.values)
        if min(shape, default=0) < 0:
            raise self._error(tensor.values, f"is sparse, and cannot be made dense with the shape {shape}")
        expect_room(math.prod(shape) * values.itemsize, "a sparse tensor that is made dense")
        array = np.zeros(shape, values.dtype)
        if not values.size:
            return constant_of(array)
        if isinstance(indices, Unsupported) or indices.dtype.kind != "i" or values.ndim != 1:
            raise self._error(tensor.values, "is sparse, and needs a vector of values and integer indices")
        if indices.shape not in (values.shape, (len(values), len(shape))):
            raise self._error(
                tensor.values, f"has {len(values)} values, but indices of shape {indices.shape}"
            )
        if ((indices < 0) | (indices >= (array.size if indices.ndim == 1 else shape))).any():
            raise self._error(tensor.values, f"has an index outside its shape {shape}")
        array.reshape(-1)[indices if indices.ndim == 1 else np.ravel_multi_index(tuple(indices.T), shape)] = (
            values
        )
        return constant_of(array)

    def embed(self, tensor: TensorProto) -> None:
        """Put the elements into the tensor itself, if they are in a file. It may have any dtype."""
        if tensor.data_location == TensorProto.EXTERNAL:
            file, offset, length = self._locate(tensor, _packed_bytes(tensor))
            tensor.raw_data = bytes(file.read(offset, length))
        elif self.file and (skipped := self.skipped.get(tensor.doc_string)):
            tensor.raw_data = bytes(self.file.read(skipped.offset, skipped.length))
        for name in ("data_location", "external_data", "doc_string"):
            tensor.ClearField(name)

    def _locate(self, tensor: TensorProto, size: int) -> tuple[OpenFile, int, int]:
        entries = {entry.key: text(entry.value) for entry in tensor.external_data}
        location = entries.get("location", "")
        file = self._open(tensor, location)
        numbers = entries.get("offset") or "0", entries.get("length") or str(size)
        if not all(number.isascii() and number.isdigit() and len(number) < 20 for number in numbers):
            raise self._error(
                tensor, f"has the offset {quoted(numbers[0])} and the length {quoted(numbers[1])}"
            )
        offset, length = map(int, numbers)
        if offset + length > file.size:
            problem = f"ends at byte {offset + length} of {quoted(location)}, which has only {file.size}"
            raise self._error(tensor, problem, "the file is truncated, or belongs to another model")
        return file, offset, length

    def _open(self, tensor: TensorProto, location: str) -> OpenFile:
        where = f"has its data in {quoted(location)}"
        if self.file is None:
            raise self._error(tensor, where, "give the model's path, or load its external data first")
        if not location or "\0" in location:
            raise self._error(tensor, f"{where}, which names no file")
        model = Path(self.file.path)
        path = Path(os.path.realpath(model.parent / location))
        # A download cache links both files to a folder of blobs.
        folders = Path(os.path.realpath(model.parent)), Path(os.path.realpath(model)).parent
        escapes = os.path.isabs(location) or os.path.normpath(location).split(os.sep)[0] == os.pardir
        if escapes or not any(path.is_relative_to(folder) for folder in folders):
            hint = "keep the weights beside the model, and name them by a relative path"
            raise self._error(tensor, f"{where}, which is outside the model's folder", hint)
        # By the name of the link, since the disk cache must see if that comes to lead elsewhere.
        if (file := self._external.get(path := model.parent / location)) is None:
            try:
                file = self._external[path] = OpenFile(str(path))
            except OSError as error:
                hint = "the weights file must be beside the model"
                raise self._error(tensor, f"{where}, which cannot be read: {error.strerror}", hint) from None
        return file

    def _check(self, limit: limits.Limit, value: int, tensor: TensorProto) -> None:
        limit.check(value, place_in(self.source, text(tensor.name) or None))

    def _error(self, tensor: TensorProto, problem: str, hint: str | None = None) -> CinnValueError:
        name = f"the tensor {quoted(text(tensor.name))}" if tensor.name else "a tensor"
        return CinnValueError(f"{name} {problem}", place=place_in(self.source), hint=hint)
