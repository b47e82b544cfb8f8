"""The runtime's native half: the files in `ir/`, compiled at their first use."""

from __future__ import annotations

import ctypes
import mmap
import os
import threading
import time
from enum import IntEnum
from functools import cache
from importlib import resources
from string import Template
from typing import Any

import numpy as np

from cinn_xdsl.base.capacity import memory_capacity
from cinn_xdsl.base.errors import CinnError
from cinn_xdsl.base.jobs import Job
from cinn_xdsl.base.target import Target
from cinn_xdsl.runtime import engine
from cinn_xdsl.runtime.signature import INTERRUPTED, NOTICEABLE_WORK
from cinn_xdsl.runtime.storage import cache as disk

MAX_THREADS = 512
# The most that freed blocks may hold, on any but a small machine: the results of several large calls.
_POOL_BYTES = 512 << 20


class Status(IntEnum):
    """Why an entry did not run its host function, whose own statuses are not negative."""

    MISMATCH = -1
    OVERFLOW = -2


class Operation(IntEnum):
    """What a step of a layout does. The first two check, and the others compute."""

    EQUAL = 0
    AT_LEAST = 1
    ADD = 2
    MUL = 3
    FLOORDIV = 4
    MOD = 5
    MIN = 6
    MAX = 7


_TUNING = {
    "MAX_THREADS": MAX_THREADS,
    # Kernels keep their buffers on the stack, so a worker gets as much as a main thread has.
    "STACK_BYTES": 8 << 20,
    # A piece is this fraction of what is left of a share: few claims, yet a slow thread holds little.
    "PIECE_DIVISOR": 4,
    # A longer wait suggests that the awaited thread has no CPU, and may need this one.
    "YIELD_AFTER_NS": 20_000,
    # Longer than the Python between the calls of a loop, and a few times the cost of waking a worker.
    "SLEEP_AFTER_NS": 200_000,
    # Asking for the caller's CPUs is a system call, which would show in a short launch.
    "MASK_LASTS_NS": 10_000_000,
    # Linux counts up to 8,192 CPUs.
    "MASK_BYTES": 1024,
    # Below this, malloc reuses memory well. Above it, malloc starts to give pages back to the system.
    "LARGE_BYTES": 64 << 10,
    # Keeps the search for a block short.
    "POOL_BLOCKS": 64,
    "HUGE_PAGE_BYTES": 2 << 20,
    # A load stalls behind a recent store to the same address modulo 4 KB. Large inputs start near the top
    # of a page, so large blocks take turns at places well past it, and apart from each other.
    "STAGGER_START": 1024,
    "STAGGER_STEP": 384,
    "STAGGER_PLACES": 8,
    # A shorter call takes under about 10 microseconds, and getting the GIL back can take far longer.
    "RELEASE_GIL_BYTES": 256 << 10,
    "NOTICEABLE_WORK": NOTICEABLE_WORK,
    # The shortest loop reads the clock in one iteration of 32, since that takes as long as several of them.
    "CHECKPOINT_WORK": NOTICEABLE_WORK // 32,
    # Soon enough for a person, and seldom enough that waiting for the GIL costs a call little.
    "SIGNALS_AFTER_NS": 100_000_000,
    # What the slowest kernels get through in that time.
    "LONG_WORK": 1 << 28,
}

_PLATFORM = {
    "CLOCK_MONOTONIC": time.CLOCK_MONOTONIC,
    "PROT_READ_WRITE": mmap.PROT_READ | mmap.PROT_WRITE,
    "MAP_PRIVATE_ANONYMOUS": mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS,
    "MADV_HUGEPAGE": getattr(mmap, "MADV_HUGEPAGE", mmap.MADV_NORMAL),
    "NPY_OWNDATA": 0x4,
    "NPY_WRITEABLE": 0x400,
}

# The hint that a loop is waiting, by architecture.
_PAUSE = {"x86_64": "call void @llvm.x86.sse2.pause()", "aarch64": "call void @llvm.aarch64.hint(i32 1)"}

_FILES = ("common", "threads", "affinity", "waves", "signals", "memory", "arrays", "frame", "boxed", "direct")
_EXPORTS = (
    *("cinn_launch", "cinn_launch_alone", "cinn_now", "cinn_threads", "cinn_forget_workers"),
    *("cinn_threads_a_cpu", "cinn_memory_limit"),
    *("cinn_pool_limit", "cinn_pooled_bytes", "cinn_trim_pool", "cinn_make_handler", "cinn_new_array"),
    *("cinn_run_wave", "cinn_tick", "cinn_interrupted", "cinn_boxed", "cinn_direct_method"),
    "cinn_main_thread",
    *("cinn_guest", "cinn_team_run", "cinn_team_index", "cinn_team_size"),
)

# Places in NumPy's table of C functions, which stay fixed within an ABI version.
_NUMPY_ABI = 2
_NUMPY_API = {"PyArray_Type": 2, "PyArray_Return": 76, "PyArray_NewFromDescr": 94, "PyArray_EquivTypes": 182}


def prepare() -> None:
    """Have another thread compile the runtime, if it needs that, while the caller compiles a program."""
    with engine.LOCK:
        if not _library.cache_info().currsize and not disk.may_have(_key(target := Target.host())):
            _compilation(target).begin()


def address(name: str) -> int:
    """Where an exported function or variable is. The first use compiles the runtime."""
    with engine.LOCK:
        return _library().address(name)


@cache
def function(name: str, result: Any, *arguments: Any) -> Any:
    """An exported function, which runs with the GIL held."""
    return ctypes.PYFUNCTYPE(result, *arguments)(address(name))


def variable(name: str) -> ctypes.c_int64:
    return ctypes.c_int64.from_address(address(name))


def python_function(name: str, result: Any, *arguments: Any) -> Any:
    """A function of CPython's C API. Setting `argtypes` on `ctypes.pythonapi` would affect other users."""
    return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))


@cache
def source(target: Target) -> str:
    """The runtime as one module of LLVM IR."""
    folder = resources.files(__package__) / "ir"
    text = "\n".join((folder / f"{name}.ll").read_text(encoding="utf-8") for name in _FILES)
    codes = {member.name: member.value for member in (*Status, *Operation)}
    pause = _PAUSE.get(target.triple.split("-")[0].replace("arm64", "aarch64"), "")
    return Template(text).substitute(_TUNING | _PLATFORM | codes, PAUSE=pause, INTERRUPTED=INTERRUPTED)


@cache
def _library() -> engine.Library:
    if object.__basicsize__ != 16:
        raise CinnError("the runtime needs a 64-bit CPython with the GIL")
    library = engine.Library(_object_code(Target.host()), _EXPORTS, _numpy_api())
    # Workers and arrays run this code until the process ends.
    library.keep_forever()
    ctypes.PYFUNCTYPE(None)(library.address("cinn_make_handler"))()
    capacity = memory_capacity()
    for name, size in (("cinn_memory_limit", capacity), ("cinn_pool_limit", min(_POOL_BYTES, capacity // 8))):
        ctypes.c_int64.from_address(library.address(name)).value = size
    main_thread = ctypes.c_uint64.from_address(library.address("cinn_main_thread"))
    main_thread.value = threading.main_thread().ident or 0
    os.register_at_fork(after_in_child=ctypes.PYFUNCTYPE(None)(library.address("cinn_forget_workers")))
    return library


def _object_code(target: Target) -> bytes:
    key = _key(target)
    engine.require_runnable(target)
    if (code := disk.fetch(key, lambda reader, number: bytes(reader.section(number)))) is not None:
        return code
    made = _compilation(target).result()
    disk.keep(key, "the runtime", lambda writer: writer.add(made))
    return made


def _key(target: Target) -> str:
    return repr((source(target), target))


@cache
def _compilation(target: Target) -> Job[bytes]:
    # Optimising would outlast the passes that run meanwhile, to take a fifth off a tiny call.
    return Job(engine.compilation(source(target), target, 0))


def _numpy_api() -> dict[str, int]:
    get_pointer = python_function(
        "PyCapsule_GetPointer", ctypes.POINTER(ctypes.c_void_p), ctypes.py_object, ctypes.c_char_p
    )
    table = get_pointer(np._core._multiarray_umath._ARRAY_API, None)  # type: ignore[attr-defined]
    if ctypes.PYFUNCTYPE(ctypes.c_uint)(table[0])() >> 24 != _NUMPY_ABI:
        raise CinnError(f"the runtime needs NumPy {_NUMPY_ABI}, and this is NumPy {np.__version__}")
    return {name: table[index] for name, index in _NUMPY_API.items()}
