"""Translates one `loop.kernel` into a function that runs a range of its blocks."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, singledispatchmethod
from typing import Any

from llvmlite import ir
from xdsl.dialects import arith
from xdsl.ir import Block, Operation, SSAValue

from cinn_xdsl.analysis.loops import bytes_of
from cinn_xdsl.analysis.verification.kernels import written_buffers
from cinn_xdsl.backends.llvm.elements import Elements
from cinn_xdsl.backends.llvm.indices import (
    I32,
    I64,
    POINTER,
    Indices,
    declare,
    frozen,
    integers,
    lane_count,
    splat,
    vector_of,
)
from cinn_xdsl.backends.llvm.memory import Access, Memory
from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnValueError, Failure
from cinn_xdsl.base.expr import Expr, unflatten
from cinn_xdsl.base.target import Target
from cinn_xdsl.dialects import loop, reducers, scalars
from cinn_xdsl.dialects.locations import blaming, place_of

_BLOCK = "block.id"


def stack_array(function: Any, element: Any, count: int) -> Any:
    """Memory on the stack. It is allocated on entry, where LLVM can turn it into registers."""
    builder = ir.IRBuilder(function.entry_basic_block)
    builder.position_at_start(function.entry_basic_block)
    array = builder.alloca(ir.ArrayType(element, count))
    array.align, array.type = 64, POINTER
    return array


class KernelEmitter:
    """The function takes the buffers, a pointer to the call's status, the symbols, and a range of blocks."""

    def __init__(
        self,
        kernel: loop.KernelOp,
        function: Any,
        symbols: Sequence[str],
        elements: Elements,
        target: Target,
        failures: list[Failure],
    ) -> None:
        self.kernel, self.function, self.elements, self.target, self.failures = (
            kernel,
            function,
            elements,
            target,
            failures,
        )
        entry, start = function.append_basic_block("entry"), function.append_basic_block("start")
        ir.IRBuilder(entry).branch(start)
        self.builder = ir.IRBuilder(start)
        self.values: dict[SSAValue, Any] = dict(zip(kernel.args, function.args))
        self.overwritten = written_buffers(kernel) & {*kernel.args}
        self.status, *extents, self.begin, self.end = function.args[len(kernel.args) :]
        self.indices = Indices(self.builder, dict(zip(symbols, extents)))
        moved = bytes_of(kernel)
        self.memory = Memory(self.builder, self.indices, target, partial(stack_array, function), moved)

    def emit(self) -> None:
        if self.kernel.threads.data:
            raise CinnValueError(
                f"@{self.kernel.label} has threads, but the target is a CPU",
                place=place_of(self.kernel),
                hint="compile it for cuda",
            )
        for argument, pointer in zip(self.kernel.args, self.function.args):
            # Blocks talk through the buffers that they both write and read, so those accesses must not move.
            if len({isinstance(use.operation, loop.StoreOp) for use in argument.uses}) < 2 and not any(
                isinstance(use.operation, loop.UpdateSemaphoreOp) for use in argument.uses
            ):
                pointer.add_attribute("noalias")
        with self.indices.counting(_BLOCK, self.begin, self.end):
            grid = self.kernel.blocks.data
            for (name, _), position in zip(grid, unflatten(Expr.of(_BLOCK), [extent for _, extent in grid])):
                self.indices.bind(name, self.indices.value(position))
            self._statements(self.kernel.body.block)
        if self.target.is_x86 and any(
            isinstance(op, loop.StoreOp) and op.streaming for op in self.kernel.walk()
        ):
            # Streaming stores are not ordered with the store that reports these blocks done.
            self.builder.call(declare(self.builder.module, "llvm.x86.sse.sfence", ir.VoidType(), []), [])
        self.builder.ret_void()

    def _statements(self, block: Block) -> None:
        translate = self._translate
        for op in block.ops:
            with blaming(op):
                made = translate(op, *(self.values[operand] for operand in op.operands))
            self.values.update(zip(op.results, made if isinstance(made, list) else [made]))

    def _access(
        self, buffer: SSAValue, offset: Expr, lanes: int = 1, conditions: Sequence[Expr] = ()
    ) -> Access:
        dtype = loop.buffer_of(buffer).dtype
        return Access(
            self.values[buffer], self.elements.memory_type(dtype, 1), dtype.bytes, lanes, offset, conditions
        )

    def _read(self, buffer: SSAValue, offset: Expr, lanes: int, conditions: Sequence[Expr]) -> Any:
        stored = self.memory.load(self._access(buffer, offset, lanes, conditions))
        return self.elements.from_memory(self.builder, stored, loop.buffer_of(buffer).dtype)

    @singledispatchmethod
    def _translate(self, op: Operation, *operands: Any) -> Any:
        if (function := scalars.function_of(op)) is None:
            raise CinnValueError(f"cannot compile {op.name} in a kernel")
        return self.elements.apply(self.builder, *function, list(operands))

    @_translate.register
    def _(self, op: arith.ConstantOp) -> Any:
        return self.elements.constant(scalars.constant_value(op), loop.dtype_of(op.result), 1)

    @_translate.register
    def _(self, op: loop.CastOp, value: Any) -> Any:
        return self.elements.cast(self.builder, value, DType[op.source.data], DType[op.dtype.data])

    @_translate.register
    def _(self, op: loop.MultiplyAddOp, *operands: Any) -> Any:
        return self.elements.apply(self.builder, "multiply_add", loop.dtype_of(op.result), list(operands))

    @_translate.register
    def _(self, op: loop.IndexOp) -> Any:
        lanes, value = loop.lanes_of(op.result), self.indices.folded(op.value.data)
        element = self.elements.register_type(loop.dtype_of(op.result), 1)
        slope, rest = value.linear_in(loop.LANE) or (value, value)
        if lanes > 1 and slope.const and not self.indices.varies(rest):
            # Narrowed before it is spread, so that no vector of i64 is made for one of i32.
            first = splat(self.builder, self.builder.trunc(self.indices.value(rest), element), lanes)
            return self.builder.add(first, integers([slope.const * lane for lane in range(lanes)], element))
        return self.builder.trunc(
            splat(self.builder, self.indices.value(value, lanes), lanes), vector_of(element, lanes)
        )

    @_translate.register
    def _(self, op: loop.HoldsOp) -> Any:
        lanes = loop.lanes_of(op.result)
        return splat(self.builder, self.indices.holds(op.conditions.data, lanes), lanes)

    @_translate.register
    def _(self, op: loop.LetOp, value: Any) -> None:
        self.indices.bind(op.variable.data, value)

    @_translate.register
    def _(self, op: loop.CheckOp, valid: Any) -> None:
        builder, lanes = self.builder, lane_count(valid)
        # Each check has its own code. Merging equal ones would make the code depend on source locations.
        self.failures.append(op.failure)
        failed = builder.and_(
            builder.not_(valid), splat(builder, self.indices.holds(op.conditions.data, lanes), lanes)
        )
        bits = builder.bitcast(failed, ir.IntType(lanes))
        with builder.if_then(builder.icmp_unsigned("!=", bits, bits.type(0)), likely=False):
            # The greatest code wins, so the error does not depend on which thread came first.
            builder.atomic_rmw("umax", self.status, I32(len(self.failures)), "monotonic")

    @_translate.register
    def _(self, op: loop.SplatOp, value: Any) -> Any:
        lanes, source = loop.lanes_of(op.result), op.operands[0].owner
        if isinstance(source, arith.ConstantOp):
            return self.elements.constant(scalars.constant_value(source), loop.dtype_of(op.result), lanes)
        return splat(self.builder, value, lanes)

    @_translate.register
    def _(self, op: loop.ShuffleOp, first: Any, second: Any) -> Any:
        return self.builder.shuffle_vector(first, second, integers(op.lanes.data))

    @_translate.register
    def _(self, op: loop.CombineOp, *values: Any) -> Any:
        size = len(op.state)
        return list(
            self.elements.combine(self.builder, op.reducer.data, op.dtypes, values[:size], values[size:])
        )

    @_translate.register
    def _(self, op: loop.ReduceLanesOp, *values: Any) -> Any:
        state = list(values)
        while (half := lane_count(state[0]) // 2) > 0:
            halves = (
                [self._lanes(value, range(start, start + half)) for value in state] for start in (0, half)
            )
            state = list(self.elements.combine(self.builder, op.reducer.data, op.dtypes, *halves))
        return state

    def _lanes(self, value: Any, lanes: range) -> Any:
        if len(lanes) == 1:
            return self.builder.extract_element(value, I32(lanes.start))
        return self.builder.shuffle_vector(value, value, integers(lanes))

    @_translate.register
    def _(self, op: loop.AllocOp) -> Any:
        type = loop.buffer_of(op.result)
        if op.scope.data not in loop.KERNEL_SCOPES:
            raise CinnValueError(f"a kernel cannot allocate a {op.scope.data} buffer")
        return stack_array(self.function, self.elements.memory_type(type.dtype, 1), type.size.evaluate({}))

    @_translate.register
    def _(self, op: loop.LoadOp, base: Any) -> Any:
        value = self._read(op.buffer, op.offset, loop.lanes_of(op.result), op.conditions.data)
        users = (scalars.function_of(use.operation) for use in op.result.uses)
        if op.buffer in self.overwritten and any(user and user[0] == "where" for user in users):
            # LLVM would turn a choice of the old value into a masked store, which AMD's CPUs make slowly.
            return frozen(self.builder, value)
        return value

    @_translate.register
    def _(self, op: loop.StoreOp, value: Any, base: Any) -> None:
        access = self._access(op.buffer, op.offset, lane_count(value), op.conditions.data)
        stored = self.elements.to_memory(self.builder, value, loop.buffer_of(op.buffer).dtype)
        self.memory.store(access, stored, streaming=bool(op.streaming))

    @_translate.register
    def _(self, op: loop.PrefetchOp, base: Any) -> None:
        prefetch = declare(self.builder.module, "llvm.prefetch.p0", ir.VoidType(), [POINTER, I32, I32, I32])
        for_reading, into_all_caches, data = I32(0), I32(3), I32(1)
        address = self.memory.address(self._access(op.buffer, op.offset), op.offset)
        self.builder.call(prefetch, [address, for_reading, into_all_caches, data])

    @_translate.register
    def _(self, op: loop.ForOp) -> None:
        name, start, stop = op.variable.data, op.start.data, op.stop.data
        if not op.unrolled:
            with self.indices.counting(name, self.indices.value(start), self.indices.value(stop)):
                self._statements(op.body.block)
            return
        for step in range(start.evaluate({}), stop.evaluate({})):
            with self.indices.nested():
                self.indices.bind(name, I64(step))
                self._statements(op.body.block)

    @_translate.register
    def _(self, op: loop.IfOp, *flag: Any) -> None:
        with (
            self.builder.if_then(flag[0] if flag else self.indices.holds(op.conditions.data)),
            self.indices.nested(),
        ):
            self._statements(op.body.block)

    @_translate.register
    def _(self, op: loop.BarrierOp) -> None:
        """A block has one thread."""

    @_translate.register
    def _(self, op: loop.ReduceThreadsOp, *values: Any) -> Any:
        return list(values)

    @_translate.register
    def _(self, op: loop.UpdateSemaphoreOp, base: Any) -> Any:
        builder, offset = self.builder, op.index.data[0]
        counter = self.memory.address(self._access(op.counters, offset), offset)
        # Release publishes this block's partial results, and acquire shows the last block everyone's.
        arrived = builder.zext(builder.atomic_rmw("add", counter, I32(1), "acq_rel"), I64)
        last = builder.icmp_unsigned("==", arrived, self.indices.value(op.arrivals.data - 1))
        with builder.if_then(last):
            builder.store(I32(0), counter, align=4)
        return last

    @_translate.register
    def _(self, op: loop.GridReduceOp, *bases: Any) -> Any:
        builder, lanes, ((name, chunks),) = self.builder, loop.lanes_of(op.state[0]), op.chunks.data
        identity = zip(reducers.identity(op.reducer.data, op.dtypes[0]), op.dtypes)
        state = [self.elements.constant(value, dtype, lanes) for value, dtype in identity]
        cells = [stack_array(self.function, value.type, 1) for value in state]

        def write(values: Sequence[Any]) -> None:
            for value, cell in zip(values, cells):
                builder.store(value, cell, align=1)

        def read() -> list[Any]:
            return [builder.load(cell, typ=value.type, align=1) for value, cell in zip(state, cells)]

        write(state)
        with self.indices.counting(name, I64(0), self.indices.value(chunks)):
            chunk = [
                self._read(buffer, op.index.data[0], lanes, op.conditions.data) for buffer in op.partials
            ]
            write(self.elements.combine(builder, op.reducer.data, op.dtypes, read(), chunk))
        return read()
