"""Estimates that depend on the processor."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.ir import Operation

from cinn_xdsl.base.target import Target
from cinn_xdsl.dialects import loop as loop_dialect, sched
from cinn_xdsl.schedule.tactics.estimates import Estimates, power_of_two_above, widest

# In instructions, for each register that a load picks its elements from.
SHUFFLE_COST = 2.0


@dataclass
class Costs(Estimates):
    target: Target
    grid_reduce: bool

    def native_lanes(self, op: Operation) -> int:
        """How many of the widest values in `op` fill one vector register."""
        return max(self.target.vector_bytes // widest(op), 2)

    def registers(self, access: sched.AccessOp, count: int) -> int:
        """How many that many of its elements fill. Narrow ones take fewer than their lanes do."""
        size = count * loop_dialect.buffer_of(access.buffers[0]).dtype.bytes
        return -(-size // self.target.vector_bytes)


def lanes_to_hold(count: int) -> int:
    """LLVM makes poor masks for a vector whose lanes are no power of two, and drops idle registers."""
    return max(power_of_two_above(count), 2)
