"""Recomputes the values that are too large to keep, or too cheap to be worth it."""

from __future__ import annotations

from cinn_xdsl.dialects import sched
from cinn_xdsl.schedule.cpu.costs import Costs
from cinn_xdsl.schedule.script import KernelSchedule
from cinn_xdsl.schedule.tactics.temporaries import inline_temporaries

# Up to this many instructions, computing again beats an array that has left the nearest cache.
_CHEAP = 6


def inline_large_temporaries(
    schedule: KernelSchedule, costs: Costs, within: sched.ForOp | None = None, copies: int = 1
) -> None:
    """Among the arrays that live `within` a loop, each of which is about to be needed `copies` times."""
    inline_temporaries(
        schedule,
        within or schedule.kernel,
        costs.target.near_cache_bytes // copies,
        lambda size, cost: size * copies > costs.target.stack_bytes or cost <= _CHEAP,
    )
