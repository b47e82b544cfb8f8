"""Gives each buffer of a sched kernel its memory: a register, the stack, or scratch."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.ir import Block, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from cinn_xdsl.analysis import loops
from cinn_xdsl.base.expr import ZERO, Expr, flatten, maximum, minimum, product
from cinn_xdsl.base.target import Target
from cinn_xdsl.dialects import loop, scalars, sched
from cinn_xdsl.dialects.loop.types import LANE
from cinn_xdsl.passes.lowering.scope import Scope

# All the local buffers of a kernel together stay far below the smallest stack of a thread.
_MAX_STACK_BUFFERS = 6
_FILL_LANES = 64


@dataclass(frozen=True)
class Memory:
    buffer: SSAValue
    base: Expr = ZERO
    lanes: int = 1
    """If it was allocated within a vector loop: how many copies of each element lie side by side."""
    padded: bool = False
    """Whether one task owns it, and any vector that starts within it may be read and written whole."""
    shared: bool = False
    """Whether the tasks of a tile each leave a partial result in it."""


class Buffers:
    def __init__(
        self, kernel: sched.KernelOp, body: Block, grid: Sequence[tuple[str, Expr]], target: Target
    ) -> None:
        self.kernel, self.body, self.grid, self.target = kernel, body, grid, target
        self.memory: dict[SSAValue, Memory] = {old: Memory(new) for old, new in zip(kernel.args, body.args)}
        self.registers: dict[SSAValue, SSAValue] = {}
        """The values of the temporaries that need no memory."""
        self._stack_left = _MAX_STACK_BUFFERS * target.stack_bytes

    def share(self, alloc: sched.AllocOp, tiles: Sequence[tuple[str, Expr]]) -> None:
        """Put partial results in scratch, with a copy for each spatial tile."""
        type, (index, shape) = loop.buffer_of(alloc.result), _index_and_shape(tiles)
        buffer = self._scratch(alloc, product(shape) * type.size)
        self.memory[alloc.result] = Memory(buffer, flatten(index, shape) * type.size, shared=True)

    def allocate(self, alloc: sched.AllocOp, scope: Scope) -> None:
        if _is_register(alloc):
            return
        size = loop.buffer_of(alloc.result).size * scope.lanes
        if alloc.result not in self.memory:
            self.memory[alloc.result] = self._private(alloc, size, scope)
        if alloc.init is not None and size != 0:
            self._fill(alloc, size, scope)

    def _private(self, alloc: sched.AllocOp, size: Expr, scope: Scope) -> Memory:
        """On the stack if it fits, and else in a slice of scratch for each task."""
        dtype, most = loop.buffer_of(alloc.result).dtype, loops.assumptions(alloc).upper(size)
        spare = _overrun(alloc, size)
        if most is not None and most * dtype.bytes <= min(self.target.stack_bytes, self._stack_left):
            self._stack_left -= most * dtype.bytes
            local = loop.AllocOp("local", loop.BufferType.of(dtype, [max(most, 0) + spare]))
            local.result.name_hint, local.location = alloc.result.name_hint, alloc.location
            Rewriter.insert_op(local, InsertPoint.at_start(self.body))
            return Memory(local.result, lanes=scope.lanes, padded=True)
        (index, shape), stride = _index_and_shape(self.grid), size + spare
        return Memory(
            self._scratch(alloc, product(shape) * stride),
            flatten(index, shape) * stride,
            scope.lanes,
            padded=True,
        )

    def _scratch(self, alloc: sched.AllocOp, size: Expr) -> SSAValue:
        type = loop.BufferType.of(
            loop.buffer_of(alloc.result).dtype, [size_in_bucket(size, self.kernel.conditions.data)]
        )
        argument = self.body.insert_arg(type, len(self.body.args))
        argument.name_hint = alloc.result.name_hint and f"{alloc.result.name_hint}_partial"
        return argument

    def _fill(self, alloc: sched.AllocOp, size: Expr, scope: Scope) -> None:
        assert alloc.init is not None
        memory, lanes = self.memory[alloc.result], min(size.const or _FILL_LANES, _FILL_LANES)
        value = scope.add(scalars.constant(alloc.init.array[0], alloc.init.data.dtype), alloc).result
        if lanes > 1:
            value = scope.add(loop.SplatOp(value, lanes), alloc).result
        offset = memory.base
        if not scope.ranges.holds(lanes - size):
            scope = scope.inside(scope.add(loop.ForOp("fill.i", ZERO, size.ceil_div(lanes)), alloc))
            offset += Expr.of("fill.i") * lanes
        scope.add(loop.StoreOp(value, memory.buffer, offset + (LANE if lanes > 1 else 0)), alloc)

    def offset(self, access: sched.AccessOp, buffer: SSAValue, scope: Scope) -> Expr:
        memory, offset = self.memory[buffer], scope.expr(loops.offset_of(access))
        return memory.base + (offset * memory.lanes + LANE if memory.lanes > 1 else offset)


def size_in_bucket(size: Expr, conditions: Sequence[Expr]) -> Expr:
    """`size` where the conditions hold and 0 elsewhere, so that a bucket costs no memory unless it runs."""
    return product([size, *(minimum(maximum(condition + 1, 0), 1) for condition in conditions)])


def _overrun(alloc: sched.AllocOp, size: Expr) -> int:
    """How far past the end a whole vector may reach, in a fill or in a loop with spare lanes."""
    filled_evenly = size.const is not None and (size.const <= _FILL_LANES or size.const % _FILL_LANES == 0)
    around = (nest for use in alloc.result.uses for nest in loops.loops_around(use.operation))
    ragged = [nest.lanes for nest in around if nest.kind == "vector" and nest.extent != nest.lanes]
    return max([0 if filled_evenly or alloc.init is None else _FILL_LANES, *ragged])


def _index_and_shape(grid: Sequence[tuple[str, Expr]]) -> tuple[list[Expr], list[Expr]]:
    return [Expr.of(name) for name, _ in grid], [extent for _, extent in grid]


def _is_register(alloc: sched.AllocOp) -> bool:
    """A scalar that one block beside it stores, before any reads it."""
    if alloc.init is not None or loop.buffer_of(alloc.result).rank:
        return False
    parent = loops.scope_of(alloc.result)
    users = [access for access in loops.accesses_in(parent) if alloc.result in access.buffers]
    writers = [user for user in users if not isinstance(user, sched.LoadOp)]
    return writers == users[:1] and all(user.parent_op() in loops.children(parent) for user in writers)
