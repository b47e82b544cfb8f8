"""llvmlite's C functions, without the one lock that it holds round every call.

Threads may be in LLVM at once if they share no context, module or target machine. The prototypes are
llvmlite's own, so a release that changes one causes an error and not a crash.
"""

from __future__ import annotations

import ctypes
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import llvmlite
from llvmlite import binding

# The others keep the GIL, since a thread that gives it up waits 5 ms to get it back from a busy one.
_LONG_CALLS = (
    "ParseAssembly",
    "RunNewModulePassManager",
    "RunNewFunctionPassManager",
    "TargetMachineEmitToMemory",
)

# `LLVMPY_CreatePassBuilder` allocates callbacks that nothing frees. This is where `llvm::PassBuilder` points
# to them, in each build whose `getPassInstrumentationCallbacks` has been read. Any other keeps the leak.
_OFFSETS = {("0.50.0", (22, 1, 0), "linux", "x86_64"): 0x60}
CALLBACKS_OFFSET = _OFFSETS.get(
    (llvmlite.__version__, binding.llvm_version_info, sys.platform, os.uname().machine)
)
_free = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(("free", ctypes.CDLL(None)))


@cache
def function(name: str) -> Any:
    """`LLVMPY_` and `name`."""
    locked = getattr(binding.ffi.lib, symbol := f"LLVMPY_{name}")
    prototype = ctypes.CFUNCTYPE if name in _LONG_CALLS else ctypes.PYFUNCTYPE
    return prototype(locked.restype, *locked.argtypes or ())((symbol, binding.ffi.lib))


def call(name: str, *arguments: Any) -> Any:
    return function(name)(*arguments)


def call_with_text(name: str, *arguments: Any) -> tuple[Any, str]:
    """For a function whose last parameter receives a text, such as that of an error."""
    result = call(name, *arguments, ctypes.byref(text := ctypes.c_char_p()))
    with owned(text, "DisposeString"):
        return result, (text.value or b"").decode(errors="replace")


class owned:
    """Ctrl-C can skip an exit. A generator would then run it later, and free a module after its context."""

    def __init__(self, pointer: Any, disposal: str) -> None:
        self._pointer, self._disposal = pointer, disposal

    def __enter__(self) -> Any:
        return self._pointer

    def __exit__(self, *exception: object) -> None:
        if self._pointer:
            call(self._disposal, self._pointer)


@contextmanager
def pass_builder(machine: Any, options: Any) -> Iterator[Any]:
    """It keeps pointers into its last run, so it must serve only one."""
    with owned(call("CreatePassBuilder", machine, options), "DisposePassBuilder") as builder:
        callbacks = _callbacks_of(builder)
        yield builder
    _free(callbacks)


def _callbacks_of(builder: Any) -> int | None:
    if CALLBACKS_OFFSET is None:
        return None
    return ctypes.c_void_p.from_address(ctypes.addressof(builder.contents) + CALLBACKS_OFFSET).value
