"""Translates a module at the loop stage: its kernels, and the host function that launches them.

The host function gives each wave to the runtime as a constant table, which `runtime/ir/waves.ll` describes.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import partial, reduce
from typing import Any, NamedTuple

from llvmlite import ir
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from cinn_xdsl.analysis.host_loops import HostLoop, nest_around
from cinn_xdsl.analysis.launches import arenas, buckets_of
from cinn_xdsl.backends.checkpoints import Checkpoints
from cinn_xdsl.backends.host import HostFunction
from cinn_xdsl.backends.llvm.elements import Elements
from cinn_xdsl.backends.llvm.indices import I1, I8, I32, I64, POINTER, Indices, declare
from cinn_xdsl.backends.llvm.kernel import KernelEmitter, stack_array
from cinn_xdsl.backends.llvm.words import Words, word_at
from cinn_xdsl.base import natives
from cinn_xdsl.base.errors import Failure
from cinn_xdsl.base.expr import Expr, maximum, total
from cinn_xdsl.dialects import loop
from cinn_xdsl.dialects.module import cpu_of, entry_function, options_of
from cinn_xdsl.runtime.signature import HOST_FUNCTION, INTERRUPTED, Signature

# A table costs a launch some nanoseconds, which only a loop or a program this short would notice. So those
# call the kernels of a tiny wave themselves.
_MOST_DIRECT_STEPS = 8

_VOID = ir.VoidType()


def translate(module: ModuleOp) -> tuple[str, Signature]:
    """The LLVM IR, and how to call its host function."""
    host = _Host(module)
    text, (scopes,) = host.emit(), arenas(on_gpu=False)
    signature = host.source.signature(host.source.arena_bytes(scopes), host.failures)
    # A user's own function may rely on alignment.
    has_calls = any(isinstance(op, loop.NativeCallOp) for op in entry_function(module).walk())
    return text, replace(signature, takes_any_address=not has_calls)


class _Choice(NamedTuple):
    """A bucket runs no blocks unless it is the first whose conditions hold."""

    blocks: Expr
    conditions: tuple[Expr, ...]
    passed_over: tuple[tuple[Expr, ...], ...]


class _Printed:
    """A finished basic block as its text, which takes a twentieth of the memory of llvmlite's objects."""

    def __init__(self, block: Any) -> None:
        pieces: list[str] = []
        block.descr(pieces)
        self.text = "".join(pieces)
        block.instructions, block.terminator = [], None

    def descr(self, pieces: list[str]) -> None:
        pieces.append(self.text)


class _Host:
    def __init__(self, module: ModuleOp) -> None:
        self.source, self.target = HostFunction(module), cpu_of(module)
        source = self.source
        self.module = ir.Module("cinn")
        self.module.triple = self.target.triple
        self.elements = Elements(self.module, self.target, options_of(module).fast_math)
        self.failures: list[Failure] = []
        self.kernels: dict[str, Any] = {}
        self.tick_of = {step: number for number, step in enumerate(source.steps, 1)}

        self.host = ir.Function(self.module, ir.FunctionType(I32, [POINTER]), HOST_FUNCTION)
        entry, start = self.host.append_basic_block("entry"), self.host.append_basic_block("start")
        ir.IRBuilder(entry).branch(start)
        self.builder = ir.IRBuilder(start)
        buffers = [*source.inputs, *(op.result for op in source.constants), *source.outputs]
        symbols = [Expr.of(name) for name in source.symbols]
        self.words = words = Words(self.builder, self.host.args[0], [*buffers, "scratch", "ticks", *symbols])
        self.scratch, self.ticks = words.given("scratch", POINTER), words.given("ticks", POINTER)
        self.indices = Indices(self.builder, {str(symbol): words.given(symbol, I64) for symbol in symbols})
        self.status = stack_array(self.host, I32, 1)
        self.checkpoints = Checkpoints(source, source.waves)
        can_stop = self.checkpoints.before or self.checkpoints.ending
        self.clock = self._on_stack([I64(0), I64(0)]) if can_stop else None

    def emit(self) -> str:
        self.builder.store(I32(0), self.status, align=4)
        self._tick(0)
        self._run(self.source.waves)
        self.builder.ret(self.builder.load(self.status, typ=I32, align=4))
        return str(self.module)

    def _run(self, waves: Iterable[Sequence[Operation]]) -> None:
        for wave in waves:
            if wave[0] in self.checkpoints.before:
                self._allow_interrupt(self.checkpoints.before[wave[0]])
            if not self.source.gates.isdisjoint(wave):
                status = self.builder.load(self.status, typ=I32, align=4)
                with self.builder.if_then(self.builder.icmp_signed("!=", status, I32(0)), likely=False):
                    self.builder.ret(status)
            if buckets_of(op := wave[0]):
                self._launch(wave)
            elif isinstance(op, loop.NativeCallOp):
                self._call(op)
            elif isinstance(op, HostLoop):
                with self._repeating(op), self.words.nested():
                    self._run([inner] for inner in op.body.block.ops)
                    self._allow_interrupt(self.checkpoints.ending[op])
            elif isinstance(op, loop.SwapOp):
                first, second = map(self._address, op.operands)
                self.builder.store(second, self._cell(op.first), align=8)
                self.builder.store(first, self._cell(op.second), align=8)
            elif isinstance(op, loop.AllocOp) and op.result in self.source.swapped:
                self._cell(op.result)
            elif isinstance(op, loop.AllocOp) and op.scope.data == "semaphore":
                size = self.indices.value(loop.buffer_of(op.result).bytes)
                self._service("llvm.memset.p0.i64", self._address(op.result), I8(0), size, I1(0))

    def _repeating(self, op: HostLoop) -> AbstractContextManager[None]:
        if isinstance(op, loop.WhileOp):
            return self._while(op.flag)
        return self.indices.counting(
            op.variable.data, *map(self.indices.value, (op.start.data, op.stop.data))
        )

    @contextmanager
    def _while(self, flag: SSAValue) -> Iterator[None]:
        builder = self.builder
        test, body, after = map(builder.append_basic_block, ("while", "while.body", "while.end"))
        builder.branch(test)
        builder.position_at_end(test)
        with self.indices.nested():
            is_set = builder.icmp_unsigned("!=", builder.load(self._address(flag), typ=I8, align=1), I8(0))
            is_sound = builder.icmp_unsigned("==", builder.load(self.status, typ=I32, align=4), I32(0))
            builder.cbranch(builder.and_(is_set, is_sound), body, after)
            builder.position_at_end(body)
            yield
        builder.branch(test)
        builder.position_at_end(after)

    def _allow_interrupt(self, work: Expr) -> None:
        builder, service = self.builder, declare(self.module, "cinn_interrupted", I32, [POINTER, I64])
        raised = builder.call(service, [self.clock, self.indices.value(work)])
        with builder.if_then(builder.icmp_signed("!=", raised, I32(0)), likely=False):
            builder.ret(I32(INTERRUPTED))

    def _launch(self, wave: Sequence[Operation]) -> None:
        builder = self.builder
        # Launches of one block each gain from the pool only what can run beside the longest.
        work = [self.source.records[step].work for step in wave]
        surplus = total(work) - maximum(*work) - self.target.min_bytes_per_task
        choices = {launch: choice for step in wave for launch, choice in self._choices(step)}
        counts = [choice.blocks.const for choice in choices.values()]
        is_short = len(self.source.steps) <= _MOST_DIRECT_STEPS or bool(nest_around(wave[0]))
        if not is_short or (surplus.const or 0) > 0 or any((count or 0) > 1 for count in counts):
            self._tabulate(wave, surplus)
        elif surplus.const is not None and None not in counts:
            self._call_directly(wave)
        else:
            small = (builder.icmp_signed("<=", self._blocks(choice), I64(1)) for choice in choices.values())
            with builder.if_else(reduce(builder.and_, small, self.indices.holds([-surplus]))) as (
                tiny,
                other,
            ):
                with tiny, self.indices.nested():
                    self._call_directly(wave)
                with other, self.indices.nested(), self.words.nested():
                    self._tabulate(wave, surplus)

    def _call_directly(self, wave: Sequence[Operation]) -> None:
        builder = self.builder
        for step in wave:
            for launch, choice in self._choices(step):
                runs = builder.icmp_signed("!=", self._blocks(choice), I64(0))
                with builder.if_then(runs), self.indices.nested():
                    symbols = map(self.indices.value, self._symbols(launch))
                    arguments = [*map(self._address, launch.buffers), self.status, *symbols, I64(0), I64(1)]
                    builder.call(self._kernel(launch.callee), arguments)
                    self._tick(self.tick_of[step])

    def _tabulate(self, wave: Sequence[Operation], surplus: Expr) -> None:
        numbers = [number for step in wave for number in self._entries(step)]
        table = ir.GlobalVariable(self.module, ir.ArrayType(I32, len(numbers)), self._name("wave"))
        table.initializer, table.global_constant = ir.Constant(table.value_type, numbers), True
        table.linkage, table.type = "private", POINTER
        end = self.builder.gep(table, [I64(len(numbers))], source_etype=I32)
        heavy = self.indices.value(maximum(surplus, 0))
        pool = declare(self.module, "cinn_launch", _VOID, [POINTER, POINTER, I64])
        self._service("cinn_run_wave", pool, self.words.array, table, end, heavy, self.ticks)

    def _choices(self, step: Operation) -> Iterator[tuple[loop.LaunchOp, _Choice]]:
        passed_over: tuple[tuple[Expr, ...], ...] = ()
        for launch in buckets_of(step):
            yield launch, _Choice(self.source.blocks_of(launch), launch.conditions.data, passed_over)
            passed_over += (launch.conditions.data,)

    def _entries(self, step: Operation) -> Iterator[int]:
        """One for each bucket."""
        slot = self.words.slot
        for launch, choice in self._choices(step):
            arguments = [
                *(slot(self._place(buffer), partial(self._address, buffer)) for buffer in launch.buffers),
                slot("status", lambda: self.status),
                *(slot(symbol, partial(self.indices.value, symbol)) for symbol in self._symbols(launch)),
            ]
            task = slot(("task", launch.callee), partial(self._task, launch.callee))
            yield from (task, slot(choice, partial(self._blocks, choice)), self.tick_of[step])
            yield from (len(arguments), *arguments)

    def _blocks(self, choice: _Choice) -> Any:
        count = self.indices.value(maximum(choice.blocks, 0))
        if choice.conditions:
            count = self.builder.select(self.indices.holds(choice.conditions), count, I64(0))
        for earlier in choice.passed_over:
            count = self.builder.select(self.indices.holds(earlier), I64(0), count)
        return count

    def _symbols(self, launch: loop.LaunchOp) -> list[Expr]:
        return [Expr.of(name) for name in self.source.symbols_of(launch.callee)]

    def _place(self, buffer: SSAValue) -> object:
        has_own = self.words.is_given(buffer) or buffer in self.source.swapped
        return buffer if has_own else ("arena", self._offset(buffer))

    def _offset(self, buffer: SSAValue) -> Expr:
        assert isinstance(buffer.owner, loop.AllocOp)
        return self.source.offsets[buffer.owner]

    def _address(self, buffer: SSAValue) -> Any:
        if self.words.is_given(buffer):
            return self.words.given(buffer, POINTER)
        if buffer in self.source.swapped:
            return self.builder.load(self._cell(buffer), typ=POINTER, align=8)
        return self._in_arena(buffer)

    def _in_arena(self, buffer: SSAValue) -> Any:
        return self.builder.gep(self.scratch, [self.indices.value(self._offset(buffer))], source_etype=I8)

    def _cell(self, buffer: SSAValue) -> Any:
        """The word that has the present address of a buffer that is swapped."""
        return word_at(
            self.builder, self.words.array, self.words.slot(buffer, partial(self._in_arena, buffer))
        )

    def _tick(self, number: int) -> None:
        with self.builder.if_then(self.builder.icmp_unsigned("!=", self.ticks, POINTER(None)), likely=False):
            self._service("cinn_tick", self.ticks, I64(number))

    def _service(self, name: str, *arguments: Any) -> None:
        types = [POINTER if isinstance(value.type, ir.PointerType) else value.type for value in arguments]
        self.builder.call(declare(self.module, name, _VOID, types), arguments)

    def _call(self, call: loop.NativeCallOp) -> None:
        builder, name = self.builder, natives.LINK_PREFIX + call.symbol
        arguments = [*self._arrays(call.inputs), *self._arrays(call.outputs)]
        status = builder.call(declare(self.module, name, I32, [POINTER, I64] * 2), arguments)
        self.failures.append(call.failure)
        with builder.if_then(builder.icmp_signed("!=", status, I32(0)), likely=False):
            builder.ret(I32(len(self.failures)))
        self._tick(self.tick_of[call])

    def _arrays(self, buffers: Sequence[SSAValue]) -> list[Any]:
        """A `natives.ARRAY_TYPE` for each buffer, and their count."""
        fields = []
        for buffer in buffers:
            type = loop.buffer_of(buffer)
            shape = self._on_stack([self.indices.value(extent) for extent in type.shape])
            fields += [self._address(buffer), self.indices.value(type.size), I64(type.rank), shape]
        return [self._on_stack(fields), I64(len(buffers))]

    def _on_stack(self, values: Sequence[Any]) -> Any:
        """Pointers and i64s, side by side."""
        words = stack_array(self.host, I64, len(values))
        for position, value in enumerate(values):
            self.builder.store(value, word_at(self.builder, words, position), align=8)
        return words

    def _kernel(self, label: str) -> Any:
        if label not in self.kernels:
            kernel, symbols = self.source.kernels[label], self.source.symbols_of(label)
            types = [POINTER] * (len(kernel.args) + 1) + [I64] * (len(symbols) + 2)
            function = self.kernels[label] = self._internal(label, types)
            target = self.source.target_for(label, self.target)
            KernelEmitter(kernel, function, symbols, self.elements, target, self.failures).emit()
            function.blocks = [_Printed(block) for block in function.blocks]
        return self.kernels[label]

    def _task(self, label: str) -> Any:
        """What the runtime calls. Its context has the words, and the slots of the kernel's arguments."""
        kernel = self._kernel(label)
        task = self._internal(f"{label}.task", [POINTER, I64, I64])
        builder, (context, begin, end) = ir.IRBuilder(task.append_basic_block()), task.args
        words, slots = (builder.load(word_at(builder, context, at), typ=POINTER, align=8) for at in range(2))
        arguments = []
        for position, parameter in enumerate(kernel.args[:-2]):
            slot = builder.load(builder.gep(slots, [I64(position)], source_etype=I32), typ=I32, align=4)
            arguments.append(builder.load(word_at(builder, words, slot), typ=parameter.type, align=8))
        builder.call(kernel, [*arguments, begin, end])
        builder.ret_void()
        return task

    def _internal(self, name: str, types: Sequence[Any]) -> Any:
        function = ir.Function(self.module, ir.FunctionType(_VOID, types), self._name(name))
        function.linkage = "internal"
        function.attributes.add("nounwind")
        return function

    def _name(self, stem: str) -> str:
        return str(self.module.get_unique_name(f"cinn.{stem}"))
