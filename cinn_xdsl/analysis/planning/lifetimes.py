"""When each buffer of a host function is live. The steps of a loop's body count as those of one iteration."""

from __future__ import annotations

from collections.abc import Hashable, Mapping

from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue

from cinn_xdsl.analysis.host_loops import HostLoop
from cinn_xdsl.dialects import loop


class Exchanges:
    """The buffers whose memory each one may have, after the swaps that have been noted."""

    def __init__(self) -> None:
        self._partners: dict[SSAValue, tuple[SSAValue, ...]] = {}

    def note(self, step: Operation) -> None:
        for op in step.walk():
            if isinstance(op, loop.SwapOp):
                joined = tuple(dict.fromkeys([*self.partners(op.first), *self.partners(op.second)]))
                self._partners.update(dict.fromkeys(joined, joined))

    def partners(self, buffer: SSAValue) -> tuple[SSAValue, ...]:
        """It is among them."""
        return self._partners.get(buffer, (buffer,))


def lifetimes_of(host: FuncOp, waves: Mapping[Operation, int]) -> dict[loop.AllocOp, range]:
    """The times from each alloc to the last use of its memory. The steps of a wave share a time."""
    first: dict[loop.AllocOp, int] = {}
    last: dict[SSAValue, int] = {}
    exchanges = Exchanges()

    def visit(block: Block, now: int) -> int:
        wave: Hashable = None
        for op in block.ops:
            if isinstance(op, loop.AllocOp):
                first[op] = now + 1
            elif op.operands or op.regions or op in waves:
                now, wave = now + (waves.get(op, op) != wave), waves.get(op, op)
                used = [buffer for inner in op.walk() for buffer in inner.operands]
                if isinstance(op, HostLoop):
                    exchanges.note(op)
                    now = visit(op.body.block, now)
                    # What comes from outside is needed again in the next iteration.
                    used = [
                        b for b in used if not (isinstance(b.owner, Operation) and op.is_ancestor(b.owner))
                    ]
                last.update((partner, now) for buffer in used for partner in exchanges.partners(buffer))
        return now

    visit(host.body.block, -1)
    return {op: range(start, last.get(op.result, -1) + 1) for op, start in first.items()}
