"""Python's view of the checker. The structures are those of `checker/interface.h`."""

from __future__ import annotations

import ctypes
import threading
from ctypes import POINTER, Structure, c_char_p, c_int64, c_uint64, c_void_p
from enum import IntEnum, auto
from functools import cache
from pathlib import Path

from cinn_xdsl.base import forks
from cinn_xdsl.runtime.cuda.simulator import toolchain

# The checker's state is global, as are a module's shared variables. A fork waits for a launch to end.
LOCK = forks.awaited(threading.RLock())

# Fibers change stacks behind the back of a shadow stack, so the library must not ask for one.
_FLAGS = ("-std=c++20", "-O2", "-fcf-protection=none", "-fno-strict-aliasing", "-pthread")


class Access(IntEnum):
    READ = 0
    WRITE = auto()
    ATOMIC = auto()


class Problem(IntEnum):
    NONE = 0
    NO_BARRIER = auto()
    NO_SEMAPHORE = auto()
    NO_FENCE_BEFORE = auto()
    NO_FENCE_AFTER = auto()
    AFTER_FENCE = auto()
    OUT_OF_BOUNDS = auto()
    WILD_POINTER = auto()
    READ_ONLY = auto()
    MISALIGNED = auto()
    NEVER_WRITTEN = auto()
    BAD_INDEX = auto()
    BARRIER_MISSED = auto()
    SHUFFLE_MISSED = auto()
    NOT_IN_MASK = auto()
    SIGNAL = auto()
    TOO_LONG = auto()
    NO_MEMORY = auto()


class State(IntEnum):
    READY = 0
    AT_BARRIER = auto()
    AT_SHUFFLE = auto()
    RETURNED = auto()
    ABSENT = auto()


class Party(Structure):
    _fields_ = (
        ("block", c_int64),
        ("thread", c_int64),
        ("access", c_int64),
        ("code", c_void_p),
        ("line", c_int64),
    )


class Fault(Structure):
    _fields_ = (
        ("problem", c_int64),
        ("party", Party),
        ("other", Party),
        ("region", c_int64),
        ("offset", c_int64),
        ("bytes", c_int64),
        ("detail", c_int64),
        ("type", c_char_p),
    )


class Buffer(Structure):
    _fields_ = (
        ("data", c_void_p),
        ("defined", c_void_p),
        ("bytes", c_int64),
        ("address", c_uint64),
        ("writable", c_int64),
    )


class Span(Structure):
    _fields_ = (("start", c_void_p), ("bytes", c_int64))


class Launch(Structure):
    _fields_ = (
        ("enter", c_void_p),
        ("grid_x", c_int64),
        ("grid_y", c_int64),
        ("threads_x", c_int64),
        ("threads_y", c_int64),
        ("seed", c_uint64),
        ("arguments", POINTER(c_int64)),
        ("buffers", POINTER(Buffer)),
        ("buffer_count", c_int64),
        ("shared", POINTER(Span)),
        ("shared_count", c_int64),
        ("constants", Span),
    )


class Kernel(Structure):
    """As in `include/builtins.h`."""

    _fields_ = (("enter", c_void_p), ("parameters", c_char_p), ("max_threads", c_int64))


def checker_path() -> Path:
    """The library that modules link against, which is now loaded."""
    _checker()
    return _build()


def simulate(launch: Launch) -> Fault:
    fault = Fault()
    with LOCK:
        _checker().cinn_simulate(ctypes.byref(launch), ctypes.byref(fault))
    return fault


def _build() -> Path:
    flags = [*_FLAGS, "-I", str(toolchain.SOURCES / "checker")]
    return toolchain.build('#include "checker.cpp"\n', flags, "the simulator's checker")


@cache
def _checker() -> ctypes.CDLL:
    library = ctypes.CDLL(str(_build()))
    library.cinn_simulate.restype = None
    return library
