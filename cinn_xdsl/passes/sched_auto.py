"""Writes a schedule script for each kernel that has none."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from cinn_xdsl.analysis import loops
from cinn_xdsl.base.gpu import Gpu
from cinn_xdsl.dialects import sched
from cinn_xdsl.dialects.hlir.loops import loops_around
from cinn_xdsl.dialects.module import options_of, target_of
from cinn_xdsl.schedule.cpu import automatic as cpu


@dataclass(frozen=True)
class SchedAuto(ModulePass):
    """Write a `sched.script` for each kernel that is not scheduled yet."""

    name = "sched-auto"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target, grid_reduce = target_of(op), options_of(op).grid_reduce
        calls = (inner for each in op.ops if isinstance(each, FuncOp) for inner in each.walk())
        repeated = {
            name
            for call in calls
            if isinstance(call, sched.CallOp) and loops_around(call)
            for name in call.callees
        }
        for kernel in loops.unscheduled_kernels(op):
            if isinstance(target, Gpu):
                # Importing it would slow the start of every CPU program.
                from cinn_xdsl.schedule.gpu import automatic as gpu

                scripts = gpu.write_scripts(kernel, target, grid_reduce)
            else:
                machine = target.repeating() if kernel.label in repeated else target
                scripts = cpu.write_scripts(kernel, machine, grid_reduce)
            Rewriter.insert_op(scripts, InsertPoint.after(kernel))
