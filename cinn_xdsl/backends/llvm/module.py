"""Translates a module at the loop stage: its kernels, and the host function that launches them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from cinn_xdsl.analysis.launches import arenas, buckets_of, steps_in
from cinn_xdsl.backends.host import HostFunction
from cinn_xdsl.backends.llvm.clock import Clock
from cinn_xdsl.backends.llvm.elements import Elements
from cinn_xdsl.backends.llvm.indices import I1, I8, I32, I64, POINTER, Indices, declare
from cinn_xdsl.backends.llvm.kernel import KernelEmitter, stack_array
from cinn_xdsl.base import natives
from cinn_xdsl.base.errors import Failure
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.dialects import loop
from cinn_xdsl.dialects.module import cpu_of, options_of
from cinn_xdsl.runtime.signature import HOST_FUNCTION, Signature


def translate(module: ModuleOp) -> tuple[str, Signature]:
    """The LLVM IR, and how to call its host function."""
    host = _Host(module)
    text, (scopes,) = host.emit(), arenas(on_gpu=False)
    return text, host.source.signature(host.source.arena_bytes(scopes), host.failures)


class _Host:
    def __init__(self, module: ModuleOp) -> None:
        self.source, self.target = HostFunction(module), cpu_of(module)
        source, self.symbols = self.source, self.source.symbols
        self.module = ir.Module("cinn")
        self.module.triple = self.target.triple
        self.elements = Elements(self.module, self.target, options_of(module).fast_math)
        self.failures: list[Failure] = []
        self.emitted: dict[str, Any] = {}

        buffers: list[SSAValue] = [*source.inputs, *(op.result for op in source.constants), *source.outputs]
        types = [POINTER] * (len(buffers) + 2) + [I64] * len(self.symbols)
        self.host = ir.Function(self.module, ir.FunctionType(I32, types), HOST_FUNCTION)
        self.pointers = dict(zip(buffers, self.host.args))
        self.scratch, ticks, *extents = self.host.args[len(buffers) :]
        entry, start = self.host.append_basic_block("entry"), self.host.append_basic_block("start")
        ir.IRBuilder(entry).branch(start)
        self.builder = ir.IRBuilder(start)
        self.indices = Indices(self.builder, dict(zip(self.symbols, extents)))
        self.clock = Clock(self.builder, ticks)
        self.status = stack_array(self.host, I32, 1)

    def emit(self) -> str:
        self.builder.store(I32(0), self.status, align=4)
        self.clock.tick()
        for op in self.source.ops:
            if isinstance(op, loop.ForOp):
                with self.clock.looping(len(list(steps_in(op.body.block)))):
                    self._run(op)
            else:
                self._run(op)
        self.builder.ret(self.builder.load(self.status, typ=I32, align=4))
        return str(self.module)

    def _run(self, op: Operation) -> None:
        if buckets := buckets_of(op):
            self._launch_first(buckets)
            self.clock.tick()
        elif isinstance(op, loop.NativeCallOp):
            self._call(op)
            self.clock.tick()
        elif isinstance(op, loop.ForOp):
            start, stop = self.indices.value(op.start.data), self.indices.value(op.stop.data)
            with self.indices.counting(op.variable.data, start, stop):
                for inner in op.body.block.ops:
                    self._run(inner)
        elif isinstance(op, loop.AllocOp) and op in self.source.offsets:
            self._allocate(op)

    def _allocate(self, op: loop.AllocOp) -> None:
        pointer = self.builder.gep(
            self.scratch, [self.indices.value(self.source.offsets[op])], source_etype=I8
        )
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
        builder, kernel = self.builder, self.source.kernels[launch.callee]
        symbols = (self.indices.value(Expr.of(name)) for name in self.source.symbols_of(launch.callee))
        arguments = [*(self.pointers[buffer] for buffer in launch.buffers), self.status, *symbols]
        blocks = self.source.blocks_of(launch)
        if launch.callee not in self.emitted:
            self.emitted[launch.callee] = self._kernel(kernel, [argument.type for argument in arguments])
        if blocks == 1:
            builder.call(self.emitted[launch.callee], [*arguments, I64(0), I64(1)])
            return
        context = self._words(arguments)
        run = declare(self.module, "cinn_launch", ir.VoidType(), [POINTER, POINTER, I64])
        builder.call(run, [self._task(self.emitted[launch.callee]), context, self.indices.value(blocks)])

    def _call(self, call: loop.NativeCallOp) -> None:
        builder, name = self.builder, natives.LINK_PREFIX + call.symbol
        arguments = [*self._arrays(call.inputs), *self._arrays(call.outputs)]
        status = builder.call(declare(self.module, name, I32, [POINTER, I64] * 2), arguments)
        self.failures.append(call.failure)
        with builder.if_then(builder.icmp_signed("!=", status, I32(0)), likely=False):
            builder.ret(I32(len(self.failures)))

    def _arrays(self, buffers: Sequence[SSAValue]) -> list[Any]:
        """A `natives.ARRAY_TYPE` for each buffer, and their count."""
        fields = []
        for buffer in buffers:
            type = loop.buffer_of(buffer)
            shape = self._words([self.indices.value(extent) for extent in type.shape])
            fields += [self.pointers[buffer], self.indices.value(type.size), I64(type.rank), shape]
        return [self._words(fields), I64(len(buffers))]

    def _words(self, values: Sequence[Any]) -> Any:
        """Pointers and i64s, side by side on the stack."""
        words = stack_array(self.host, I64, len(values))
        for position, value in enumerate(values):
            self.builder.store(value, self.builder.gep(words, [I64(position)], source_etype=I64), align=8)
        return words

    def _kernel(self, kernel: loop.KernelOp, types: Sequence[Any]) -> Any:
        function = self._internal(kernel.label, [*types, I64, I64])
        symbols = self.source.symbols_of(kernel.label)
        KernelEmitter(kernel, function, symbols, self.elements, self.target, self.failures).emit()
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
