"""Writes the scripts of a kernel from a list of tactics, each made of public primitives alone."""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Generic, TypeVar

from cinn_xdsl.base.errors import ScheduleError
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.dialects import sched
from cinn_xdsl.schedule.script import KernelSchedule, bucket_of

_Notes = TypeVar("_Notes")


@dataclass(frozen=True)
class Bucket:
    """A range of the symbols that wants a schedule of its own."""

    conditions: tuple[Expr, ...] = ()
    """When it is chosen, if no earlier bucket is."""
    typical: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Strategy(Generic[_Notes]):
    """Tactics, in order. Each takes the schedule, and notes that they all share."""

    tactics: Sequence[Callable[[KernelSchedule, _Notes], None]]
    essential: Callable[[KernelSchedule, _Notes], None]
    """The one that accuracy depends on. The others only change the speed."""
    instead: Mapping[object, Callable[[KernelSchedule, _Notes], None]] = field(default_factory=dict)

    def write_scripts(
        self, kernel: sched.KernelOp, buckets: Sequence[Bucket], notes: Callable[[Bucket], _Notes]
    ) -> list[sched.ScriptOp]:
        """One script for each bucket. Each is tried on a copy of the kernel as it is written."""
        scripts: list[sched.ScriptOp] = []
        for bucket in buckets:
            steps = self._write_steps(bucket_of(kernel, bucket.conditions, scripts), partial(notes, bucket))
            scripts.append(sched.ScriptOp(kernel.label, steps, bucket.conditions))
        return scripts

    def _write_steps(self, kernel: sched.KernelOp, new_notes: Callable[[], _Notes]) -> list[sched.StepOp]:
        """The primitives alone judge what is legal. If one cannot prove a step, its tactic is left out."""
        tactics = list(self.tactics)
        while True:
            schedule, notes = KernelSchedule(kernel.clone(), exact=False), new_notes()
            try:
                for tactic in tactics:
                    tactic(schedule, notes)
                return schedule.steps
            except ScheduleError as refusal:
                if tactic is self.essential:
                    raise
                logging.getLogger(__name__).info("@%s omits %s: %s", kernel.label, tactic.__name__, refusal)
                at = tactics.index(tactic)
                tactics[at : at + 1] = [self.instead[tactic]] if tactic in self.instead else []
