"""Gives each temporary of a CPU kernel its memory: the stack, or scratch."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import Block

from cinn_xdsl.analysis import loops
from cinn_xdsl.base.errors import ScheduleError
from cinn_xdsl.base.expr import ZERO, Expr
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
        size = type.size * scope.lanes
        most, spare = loops.assumptions(alloc).upper(size), _overrun(alloc, size)
        room = -1 if alloc.wanted_scope == "scratch" else min(self._most_each, self._stack_left)
        if most is not None and most * type.dtype.bytes <= room:
            self._stack_left -= most * type.dtype.bytes
            local = self._declare(alloc, "local", Expr.of(max(most, 0) + spare))
            return Memory(local, lanes=scope.lanes, padded=True)
        return Memory(*self._scratch_for_each(self.grid, alloc, size + spare), scope.lanes, padded=True)

    def _fill(self, alloc: sched.AllocOp, scope: Scope) -> None:
        assert alloc.init is not None
        memory, size = self.memory[alloc.result], loop.buffer_of(alloc.result).size * scope.lanes
        lanes = min(size.const or _FILL_LANES, _FILL_LANES)
        value = scope.add(scalars.constant(alloc.init.array[0], alloc.init.data.dtype), alloc).result
        if lanes > 1:
            value = scope.add(loop.SplatOp(value, lanes), alloc).result
        offset = memory.base
        if not scope.ranges.holds(lanes - size):
            scope = scope.inside(scope.add(loop.ForOp("fill.i", ZERO, size.ceil_div(lanes)), alloc))
            offset += Expr.of("fill.i") * lanes
        scope.add(loop.StoreOp(value, memory.buffer, offset + (LANE if lanes > 1 else 0)), alloc)


def _overrun(alloc: sched.AllocOp, size: Expr) -> int:
    """How far past the end a whole vector may reach, in a fill or in a loop with spare lanes."""
    filled_evenly = size.const is not None and (size.const <= _FILL_LANES or size.const % _FILL_LANES == 0)
    around = (nest for use in alloc.result.uses for nest in loops.loops_around(use.operation))
    ragged = [nest.lanes for nest in around if nest.kind == "vector" and nest.extent != nest.lanes]
    return max([0 if filled_evenly or alloc.init is None else _FILL_LANES, *ragged])
