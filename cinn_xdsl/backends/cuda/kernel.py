"""Translates one `loop.kernel` into a `__global__` function."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from functools import singledispatchmethod

from xdsl.dialects import arith
from xdsl.ir import Block, Operation, SSAValue

from cinn_xdsl.analysis.multiples import Multiples
from cinn_xdsl.analysis.ranges import Ranges
from cinn_xdsl.analysis.verification.kernels import lanes_of_op, written_buffers
from cinn_xdsl.backends.cuda.element_syntax import converted, prefix
from cinn_xdsl.backends.cuda.elements import Elements
from cinn_xdsl.backends.cuda.folds import WORD, Folds, Group
from cinn_xdsl.backends.cuda.indices import Index, Indices, conjunction
from cinn_xdsl.backends.cuda.memory import Access, Buffer, Memory
from cinn_xdsl.backends.cuda.text import Identifiers, Lines, for_lanes
from cinn_xdsl.backends.cuda.values import Values, lane_of
from cinn_xdsl.backends.elements.reducers import PLAIN_REDUCERS
from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnValueError, Failure
from cinn_xdsl.base.expr import Expr, flatten, product, unflatten
from cinn_xdsl.base.gpu import ACCESS_BYTES, MAX_SHARED_BYTES, Gpu
from cinn_xdsl.dialects import loop, reducers, scalars
from cinn_xdsl.dialects.attributes import expressions_of
from cinn_xdsl.dialects.locations import blaming, place_of

_BLOCK = "block.id"
_FOLD_PRAGMA = "#pragma unroll 4"


class KernelEmitter:
    """The function takes the buffers, the call's status if it can fail, and the symbols that it uses."""

    def __init__(
        self,
        kernel: loop.KernelOp,
        sizes: Sequence[str],
        assumed: Sequence[Expr],
        elements: Elements,
        folds: Folds,
        failures: list[Failure],
    ) -> None:
        self.kernel, self.elements, self.folds, self.failures = kernel, elements, folds, failures
        used = {symbol for op in kernel.walk() for value in expressions_of(op) for symbol in value.symbols}
        self.symbols = [symbol for symbol in sizes if symbol in used]
        self.lines, self.names = Lines(), Identifiers(())
        self.indices = Indices(self.lines, self.names, Ranges().assuming(assumed))
        self.values = Values(self.lines, self.names, elements)
        self.memory = Memory(self.lines, self.names, self.indices, elements, Multiples(assumed))
        self.buffers: dict[SSAValue, Buffer] = {
            argument: Buffer(self.names.fresh(argument.name_hint or "buffer"), loop.buffer_of(argument).dtype)
            for argument in kernel.args
        }
        self.written = written_buffers(kernel)
        self.can_fail = any(isinstance(op, loop.CheckOp) for op in kernel.walk())
        self.status, self.words = self.names.fresh("status"), self.names.fresh("words")
        self.word_count = 0

    def emit(self, name: str, gpu: Gpu) -> str:
        parameters = [*map(self._pointer, self.kernel.args), *[f"unsigned* {self.status}"] * self.can_fail]
        parameters += map(self._size, self.symbols)
        self._locate(gpu)
        self._statements(self.kernel.body.block)
        self._check_shared_memory()
        threads = math.prod(self.kernel.thread_counts.values())
        # Unless it is told that one resident block will do, the assembler spills to fit more.
        heading = f'extern "C" __global__ void __launch_bounds__({threads}, 1)\n{name}('
        separator = ", " if len(", ".join(parameters)) < 100 else ",\n" + " " * (len(name) + 1)
        words = f"    __shared__ {WORD} {self.words}[{self.word_count}];\n" if self.word_count else ""
        return f"{heading}{separator.join(parameters)}) {{\n{words}{self.lines.text()}}}\n"

    def _pointer(self, argument: SSAValue) -> str:
        buffer, stores = (
            self.buffers[argument],
            {isinstance(use.operation, loop.StoreOp) for use in argument.uses},
        )
        type = self.elements.memory_type(buffer.dtype)
        if argument not in self.written:
            return f"const {type}* __restrict__ {buffer.name}"
        # Threads and blocks talk through what they both write and read, so those accesses must not move.
        return f"{type}* {'__restrict__ ' * all(stores)}{buffer.name}"

    def _size(self, symbol: str) -> str:
        most = self.indices.ranges.upper(Expr.of(symbol))
        if most is None:
            self.indices.bind(symbol, Index(name := self.names.fresh(symbol), wide=True))
        else:
            name = self.names.fresh(f"given_{symbol}")
            self.indices.define(symbol, Index(name, wide=True), Expr.of(most + 1))
        return f"long long {name}"

    def _locate(self, gpu: Gpu) -> None:
        """Define the variables of the grid and the threads. Blocks are numbered along x, and then y."""
        grid, indices = self.kernel.blocks.data, self.indices
        count = product(extent for _, extent in grid)
        if (most := indices.ranges.upper(count)) is not None and most <= gpu.max_grid_x:
            block = Index("(int)blockIdx.x", wide=False)
        else:
            block = Index(self.names.fresh("block"), wide=True)
            self.lines.add(f"const long long {block.text} = (long long)blockIdx.y * gridDim.x + blockIdx.x;")
            self.lines.add(f"if ({block.text} >= {indices.text(count)}) return;")
        indices.ranges = indices.ranges.within(_BLOCK, 0, count - 1)
        indices.bind(_BLOCK, block)
        for (name, extent), position in zip(grid, unflatten(Expr.of(_BLOCK), [extent for _, extent in grid])):
            indices.define(name, indices.of(position), extent)
        for (name, extent), axis in zip(reversed(self.kernel.threads.data), "xy"):
            indices.define(name, Index(f"threadIdx.{axis}", wide=False), extent)

    def _check_shared_memory(self) -> None:
        allocs = (
            op for op in self.kernel.walk() if isinstance(op, loop.AllocOp) and op.scope.data == "shared"
        )
        sizes = (loop.buffer_of(alloc.result).bytes.ceil_div(ACCESS_BYTES) * ACCESS_BYTES for alloc in allocs)
        if (needed := sum(size.evaluate({}) for size in sizes) + 8 * self.word_count) > MAX_SHARED_BYTES:
            raise CinnValueError(
                f"this kernel needs {needed} bytes of shared memory, and a block has {MAX_SHARED_BYTES}",
                place=place_of(self.kernel),
            )

    def _statements(self, block: Block) -> None:
        for op in block.ops:
            with blaming(op):
                if any(expressions_of(op)):
                    self.indices.with_lanes(lanes_of_op(op))
                self._translate(op)

    def _taken(self, values: Sequence[SSAValue]) -> list[str]:
        return list(map(self.values.take, values))

    @singledispatchmethod
    def _translate(self, op: Operation) -> None:
        if (function := scalars.function_of(op)) is None:
            raise CinnValueError(f"cannot compile {op.name} in a kernel")
        self.values.define(op.results[0], self.elements.apply(*function, self._taken(op.operands)))

    @_translate.register
    def _(self, op: arith.ConstantOp) -> None:
        self.values.fix(
            op.result, self.elements.constant(scalars.constant_value(op), loop.dtype_of(op.result))
        )

    @_translate.register
    def _(self, op: loop.CastOp) -> None:
        value = self.values.take(op.input)
        self.values.define(op.result, self.elements.cast(value, DType[op.source.data], DType[op.dtype.data]))

    @_translate.register
    def _(self, op: loop.MultiplyAddOp) -> None:
        text = self.elements.apply("multiply_add", loop.dtype_of(op.result), self._taken(op.arguments))
        self.values.define(op.result, text)

    @_translate.register
    def _(self, op: loop.IndexOp) -> None:
        self.values.define(
            op.result, self.indices.of(op.value.data).as_type(loop.dtype_of(op.result) is DType.i64)
        )

    @_translate.register
    def _(self, op: loop.HoldsOp) -> None:
        self.values.define(op.result, self.indices.holds(op.conditions.data))

    @_translate.register
    def _(self, op: loop.LetOp) -> None:
        name = self.values.variable(op.value, self.values.take(op.value), op.variable.data, constant=True)
        index = Index(lane_of(name, op.value), wide=True)
        self.indices.bind(op.variable.data, index, varies=loop.lanes_of(op.value) > 1)

    @_translate.register
    def _(self, op: loop.CheckOp) -> None:
        self.failures.append(op.failure)
        failed = conjunction(
            [self.indices.holds(op.conditions.data), prefix("!", self.values.take(op.valid))]
        )
        # The greatest code wins, so the error does not depend on which thread came first.
        report = f"if ({failed}) atomicMax({self.status}, {len(self.failures)}u);"
        self.lines.add(for_lanes(loop.lanes_of(op.valid), report))

    @_translate.register
    def _(self, op: loop.SplatOp) -> None:
        self.values.fix(op.result, self.values.settled(op.input))

    @_translate.register
    def _(self, op: loop.ShuffleOp) -> None:
        both = self.values.lanes(op.first) + self.values.lanes(op.second)
        picks = ", ".join(both[lane] for lane in op.lanes.data)
        name, type = self.names.fresh("picked"), self.elements.register_type(loop.dtype_of(op.result))
        self.lines.add(f"const {type} {name}[{len(op.lanes.data)}] = {{{picks}}};")
        self.values.fix(op.result, f"{name}[lane]")

    @_translate.register
    def _(self, op: loop.CombineOp) -> None:
        size, texts = len(op.state), self._taken(op.inputs)
        if op.reducer.data in PLAIN_REDUCERS:
            self.values.define(op.state[0], self._plain(op, *texts))
        else:
            self._combine(op, self._state(op.state, texts[:size]), texts[size:])

    def _plain(self, op: loop.CombineOp | loop.ReduceLanesOp, state: str, other: str) -> str:
        return self.elements.apply(PLAIN_REDUCERS[op.reducer.data], op.dtypes[0], [other, state])

    def _state(self, results: Sequence[SSAValue], texts: Sequence[str]) -> list[str]:
        """Variables that start as `texts`, and hold `results` once they have been updated."""
        state = [
            lane_of(self.values.variable(value, text, "state"), value) for value, text in zip(results, texts)
        ]
        for value, text in zip(results, state):
            self.values.fix(value, text)
        return state

    def _combine(
        self, op: loop.CombineOp | loop.GridReduceOp, state: Sequence[str], other: Sequence[str]
    ) -> None:
        combine = self.elements.combiner(op.reducer.data, op.dtypes)
        self.lines.add(for_lanes(loop.lanes_of(op.state[0]), f"{combine}({', '.join([*state, *other])});"))

    @_translate.register
    def _(self, op: loop.ReduceLanesOp) -> None:
        lanes = loop.lanes_of(op.inputs[0])
        if op.reducer.data in PLAIN_REDUCERS:
            level = self.values.lanes(op.inputs[0])
            while half := len(level) // 2:
                level = [self._plain(op, a, b) for a, b in zip(level[:half], level[half:])]
            self.values.define(op.state[0], level[0])
            return
        arrays = [self.values.variable(value, self.values.take(value), "state") for value in op.inputs]
        combine, half = self.elements.combiner(op.reducer.data, op.dtypes), lanes
        while half := half // 2:
            operands = (f"{array}[{lane}]" for lane in ("lane", f"lane + {half}") for array in arrays)
            self.lines.add(f"FOR_LANES({half}) {combine}({', '.join(operands)});")
        for value, array in zip(op.state, arrays):
            self.values.fix(value, array if lanes == 1 else f"{array}[0]")

    @_translate.register
    def _(self, op: loop.ReduceThreadsOp) -> None:
        self._across_threads(op, self._state(op.state, self._taken(op.inputs)))

    def _across_threads(self, op: loop.ReduceThreadsOp | loop.GridReduceOp, state: Sequence[str]) -> None:
        counts, across = self.kernel.thread_counts, [str(axis) for axis in op.across.data]
        if (count := math.prod(counts[axis] for axis in across)) == 1:
            return
        threads = math.prod(counts.values())
        group = Group(count, 1 if across[-1] == list(counts)[-1] else threads // count, threads)
        self.word_count = max(self.word_count, group.slots * len(state))
        arguments = ", ".join([*state, *[self.words] * bool(group.slots)])
        function = self.folds.function(op.reducer.data, op.dtypes, group)
        self.lines.add(for_lanes(loop.lanes_of(op.state[0]), f"{function}({arguments});"))

    @_translate.register
    def _(self, op: loop.GridReduceOp) -> None:
        lanes, ((chunk, chunks),) = loop.lanes_of(op.state[0]), op.chunks.data
        identity = map(self.elements.constant, reducers.identity(op.reducer.data, op.dtypes[0]), op.dtypes)
        state = self._state(op.state, list(identity))
        shape = [Expr.of(self.kernel.thread_counts[str(axis)]) for axis in op.across.data]
        first, step = flatten(op.across.data, shape), product(shape).evaluate({})
        with self.indices.counting(chunk, first, chunks, _FOLD_PRAGMA, step):
            places = (
                Access(self.buffers[p], op.index.data[0], lanes, op.conditions.data) for p in op.partials
            )
            self._combine(op, state, list(map(self.memory.load, places)))
        self._across_threads(op, state)

    @_translate.register
    def _(self, op: loop.UpdateSemaphoreOp) -> None:
        counter = self.memory.element(Access(self.buffers[op.counters], op.index.data[0], 1, ()))
        arrivals = converted(self.indices.text(op.arrivals.data), "unsigned")
        self.values.fix(
            op.last, self.values.variable(op.last, f"update_semaphore(&{counter}, {arrivals})", constant=True)
        )

    @_translate.register
    def _(self, op: loop.BarrierOp) -> None:
        self.lines.add("__syncthreads();")

    @_translate.register
    def _(self, op: loop.AllocOp) -> None:
        type, name = loop.buffer_of(op.result), self.names.fresh(op.result.name_hint or op.scope.data)
        size, is_local = max(type.size.evaluate({}), 1), op.scope.data == "local"
        self.buffers[op.result] = Buffer(name, type.dtype, is_local, is_scalar=is_local and size == 1)
        if is_local:
            self.lines.add(f"{self.elements.register_type(type.dtype)} {name}{f'[{size}]' * (size > 1)};")
        else:
            element = self.elements.memory_type(type.dtype)
            self.lines.add(f"__shared__ __align__({ACCESS_BYTES}) {element} {name}[{size}];")

    def _access(self, op: loop.AccessOp, value: SSAValue) -> Access:
        return Access(self.buffers[op.buffer], op.offset, loop.lanes_of(value), op.conditions.data)

    @_translate.register
    def _(self, op: loop.LoadOp) -> None:
        text = self.memory.load(access := self._access(op, op.result))
        (self.values.define if access.buffer.is_local else self.values.fix)(op.result, text)

    @_translate.register
    def _(self, op: loop.StoreOp) -> None:
        access, text = self._access(op, op.value), self.values.take(op.value)
        self.values.settle_all()
        # A lane must not read what an earlier lane has just stored.
        reads = len(re.findall(rf"\b{access.buffer.name}\b", text)) if access.buffer.is_local else 0
        if (
            access.lanes > 1
            and reads
            and (op.offset.stride(loop.LANE) != 1 or reads != text.count(self.memory.element(access)))
        ):
            text = lane_of(self.values.variable(op.value, text), op.value)
        self.memory.store(access, text)

    @_translate.register
    def _(self, op: loop.PrefetchOp) -> None:
        """Other warps hide a load's latency."""

    @_translate.register
    def _(self, op: loop.ForOp) -> None:
        self.values.settle_all()
        # Left to itself, the compiler unrolls until the loads in flight take all the registers.
        pragma = "#pragma unroll" if op.unrolled else "#pragma unroll 1"
        with self.indices.counting(op.variable.data, op.start.data, op.stop.data, pragma):
            self._statements(op.body.block)

    @_translate.register
    def _(self, op: loop.IfOp) -> None:
        test = self.indices.holds(op.conditions.data) if op.flag is None else self.values.take(op.flag)
        self.values.settle_all()
        with self.indices.nested(f"if ({test})"):
            self._statements(op.body.block)
