"""What a search is for."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from cinn_xdsl.base.gpu import Gpu
from cinn_xdsl.base.target import Target
from cinn_xdsl.dialects import sched
from cinn_xdsl.schedule.cpu import automatic as cpu, buckets as cpu_buckets
from cinn_xdsl.schedule.gpu import automatic as gpu, buckets as gpu_buckets
from cinn_xdsl.schedule.script import bucket_of


@dataclass(frozen=True)
class Problem:
    """One bucket of a kernel. A kernel of constant shapes has just one."""

    kernel: sched.KernelOp
    """Not scheduled, and with the conditions of its bucket."""
    default: sched.ScriptOp
    typical: Mapping[str, int]
    machine: Target | Gpu
    grid_reduce: bool


def problems_of(kernel: sched.KernelOp, machine: Target | Gpu, grid_reduce: bool) -> Sequence[Problem]:
    """The buckets of the automatic schedule, in order."""
    if isinstance(machine, Gpu):
        buckets = gpu_buckets.choose_buckets(kernel, machine)
        scripts = gpu.write_scripts(kernel, machine, grid_reduce)
    else:
        buckets = cpu_buckets.choose_buckets(kernel, machine)
        scripts = cpu.write_scripts(kernel, machine, grid_reduce)
    return [
        Problem(
            bucket_of(kernel, bucket.conditions, scripts[:n]), script, bucket.typical, machine, grid_reduce
        )
        for n, (bucket, script) in enumerate(zip(buckets, scripts))
    ]
