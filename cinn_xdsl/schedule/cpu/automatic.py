"""Writes the scripts for a kernel, from the public primitives alone."""

from __future__ import annotations

from cinn_xdsl.base.target import Target
from cinn_xdsl.dialects import sched
from cinn_xdsl.schedule.cpu import streams, tasks, temporaries, tiling, vector_axis, vectors
from cinn_xdsl.schedule.cpu.buckets import choose_buckets
from cinn_xdsl.schedule.cpu.costs import Costs
from cinn_xdsl.schedule.script import Schedule, bucket_of


def write_scripts(kernel: sched.KernelOp, target: Target) -> list[sched.ScriptOp]:
    """One script for each bucket. Each is tried on a copy of the kernel as it is written."""
    scripts: list[sched.ScriptOp] = []
    for bucket in choose_buckets(kernel, target):
        schedule = Schedule(bucket_of(kernel, bucket.conditions, scripts))
        _schedule(schedule, Costs(target, bucket.typical))
        scripts.append(sched.ScriptOp(kernel.label, schedule.steps, bucket.conditions))
    return scripts


def _schedule(schedule: Schedule, costs: Costs) -> None:
    temporaries.inline_large_temporaries(schedule, schedule.kernel, costs)
    vector_axis.merge_loops(schedule, schedule.kernel)
    vector_axis.place_vector_axes(schedule, costs)
    tiling.pack_strided_loads(schedule, costs)
    streams.stream_large_outputs(schedule, costs)
    streams.prefetch_next_rows(schedule, costs)
    tasks.divide_into_tasks(schedule, costs)
    vectors.bound_additions(schedule, costs)
    vectors.vectorize(schedule, costs)
    vectors.unroll_short_loops(schedule)
