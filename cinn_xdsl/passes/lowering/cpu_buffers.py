"""Gives each temporary of a CPU kernel its memory: the stack, or scratch."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from xdsl.ir import Block, SSAValue

from cinn_xdsl.analysis import loops
from cinn_xdsl.base.errors import ScheduleError
from cinn_xdsl.base.expr import ZERO, Expr, flatten, product
from cinn_xdsl.base.target import Target
from cinn_xdsl.dialects import loop, scalars, sched
from cinn_xdsl.dialects.locations import place_of
from cinn_xdsl.dialects.loop.types import LANE
from cinn_xdsl.passes.lowering.buffers import Buffers, Memory, vector_along_row
from cinn_xdsl.passes.lowering.scope import Scope

# All the local buffers of a kernel together stay far below the smallest stack of a thread.
_MAX_STACK_BUFFERS = 6
_FILL_LANES = 64
_MAX_REGISTERS = 4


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
        is_cached = loops.assumptions(kernel).holds(target.streaming_bytes - 1 - loops.bytes_of(kernel))
        for output in () if is_cached else kernel.outputs:
            stores = (use.operation for use in output.uses)
            if not any(isinstance(store, sched.StoreOp) and store.streaming for store in stores):
                distance = target.prefetch_bytes // 2 // loop.buffer_of(output).dtype.bytes
                self.memory[output] = replace(self.memory[output], prefetch_distance=distance)
        self._most_each, self._stack_left = target.stack_bytes, _MAX_STACK_BUFFERS * target.stack_bytes

    def _place(self, alloc: sched.AllocOp, scope: Scope) -> Memory:
        """On the stack if it fits, and else in a slice of scratch for each task."""
        type = loop.buffer_of(alloc.result)
        lanes, extent = _row_vectors(alloc)
        row_lanes = 0 if extent == lanes else lanes
        size = product(_padded_shape(alloc.result, row_lanes)) * scope.lanes
        most, spare = loops.assumptions(alloc).upper(size), _overrun(alloc, size)
        room = -1 if alloc.wanted_scope == "scratch" else min(self._most_each, self._stack_left)
        if most is not None and most * type.dtype.bytes <= room:
            self._stack_left -= most * type.dtype.bytes
            local = self._declare(alloc, "local", Expr.of(max(most, 0) + spare))
            is_few_vectors = lanes and scope.lanes == 1 and size == most and most <= _MAX_REGISTERS * lanes
            registers = (
                (most // lanes, lanes) if is_few_vectors and (row_lanes or type.shape[-1] == lanes) else None
            )
            return Memory(local, lanes=scope.lanes, padded=True, row_lanes=row_lanes, registers=registers)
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
    scope, accesses = loops.scope_of(alloc.result), [use.operation for use in alloc.result.uses]
    vectors = [(a, each) for a in accesses for each in loops.loops_around(a, scope) if each.kind == "vector"]
    widest = max((each.lanes for _, each in vectors), default=size.const)
    ragged = (each for a, each in vectors if each.extent != each.lanes and each.var in loops.symbols_of([a]))
    if widest > size.const and any(each.lanes == widest for each in ragged):
        # `_overrun` leaves room for its spare lanes. Unset, they would make each use wait for the last.
        return widest
    return size.const if size.const % widest else widest


def _row_vectors(alloc: sched.AllocOp) -> tuple[int, Expr]:
    """The lanes and extent of the vector loops that index the last axis, if all writes have equal ones, or 0.

    Ragged rows are then padded. End to end their vectors would overlap, and a load would wait for two stores.
    """
    found, others = set(), []
    for access in (use.operation for use in alloc.result.uses):
        assert isinstance(access, sched.AccessOp)
        if vector := vector_along_row(access):
            found.add((vector.lanes, vector.extent))
        elif isinstance(access, sched.LoadOp) and not _is_contiguous(access):
            others.append(access)
        else:
            return 0, ZERO
    if len(found) != 1:
        return 0, ZERO
    lanes, extent = found.pop()
    return (
        (lanes, extent)
        if all(_survives_padding(load, alloc, lanes, extent) for load in others)
        else (0, ZERO)
    )


def _survives_padding(load: sched.LoadOp, alloc: sched.AllocOp, lanes: int, extent: Expr) -> bool:
    """A padded row has only `lanes` elements, and those past `extent` do not keep their initial value."""
    ranges, kept = loops.ranges_at(load), Expr.of(lanes) if alloc.init is None else extent
    length = loop.buffer_of(alloc.result).shape[-1]
    return ranges.holds(kept - length) or ranges.holds(kept - 1 - load.index.data[-1])


def _is_contiguous(load: sched.LoadOp) -> bool:
    nest = loops.loops_around(load)
    return any(each.kind == "vector" and loops.offset_of(load).stride(each.var) == 1 for each in nest)


def _padded_shape(buffer: SSAValue, row_lanes: int) -> tuple[Expr, ...]:
    shape = loop.buffer_of(buffer).shape
    return (*shape[:-1], Expr.of(row_lanes)) if row_lanes else shape


def _overrun(alloc: sched.AllocOp, size: Expr) -> int:
    """How far past the end a whole vector may reach, in a fill or in a loop with spare lanes."""
    filled_evenly = size.const is not None and (size.const <= _FILL_LANES or size.const % _FILL_LANES == 0)
    around = (nest for use in alloc.result.uses for nest in loops.loops_around(use.operation))
    ragged = [nest.lanes for nest in around if nest.kind == "vector" and nest.extent != nest.lanes]
    return max([0 if filled_evenly or alloc.init is None else _FILL_LANES, *ragged])
