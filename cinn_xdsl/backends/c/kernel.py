"""Translates one `loop.kernel` into a function that runs a range of its blocks."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial, singledispatchmethod
from typing import Any

import numpy as np
from xdsl.dialects import arith
from xdsl.ir import Block, Operation, SSAValue

from cinn_xdsl.analysis.loops import bytes_of
from cinn_xdsl.analysis.verification.kernels import written_buffers
from cinn_xdsl.backends.c import elements
from cinn_xdsl.backends.c.indices import INDEX, Indices
from cinn_xdsl.backends.c.lanes import Access, Lanes
from cinn_xdsl.backends.c.library import STORED_AS, Identifiers, Library, memory_type, words_in
from cinn_xdsl.backends.c.ordering import may_read_late
from cinn_xdsl.backends.c.scalars import CEmitter
from cinn_xdsl.backends.c.simd import Simd
from cinn_xdsl.backends.cfamily import syntax
from cinn_xdsl.backends.cfamily.body import Body, Node, write
from cinn_xdsl.backends.elements.emitter import Value, Values
from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnValueError, Failure
from cinn_xdsl.base.expr import ZERO, Expr, unflatten
from cinn_xdsl.base.target import Target
from cinn_xdsl.dialects import loop, reducers, scalars
from cinn_xdsl.dialects.locations import blaming, place_of

_BLOCK = "block.id"


@dataclass(frozen=True)
class Parameter:
    type_name: str
    """Ends in a space or a star."""
    name: str
    source: int | str | None
    """The position of a buffer among the launch's, a symbol, or None for the call's status."""
    restricted: bool = False


class KernelEmitter:
    """The function takes what it uses of the buffers, the symbols and the status, and then the range."""

    def __init__(
        self, kernel: loop.KernelOp, library: Library, target: Target, failures: list[Failure]
    ) -> None:
        self.target = target
        self.kernel, self.library, self.failures = kernel, library, failures
        self.body, self.names = Body(), Identifiers(("begin", "end", "block", "status"))
        self.scalar, self.indices = CEmitter(library, self.body), Indices(self.body)
        self.lanes = (Simd if library.simd else Lanes)(self.scalar, self.indices)
        self.atomically = "_atomically" * library.simd
        self.values: dict[SSAValue, Any] = {}
        self.written = written_buffers(kernel)

    def emit(self, symbols: Sequence[str]) -> tuple[list[Parameter], list[str]]:
        """The parameters before the range, and the lines of the body."""
        if self.kernel.threads.data:
            raise CinnValueError(
                f"@{self.kernel.label} has threads, but the target is a CPU",
                place=place_of(self.kernel),
                hint="compile it for cuda",
            )
        parameters = [self._pointer(*each) for each in enumerate(self.kernel.args)]
        for symbol in symbols:
            parameters.append(Parameter(f"{INDEX} ", self.names.fresh(symbol), symbol))
            self.indices.name(symbol, parameters[-1].name)
        parameters.append(Parameter("int *", "status", None))
        grid, (begin, end) = self.kernel.blocks.data, map(partial(self.body.leaf, INDEX), ("begin", "end"))
        with self.indices.counting(
            _BLOCK, self.names.fresh(grid[0][0]) if len(grid) == 1 else "block", begin, end
        ):
            for (name, _), position in zip(grid, unflatten(Expr.of(_BLOCK), [extent for _, extent in grid])):
                self._let(name, self.indices.of(position), is_named=position.symbol is None)
            self._statements(self.kernel.body.block)
        if self.library.simd and any(
            isinstance(op, loop.StoreOp) and op.streaming for op in self.kernel.walk()
        ):
            self.body.statement("finish_streaming()")
        lines = write(self.body.block)
        used = words_in(lines)
        return [parameter for parameter in parameters if parameter.name in used], lines

    def _pointer(self, position: int, argument: SSAValue) -> Parameter:
        name = self.names.fresh(argument.name_hint or "buffer")
        self.values[argument] = self.body.leaf("", name)
        is_written = argument in self.written
        # Blocks talk through the buffers that they both write and read, so those accesses must not move.
        restricted = not is_written or all(isinstance(use.operation, loop.StoreOp) for use in argument.uses)
        element = memory_type(loop.buffer_of(argument).dtype)
        return Parameter(f"{'const ' * (not is_written)}{element} *", name, position, restricted)

    def _let(self, symbol: str, node: Node, is_named: bool = True) -> None:
        if is_named:
            node = self.body.add(Node(INDEX, str, [node], pinned=True, name=self.names.fresh(symbol)))
        self.indices.bind(symbol, node)

    def _counting(self, symbol: str, start: Expr, stop: Expr, mark: str = "") -> AbstractContextManager[None]:
        name = self.names.fresh(symbol)
        return self.indices.counting(symbol, name, self.indices.of(start), self.indices.of(stop), mark)

    def _statements(self, block: Block) -> None:
        for op in block.ops:
            with blaming(op):
                made = self._translate(op, *(self.values[operand] for operand in op.operands))
            for result, value in zip(op.results, made if isinstance(made, Sequence) else [made]):
                self.values[result] = value
                if isinstance(value, Value) and any(use.operation.parent is not block for use in result.uses):
                    self._pin(value)

    def _pin(self, value: Value) -> None:
        for node in self.lanes.nodes(value):
            node.pinned = True

    def _constant(self, number: Any, dtype: DType, lanes: int) -> Value:
        with np.errstate(over="ignore"):
            number = float(dtype.numpy.type(number)) if dtype.kind in "bf" else int(number)
        return self.lanes.splat(self.scalar.constant(number, dtype.accumulator), lanes)

    def _access(self, buffer: SSAValue, lanes: int, offset: Expr, conditions: Sequence[Expr] = ()) -> Access:
        dtype = loop.buffer_of(buffer).dtype
        return Access(self.values[buffer], STORED_AS.get(dtype, dtype), lanes, offset, conditions)

    @singledispatchmethod
    def _translate(self, op: Operation, *operands: Value) -> Any:
        if (function := scalars.function_of(op)) is None:
            raise CinnValueError(f"cannot compile {op.name} in a kernel")
        return elements.apply(*function, operands)

    @_translate.register
    def _(self, op: arith.ConstantOp) -> Value:
        return self._constant(scalars.constant_value(op), loop.dtype_of(op.result), 1)

    @_translate.register
    def _(self, op: loop.CastOp, value: Value) -> Value:
        return elements.cast(value, DType[op.source.data], DType[op.dtype.data])

    @_translate.register
    def _(self, op: loop.MultiplyAddOp, *operands: Value) -> Value:
        return elements.apply("multiply_add", loop.dtype_of(op.result), operands)

    @_translate.register
    def _(self, op: loop.IndexOp) -> Value:
        return self.lanes.index(op.value.data, loop.dtype_of(op.result), loop.lanes_of(op.result))

    @_translate.register
    def _(self, op: loop.HoldsOp) -> Value:
        return self.lanes.holds(op.conditions.data, loop.lanes_of(op.result))

    @_translate.register
    def _(self, op: loop.LetOp, value: Value) -> None:
        self._let(op.variable.data, self.lanes.to_lanes(value.to(DType.i64)).handle)

    @_translate.register
    def _(self, op: loop.CheckOp, valid: Value) -> None:
        self.failures.append(op.failure)
        report = f"fail{self.atomically}(status, {len(self.failures)})"
        self.lanes.check(valid, op.conditions.data, loop.lanes_of(op.valid), report)

    @_translate.register
    def _(self, op: loop.SplatOp, value: Value) -> Value:
        return self.lanes.splat(value, loop.lanes_of(op.result))

    @_translate.register
    def _(self, op: loop.ShuffleOp, first: Value, second: Value) -> Value:
        return self.lanes.pick([first, second.to(first.dtype)], loop.lanes_of(op.first), op.lanes.data)

    @_translate.register
    def _(self, op: loop.CombineOp, *values: Value) -> Values:
        size = len(op.state)
        return elements.combine(op.reducer.data, op.dtypes, values[:size], values[size:])

    @_translate.register
    def _(self, op: loop.ReduceLanesOp, *values: Value) -> Values:
        state: Values = values
        lanes = loop.lanes_of(op.inputs[0])
        while half := lanes // 2:
            low, high = zip(*(self.lanes.halves(value, lanes) for value in state))
            state, lanes = elements.combine(op.reducer.data, op.dtypes, low, high), half
        return state

    @_translate.register
    def _(self, op: loop.AllocOp) -> Node:
        type, name = loop.buffer_of(op.result), self.names.fresh(op.result.name_hint or op.scope.data)
        if op.scope.data not in loop.KERNEL_SCOPES:
            raise CinnValueError(f"a kernel cannot allocate a {op.scope.data} buffer")
        size = max(type.size.evaluate({}), 1)
        if op.result.uses:
            alignment = " __attribute__((aligned(64)))" * (self.library.simd and size > 1)
            self.body.statement(f"{memory_type(type.dtype)} {name}[{size}]{alignment}")
        return self.body.leaf("", name)

    @_translate.register
    def _(self, op: loop.LoadOp, _: Node) -> Value:
        bits = self.lanes.load(
            self._access(op.buffer, loop.lanes_of(op.result), op.offset, op.conditions.data)
        )
        if op.buffer in self.written and not may_read_late(op):
            self._pin(bits)
        return elements.from_memory(bits, loop.buffer_of(op.buffer).dtype)

    @_translate.register
    def _(self, op: loop.StoreOp, value: Value, _: Node) -> None:
        access = self._access(op.buffer, loop.lanes_of(op.value), op.offset, op.conditions.data)
        # Symbolic sizes may turn out to fit the cache.
        moved = bytes_of(self.kernel)
        is_large = [moved - self.target.streaming_bytes] if moved.const is None else []
        stored = elements.to_memory(value, loop.buffer_of(op.buffer).dtype)
        self.lanes.store(access, stored, is_large if op.streaming else None)

    @_translate.register
    def _(self, op: loop.PrefetchOp, buffer: Node) -> None:
        if self.library.simd:
            template = "__builtin_prefetch(address({0}, {1}, sizeof *{0}))"
            self.body.statement(template, buffer, self.indices.of(op.offset))

    @_translate.register
    def _(self, op: loop.ForOp) -> None:
        symbol, start, stop = op.variable.data, op.start.data, op.stop.data
        copies = (stop - start).evaluate({}) if op.unrolled and self.library.simd else 0
        with self._counting(symbol, start, stop, f"UNROLL({copies}) " * (copies > 1)):
            self._statements(op.body.block)

    @_translate.register
    def _(self, op: loop.IfOp, *flag: Value) -> None:
        with self.indices.nested(
            "if ({})", flag[0].handle if flag else self.indices.holds(op.conditions.data)
        ):
            self._statements(op.body.block)

    @_translate.register
    def _(self, op: loop.BarrierOp) -> None:
        """A block has one thread."""

    @_translate.register
    def _(self, op: loop.ReduceThreadsOp, *values: Value) -> Values:
        return values

    @_translate.register
    def _(self, op: loop.UpdateSemaphoreOp, _: Node) -> Value | None:
        counter = self.lanes.element(self._access(op.counters, 1, op.index.data[0]))
        last = Node(
            "bool",
            lambda counter, arrivals: syntax.call(f"arrive{self.atomically}", f"&{counter}", arrivals),
            [counter, self.indices.of(op.arrivals.data)],
        )
        # A variable, since the call must happen even if nothing uses its result.
        flag = self.body.declare("const bool", last)
        if not op.last.uses:
            self.body.statement("(void){}", flag)
        return Value(self.scalar, DType.bool, flag)

    @_translate.register
    def _(self, op: loop.GridReduceOp, *_: Node) -> Values:
        lanes, ((chunk, chunks),) = loop.lanes_of(op.state[0]), op.chunks.data
        identity = zip(reducers.identity(op.reducer.data, op.dtypes[0]), op.dtypes)
        state = [self.lanes.declare(self._constant(*each, lanes), lanes) for each in identity]
        with self._counting(chunk, ZERO, chunks):
            places = (
                self._access(buffer, lanes, op.index.data[0], op.conditions.data) for buffer in op.partials
            )
            loaded = list(map(elements.from_memory, map(self.lanes.load, places), op.dtypes))
            self.lanes.assign(state, elements.combine(op.reducer.data, op.dtypes, state, loaded), lanes)
        return state
