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
        scripted = {script.callee for script in op.ops if isinstance(script, sched.ScriptOp)}
        for kernel in [kernel for kernel in op.ops if isinstance(kernel, sched.KernelOp)]:
            # Fusion has already priced the kernels that it makes, and they have no mark.
            if kernel.attributes.pop(STAGES_MARK, None) is None or kernel.label in scripted:
                continue
            if all(loop.kind == "serial" for loop in loops.loops_in(kernel)) and not kernel.conditions.data:
                # Importing it would slow the start of every traced program.
                from cinn_xdsl.passes.staging import regroup

                regroup(op, kernel, target_of(op))
