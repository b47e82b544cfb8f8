"""Takes a call of a native kernel from tensors to buffers, for `convert-sched-to-loop`."""

from __future__ import annotations

from xdsl.dialects.func import ReturnOp
from xdsl.ir import Operation, SSAValue

from cinn_xdsl.dialects import hlir, loop


def lower_native_call(call: hlir.NativeCallOp, buffers: dict[SSAValue, SSAValue]) -> list[Operation]:
    """`buffers` has the buffer of each tensor so far, and gains those of the results."""
    allocs = []
    for output in call.outputs:
        type, returned = hlir.type_of(output), any(isinstance(use.operation, ReturnOp) for use in output.uses)
        allocs.append(
            loop.AllocOp("output" if returned else "scratch", loop.BufferType.of(type.dtype, type.shape))
        )
        buffers[output] = allocs[-1].result
    operands = [[buffers[value] for value in values] for values in (call.inputs, call.outputs)]
    return [*allocs, loop.NativeCallOp.build(operands=operands, properties=dict(call.properties))]
