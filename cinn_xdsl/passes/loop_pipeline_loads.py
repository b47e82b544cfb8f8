"""On a GPU, starts loads before the branches and barriers that NVIDIA's compiler would keep them behind."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import arith
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from cinn_xdsl.analysis.verification.kernels import written_buffers
from cinn_xdsl.base.expr import Expr, flatten
from cinn_xdsl.base.gpu import REGISTER_BYTES, Gpu, registers_of_a_thread
from cinn_xdsl.dialects import loop, scalars
from cinn_xdsl.dialects.attributes import expressions_of, substitute_in
from cinn_xdsl.dialects.locations import inherit_location
from cinn_xdsl.dialects.loop.values import FUNCTIONS
from cinn_xdsl.dialects.module import options_of, target_of
from cinn_xdsl.dialects.moving import detached

# What a thread needs beside its arrays, for indices and for the values in flight.
_OTHER_REGISTERS = 48
# More loads than this at once would cost resident threads, which hide latency just as well.
_MAX_EARLY_REGISTERS = 32
# The compiler may keep the address of each access from one iteration to the next.
_ADDRESS_REGISTERS = 2
# A division or a square root has a slow path, and so have most functions that cost as much.
_COST_OF_BRANCHING = FUNCTIONS["divide"].COST


@dataclass(frozen=True)
class LoopPipelineLoads(ModulePass):
    """On a GPU, start the loads of inputs early, so that more of them are in flight.

    An unrolled loop that branches, as a division does, first loads what all its iterations read. A loop
    whose threads wait for each other loads its next iteration's inputs before that wait. Nothing moves
    unless it fits the spare registers, or at `opt_level` 0.
    """

    name = "loop-pipeline-loads"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if isinstance(target_of(op), Gpu) and options_of(op).opt_level > 0:
            for kernel in op.ops:
                if isinstance(kernel, loop.KernelOp):
                    _Kernel(kernel).pipeline()


class _Stream:
    """Loads of the same elements, in unrolled loops and tests within the body of `home`."""

    def __init__(self, load: loop.LoadOp, home: Operation) -> None:
        self.loads, self._home = [load], home
        self._nest = _around(load, home)
        self._lanes = loop.lanes_of(load.result)
        count = math.prod(max(extent.evaluate({}), 0) for extent in self._shape(self._nest))
        self.accesses = count // self._lanes
        self.type = loop.BufferType.of(loop.dtype_of(load.result), [Expr.of(count)])

    @property
    def key(self) -> Hashable:
        load = self.loads[0]
        names = {
            op.variable.data: f"{at}.id" for at, op in enumerate(self._nest) if isinstance(op, loop.ForOp)
        }
        places = (
            tuple(value.substitute(names) for value in expressions_of(op)) for op in (*self._nest, load)
        )
        return load.buffer, self._lanes, *(op.name for op in self._nest), *places

    def into_registers(self, alloc_before: Operation) -> Sequence[Operation]:
        """Make the loads read a local array, and give the statements that fill it."""
        load, alloc = self.loads[0].clone(), loop.AllocOp("local", self.type)
        alloc.result.name_hint = f"early_{load.buffer.name_hint or 'input'}"
        inherit_location([alloc], self.loads[0])
        Rewriter.insert_op(alloc, InsertPoint.before(alloc_before))
        fill = self._nested(load, loop.StoreOp(load.result, alloc.result, self._place(self._nest)))
        for each in self.loads:
            late = loop.LoadOp(alloc.result, self._place(_around(each, self._home)), self._lanes)
            inherit_location([late], each)
            Rewriter.replace_op(each, late)
        return fill

    def _shape(self, nest: Sequence[loop.ForOp | loop.IfOp]) -> list[Expr]:
        return [
            *(op.stop.data - op.start.data for op in nest if isinstance(op, loop.ForOp)),
            Expr.of(self._lanes),
        ]

    def _place(self, nest: Sequence[loop.ForOp | loop.IfOp]) -> Expr:
        position = [Expr.of(op.variable.data) - op.start.data for op in nest if isinstance(op, loop.ForOp)]
        return flatten([*position, Expr.of(loop.LANE if self._lanes > 1 else 0)], self._shape(nest))

    def _nested(self, *ops: Operation) -> Sequence[Operation]:
        """Run `ops` in a copy of the loops and tests."""
        inherit_location(ops, self.loads[0])
        for around in reversed(self._nest):
            if isinstance(around, loop.ForOp):
                around = loop.ForOp(around.variable.data, around.start.data, around.stop.data, unrolled=True)
            else:
                around = loop.IfOp(conditions=around.conditions.data)
            inherit_location([around], self.loads[0])
            around.body.block.add_ops(ops)
            ops = (around,)
        return ops


class _Kernel:
    def __init__(self, kernel: loop.KernelOp) -> None:
        self._kernel = kernel
        self._inputs = set(kernel.args) - written_buffers(kernel)
        self._gathered = {op.variable.data for op in kernel.walk() if isinstance(op, loop.LetOp)}
        self._room = registers_of_a_thread(math.prod(kernel.thread_counts.values())) - _OTHER_REGISTERS

    def pipeline(self) -> None:
        loops = [op for op in self._kernel.walk() if isinstance(op, loop.ForOp)]
        rolled = [op for op in loops if not op.unrolled]
        for steps in rolled:
            self._load_the_next_iteration(steps)
        # What changes with none of these is read by every block, and comes from the cache.
        moving = {*(name for name, _ in self._kernel.blocks.data), *(op.variable.data for op in rolled)}
        for nest in loops:
            if nest.unrolled and any(map(_branches, nest.walk())):
                self._hoist(nest, moving)

    def _hoist(self, nest: loop.ForOp, moving: set[str]) -> None:
        home = nest.parent_op()
        assert home is not None
        streams = self._streams([nest], home, lambda used: nest.variable.data in used and bool(used & moving))
        if streams and self._fit(streams, nest):
            fills = [op for stream in streams for op in stream.into_registers(nest)]
            Rewriter.insert_op(fills, InsertPoint.before(nest))

    def _load_the_next_iteration(self, steps: loop.ForOp) -> None:
        """The loads are those from the first that there are to the next wait, where they go instead."""
        variable, before = steps.variable.data, list[Operation]()
        for wait in steps.body.block.ops:
            if _waits(wait) and (streams := self._streams(before, steps, lambda used: variable in used)):
                break
            before.append(wait)
        else:
            return
        # A narrower element is widened as soon as it is loaded, which would wait for it.
        are_whole = all(stream.type.dtype.bytes >= REGISTER_BYTES for stream in streams)
        if not (are_whole and self._fit(streams, steps)):
            return
        fetch = loop.IfOp(conditions=[steps.stop.data - 1 - variable])
        inherit_location([fetch], steps)
        fetch.body.block.add_ops([op for stream in streams for op in stream.into_registers(steps)])
        substitute_in(first := fetch.clone(), {variable: steps.start.data})
        always_runs = ((steps.stop.data - steps.start.data).const or 0) > 0
        Rewriter.insert_op(
            detached(first.body.block.ops) if always_runs else first, InsertPoint.before(steps)
        )
        substitute_in(fetch, {variable: Expr.of(variable) + 1})
        Rewriter.insert_op(fetch, InsertPoint.before(wait))

    def _streams(
        self, statements: Iterable[Operation], home: Operation, wanted: Callable[[set[str]], bool]
    ) -> list[_Stream]:
        """Of the loads whose place is known in advance, and depends on the `wanted` symbols."""
        streams: dict[Hashable, _Stream] = {}
        for load in (load for statement in statements for load in _unrolled_loads(statement)):
            values = (value for op in (*_around(load, home), load) for value in expressions_of(op))
            used = {symbol for value in values for symbol in value.symbols}
            if load.buffer in self._inputs and used.isdisjoint(self._gathered) and wanted(used):
                stream = _Stream(load, home)
                if (known := streams.setdefault(stream.key, stream)) is not stream:
                    known.loads.append(load)
        return list(streams.values())

    def _fit(self, streams: Sequence[_Stream], statement: Operation) -> bool:
        values = sum(_size(stream.type) for stream in streams)
        addresses = _ADDRESS_REGISTERS * sum(stream.accesses for stream in streams)
        return values <= min(_MAX_EARLY_REGISTERS, self._spare_registers(statement) - addresses)

    def _spare_registers(self, statement: Operation) -> int:
        """Beside the local arrays that are used both up to and from the loops that `statement` is in."""
        outermost = [*_around(statement, self._kernel), statement][0]
        earlier, later, has_passed = set[SSAValue](), set[SSAValue](), False
        for each in self._kernel.body.block.ops:
            if _stores_a_constant(each):
                continue
            used = {op.buffer for op in each.walk() if isinstance(op, loop.AccessOp)}
            if not has_passed:
                earlier |= used
            if has_passed := has_passed or each is outermost:
                later |= used
        allocs = (buffer.owner for buffer in earlier & later if isinstance(buffer.owner, loop.AllocOp))
        return self._room - sum(_size(loop.buffer_of(a.result)) for a in allocs if a.scope.data == "local")


def _unrolled_loads(op: Operation) -> Iterator[loop.LoadOp]:
    if isinstance(op, loop.LoadOp):
        yield op
    elif (isinstance(op, loop.ForOp) and op.unrolled) or (isinstance(op, loop.IfOp) and op.flag is None):
        for inner in op.body.block.ops:
            yield from _unrolled_loads(inner)


def _around(op: Operation, home: Operation) -> list[loop.ForOp | loop.IfOp]:
    """Within `home`, outermost first."""
    parent = op.parent_op()
    if parent is home or not isinstance(parent, loop.ForOp | loop.IfOp):
        return []
    return [*_around(parent, home), parent]


def _branches(op: Operation) -> bool:
    if isinstance(op, loop.CombineOp):
        return op.reducer.data == "variance"
    return scalars.cost_of(op) >= _COST_OF_BRANCHING


def _stores_a_constant(statement: Operation) -> bool:
    """That takes no register until the array is next used."""
    if not isinstance(statement, loop.StoreOp):
        return False
    source = statement.value.owner
    return isinstance(
        source.operands[0].owner if isinstance(source, loop.SplatOp) else source, arith.ConstantOp
    )


def _waits(statement: Operation) -> bool:
    return any(isinstance(op, loop.BarrierOp | loop.ReduceThreadsOp) for op in statement.walk())


def _size(type: loop.BufferType) -> int:
    """In registers."""
    return type.size.evaluate({}) * max(type.dtype.bytes // REGISTER_BYTES, 1)
