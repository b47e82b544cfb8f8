"""Gives each temporary of a CPU kernel its memory: the stack, or scratch."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import Block, SSAValue

from cinn_xdsl.analysis import loops
from cinn_xdsl.base.errors import ScheduleError
from cinn_xdsl.base.expr import ZERO, Expr, flatten, product
from cinn_xdsl.base.target import Target
from cinn_xdsl.dialects import loop, scalars, sched
from cinn_xdsl.dialects.locations import place_of
from cinn_xdsl.dialects.loop.types import LANE
from cinn_xdsl.passes.lowering.buffers import Buffers, Memory
from cinn_xdsl.passes.lowering.scope import Scope

# All the local buffers of a kernel together stay far below the smallest stack of a thread.
_MAX_STACK_BUFFERS = 6
_FILL_LANES = 64


class CpuBuffers(Buffers):
    def __init__(
        self, kernel: sched.KernelOp, body: Block, grid: Sequence[tuple[str, Expr]], target: Target
    ) -> None:
        if bound := next((nest for nest in loops.loops_in(kernel) if nest.is_bound), None):
            raise ScheduleError(
                f"loop `{bound.var}` is bound to {bound.kind}, but the target is a CPU",
                place=place_of(bound),
                hint="compile it for cuda",
            )
        super().__init__(kernel, body, grid)
        self._most_each, self._stack_left = target.stack_bytes, _MAX_STACK_BUFFERS * target.stack_bytes

    def _place(self, alloc: sched.AllocOp, scope: Scope) -> Memory:
        """On the stack if it fits, and else in a slice of scratch for each task."""
        type = loop.buffer_of(alloc.result)
        row_lanes = _row_lanes(alloc)
        size = product(_padded_shape(alloc.result, row_lanes)) * scope.lanes
        most, spare = loops.assumptions(alloc).upper(size), _overrun(alloc, size)
        room = -1 if alloc.wanted_scope == "scratch" else min(self._most_each, self._stack_left)
        if most is not None and most * type.dtype.bytes <= room:
            self._stack_left -= most * type.dtype.bytes
            local = self._declare(alloc, "local", Expr.of(max(most, 0) + spare))
            return Memory(local, lanes=scope.lanes, padded=True, row_lanes=row_lanes)
        slices = self._scratch_for_each(self.grid, alloc, size + spare)
        return Memory(*slices, scope.lanes, padded=True, row_lanes=row_lanes)

    def _element(self, access: sched.AccessOp, buffer: SSAValue) -> Expr:
        if row_lanes := self.memory[buffer].row_lanes:
            return flatten(access.index.data, _padded_shape(buffer, row_lanes))
        return super()._element(access, buffer)

    def _fill(self, alloc: sched.AllocOp, scope: Scope) -> None:
        assert alloc.init is not None
        memory = self.memory[alloc.result]
        size = product(_padded_shape(alloc.result, memory.row_lanes)) * scope.lanes
        lanes = _fill_lanes(alloc, size)
        value = scope.add(scalars.constant(alloc.init.array[0], alloc.init.data.dtype), alloc).result
        if lanes > 1:
            value = scope.add(loop.SplatOp(value, lanes), alloc).result
        offset = memory.base
        if not scope.ranges.holds(lanes - size):
            scope = scope.inside(scope.add(loop.ForOp("fill.i", ZERO, size.ceil_div(lanes)), alloc))
            offset += Expr.of("fill.i") * lanes
        scope.add(loop.StoreOp(value, memory.buffer, offset + (LANE if lanes > 1 else 0)), alloc)


def _fill_lanes(alloc: sched.AllocOp, size: Expr) -> int:
    """If one store filled a tile of narrow vectors, LLVM would shuffle them all within one wide register."""
    if size.const is None or not 0 < size.const <= _FILL_LANES:
        return _FILL_LANES
    nests = (loops.loops_around(use.operation, loops.scope_of(alloc.result)) for use in alloc.result.uses)
    widest = max((each.lanes for nest in nests for each in nest if each.kind == "vector"), default=size.const)
    return size.const if size.const % widest else widest


def _row_lanes(alloc: sched.AllocOp) -> int:
    """The lanes of the ragged vector loops that index the last axis, if all accesses have equal ones."""
    scope, found = loops.scope_of(alloc.result), set()
    for access in (use.operation for use in alloc.result.uses):
        assert isinstance(access, sched.AccessOp)
        nest, index = loops.loops_around(access, scope), access.index.data
        if len(index) < 2 or not nest or (vector := nest[-1]).kind != "vector" or len(access.buffers) > 1:
            return 0
        others = {symbol for position in index[:-1] for symbol in position.symbols}
        if index[-1] != Expr.of(vector.var) or vector.var in others or loops.gathers(access):
            return 0
        if vector.extent.symbols & {inner.var for inner in nest}:
            return 0
        if isinstance(access, sched.LoadOp) and access.conditions.data:
            return 0
        found.add((vector.lanes, vector.extent))
    lanes, extent = found.pop() if len(found) == 1 else (0, ZERO)
    return 0 if extent == lanes else lanes


def _padded_shape(buffer: SSAValue, row_lanes: int) -> tuple[Expr, ...]:
    shape = loop.buffer_of(buffer).shape
    return (*shape[:-1], Expr.of(row_lanes)) if row_lanes else shape


def _overrun(alloc: sched.AllocOp, size: Expr) -> int:
    """How far past the end a whole vector may reach, in a fill or in a loop with spare lanes."""
    filled_evenly = size.const is not None and (size.const <= _FILL_LANES or size.const % _FILL_LANES == 0)
    around = (nest for use in alloc.result.uses for nest in loops.loops_around(use.operation))
    ragged = [nest.lanes for nest in around if nest.kind == "vector" and nest.extent != nest.lanes]
    return max([0 if filled_evenly or alloc.init is None else _FILL_LANES, *ragged])
