"""Gives each buffer of a sched kernel its memory. Each kind of machine has a subclass for the temporaries."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from xdsl.ir import Block, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from cinn_xdsl.analysis import loops
from cinn_xdsl.base.expr import ZERO, Expr, flatten, maximum, minimum, product
from cinn_xdsl.dialects import loop, sched
from cinn_xdsl.dialects.loop.types import LANE
from cinn_xdsl.passes.lowering.scope import Scope
from cinn_xdsl.passes.lowering.threads import Threads


class NotOneLaunch(Exception):
    """Some tasks of a kernel would have to wait for others, so `launches` must cut it."""


@dataclass(frozen=True)
class Memory:
    buffer: SSAValue
    base: Expr = ZERO
    lanes: int = 1
    """If it was allocated within a vector loop: how many copies of each element lie side by side."""
    padded: bool = False
    """Whether one task owns it, and any vector that starts within it may be read and written whole."""
    row_lanes: int = 0
    """If not 0, each row is one vector of that many lanes, and nothing uses those that a mask leaves out."""
    registers: tuple[int, int] | None = None
    """If it is a few rows that are each stored as one vector: how many, and their lanes."""
    partial: bool = False
    """Whether the blocks of a tile each leave a partial result in it."""
    is_input: bool = False
    prefetch_distance: int = 0
    """For an output that may not be in any cache: how many elements a masked store asks ahead for."""
    local: bool = False
    """Whether each thread of a GPU block has its own."""


class Outline:
    """What is looked up in a block for each piece of its loops. A piece of a concat needs few of the ops."""

    def __init__(self, block: sched.BlockOp) -> None:
        self.positions = {op: position for position, op in enumerate(loops.children(block))}
        self.effects = [op for op in self.positions if not op.results]
        self.gathered = loops.gathered_symbols(block)
        buffers = (op.buffers[0] for op in self.positions if isinstance(op, sched.AccessOp))
        self.temporaries = {buffer for buffer in buffers if isinstance(buffer.owner, sched.AllocOp)}


class Buffers(ABC):
    def __init__(self, kernel: sched.KernelOp, body: Block, grid: Sequence[tuple[str, Expr]]) -> None:
        self.kernel, self.body, self.grid = kernel, body, grid
        self.threads = Threads(kernel)
        self.memory: dict[SSAValue, Memory] = {
            old: Memory(new, is_input=kernel.is_input(old)) for old, new in zip(kernel.args, body.args)
        }
        self.registers: dict[SSAValue, SSAValue] = {}
        """The values of the temporaries that need no memory."""
        self.outline = cache(Outline)

    def share(self, alloc: sched.AllocOp, tiles: Sequence[tuple[str, Expr]]) -> None:
        """Put partial results in scratch, with a copy for each spatial tile."""
        size = loop.buffer_of(alloc.result).size
        self.memory[alloc.result] = Memory(*self._scratch_for_each(tiles, alloc, size), partial=True)

    def allocate(self, alloc: sched.AllocOp, scope: Scope) -> None:
        """The pieces of a loop share a temporary's memory, except that each declares a thread's own."""
        if alloc.result in self.memory and self.memory[alloc.result].local:
            del self.memory[alloc.result]
        if alloc.result not in self.memory:
            # A value does not outlive the `if` that guards its statement.
            if is_register(alloc) and not scope.guards:
                return
            self.memory[alloc.result] = self._place(alloc, scope)
        if alloc.init is not None and loop.buffer_of(alloc.result).size != 0:
            self._fill(alloc, scope)

    def offset(self, access: sched.AccessOp, buffer: SSAValue, scope: Scope) -> Expr:
        memory, offset = self.memory[buffer], scope.expr(self._element(access, buffer))
        return memory.base + (offset * memory.lanes + LANE if memory.lanes > 1 else offset)

    @abstractmethod
    def _place(self, alloc: sched.AllocOp, scope: Scope) -> Memory: ...

    @abstractmethod
    def _fill(self, alloc: sched.AllocOp, scope: Scope) -> None: ...

    def _element(self, access: sched.AccessOp, buffer: SSAValue) -> Expr:
        return loops.offset_of(access)

    def _declare(self, alloc: sched.AllocOp, kind: str, size: Expr, scope: Scope | None = None) -> SSAValue:
        """In `scope`, or else at the start of the kernel."""
        new = loop.AllocOp(kind, loop.BufferType.of(loop.buffer_of(alloc.result).dtype, [size]))
        new.result.name_hint, new.location = alloc.result.name_hint, alloc.location
        Rewriter.insert_op(new, InsertPoint.at_end(scope.block) if scope else InsertPoint.at_start(self.body))
        return new.result

    def _scratch_for_each(
        self, axes: Sequence[tuple[str, Expr]], alloc: sched.AllocOp, size: Expr
    ) -> tuple[SSAValue, Expr]:
        """A new argument with `size` elements for each point of some axes, and where this point's start."""
        shape = [extent for _, extent in axes]
        whole = size_in_bucket(product(shape) * size, self.kernel.conditions.data)
        type = loop.BufferType.of(loop.buffer_of(alloc.result).dtype, [whole])
        argument = self.body.insert_arg(type, len(self.body.args))
        argument.name_hint = alloc.result.name_hint and f"{alloc.result.name_hint}_partial"
        return argument, flatten([Expr.of(name) for name, _ in axes], shape) * size


def vector_along_row(access: sched.AccessOp) -> sched.ForOp | None:
    """The vector loop whose lanes are a row of a temporary, if the access is to all of that row."""
    nest, index = loops.loops_around(access, loops.scope_of(access.buffers[0])), access.index.data
    if len(index) < 2 or not nest or (vector := nest[-1]).kind != "vector" or len(access.buffers) > 1:
        return None
    others = {symbol for position in index[:-1] for symbol in position.symbols}
    if index[-1] != Expr.of(vector.var) or vector.var in others or loops.gathers(access):
        return None
    is_guarded = isinstance(access, sched.LoadOp) and access.conditions.data
    return None if is_guarded or vector.extent.symbols & {inner.var for inner in nest} else vector


def size_in_bucket(size: Expr, conditions: Sequence[Expr]) -> Expr:
    """`size` where the conditions hold and 0 elsewhere, so that a bucket costs no memory unless it runs."""
    return product([size, *(minimum(maximum(condition + 1, 0), 1) for condition in conditions)])


def is_register(alloc: sched.AllocOp) -> bool:
    """A scalar that one block beside it stores, before any reads it."""
    if (
        alloc.init is not None
        or loop.buffer_of(alloc.result).rank
        or alloc.wanted_scope not in (None, "local")
    ):
        return False
    parent = loops.scope_of(alloc.result)
    users = [access for access in loops.accesses_in(parent) if alloc.result in access.buffers]
    if any(isinstance(user, sched.LoadOp) and user.conditions.data for user in users):
        return False
    writers = [user for user in users if not isinstance(user, sched.LoadOp)]
    return writers == users[:1] and all(user.parent_op() in loops.children(parent) for user in writers)
