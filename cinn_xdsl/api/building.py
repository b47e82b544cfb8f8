"""From a module at the `loop` stage to code that can be called. A CPU program imports nothing of CUDA's."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeAlias

from xdsl.dialects.builtin import ModuleOp

from cinn_xdsl.analysis.launches import distinct_kernels
from cinn_xdsl.api import counters
from cinn_xdsl.api.options import CompileOptions
from cinn_xdsl.backends.llvm.module import translate
from cinn_xdsl.base.gpu import Gpu
from cinn_xdsl.base.target import Target
from cinn_xdsl.dialects.module import options_of, target_of
from cinn_xdsl.passes.loop_check_bounds import check_bounds
from cinn_xdsl.runtime.executable import Executable

if TYPE_CHECKING:
    from cinn_xdsl.runtime.cuda.executable import CudaExecutable

Native: TypeAlias = "Executable | CudaExecutable"


def machine_for(options: CompileOptions) -> Target | Gpu:
    if not options.is_for_gpu:
        return Target.host()
    from cinn_xdsl.runtime.cuda.targets import description

    return description()


def build(lowered: ModuleOp, options: CompileOptions) -> tuple[str, Native]:
    """The source, and the executable."""
    machine, opt_level = target_of(lowered), options_of(lowered).opt_level
    # A module that was given at the loop stage has met no pass.
    check_bounds(lowered)
    executable: Native
    if isinstance(machine, Gpu):
        from cinn_xdsl.backends.cuda.module import translate as translate_to_cuda
        from cinn_xdsl.runtime.cuda.executable import CudaExecutable

        plan = translate_to_cuda(lowered)
        source, executable = plan.source, CudaExecutable(plan, options.target, machine.arch)
    elif options.target == "c":
        from cinn_xdsl.backends.c.module import translate as translate_to_c
        from cinn_xdsl.runtime.c import toolchain

        c = translate_to_c(lowered, simd=True, pass_weights=True)
        source = c.source
        executable = toolchain.build(source, c.entry, c.natives, c.signature, machine, opt_level)
    else:
        source, signature = translate(lowered)
        executable = Executable(source, signature, machine, opt_level)
    counters.count(kernels_compiled=distinct_kernels(lowered), plans_built=1)
    return source, executable
