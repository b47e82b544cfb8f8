"""Reads a `.npy` file, in any order of axes or of bytes, and from a pipe too."""

from __future__ import annotations

import io
import math
import os
import stat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cinn_xdsl.base.capacity import expect_room
from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnValueError, Place, file_error

# Version 3 differs from 2 only in allowing any letters in the names of a record's fields.
_HEADER_READERS = {
    1: np.lib.format.read_array_header_1_0,
    **dict.fromkeys((2, 3), np.lib.format.read_array_header_2_0),
}
# Longer than any header that NumPy reads.
_HEADER_BYTES = 16 * 1024


def load_array(file: str, dtype: DType) -> NDArray[Any]:
    try:
        with open(file, "rb") as stream:
            array = _read(stream, file)
    except OSError as error:
        raise file_error("read", error, Place(file)) from None
    except MemoryError:
        raise
    except Exception as error:
        # A damaged header fails in Python's own tokenizer and parser, each with its own exceptions.
        hint = "each input is one array, as np.save writes it"
        raise CinnValueError(
            f"this is not a .npy file of numbers: {error}", place=Place(file), hint=hint
        ) from None
    # The format has no name for bfloat16, which NumPy saves as raw pairs of bytes.
    return array.view(DType.bf16.numpy) if dtype is DType.bf16 and array.dtype == "V2" else array


def _read(stream: io.BufferedReader, file: str) -> NDArray[Any]:
    """NumPy's own reader allocates whatever the header asks for, and cannot read a pipe."""
    start = io.BytesIO(stream.read(_HEADER_BYTES))
    if start.getvalue().startswith(b"PK"):
        raise ValueError("it is an archive, as np.savez writes")
    if (version := np.lib.format.read_magic(start)[0]) not in _HEADER_READERS:
        raise ValueError(f"it has version {version} of the format")
    shape, is_fortran, dtype = _HEADER_READERS[version](start)
    if dtype.hasobject:
        raise ValueError("it holds Python objects, which are pickled")
    size, status = math.prod(shape) * dtype.itemsize, os.fstat(stream.fileno())

    def expect(found: int) -> None:
        if found < size:
            raise ValueError(
                f"{dtype}{list(shape)} takes {size:,} bytes, but only {found:,} follow the header"
            )

    if stat.S_ISREG(status.st_mode):
        expect(status.st_size - start.tell())
    expect_room(size, file)
    memory = np.empty(size, np.uint8).data
    done = start.readinto(memory)
    expect(done + stream.readinto(memory[done:]))
    return np.ndarray(shape, dtype, memory, order="F" if is_fortran else "C")
