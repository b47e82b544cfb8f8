"""The files that hold a model's weights."""

from __future__ import annotations

import math
import mmap
import os
import stat
import time
import weakref
from collections.abc import Hashable, Sequence
from functools import partial

import numpy as np

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnValueError
from cinn_xdsl.base.weights import LARGE, Weight
from cinn_xdsl.dialects.hlir.base import Array
from cinn_xdsl.frontends.importer.errors import place_in, printable
from cinn_xdsl.frontends.importer.graph import Stored

# Loading a model again does not read the weights that a program still has.
_HASHED: weakref.WeakValueDictionary[Hashable, Weight] = weakref.WeakValueDictionary()
# A file that was written this recently could be written again, and keep its times.
_CLOCK_TICK_SECONDS = 2


class OpenFile:
    """It stays open while a weight needs it, so it may be deleted, or have another renamed over it."""

    def __init__(self, path: str) -> None:
        """Raises `OSError`."""
        # Opening a pipe would wait for a writer.
        self._descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        weakref.finalize(self, os.close, self._descriptor)
        status = os.fstat(self._descriptor)
        if not stat.S_ISREG(status.st_mode):
            raise OSError(0, "it is not a regular file")
        self.path, self.size = path, status.st_size
        is_settled = time.time() - status.st_ctime > _CLOCK_TICK_SECONDS
        version = status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
        self._version: Hashable = version if is_settled else object()

    def read(self, offset: int, length: int) -> bytes:
        return self.elements(offset, DType.u8, length).tobytes()

    def elements(self, offset: int, dtype: DType, count: int) -> Array:
        # Pages of its own go back to the system when a weight is dropped, and they align its vectors.
        size = count * dtype.bytes
        memory = mmap.mmap(-1, size, access=mmap.ACCESS_COPY) if count > LARGE else bytearray(size)
        array = np.frombuffer(memory, np.uint8)
        done = 0
        while done < len(array):
            if not (more := os.preadv(self._descriptor, [array[done:].data], offset + done)):
                raise CinnValueError(
                    "the file has become shorter since it was opened", place=place_in(self.path)
                )
            done += more
        return array != 0 if dtype is DType.bool else array.view(dtype.numpy)

    def constant(self, offset: int, dtype: DType, shape: Sequence[int]) -> Array | Stored:
        """The little-endian tensor at `offset`. A large one stays in the file until a kernel needs it."""
        if (count := math.prod(shape)) <= LARGE:
            return self.elements(offset, dtype, count).reshape(shape)
        if (weight := _HASHED.get(key := (self._version, offset, dtype, count))) is None:
            read = partial(self.elements, offset, dtype, count)
            weight = _HASHED[key] = Weight.stored(dtype, count, read, printable(self.path))
        return Stored(weight, dtype, shape)


def constant_of(array: Array) -> Array | Stored:
    return array if array.size <= LARGE else Stored(Weight.of(array), DType.of(array.dtype), array.shape)
