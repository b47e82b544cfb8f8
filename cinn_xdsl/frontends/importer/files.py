"""The files that hold a model's weights."""

from __future__ import annotations

import math
import weakref
from collections.abc import Hashable, Sequence
from functools import partial

import numpy as np

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.files import OpenFile
from cinn_xdsl.base.weights import LARGE, Weight, key_of_bytes
from cinn_xdsl.dialects.hlir.base import Array
from cinn_xdsl.frontends.importer.errors import printable
from cinn_xdsl.frontends.importer.graph import Stored

# Loading a model again does not read the weights that a program still has.
_HASHED: weakref.WeakValueDictionary[Hashable, Weight] = weakref.WeakValueDictionary()
# A file that was written this recently could be written again, and keep its times.
_CLOCK_TICK_NS = 2 * 10**9


def constant_in(file: OpenFile, offset: int, dtype: DType, shape: Sequence[int]) -> Array | Stored:
    """The little-endian tensor at `offset`. A large one stays in the file until a kernel needs it."""
    read = partial(_elements, file, offset, dtype, count := math.prod(shape))
    if count <= LARGE:
        return read().reshape(shape)
    is_settled = file.opened_ns - file.version.changed_ns > _CLOCK_TICK_NS
    if (weight := _HASHED.get(key := (file.version if is_settled else file, offset, dtype, count))) is None:
        pieces = [read()] if dtype is DType.bool else file.pieces(offset, count * dtype.bytes)
        hashed = key_of_bytes(dtype, pieces)
        weight = _HASHED[key] = Weight.stored(dtype, count, read, printable(file.path), hashed)
    return Stored(weight, dtype, shape)


def _elements(file: OpenFile, offset: int, dtype: DType, count: int) -> Array:
    array = np.frombuffer(file.memory(offset, count * dtype.bytes), np.uint8)
    return array != 0 if dtype is DType.bool else array.view(dtype.numpy)


def constant_of(array: Array) -> Array | Stored:
    return array if array.size <= LARGE else Stored(Weight.of(array), DType.of(array.dtype), array.shape)
