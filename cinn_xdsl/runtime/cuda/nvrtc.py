"""CUDA C to a cubin, through NVRTC. It needs neither a GPU nor a driver."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any
from weakref import WeakValueDictionary

from cinn_xdsl.base import forks
from cinn_xdsl.base.errors import CinnError, CinnValueError
from cinn_xdsl.runtime.cuda import toolkit

_OPTIONS = (
    "--std=c++17",
    *("--prec-div=true", "--prec-sqrt=true", "--ftz=false"),
    "--ptxas-options=-v",
    # NVRTC's cache starts the driver, which a forked child cannot then use, and a hit skips the report.
    "--no-cache",
)

# One mistake in a macro can make thousands of lines.
_MOST_LOG_LINES = 40


@dataclass(frozen=True)
class Resources:
    """What a kernel uses, with the device functions that it calls and that were not inlined."""

    registers: int
    stack_bytes: int
    """Of each thread's local memory: spills, and arrays that are indexed at run time."""
    spill_bytes: int
    """Stored and loaded."""
    shared_bytes: int


@dataclass(frozen=True)
class Compiled:
    arch: str
    cubin: bytes = field(repr=False)
    ptx: str = field(repr=False)
    kernels: Mapping[str, Resources]
    log: str = field(repr=False)


_alive: WeakValueDictionary[tuple[str, str, bool], Compiled] = WeakValueDictionary()


def compile_source(source: str, arch: str, fast_math: bool = False) -> Compiled:
    """Compile for an `arch` such as `sm_90`. Only `fast_math` lets a product and a sum round once.

    While a result is referenced, asking for it again costs nothing.
    """
    key = source, arch, fast_math
    with forks.undisturbed():
        return _alive.get(key) or _alive.setdefault(key, _compile(*key))


def remember(source: str, fast_math: bool, compiled: Compiled) -> None:
    """What another process compiled. While it is referenced, `compile_source` gives it."""
    _alive[source, compiled.arch, fast_math] = compiled


def _compile(source: str, arch: str, fast_math: bool) -> Compiled:
    if arch not in (known := architectures()):
        raise CinnValueError(
            f"this NVRTC cannot compile for the architecture {arch!r}", hint=f"it knows {', '.join(known)}"
        )
    options = [
        *_OPTIONS,
        f"--gpu-architecture={arch}",
        f"--fmad={str(fast_math).lower()}",
        f"--include-path={toolkit.include_folder()}",
    ]
    nvrtc = toolkit.bindings("nvrtc")
    program = _call("nvrtcCreateProgram", source.encode(), b"kernels.cu", 0, [], [])
    try:
        (code,) = nvrtc.nvrtcCompileProgram(program, len(options), [option.encode() for option in options])
        log = _text(_fetch(program, "ProgramLog"))
        if code:
            shown = "\n".join(log.strip().splitlines()[:_MOST_LOG_LINES])
            raise CinnError(f"NVRTC cannot compile the CUDA C for {arch} ({code.name}):\n{shown}")
        return Compiled(arch, _fetch(program, "CUBIN"), _text(_fetch(program, "PTX")), _resources(log), log)
    finally:
        _call("nvrtcDestroyProgram", program)


@cache
def architectures() -> tuple[str, ...]:
    """Those that this NVRTC can compile for."""
    try:
        return tuple(f"sm_{number}" for number in _call("nvrtcGetSupportedArchs"))
    except RuntimeError:
        # The first call loads the library.
        raise toolkit.missing("the library of nvidia-cuda-nvrtc") from None


def _call(name: str, *arguments: object) -> Any:
    code, *results = getattr(toolkit.bindings("nvrtc"), name)(*arguments)
    if code:
        raise CinnError(f"{name} failed with {code.name}")
    return results[0] if results else None


def _fetch(program: object, what: str) -> bytes:
    # NVRTC writes into the buffer, and a `bytes` of length 1 is shared by the whole interpreter.
    buffer = bytearray(_call(f"nvrtcGet{what}Size", program))
    if buffer:
        _call(f"nvrtcGet{what}", program, buffer)
    return bytes(buffer)


def _text(data: bytes) -> str:
    return data.rstrip(b"\0").decode(errors="replace")


def _resources(log: str) -> dict[str, Resources]:
    """ptxas reports each kernel, and after it the functions that it calls, as compiled for that kernel."""
    _, *parts = re.split(r"Compiling entry function '([^']+)'", log)

    def figures(pattern: str, report: str) -> list[int]:
        return [int(number) for number in re.findall(rf"(\d+) {pattern}", report)] or [0]

    return {
        name: Resources(
            registers=max(figures("registers", report)),
            stack_bytes=max(figures("bytes (?:stack frame|cumulative stack size)", report)),
            spill_bytes=sum(figures("bytes spill", report)),
            shared_bytes=max(figures("bytes smem", report)),
        )
        for name, report in sorted(zip(parts[::2], parts[1::2]))
    }
