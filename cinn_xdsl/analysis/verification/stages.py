"""Checks that a module's ops are all of one stage, and have come as far as `cinn.stage` says.

They may have come further, since single passes leave the attribute as it is.
"""

from __future__ import annotations

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Operation

from cinn_xdsl.analysis.phases import has_open_grid_reduce
from cinn_xdsl.analysis.verification.wording import error, name_of
from cinn_xdsl.dialects import hlir, loop, sched
from cinn_xdsl.dialects.hlir.loops import ops_within
from cinn_xdsl.dialects.module import STAGES, stage_of

_KERNELS_TO_BE = hlir.FusionOp, hlir.UnfusedOp
_RESUME = "give cinn.stage an earlier stage, and the pipeline will do the rest"


def content_of(op: Operation) -> str | None:
    """The stage that an op of the module belongs to, if that shows."""
    if not isinstance(op, FuncOp):
        return op.dialect_name() if op.dialect_name() in STAGES else None
    inner = [each for block in op.body.blocks for each in ops_within(block)]
    dialects = {each.dialect_name() for each in inner}
    if "loop" in dialects or any(isinstance(type, loop.BufferType) for type in op.function_type.inputs):
        return "loop"
    if "sched" in dialects or any(isinstance(each, hlir.NativeCallOp) for each in inner):
        return "sched"
    if any(isinstance(each, hlir.TensorOp) and not isinstance(each, hlir.ConstantOp) for each in inner):
        return "hlir"
    kernels = (
        each for each in inner if isinstance(each, _KERNELS_TO_BE) and not isinstance(each, hlir.LoopOp)
    )
    return "fused" if next(kernels, None) else None


def check_stage(module: ModuleOp) -> None:
    claimed = stage_of(module)
    contents = {op: content_of(op) for op in module.ops}
    lowered = {content: op for op, content in contents.items() if content in ("sched", "loop")}
    for op, content in contents.items():
        if content is not None and STAGES.index(content) < STAGES.index(claimed):
            raise error(op, f"cinn.stage is {claimed}, but this {op.name} is at the {content} stage", _RESUME)
        if isinstance(op, FuncOp):
            if content is None and op.function_type.inputs and (claimed == "loop" or "loop" in lowered):
                raise error(op, "the module is at the loop stage, but this function takes no buffers")
            if content in (None, "fused") and claimed != "hlir":
                _check_results_are_computed(op)
        elif lowered and not isinstance(op, sched.KernelOp | sched.ScriptOp | loop.KernelOp):
            raise error(op, f"{op.name} cannot be directly in a module, which holds functions and kernels")
        if "loop" in lowered and content not in (None, "loop"):
            raise error(op, f"this {op.name} is at the {content} stage, in a module with ops of loop")
        if claimed == "loop" and isinstance(op, loop.KernelOp) and has_open_grid_reduce(op):
            raise error(
                next(inner for inner in op.walk() if isinstance(inner, loop.GridReduceOp)),
                "cinn.stage is loop, but no loop.update_semaphore guards this loop.grid_reduce",
                _RESUME,
            )


def _check_results_are_computed(function: FuncOp) -> None:
    for end in (op for op in function.walk() if isinstance(op, ReturnOp)):
        for position, value in enumerate(end.operands):
            if not isinstance(value.owner, _KERNELS_TO_BE) or value in end.operands[:position]:
                raise error(
                    end, f"result {position} is {name_of(value)}, not a new tensor of its own", _RESUME
                )
