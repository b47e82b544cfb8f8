"""Compiles, checks and times programs of one kernel, which are given as text."""

from __future__ import annotations

import statistics
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from cinn_xdsl.analysis.verification import verify_module
from cinn_xdsl.api.building import build
from cinn_xdsl.api.options import CompileOptions
from cinn_xdsl.api.tuning.samples import Sample
from cinn_xdsl.base.collector import paused_collector
from cinn_xdsl.dialects import sched
from cinn_xdsl.dialects.reading import parse_module
from cinn_xdsl.passes.pipelines import run_pipeline

# The default, the leader and the candidate, and room for the last one that lost.
_PROGRAMS_KEPT = 4
# One time is the median of the calls that fit in this long.
_SECONDS, _MOST_CALLS = 0.002, 50
# A call this long is not swayed by what the one before it left in the caches.
_LONG_SECONDS = 0.02


@dataclass(frozen=True)
class Job:
    target: str
    default: str
    sizes: Sequence[Mapping[str, int]]


class Bench:
    def __init__(self, job: Job) -> None:
        self._options = CompileOptions(job.target)
        self._compiled = lru_cache(_PROGRAMS_KEPT)(self._compile)
        self._default = job.default, self._compile(job.default)
        default = self._default[1]
        kernel = next(op for op in parse_module(job.default).ops if isinstance(op, sched.KernelOp))
        self._samples = [Sample(kernel, default.signature.inputs, sizes, default) for sizes in job.sizes]
        # A GPU's inputs are copied to it once.
        on_gpu = self._options.is_for_gpu
        self._inputs = [
            default.stage(sample.timed)[0] if on_gpu else sample.timed for sample in self._samples
        ]

    def fault(self, program: str) -> str | None:
        """How its results differ from the default's, if they do. It raises if it does not compile."""
        executable = self._executable(program)
        return next(filter(None, (sample.fault(executable) for sample in self._samples)), None)

    def seconds(self, program: str) -> list[float]:
        """At each of the job's sizes."""
        executable = self._executable(program)
        return [_seconds(executable, inputs) for inputs in self._inputs]

    def _executable(self, program: str) -> Any:
        return self._default[1] if program == self._default[0] else self._compiled(program)

    def _compile(self, program: str) -> Any:
        with paused_collector():
            run_pipeline(module := parse_module(program))
            verify_module(module)
            return build(module, self._options).executable


def _seconds(executable: Any, inputs: Sequence[object]) -> float:
    if (first := float(sum(executable.profile(*inputs)))) > _LONG_SECONDS:
        return first
    times: list[float] = []
    end = time.perf_counter() + _SECONDS
    while not times or (time.perf_counter() < end and len(times) < _MOST_CALLS):
        times.append(sum(executable.profile(*inputs)))
    # A clock that is coarser than the kernel must not give a ratio of zeros.
    return max(statistics.median(times), 1e-9)
