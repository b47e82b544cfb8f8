"""llvmlite's pass builders, without the 1.5 KB that it loses with each, and so with each function."""

from __future__ import annotations

import ctypes
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import llvmlite
from llvmlite import binding

# `LLVMPY_CreatePassBuilder` allocates callbacks that nothing frees. This is where `llvm::PassBuilder` points
# to them, in each build whose `getPassInstrumentationCallbacks` has been read. Any other keeps the leak.
_OFFSETS = {("0.50.0", (22, 1, 0), "linux", "x86_64"): 0x60}
CALLBACKS_OFFSET = _OFFSETS.get(
    (llvmlite.__version__, binding.llvm_version_info, sys.platform, os.uname().machine)
)
_free = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(("free", ctypes.CDLL(None)))


@contextmanager
def pass_builder(machine: Any, options: Any) -> Iterator[Any]:
    """It keeps pointers into its last run, so it must serve only one."""
    with binding.create_pass_builder(machine, options) as builder:
        callbacks = _callbacks_of(builder)
        yield builder
    _free(callbacks)


def _callbacks_of(builder: Any) -> int | None:
    if CALLBACKS_OFFSET is None:
        return None
    address = ctypes.cast(builder._as_parameter_, ctypes.c_void_p).value or 0
    return ctypes.c_void_p.from_address(address + CALLBACKS_OFFSET).value
