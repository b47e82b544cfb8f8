"""Turns a kernel of several stages into kernels like those that fusion makes, each with one main nest."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from cinn_xdsl.analysis import loops
from cinn_xdsl.dialects import sched
from cinn_xdsl.dialects.module import target_of
from cinn_xdsl.dialects.staging import STAGES_MARK


@dataclass(frozen=True)
class SchedSplitKernels(ModulePass):
    """Inline, merge or cut the stages of each kernel that is marked `stages` and is not scheduled yet."""

    name = "sched-split-kernels"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        # Fusion has already priced the kernels that it makes, and they have no mark.
        kernels = (kernel for kernel in op.ops if isinstance(kernel, sched.KernelOp))
        staged = [kernel for kernel in kernels if kernel.attributes.pop(STAGES_MARK, None) is not None]
        for kernel in loops.unscheduled_kernels(op) if staged else ():
            if kernel in staged:
                # Importing it would slow the start of every traced program.
                from cinn_xdsl.passes.staging import regroup

                regroup(op, kernel, target_of(op))
