"""Estimates of what loops and accesses cost, for one bucket of a kernel."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from xdsl.ir import Operation

from cinn_xdsl.analysis import loops
from cinn_xdsl.analysis.estimates import estimate
from cinn_xdsl.base.expr import Expr, total
from cinn_xdsl.dialects import loop as loop_dialect, scalars, sched
from cinn_xdsl.dialects.attributes import expressions_of

# An instruction handles about this many bytes in the time that one byte takes to come from memory.
_BYTES_PER_INSTRUCTION = 10
# An index that comes from more lookups than this is taken to vary. Else each of a chain would search it all.
_MAX_LOOKUPS = 8


@dataclass
class Estimates:
    typical: Mapping[str, int]
    """The values of the symbols that this bucket is tuned for."""

    def size(self, value: Expr) -> int:
        return estimate(value, self.typical)

    def trips(self, loop: sched.ForOp) -> int:
        """A ragged tile is longest at first. A triangle that grows counts as it is half way."""
        around = [outer for outer in loops.loops_around(loop) if outer.var in loop.extent.symbols]
        first, middle = {o.var: 0 for o in around}, {o.var: self.trips(o) // 2 for o in around}
        return max(1, *(estimate(loop.extent, {**self.typical, **at}) for at in (first, middle)))

    def stride(self, access: sched.AccessOp, loop: sched.ForOp) -> int | None:
        """In elements. `None` if it is not the same at each step."""
        stride = loops.offset_of(access).stride(loop.var)
        if stride is None or (loops.gathers(access) and _gathers_along(access, loop)):
            return None
        # A symbolic stride is never known to be small.
        return max(self.size(stride), 1024) if stride.const is None else stride.const

    def work(self, op: Operation) -> Expr:
        """The time of one run of a statement, as the bytes that memory moves in that time."""
        if isinstance(op, sched.ForOp):
            return loops.most_iterations(op) * self.body_work(op)
        if not isinstance(op, sched.BlockOp):
            return Expr.of(0)
        arguments = [
            a.buffers[0] for a in loops.accesses_in(op) if not isinstance(a.buffers[0].owner, Operation)
        ]
        moved = sum(loop_dialect.buffer_of(buffer).dtype.bytes for buffer in arguments)
        return Expr.of(max(moved, instructions(op) * widest(op) // _BYTES_PER_INSTRUCTION, 1))

    def body_work(self, parent: loops.Parent) -> Expr:
        return total(map(self.work, loops.children(parent)))

    def heavy(self, parent: loops.Parent) -> list[sched.ForOp]:
        """The loops directly in `parent` whose work is not negligible beside the others'."""
        works = {loop: self.size(self.work(loop)) for loop in loops.inner_loops(parent)}
        most = max(works.values(), default=0)
        return [loop for loop, work in works.items() if work * 32 >= most]


def instructions(op: Operation) -> int:
    """In one run of each block within `op`."""
    return sum(scalars.cost_of(inner) for block in loops.blocks_in(op) for inner in loops.children(block))


def widest(op: Operation) -> int:
    """The bytes of the widest element that `op` loads, stores or casts to, as it is in a register."""
    dtypes = [loop_dialect.buffer_of(access.buffers[0]).dtype for access in loops.accesses_in(op)]
    inner = (inner for block in loops.blocks_in(op) for inner in loops.children(block))
    dtypes += [loop_dialect.dtype_of(cast.result) for cast in inner if isinstance(cast, loop_dialect.CastOp)]
    return max((dtype.accumulator.bytes for dtype in dtypes), default=4)


def _gathers_along(access: sched.AccessOp, loop: sched.ForOp) -> bool:
    """Whether a loaded index of `access` may change from one iteration of `loop` to the next."""
    pending: list[Operation] = [*loops.lets_of(access)]
    seen, lookups = set(pending), 0
    while pending:
        op = pending.pop()
        lookups += isinstance(op, loop_dialect.LetOp)
        local = isinstance(op, sched.LoadOp) and loops.lives_within(op.buffer, loop)
        if local or lookups > _MAX_LOOKUPS or any(loop.var in value.symbols for value in expressions_of(op)):
            return True
        sources = [*(value.owner for value in op.operands), *loops.lets_of(op)]
        new = {each for each in sources if isinstance(each, Operation) and each.parent is op.parent} - seen
        seen |= new
        pending += new
    return False


def power_of_two_above(count: int) -> int:
    """The least that is no smaller."""
    return 1 << max(count - 1, 0).bit_length()
