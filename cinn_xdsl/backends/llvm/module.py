"""Translates a module at the loop stage: its kernels, and the host function that launches them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import ReturnOp
from xdsl.ir import SSAValue

from cinn_xdsl.analysis.launches import buckets_of, launches
from cinn_xdsl.backends.llvm.elements import Elements
from cinn_xdsl.backends.llvm.indices import I1, I8, I32, I64, POINTER, Indices, declare
from cinn_xdsl.backends.llvm.kernel import KernelEmitter, stack_array
from cinn_xdsl.base.errors import CinnValueError, Failure
from cinn_xdsl.base.expr import maximum, product, total
from cinn_xdsl.dialects import hlir, loop
from cinn_xdsl.dialects.locations import place_of
from cinn_xdsl.dialects.module import entry_function, names_of, options_of, target_of
from cinn_xdsl.runtime.signature import HOST_FUNCTION, Parameter, Signature


def translate(module: ModuleOp) -> tuple[str, Signature]:
    """The LLVM IR, and how to call its host function."""
    host = _Host(module)
    return host.emit(), host.signature()


class _Host:
    def __init__(self, module: ModuleOp) -> None:
        self.source, self.target = module, target_of(module)
        self.module = ir.Module("cinn")
        self.module.triple = self.target.triple
        self.elements = Elements(self.module, self.target, options_of(module).fast_math)
        self.failures: list[Failure] = []
        self.kernels = {op.label: op for op in module.ops if isinstance(op, loop.KernelOp)}
        self.emitted: dict[str, Any] = {}

        self.function = entry_function(module)
        self.ops = list(self.function.body.block.ops)
        self.constants = [op for op in self.ops if isinstance(op, loop.ConstantOp)]
        self.inputs, self.outputs = list(self.function.args), list(self.ops[-1].operands)
        extents = (extent for value in self.inputs for extent in loop.buffer_of(value).shape)
        self.symbols = list(dict.fromkeys(extent.symbol for extent in extents if extent.symbol))

        buffers: list[SSAValue] = [*self.inputs, *(op.result for op in self.constants), *self.outputs]
        types = [POINTER] * (len(buffers) + 2) + [I64] * len(self.symbols)
        self.host = ir.Function(self.module, ir.FunctionType(I32, types), HOST_FUNCTION)
        self.pointers = dict(zip(buffers, self.host.args))
        self.scratch, self.ticks, *self.extents = self.host.args[len(buffers) :]
        entry, start = self.host.append_basic_block("entry"), self.host.append_basic_block("start")
        ir.IRBuilder(entry).branch(start)
        self.builder = ir.IRBuilder(start)
        self.indices = Indices(self.builder, dict(zip(self.symbols, self.extents)))
        self.status = stack_array(self.host, I32, 1)

    def signature(self) -> Signature:
        def parameters(names: Sequence[str], values: Sequence[SSAValue]) -> tuple[Parameter, ...]:
            return tuple(
                Parameter(name, type.dtype, type.shape)
                for name, type in zip(names, map(loop.buffer_of, values))
            )

        (input_names, output_names), found = names_of(self.function), launches(self.source)
        allocs = (op for op in self.ops if isinstance(op, loop.AllocOp))
        ends = [op.offset.data + loop.buffer_of(op.result).bytes for op in allocs if op.offset]
        requires = (op for op in self.ops if isinstance(op, hlir.RequireOp))
        return Signature(
            inputs=parameters(input_names, self.inputs),
            outputs=parameters(output_names, self.outputs),
            symbols=tuple(self.symbols),
            requirements=tuple(
                (condition, op.failure) for op in requires for condition in op.conditions.data
            ),
            constants=tuple(op.elements.array for op in self.constants),
            scratch_bytes=maximum(0, *ends),
            bytes_moved=total(launch.bytes_moved + launch.flops for launch in found),
            failures=tuple(self.failures),
            launches=len(found),
        )

    def emit(self) -> str:
        self.builder.store(I32(0), self.status, align=4)
        self._tick(count := 0)
        for op in self.ops:
            if buckets := buckets_of(op):
                self._launch_first(buckets)
                self._tick(count := count + 1)
            elif isinstance(op, loop.AllocOp):
                self._allocate(op)
            elif not isinstance(op, loop.ConstantOp | hlir.RequireOp | ReturnOp):
                raise CinnValueError(f"cannot compile {op.name} in a host function", place=place_of(op))
        self.builder.ret(self.builder.load(self.status, typ=I32, align=4))
        return str(self.module)

    def _tick(self, position: int) -> None:
        builder = self.builder
        with builder.if_then(builder.icmp_unsigned("!=", self.ticks, POINTER(None)), likely=False):
            now = builder.call(declare(self.module, "cinn_now", I64, []), [])
            builder.store(now, builder.gep(self.ticks, [I64(position)], source_etype=I64), align=8)

    def _allocate(self, op: loop.AllocOp) -> None:
        if op.result in self.outputs:
            return
        if op.offset is None:
            raise CinnValueError(
                "this buffer has no offset", place=place_of(op), hint="run loop-plan-buffers first"
            )
        pointer = self.builder.gep(self.scratch, [self.indices.value(op.offset.data)], source_etype=I8)
        self.pointers[op.result] = pointer
        if op.scope.data == "semaphore":
            fill = declare(self.module, "llvm.memset.p0.i64", ir.VoidType(), [POINTER, I8, I64, I1])
            self.builder.call(
                fill, [pointer, I8(0), self.indices.value(loop.buffer_of(op.result).bytes), I1(0)]
            )

    def _launch_first(self, buckets: Sequence[loop.LaunchOp]) -> None:
        """The first of the buckets whose conditions hold."""
        if not buckets:
            return
        if not buckets[0].conditions.data:
            self._launch(buckets[0])
            return
        with self.builder.if_else(self.indices.holds(buckets[0].conditions.data)) as (chosen, otherwise):
            with chosen, self.indices.nested():
                self._launch(buckets[0])
            with otherwise, self.indices.nested():
                self._launch_first(buckets[1:])

    def _launch(self, launch: loop.LaunchOp) -> None:
        builder, kernel = self.builder, self.kernels[launch.callee]
        arguments = [*(self.pointers[buffer] for buffer in launch.buffers), self.status, *self.extents]
        blocks = product(extent for _, extent in kernel.blocks.data)
        if launch.callee not in self.emitted:
            self.emitted[launch.callee] = self._kernel(kernel, [argument.type for argument in arguments])
        if blocks == 1:
            builder.call(self.emitted[launch.callee], [*arguments, I64(0), I64(1)])
            return
        context = stack_array(self.host, I64, len(arguments))
        for position, argument in enumerate(arguments):
            builder.store(argument, builder.gep(context, [I64(position)], source_etype=I64), align=8)
        run = declare(self.module, "cinn_launch", ir.VoidType(), [POINTER, POINTER, I64])
        builder.call(run, [self._task(self.emitted[launch.callee]), context, self.indices.value(blocks)])

    def _kernel(self, kernel: loop.KernelOp, types: Sequence[Any]) -> Any:
        function = self._internal(kernel.label, [*types, I64, I64])
        KernelEmitter(kernel, function, self.symbols, self.elements, self.target, self.failures).emit()
        return function

    def _task(self, kernel: Any) -> Any:
        """What the thread pool calls: it unpacks the arguments, each from a word of the context."""
        task = self._internal(f"{kernel.name}.task", [POINTER, I64, I64])
        builder, (context, begin, end) = ir.IRBuilder(task.append_basic_block()), task.args
        words = (
            builder.gep(context, [I64(position)], source_etype=I64)
            for position in range(len(kernel.args) - 2)
        )
        builder.call(
            kernel,
            [*(builder.load(word, typ=a.type, align=8) for word, a in zip(words, kernel.args)), begin, end],
        )
        builder.ret_void()
        return task

    def _internal(self, name: str, types: Sequence[Any]) -> Any:
        function = ir.Function(
            self.module, ir.FunctionType(ir.VoidType(), types), self.module.get_unique_name(f"cinn.{name}")
        )
        function.linkage = "internal"
        function.attributes.add("nounwind")
        return function
