"""LLVM IR to optimised IR, assembly or object code, and object code into this process."""

from __future__ import annotations

import itertools
import re
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache, lru_cache, partial
from typing import Any

from llvmlite import binding

from cinn_xdsl.base import forks, jobs, natives
from cinn_xdsl.base.errors import CinnError
from cinn_xdsl.base.target import CPU_VARIABLE, Target, detected_features
from cinn_xdsl.runtime import archives
from cinn_xdsl.runtime.generator import Generator, initialise

# Code is loaded without the GIL. A fork waits for that, so that no child inherits it half-way through.
LOCK = forks.awaited(threading.RLock())
# llvmlite takes this one for each call, such as that which unloads a library.
forks.awaited(binding.ffi.lib._lock._lock)

# What every x86-64 has. Up to LLVM 21, the last only allows AVX-512 its full width.
_EVERY_X86 = {"64bit", "cmov", "cx8", "fxsr", "mmx", "sse", "sse2", "evex512"}

# A linker keeps about 9 KB for each library that it ever loaded, so it is replaced after this many.
_LIBRARIES_PER_LINKER = 32
_library_numbers = itertools.count()
# As an object file's table of strings has it.
_NATIVE_SYMBOL = re.compile(re.escape(natives.LINK_PREFIX.encode()) + rb"(\w+)\0")


def optimise(llvm_ir: str, target: Target, opt_level: int = 2) -> str:
    """The IR as the code generator gets it."""
    return Generator(target, opt_level).optimised(llvm_ir)


def assembly(llvm_ir: str, target: Target, opt_level: int = 2) -> str:
    """Assembly text for any target, whether or not this machine can run it."""
    return Generator(target, opt_level).assembly(llvm_ir)


def object_code(llvm_ir: str | Sequence[str], target: Target, opt_level: int = 2, threads: int = 1) -> bytes:
    """For `Library` to load, here or wherever `require_runnable` allows. Several modules compile at once."""
    # The longest begin first, so that the threads end together.
    units = [llvm_ir] if isinstance(llvm_ir, str) else sorted(llvm_ir, key=len, reverse=True)
    return archives.joined(jobs.results((compilation(unit, target, opt_level) for unit in units), threads))


def compilation(llvm_ir: str, target: Target, opt_level: int) -> Callable[[], bytes]:
    """What makes the object file. It needs the GIL seldom, and llvmlite's lock never."""
    require_runnable(target)
    return partial(Generator(_as_listed(target), opt_level).object_file, llvm_ir)


def require_runnable(target: Target) -> None:
    """Refuse a target whose code would crash this process, or the processor that `$CINN_CPU` names."""
    here, chosen = Target.detected(), Target.host()
    hint = "compile for the host, or ask only for the source or the assembly"
    if chosen != here:
        hint = f"unset {CPU_VARIABLE}, or ask cinn-opt for the source or the assembly"
    if _platform(target.triple) != _platform(here.triple):
        raise CinnError(f"cannot run code for {target.triple} on {here.triple}", hint=hint)
    wanted = [feature[1:] for feature in target.features.split(",") if feature.startswith("+")]
    if lacking := [name for name in wanted if not detected_features().get(name)]:
        raise CinnError(f"cannot run code for {target.cpu}: this CPU lacks {', '.join(lacking)}", hint=hint)
    if chosen != here and (lacking := [name for name in wanted if not chosen.has(name)]):
        raise CinnError(
            f"cannot run code for {target.cpu}: {CPU_VARIABLE} rules out {', '.join(lacking)}",
            hint=f"unset {CPU_VARIABLE}, or remove the module's cinn.target",
        )


def _as_listed(target: Target) -> Target:
    """With only the features that it lists. A processor's name would bring more, such as AMD's SSE4a."""
    if not target.is_x86:
        # LLVM cannot list the features of an Arm processor, so they cannot be turned off one by one.
        return replace(target, cpu="generic")
    others = [f"-{name}" for name in detected_features() if name not in _EVERY_X86]
    return replace(target, features=",".join(filter(None, [*others, target.features])))


class Library:
    """Object code that is loaded into this process for as long as this object lives."""

    def __init__(self, code: bytes, exports: Iterable[str], imports: Mapping[str, int]) -> None:
        builder = binding.JITLibraryBuilder().add_current_process()
        for file in archives.members(code):
            builder.add_object_img(file)
        for name, address in imports.items():
            builder.import_symbol(name, address)
        for symbol in map(bytes.decode, set(_NATIVE_SYMBOL.findall(code))):
            builder.import_symbol(natives.LINK_PREFIX + symbol, natives.address_of(symbol))
        for name in exports:
            builder.export_symbol(name)
        with LOCK:
            number = next(_library_numbers)
            self._linker = _linker(number // _LIBRARIES_PER_LINKER)
            try:
                self._tracker = builder.link(self._linker, f"cinn{number}")
            except RuntimeError as error:
                raise CinnError(f"cannot load the compiled code: {error}") from None

    def address(self, name: str) -> int:
        return int(self._tracker[name])

    def keep_forever(self) -> None:
        """Never unload it, even while the interpreter shuts down."""
        self._tracker.detach()


@lru_cache(maxsize=1)
def _linker(generation: int) -> Any:
    initialise()
    return binding.create_lljit_compiler(use_jit_link=True)


@cache
def _platform(triple: str) -> tuple[str, str]:
    parts = binding.get_triple_parts(triple)
    return parts.Arch, parts.OS
