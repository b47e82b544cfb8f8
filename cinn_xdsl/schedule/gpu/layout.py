"""What the tactics know of a kernel's threads: the estimates, and what the earlier ones have decided."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

from xdsl.ir import BlockArgument, Operation

from cinn_xdsl.analysis import loops
from cinn_xdsl.base.gpu import Gpu
from cinn_xdsl.dialects import loop as loop_dialect, sched
from cinn_xdsl.schedule.tactics.estimates import Estimates


@dataclass
class Layout(Estimates):
    gpu: Gpu
    grid_reduce: bool
    lanes: int = 1
    """The elements that a thread takes at once."""
    width: int = 1
    """The threads along a row."""
    height: int = 1
    """The threads down the rows."""
    rows: list[sched.ForOp] = field(default_factory=list)
    """The loops that those share."""

    def leaves(self, parent: loops.Parent) -> list[sched.ForOp]:
        """The innermost loops that do the bulk of the work."""
        return [leaf for loop in self.heavy(parent) for leaf in self.leaves(loop) or [loop]]

    def points(self, op: Operation) -> int:
        """How often it runs."""
        return math.prod(map(self.trips, loops.loops_around(op)))

    def bytes_of(self, access: sched.AccessOp) -> int:
        return self.size(loop_dialect.buffer_of(access.buffers[0]).bytes)


def global_accesses(op: Operation) -> list[sched.AccessOp]:
    """Those to the kernel's inputs and outputs."""
    return [access for access in loops.accesses_in(op) if isinstance(access.buffers[0], BlockArgument)]


def element_bytes(access: sched.AccessOp) -> int:
    return loop_dialect.buffer_of(access.buffers[0]).dtype.bytes
