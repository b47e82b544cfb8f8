"""Lowers one block. Within a vector loop, a value stays scalar unless it differs from lane to lane."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from xdsl.dialects import arith
from xdsl.ir import Operation, SSAValue

from cinn_xdsl.analysis import loops
from cinn_xdsl.analysis.dependences import conflict
from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnValueError
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.dialects import loop, reducers, scalars, sched
from cinn_xdsl.dialects.locations import place_of
from cinn_xdsl.dialects.loop import LANE
from cinn_xdsl.passes.lowering.accesses import Accesses
from cinn_xdsl.passes.lowering.buffers import Buffers, NotOneLaunch, vector_along_row
from cinn_xdsl.passes.lowering.scope import Scope
from cinn_xdsl.passes.lowering.threads import first_threads


class BlockLowering:
    def __init__(self, block: sched.BlockOp, buffers: Buffers, scope: Scope) -> None:
        self.block, self.buffers, self.scope = block, buffers, scope
        self.emit = Accesses(scope, block, {LANE})
        self.values: dict[SSAValue, SSAValue] = {}
        # Written IR may name a loaded index that is negative, and guard its accesses against that.
        for name in buffers.outline(block).gathered:
            scope = scope.within(name, -(2**63), None)
        self.undecided = cache(scope.undecided)
        self.across = buffers.threads.reduced_by(block)

    def lower(self) -> None:
        if not self.across:
            self._leave_to_writers()
        for op in self._needed():
            self.emit.source = op
            if isinstance(op, sched.StoreOp):
                self._store(op)
            elif isinstance(op, sched.ReduceOp):
                self._reduce(op, [self.values[value] for value in self._operands(op)])
            elif isinstance(op, loop.LetOp | loop.CheckOp):
                self._effect(op)
            else:
                self.values[op.results[0]] = self._value(op)

    def lower_as_grid_reduce(self, chunks: sched.ForOp) -> None:
        """The block folds partial results, and `chunks` is the loop around it."""
        write, loads = self.block.write, list(self.block.loads())
        assert isinstance(write, sched.ReduceOp)
        offset = self.buffers.offset(loads[0], loads[0].buffer, self.scope)
        partials = [self.buffers.memory[load.buffer].buffer for load in loads]
        lanes, mask = (self.scope.lanes, self.scope.mask) if self.emit.varies(offset) else (1, ())
        over = chunks.var, self.scope.expr(chunks.extent)
        # The threads that would all make the same fold share it.
        across = [axis.symbol for axis in self.buffers.threads.unbound_at(self.block)]
        fold = loop.GridReduceOp(
            write.reducer.data, partials, offset, over, lanes, (*mask, *self.scope.guards), across
        )
        self.scope.add(fold, write)
        if not self.across:
            self._leave_to_writers()
        self._reduce(write, fold.state)

    def _leave_to_writers(self) -> None:
        """Of the threads that have the same result, only the first writes it to memory that they all see."""
        memory, folded = self.buffers.memory.get(self.block.write.buffers[0]), {a.symbol for a in self.across}
        active = (*self.scope.mask, *self.scope.guards)
        tests = [test for test in active if not test.symbols & folded]
        if len(tests) < len(active):
            tests += self._has_accumulator(folded)
        mask = tuple(test for test in tests if LANE in test.symbols)
        conditions = [test for test in tests if test not in mask]
        if memory is not None and not memory.local:
            conditions += first_threads([*self.buffers.threads.unbound_at(self.block), *self.across])
        self.scope = self.emit.scope = replace(
            self.scope.only_if(conditions, self.block), mask=mask, guards=()
        )

    def _has_accumulator(self, folded: set[str]) -> list[Expr]:
        """The folded threads differ in how far their spatial loops go, and the result is for the furthest."""
        write, reducing = self.block.write, loops.reduce_loops(self.block)
        ragged = [
            around
            for around in loops.loops_around(self.block)
            if around not in reducing and self.scope.expr(around.extent).symbols & folded
        ]
        limits = [loops.most_iterations(around) - 1 - around.var for around in ragged]
        for position, extent in zip(write.index.data, loop.buffer_of(write.buffers[0]).shape):
            if any(around.var in position.symbols for around in ragged):
                limits += [position, extent - 1 - position]
        # The scope knows only of the lanes that are active in this thread.
        tests = (limit.substitute(self.scope.values) for limit in dict.fromkeys(limits))
        return [test for test in tests if LANE in test.symbols or not self.scope.ranges.holds(test)]

    def _operands(self, op: Operation) -> Sequence[SSAValue]:
        """What `op` needs here: one branch of a decided select, and the factors of a summed product."""
        if isinstance(op, loop.ApplyOp) and op.function.data == "where":
            test = op.arguments[0].owner
            if isinstance(test, loop.HoldsOp) and not (conditions := self.undecided(test.conditions.data)):
                return [op.arguments[2 if conditions is None else 1]]
        if isinstance(op, sched.ReduceOp) and op.reducer.data == "add":
            product = op.operands[0].owner
            if isinstance(product, arith.MulfOp) and op.dtypes[0] in (DType.f32, DType.f64):
                return product.operands
        return [operand for operand in op.operands if not isinstance(operand.type, loop.BufferType)]

    def _needed(self) -> list[Operation]:
        outline = self.buffers.outline(self.block)
        needed, pending = set(outline.effects), list(outline.effects)
        while pending:
            for source in (operand.owner for operand in self._operands(pending.pop())):
                if isinstance(source, Operation) and source in outline.positions and source not in needed:
                    needed.add(source)
                    pending.append(source)
        return sorted(needed, key=outline.positions.__getitem__)

    def _lanes(self, *values: Expr) -> int:
        return self.scope.lanes if self.emit.varies(*values) else 1

    def _alike(self, values: Sequence[SSAValue]) -> list[SSAValue]:
        lanes = max(map(loop.lanes_of, values))
        widened = {value: self.emit.widen(value, lanes) for value in dict.fromkeys(values)}
        return [widened[value] for value in values]

    def _value(self, op: Operation) -> SSAValue:
        operands = [self.values[operand] for operand in self._operands(op)]
        if isinstance(op, sched.LoadOp):
            return self._load(op, self.undecided(op.conditions.data))
        if isinstance(op, arith.ConstantOp):
            return self.emit.add(op.clone())
        if isinstance(op, loop.IndexOp):
            value = self.scope.expr(op.value.data)
            return self.emit.add(loop.IndexOp(value, loop.dtype_of(op.result), self._lanes(value)))
        if isinstance(op, loop.HoldsOp):
            if (conditions := self.undecided(op.conditions.data)) is None:
                return self.emit.constant(False, DType.bool)
            return self.emit.add(loop.HoldsOp(conditions, self._lanes(*conditions)))
        if isinstance(op, loop.CastOp):
            return self.emit.add(loop.CastOp(operands[0], DType[op.source.data], DType[op.dtype.data]))
        if (function := scalars.function_of(op)) is None:
            raise CinnValueError(f"cannot compile {op.name} in a block", place=place_of(op))
        if len(operands) < len(op.operands):
            return operands[0]
        return self.emit.add(scalars.apply(*function, self._alike(operands)))

    def _effect(self, op: loop.LetOp | loop.CheckOp) -> None:
        value = self.values[op.operands[0]]
        if isinstance(op, loop.LetOp):
            self.emit.varying.update([op.variable.data] * (loop.lanes_of(value) > 1))
            self.scope.add(loop.LetOp(op.variable.data, value), op)
        elif (conditions := self.undecided(op.conditions.data)) is not None:
            if loop.lanes_of(value) > 1 or self.emit.varies(*conditions):
                value, conditions = self.emit.widen(value, self.scope.lanes), (*self.scope.mask, *conditions)
            conditions = (*conditions, *self.scope.guards)
            self.scope.add(loop.CheckOp(value, conditions, op.error.data, op.message.data), op)

    def _load(self, op: sched.LoadOp, conditions: Sequence[Expr] | None) -> SSAValue:
        if conditions is None:
            return self.emit.constant(0, loop.buffer_of(op.buffer).dtype)
        if op.buffer not in self.buffers.memory:
            return self.buffers.registers[op.buffer]
        if (memory := self.buffers.memory[op.buffer]).partial:
            raise NotOneLaunch(
                f"block `{self.block.label}` reads what other tasks write, and does more than fold it"
            )
        offset = self.buffers.offset(op, op.buffer, self.scope)
        if memory.row_lanes and not vector_along_row(op):
            memory = replace(memory, row_lanes=0)
        is_harmless = memory.local and offset.const is not None
        return self.emit.load(
            memory, offset, conditions if is_harmless else (*conditions, *self.scope.guards)
        )

    def _store(self, op: sched.StoreOp) -> None:
        if op.buffer not in self.buffers.memory:
            self.buffers.registers[op.buffer] = self.values[op.value]
            return
        once = self.scope.once if self.buffers.kernel.is_output(op.buffer) else ()
        offset = self.buffers.offset(op, op.buffer, self.scope)
        self.emit.store(
            self.values[op.value], self.buffers.memory[op.buffer], offset, once, bool(op.streaming)
        )

    def _reduce(self, op: sched.ReduceOp, values: Sequence[SSAValue]) -> None:
        emit, reducer, dtypes = self.emit, op.reducer.data, op.dtypes
        places = [
            (self.buffers.memory[buffer], self.buffers.offset(op, buffer, self.scope))
            for buffer in op.buffers
        ]
        lanes = self._lanes(places[0][1])
        across_lanes, partial = lanes < self.scope.lanes, places[0][0].partial
        if op.takes_samples:
            values = [emit.constant(1, dtypes[0]), values[0], emit.constant(0, dtypes[0])]
        elif len(values) > len(dtypes) and (across_lanes or partial or self.across):
            values = [emit.add(scalars.apply("multiply", dtypes[0], self._alike(values)))]
        state = [emit.widen(value, self.scope.lanes) for value in values]
        if across_lanes:
            state = self._across_lanes(reducer, dtypes, state)
        if self.across:
            state = self._across_threads(reducer, dtypes, state, () if across_lanes else self.scope.mask)
            self._leave_to_writers()
        # Each partial result is reduced into once, which makes that a plain store.
        if not partial:
            old = [emit.load(*place) for place in places]
            if len(state) > len(old):
                state = [emit.add(loop.MultiplyAddOp(state[0], state[1], old[0]))]
            else:
                if not (across_lanes or self.across) and self._positions_rise(op):
                    reducer = reducers.IN_ORDER[reducer]
                state = list(self.scope.add(loop.CombineOp(reducer, dtypes, [*old, *state], lanes), op).state)
        for value, place in zip(state, places):
            emit.store(value, *place)

    def _across_lanes(self, reducer: str, dtypes: Sequence[DType], state: list[SSAValue]) -> list[SSAValue]:
        state = self._identity_unless(self.scope.mask, reducer, dtypes, state)
        return list(self.scope.add(loop.ReduceLanesOp(reducer, dtypes, state, 1), self.emit.source).state)

    def _across_threads(
        self, reducer: str, dtypes: Sequence[DType], state: list[SSAValue], mask: Sequence[Expr]
    ) -> list[SSAValue]:
        state = self._identity_unless((*mask, *self.scope.guards), reducer, dtypes, state)
        fold = loop.ReduceThreadsOp(reducer, dtypes, state, [axis.symbol for axis in self.across])
        return list(self.scope.add(fold, self.emit.source).state)

    def _identity_unless(
        self, active: Sequence[Expr], reducer: str, dtypes: Sequence[DType], state: list[SSAValue]
    ) -> list[SSAValue]:
        if not active:
            return state
        lanes, identity = loop.lanes_of(state[0]), zip(reducers.identity(reducer, dtypes[0]), dtypes)
        return [
            self.emit.where(active, value, self.emit.constant(*idle, lanes))
            for value, idle in zip(state, identity)
        ]

    def _positions_rise(self, op: sched.ReduceOp) -> bool:
        """Whether each element of an argmin comes after all that its accumulator has seen."""
        position = op.operands[1].owner
        if op.reducer.data not in reducers.IN_ORDER or not isinstance(position, loop.IndexOp):
            return False
        # Another launch may have used the accumulator, and a skewed loop may come back to it.
        nest = loops.loops_around(op, loops.scope_of(op.buffers[0]))
        if not isinstance(op.buffers[0].owner, Operation) or any(conflict(n, True, op.buffers) for n in nest):
            return False
        ranges, reach = loops.assumptions(op), Expr.of(0)
        for around in reversed(loops.reduce_loops(self.block)):
            stride = ranges.simplify(position.value.data).stride(around.var)
            if stride is None or not ranges.holds(stride - reach - 1):
                return False
            reach += stride * (loops.most_iterations(around) - 1)
        return sum(isinstance(use.operation, sched.ReduceOp) for use in op.buffers[0].uses) == 1
