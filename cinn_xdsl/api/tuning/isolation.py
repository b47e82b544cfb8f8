"""Makes a program of one kernel of a module."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Region, SSAValue

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.dialects import hlir, loop as loop_dialect, sched
from cinn_xdsl.dialects.attributes import ArrayType
from cinn_xdsl.dialects.module import entry_function, set_stage


class Surroundings:
    """What a kernel needs of its module: the settings, the symbols, and what is required of those."""

    def __init__(self, module: ModuleOp) -> None:
        function = entry_function(module)
        types = [argument.type for argument in function.args if isinstance(argument.type, ArrayType)]
        self.attributes = dict(module.attributes)
        self.symbols = sorted(
            {symbol for type in types for extent in type.shape for symbol in extent.symbols}
        )
        self.requirements = [
            condition
            for op in function.body.ops
            if isinstance(op, hlir.RequireOp)
            for condition in op.conditions.data
        ]

    def program(self, kernel: sched.KernelOp, scripts: Sequence[sched.ScriptOp]) -> ModuleOp:
        """At the `sched` stage. After the kernel's inputs, it takes an empty one to give each symbol."""
        givers = [hlir.TensorType.of(DType.u8, (Expr.of(0), Expr.of(symbol))) for symbol in self.symbols]
        body = Block(arg_types=[*map(_tensor_for, kernel.inputs), *givers])
        if conditions := [*self.requirements, *kernel.conditions.data]:
            body.add_op(hlir.RequireOp(conditions, "ValueError", "the kernel is not for these sizes"))
        call = sched.CallOp(
            kernel.label, body.args[: len(kernel.inputs)], [*map(_tensor_for, kernel.outputs)]
        )
        body.add_ops([call, ReturnOp(*call.outputs)])
        function = FuncOp("main", (body.arg_types, call.result_types), Region(body))
        module = ModuleOp([*(op.clone() for op in (kernel, *scripts)), function], dict(self.attributes))
        set_stage(module, "sched")
        return module


def _tensor_for(argument: SSAValue) -> hlir.TensorType:
    buffer = loop_dialect.buffer_of(argument)
    return hlir.TensorType.of(buffer.dtype, buffer.shape)
