"""Writes the scripts for a kernel, from the public primitives alone."""

from __future__ import annotations

import logging
from collections.abc import Callable

from cinn_xdsl.base.errors import ScheduleError
from cinn_xdsl.base.target import Target
from cinn_xdsl.dialects import sched
from cinn_xdsl.schedule.cpu import short_rows, streams, tasks, temporaries, tiling, vector_axis, vectors
from cinn_xdsl.schedule.cpu.buckets import choose_buckets
from cinn_xdsl.schedule.cpu.costs import Costs
from cinn_xdsl.schedule.script import Schedule, bucket_of

_Tactic = Callable[[Schedule, Costs], None]

_TACTICS: tuple[_Tactic, ...] = (
    temporaries.inline_large_temporaries,
    vector_axis.order_by_stores,
    vector_axis.merge_loops,
    vector_axis.place_vector_axes,
    short_rows.transpose_short_rows,
    tiling.pack_strided_loads,
    streams.stream_large_outputs,
    streams.prefetch_inputs,
    tasks.divide_into_tasks,
    vectors.vectorize,
    vectors.unroll_short_loops,
)
# The other tactics only change the speed, but sums must be accurate with vectors or without.
_INSTEAD: dict[_Tactic, list[_Tactic]] = {vectors.vectorize: [vectors.keep_scalar]}


def write_scripts(kernel: sched.KernelOp, target: Target) -> list[sched.ScriptOp]:
    """One script for each bucket. Each is tried on a copy of the kernel as it is written."""
    scripts: list[sched.ScriptOp] = []
    for bucket in choose_buckets(kernel, target):
        steps = _write_steps(bucket_of(kernel, bucket.conditions, scripts), Costs(target, bucket.typical))
        scripts.append(sched.ScriptOp(kernel.label, steps, bucket.conditions))
    return scripts


def _write_steps(kernel: sched.KernelOp, costs: Costs) -> list[sched.StepOp]:
    """The primitives alone judge what is legal. If one cannot prove a step, its tactic is left out."""
    tactics, done = list(_TACTICS), 0
    schedule = Schedule(kernel.clone())
    while done < len(tactics):
        try:
            tactics[done](schedule, costs)
            done += 1
        except ScheduleError as refusal:
            if (tactic := tactics[done]) is vectors.keep_scalar:
                raise
            logging.getLogger(__name__).info("@%s omits %s: %s", kernel.label, tactic.__name__, refusal)
            tactics[done : done + 1] = _INSTEAD.get(tactic, [])
            schedule, done = Schedule(kernel.clone()), 0
    return schedule.steps
