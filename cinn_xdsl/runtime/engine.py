"""LLVM IR to optimised IR, assembly or object code, and object code into this process."""

from __future__ import annotations

import itertools
import re
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, lru_cache
from typing import Any

from llvmlite import binding

from cinn_xdsl.base import forks, natives
from cinn_xdsl.base.errors import CinnError, CinnValueError
from cinn_xdsl.base.target import CPU_VARIABLE, Target, detected_features
from cinn_xdsl.runtime.pass_builders import pass_builder

# LLVM runs without the GIL. A fork waits for it, so that the child does not inherit it half-way through.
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
    with _optimised(llvm_ir, target, opt_level) as (module, _):
        return str(module)


def assembly(llvm_ir: str, target: Target, opt_level: int = 2) -> str:
    """Assembly text for any target, whether or not this machine can run it."""
    with _optimised(llvm_ir, target, opt_level) as (module, machine):
        return str(machine.emit_assembly(module))


def object_code(llvm_ir: str, target: Target, opt_level: int = 2) -> bytes:
    """An object file for `Library` to load on this machine, or on any that `require_runnable` accepts."""
    require_runnable(target)
    with _optimised(llvm_ir, _as_listed(target), opt_level) as (module, machine):
        return bytes(machine.emit_object(module))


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
        builder = binding.JITLibraryBuilder().add_object_img(code).add_current_process()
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


@contextmanager
def _optimised(llvm_ir: str, target: Target, opt_level: int) -> Iterator[tuple[Any, Any]]:
    """The module after its passes, and the target machine that compiles it."""
    # A context never frees its types and constants, so each module has its own.
    with LOCK, binding.create_context() as context, _parse(llvm_ir, context) as module:
        machine = _machine(target.triple, target.cpu, target.features, opt_level)
        module.triple = machine.triple
        module.data_layout = str(machine.target_data)
        _run_passes(module, machine, opt_level)
        yield module, machine


def _parse(llvm_ir: str, context: Any) -> Any:
    try:
        module = binding.parse_assembly(llvm_ir, context)
    except RuntimeError as error:
        raise CinnError(f"invalid LLVM IR: {error}") from None
    try:
        module.verify()
    except RuntimeError as error:
        module.close()
        raise CinnError(f"invalid LLVM IR: {error}") from None
    return module


def _run_passes(module: Any, machine: Any, opt_level: int) -> None:
    """Inline what is marked, and then simplify each function once.

    Kernels arrive vectorised and unrolled. They need SROA, CSE, LICM and instcombine, and LLVM's level 1
    function pipeline is the cheapest that llvmlite offers with LICM in it. It would leave every store of an
    unrolled fold into an accumulator in memory, of which only the last is needed.
    """
    options = binding.create_pipeline_tuning_options(speed_level=1)
    options.loop_unrolling = False
    inliner = binding.create_new_module_pass_manager()
    inliner.add_always_inliner_pass()
    inliner.add_global_dead_code_eliminate_pass()
    with pass_builder(machine, options) as builder:
        _run_once(inliner, module, builder)
    if opt_level == 0:
        return
    for function in module.functions:
        if not function.is_declaration:
            with pass_builder(machine, options) as builder:
                manager = builder.getFunctionPassManager()
                manager.add_dead_store_elimination_pass()
                _run_once(manager, function, builder)


def _run_once(manager: Any, unit: Any, builder: Any) -> None:
    manager.run(unit, builder)
    # llvmlite's pass managers inherit an empty `_dispose` ahead of their own, and would leak.
    binding.NewPassManager._dispose(manager)
    manager.detach()


@cache
def _machine(triple: str, cpu: str, features: str, opt_level: int) -> Any:
    if opt_level not in range(4):
        raise CinnValueError(f"opt_level must be 0, 1, 2 or 3, not {opt_level!r}")
    _initialise()
    try:
        architecture = binding.Target.from_triple(triple)
    except RuntimeError:
        raise CinnValueError(f"LLVM cannot make code for {triple}") from None
    # The small code model reaches a constant in one instruction. It is safe because JITLink keeps the
    # sections of an object together.
    return architecture.create_target_machine(
        cpu=cpu, features=features, opt=opt_level, reloc="pic", codemodel="small"
    )


@cache
def _initialise() -> None:
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()


@lru_cache(maxsize=1)
def _linker(generation: int) -> Any:
    _initialise()
    return binding.create_lljit_compiler(use_jit_link=True)


def _platform(triple: str) -> tuple[str, str]:
    parts = binding.get_triple_parts(triple)
    return parts.Arch, parts.OS
