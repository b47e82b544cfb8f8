"""Gives each temporary of a GPU kernel its memory: a thread's registers, shared memory, or scratch."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from xdsl.ir import Block, SSAValue

from cinn_xdsl.analysis import loops
from cinn_xdsl.base.errors import ScheduleError
from cinn_xdsl.base.expr import ZERO, Expr, flatten, product
from cinn_xdsl.base.gpu import Gpu
from cinn_xdsl.dialects import loop, scalars, sched
from cinn_xdsl.dialects.locations import place_of
from cinn_xdsl.passes.lowering.buffers import Buffers, Memory
from cinn_xdsl.passes.lowering.ownership import View, own_part
from cinn_xdsl.passes.lowering.scope import Scope
from cinn_xdsl.passes.lowering.threads import Axis, Threads

# A larger array would not stay in registers, and a thread's stack is slower than shared memory.
_MAX_LOCAL_REGISTERS = 128


class GpuBuffers(Buffers):
    def __init__(
        self, kernel: sched.KernelOp, body: Block, grid: Sequence[tuple[str, Expr]], target: Gpu
    ) -> None:
        super().__init__(kernel, body, grid)
        self._shared_left = target.shared_bytes
        self._views: dict[SSAValue, View] = {}
        self._common: set[SSAValue] = set(kernel.outputs)
        partials: set[SSAValue] = set()
        for alloc in loops.statements(kernel):
            if not isinstance(alloc, sched.AllocOp) or alloc.result in self._common:
                continue
            if _is_left_by_blocks(alloc):
                partials.add(alloc.result)
            elif (part := _own_part(alloc, self.threads)) is not None:
                self._views[alloc.result] = part
            else:
                self._make_common(alloc.result)
        self.threads.plan(self._common, partials)

    def _make_common(self, buffer: SSAValue) -> None:
        """One thread updates what all can see, so the other accumulators of a reduction must follow."""
        assert isinstance(buffer.owner, sched.AllocOp)
        self._views[buffer] = _padded(View.of(buffer.owner), self.threads)
        self._common.add(buffer)
        for use in buffer.uses:
            for other in use.operation.buffers if isinstance(use.operation, sched.ReduceOp) else ():
                if other not in self._common:
                    self._make_common(other)

    def _place(self, alloc: sched.AllocOp, scope: Scope) -> Memory:
        size = self._views[alloc.result].size * scope.lanes
        if alloc.result not in self._common:
            return Memory(self._declare(alloc, "local", size, scope), lanes=scope.lanes, local=True)
        # It has a copy for each iteration of the thread loops around it.
        copy, copies = _position(list(self.threads.bound_at(alloc)))
        needed = (size * copies * loop.buffer_of(alloc.result).dtype.bytes).const
        if needed is not None and needed <= self._shared_left and alloc.wanted_scope != "scratch":
            self._shared_left -= needed
            return Memory(self._declare(alloc, "shared", size * copies), copy * size, scope.lanes)
        if alloc.wanted_scope == "shared":
            takes = "has no constant size" if needed is None else f"takes {needed} bytes"
            raise _refusal(alloc, f"it {takes}, and a block has {self._shared_left} bytes left")
        buffer, start = self._scratch_for_each(self.grid, alloc, size * copies)
        return Memory(buffer, start + copy * size, scope.lanes)

    def _fill(self, alloc: sched.AllocOp, scope: Scope) -> None:
        assert alloc.init is not None
        memory, size = self.memory[alloc.result], self._views[alloc.result].size * scope.lanes
        value = scope.add(scalars.constant(alloc.init.array[0], alloc.init.data.dtype), alloc).result
        if memory.local:
            lanes = size.evaluate({})
            value = scope.add(loop.SplatOp(value, lanes), alloc).result if lanes > 1 else value
            scope.add(loop.StoreOp(value, memory.buffer, Expr.of(loop.LANE if lanes > 1 else 0)), alloc)
            return
        position, step = _position(self.threads.unbound_at(alloc))
        if (steps := size.ceil_div(step)) != 1:
            scope = scope.inside(scope.add(loop.ForOp("fill.i", ZERO, steps), alloc))
            position += step * "fill.i"
        inside = [] if steps * step == size else [size - 1 - position]
        scope.add(loop.StoreOp(value, memory.buffer, memory.base + position, inside), alloc)

    def _element(self, access: sched.AccessOp, buffer: SSAValue) -> Expr:
        return self._views[buffer].offset(access) if buffer in self._views else loops.offset_of(access)


def _position(axes: Sequence[Axis]) -> tuple[Expr, Expr]:
    """A thread's number among those along the axes, and how many they are."""
    shape = [Expr.of(axis.size) for axis in axes]
    return flatten([Expr.of(axis.symbol) for axis in axes], shape), product(shape)


def _is_left_by_blocks(alloc: sched.AllocOp) -> bool:
    scope = alloc.parent_op()
    writes = (
        use.operation
        for use in alloc.result.uses
        if isinstance(use.operation, sched.StoreOp | sched.ReduceOp)
    )
    return any(around.kind == "parallel" for write in writes for around in loops.loops_around(write, scope))


def _own_part(alloc: sched.AllocOp, threads: Threads) -> View | None:
    """What a thread keeps of a temporary in its registers, if that is where it goes."""
    part = own_part(alloc, threads) if alloc.wanted_scope in (None, "local") else None
    if part is not None and _fits_a_thread(alloc, part):
        return part
    if alloc.wanted_scope == "local":
        too_large = (
            f"a thread's part of it must have a constant size of at most {_MAX_LOCAL_REGISTERS} registers"
        )
        raise _refusal(alloc, "threads use each other's elements of it" if part is None else too_large)
    return None


def _refusal(alloc: sched.AllocOp, cause: str) -> ScheduleError:
    return ScheduleError(
        f"{loops.element_name(alloc.result)} cannot be in {alloc.wanted_scope} memory: {cause}",
        place=place_of(alloc),
        hint="cut it down with compute_at, or give it no scope",
    )


def _fits_a_thread(alloc: sched.AllocOp, part: View) -> bool:
    lanes = product(around.lanes for around in loops.loops_around(alloc) if around.kind == "vector")
    registers = (part.size * lanes * max(loop.buffer_of(alloc.result).dtype.bytes // 4, 1)).const
    return registers is not None and 0 < registers <= _MAX_LOCAL_REGISTERS


def _padded(view: View, threads: Threads) -> View:
    """If a warp runs down a column, rows of an odd length put its elements in different banks.

    That is a length in vectors, if several threads load each one: they are most of the traffic.
    """
    unit = max((_shared_lanes(access, index, threads) for access, index in view.indices.items()), default=1)
    for access, index in view.indices.items():
        along_warp = {around.var for around in loops.loops_around(access) if around.kind == sched.THREAD_X}
        if any(position.symbols & along_warp for position in index[:-1]) and view.shape[-1] % (2 * unit) == 0:
            return replace(view, shape=(*view.shape[:-1], view.shape[-1] + unit))
    return view


def _shared_lanes(access: sched.AccessOp, index: Sequence[Expr], threads: Threads) -> int:
    """The lanes of a load along a row that all the threads of some axis make, and else 1."""
    if not isinstance(access, sched.LoadOp) or not index or not threads.unbound_at(access):
        return 1
    vectors = (around for around in loops.loops_around(access) if around.kind == "vector")
    return next((vector.lanes for vector in vectors if index[-1].stride(vector.var) == 1), 1)
