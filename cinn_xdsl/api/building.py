"""From a module at the `loop` stage to code that can be called. A CPU program imports nothing of CUDA's."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp

from cinn_xdsl.analysis.launches import distinct_kernels
from cinn_xdsl.analysis.verification.kernels import check_index_widths
from cinn_xdsl.api import counters
from cinn_xdsl.api.images import NO_SIGNATURE, Native, toolchain_of
from cinn_xdsl.api.options import CompileOptions
from cinn_xdsl.api.sharing import Shelf, Slot
from cinn_xdsl.backends.llvm.module import translate
from cinn_xdsl.backends.llvm.units import units_of
from cinn_xdsl.base.gpu import Gpu
from cinn_xdsl.base.weights import weight_bytes
from cinn_xdsl.dialects.module import options_of, target_of
from cinn_xdsl.passes.loop_check_bounds import check_bounds
from cinn_xdsl.runtime import footprint
from cinn_xdsl.runtime.executable import Executable
from cinn_xdsl.runtime.signature import Signature
from cinn_xdsl.runtime.storage import cache


class Code(NamedTuple):
    source: str
    executable: Native
    slot: Slot[Native]
    """While it is kept, other programs with this source find the code."""


class _Translation(NamedTuple):
    source: str
    signature: Signature
    compile: Callable[[], Native]
    rest: Hashable = None
    """What else decides the executable."""


_COMPILED: Shelf[Native] = Shelf()
# With fewer weights than this, freeing the compiler's memory first is not worth its time.
_HEAVY_BYTES = 16 * 1024 * 1024


def build(lowered: ModuleOp, options: CompileOptions) -> Code:
    """Constants are arguments, so programs that differ only in those compile once."""
    source, signature, compile, rest = _translate(lowered, options)
    slot = _COMPILED.slot((source, rest, toolchain_of(options), target_of(lowered), options_of(lowered)))
    is_heavy = weight_bytes(signature.constants) >= _HEAVY_BYTES

    def compile_bare() -> Native:
        cache.prepare()
        native = compile().with_signature(NO_SIGNATURE)
        if is_heavy:
            footprint.shed()
        return native

    bare, is_new = slot.get(compile_bare)
    if is_new:
        counters.count(kernels_compiled=distinct_kernels(lowered), plans_built=1)
    else:
        counters.count(plans_shared=1)
    return Code(source, bare.with_signature(signature), slot)


def source_of(lowered: ModuleOp, options: CompileOptions) -> str:
    return _translate(lowered, options).source


def _translate(lowered: ModuleOp, options: CompileOptions) -> _Translation:
    machine, opt_level = target_of(lowered), options_of(lowered).opt_level
    # A module that was given at the loop stage has met no pass.
    check_bounds(lowered)
    check_index_widths(lowered)
    if isinstance(machine, Gpu):
        from cinn_xdsl.backends.cuda.module import translate as translate_to_cuda
        from cinn_xdsl.runtime.cuda.executable import CudaExecutable

        plan = translate_to_cuda(lowered)
        code = replace(plan, signature=replace(plan.signature, constants=()))
        load = partial(CudaExecutable, code, options.target, machine.arch)
        launches = plan.steps, plan.order, plan.after, plan.semaphore_bytes
        return _Translation(plan.source, plan.signature, load, launches)
    if options.target == "c":
        from cinn_xdsl.backends.c.module import translate as translate_to_c
        from cinn_xdsl.runtime.c import toolchain

        c = translate_to_c(lowered, simd=True, pass_weights=True)
        make = partial(toolchain.build, c.source, c.entry, c.natives, c.signature, machine, opt_level)
        return _Translation(c.source, c.signature, make, len(c.signature.constants))
    source, signature = translate(lowered)
    bare = replace(signature, constants=())
    return _Translation(source, signature, lambda: Executable(units_of(source), bare, machine, opt_level))
