"""Runs the schedule scripts."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ArrayAttr, ModuleOp, StringAttr, SymbolRefAttr
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from cinn_xdsl.analysis import loops
from cinn_xdsl.analysis.launches import describe
from cinn_xdsl.base.errors import ScheduleError
from cinn_xdsl.dialects import sched
from cinn_xdsl.dialects.locations import place_of
from cinn_xdsl.dialects.names import Names
from cinn_xdsl.schedule.editing import Editor
from cinn_xdsl.schedule.loop_kinds import check_written_marks
from cinn_xdsl.schedule.script import Interpreter, bucket_of


@dataclass(frozen=True)
class SchedApply(ModulePass):
    """Apply each `sched.script` to its kernel. A kernel with several becomes as many buckets."""

    name = "sched-apply"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        kernels = {kernel.label: kernel for kernel in op.ops if isinstance(kernel, sched.KernelOp)}
        scripts: dict[str, list[sched.ScriptOp]] = defaultdict(list)
        for script in op.ops:
            if isinstance(script, sched.ScriptOp):
                scripts[script.callee].append(script)
        for kernel in kernels.values():
            if any(loop.kind != "serial" for loop in loops.loops_in(kernel)):
                check_written_marks(Editor(kernel))
        names, buckets = Names(kernels), dict[str, list[str]]()
        for name, found in scripts.items():
            if name not in kernels:
                raise ScheduleError(f"there is no kernel @{name} to schedule", place=place_of(found[0]))
            scheduled = _schedule(kernels[name], found, names)
            buckets[name] = [kernel.label for kernel in scheduled]
            for script in found:
                Rewriter.erase_op(script)
        for call in op.walk() if any(len(found) > 1 for found in buckets.values()) else ():
            if isinstance(call, sched.CallOp):
                callees = (bucket for callee in call.callees for bucket in buckets.get(callee, [callee]))
                call.kernels = ArrayAttr(map(SymbolRefAttr, callees))


def _schedule(kernel: sched.KernelOp, scripts: list[sched.ScriptOp], names: Names) -> list[sched.KernelOp]:
    if scripts[-1].conditions.data:
        raise ScheduleError(
            f"the last script of @{kernel.label} has a `when`, so some calls would have no bucket",
            place=place_of(scripts[-1]),
        )
    describe(kernel)
    buckets = [kernel]
    if len(scripts) > 1:
        buckets = [bucket_of(kernel, script.conditions.data, scripts[:n]) for n, script in enumerate(scripts)]
        for bucket in buckets[1:]:
            bucket.sym_name = StringAttr(names.fresh(f"{kernel.label}.bucket"))
        Rewriter.replace_op(kernel, buckets)
    for bucket, script in zip(buckets, scripts):
        interpreter = Interpreter(bucket)
        for step in script.steps:
            interpreter.run(step)
    return buckets
