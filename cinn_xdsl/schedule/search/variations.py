"""Runs the tactics of an automatic schedule with other constants and tiles, and without some of them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias, TypeVar

from cinn_xdsl.analysis import loops
from cinn_xdsl.base.errors import ScheduleError
from cinn_xdsl.base.expr import Expr, ExprLike
from cinn_xdsl.base.gpu import Gpu
from cinn_xdsl.base.target import Target
from cinn_xdsl.dialects import sched
from cinn_xdsl.schedule.cpu import automatic as cpu, short_rows, streams, sweeps, tiling, vector_axis, vectors
from cinn_xdsl.schedule.cpu.costs import Costs
from cinn_xdsl.schedule.gpu import automatic as gpu, coalescing, registers, threads, unrolling
from cinn_xdsl.schedule.gpu.layout import Layout
from cinn_xdsl.schedule.script import KernelSchedule
from cinn_xdsl.schedule.search import register_tiles
from cinn_xdsl.schedule.search.choices import Choices
from cinn_xdsl.schedule.search.problem import Problem
from cinn_xdsl.schedule.tactics import nests
from cinn_xdsl.schedule.tactics.writing import Strategy

Tactic: TypeAlias = Callable[[KernelSchedule, Any], None]
_Machine = TypeVar("_Machine", Target, Gpu)

# What each constant may be multiplied by. `max_additions` is not here, since accuracy depends on it.
_SCALES: dict[type, Mapping[str, Sequence[float]]] = {
    Target: {
        "min_bytes_per_task": (4, 16, 0.25, 2, 64, 0.5),
        "tasks": (0.25, 0.5, 2, 4),
        "prefetch_bytes": (0.5, 2, 0.25, 4, 0.125),
        "near_cache_bytes": (8, 0.125, 32),
        "far_cache_bytes": (1 / 16,),
        # No lower, since a kernel's time does not show what its readers lose if its output is not cached.
        "streaming_bytes": (0.25,),
        "vector_bytes": (0.5,),
    },
    Gpu: {
        "threads": (0.5, 2, 0.25),
        "max_row_threads": (0.5, 2, 0.25),
        "register_bytes": (0.5, 2, 0.25),
        "shared_bytes": (0.5,),
        "blocks_per_multiprocessor": (2, 0.5, 4, 0.25),
        "min_bytes_per_task": (4, 0.25),
        "far_cache_bytes": (4, 0.25),
    },
}
_OPTIONAL: tuple[Tactic, ...] = (
    *(nests.order_by_stores, nests.merge_loops, short_rows.transpose_short_rows, tiling.pack_strided_loads),
    *(streams.stream_large_outputs, streams.prefetch_inputs),
    *(sweeps.sweep_rows_together, vectors.unroll_short_loops),
    *(coalescing.transpose_tiles, registers.keep_rows, threads.vectorize, unrolling.unroll),
)
# The tactics whose splits make tiles, which later tactics adapt to.
_TILING: tuple[Tactic, ...] = (vector_axis.place_vector_axes, tiling.pack_strided_loads)
_TILES_VARIED = 2
# In registers: one, a few whose latencies overlap, and a stretch of a row.
_VECTOR_TILES = (4, 1, 2, 16, 64)


class _Varied(KernelSchedule):
    """Scales the first few factors that a tactic splits by."""

    def __init__(self, kernel: sched.KernelOp, choices: Choices) -> None:
        super().__init__(kernel, exact=False)
        self._choices = choices
        self._questions: list[str] = []

    def run_tactic(self, tactic: Tactic, notes: object) -> None:
        if tactic in _OPTIONAL and self._choices.whether(f"omit {tactic.__name__}", False):
            return
        count = _TILES_VARIED if tactic in _TILING else 0
        self._questions = [f"tile {number} of {tactic.__name__}" for number in range(count)]
        before = len(self.steps)
        tactic(self, notes)
        if tactic in _OPTIONAL and len(self.steps) == before:
            del self._choices.options[f"omit {tactic.__name__}"]

    def split(self, loop: sched.ForOp, factor: ExprLike) -> tuple[sched.ForOp, sched.ForOp]:
        if self._questions and (usual := Expr.of(factor).const):
            factor = self._choices.scaled(self._questions.pop(0), usual, (2, 0.5, 4, 0.25, 8))
        return super().split(loop, factor)


def usual_tactics(problem: Problem) -> list[Tactic]:
    """Those that wrote the default script, which lacks any that a primitive refused."""
    strategy: Strategy[Any] = (gpu if isinstance(problem.machine, Gpu) else cpu).strategy_for(problem.kernel)
    tactics: list[Tactic] = list(strategy.tactics)
    while True:
        schedule, notes = _Varied(problem.kernel.clone(), Choices({})), _notes(problem, Choices({}))
        try:
            for tactic in tactics:
                tactic(schedule, notes)
            return tactics
        except ScheduleError:
            at = tactics.index(tactic)
            tactics[at : at + 1] = [strategy.instead[tactic]] if tactic in strategy.instead else []


def write_steps(problem: Problem, tactics: Sequence[Tactic], choices: Choices) -> list[sched.StepOp]:
    """With the usual tactics and choices, those of the default. It raises if a primitive refuses."""
    schedule, notes = _Varied(problem.kernel.clone(), choices), _notes(problem, choices)
    if isinstance(notes, Costs):
        tactics = _cpu_tactics(problem.kernel, tactics, notes, choices)
    for tactic in tactics:
        schedule.run_tactic(tactic, notes)
    return schedule.steps


def _notes(problem: Problem, choices: Choices) -> Costs | Layout:
    reduces = any(map(loops.reduce_loops, loops.blocks_in(problem.kernel)))
    grid_reduce = problem.grid_reduce and (not reduces or choices.whether("grid_reduce", True))
    if isinstance(problem.machine, Gpu):
        return Layout(problem.typical, _varied(problem.machine, choices), grid_reduce)
    return Costs(problem.typical, _varied(problem.machine, choices), grid_reduce)


def openings(problem: Problem) -> list[dict[str, object]]:
    """The choices to try first, since no small change to the default leads to them."""
    if isinstance(problem.machine, Gpu):
        return []
    costs = Costs(problem.typical, problem.machine, problem.grid_reduce)
    count = len(register_tiles.axis_pairs(problem.kernel, costs))
    return [{"strategy": "tiled", register_tiles.AXES: pair} for pair in range(min(count, 2))]


def _varied(machine: _Machine, choices: Choices) -> _Machine:
    changes: dict[str, Any] = {
        name: choices.scaled(name, getattr(machine, name), scales)
        for name, scales in _SCALES[type(machine)].items()
    }
    return replace(machine, **changes)


def _cpu_tactics(
    kernel: sched.KernelOp, usual: Sequence[Tactic], costs: Costs, choices: Choices
) -> list[Tactic]:
    instead: dict[Tactic, Tactic] = {vectors.vectorize: partial(_vectorize, choices=choices)}
    if (
        register_tiles.axis_pairs(kernel, costs)
        and choices.pick("strategy", ("automatic", "tiled")) == "tiled"
    ):
        return [instead.get(tactic, tactic) for tactic in register_tiles.tactics(choices)]
    outer = sum(1 for loop in loops.loops_in(kernel) if loops.inner_loops(loop))
    if (axis := choices.pick("vector axis", ("cheapest", "innermost", *range(outer)))) != "cheapest":
        instead[vector_axis.place_vector_axes] = partial(_place_vector_axis, axis=axis, choices=choices)
    return [instead.get(tactic, tactic) for tactic in usual]


def _vectorize(schedule: KernelSchedule, costs: Costs, choices: Choices) -> None:
    """As if the registers had another width, which changes how many of them an iteration uses."""
    width = choices.scaled("vectors per iteration", costs.target.vector_bytes, (2, 0.5, 4, 0.25))
    vectors.vectorize(schedule, replace(costs, target=replace(costs.target, vector_bytes=width)))


def _place_vector_axis(schedule: KernelSchedule, costs: Costs, axis: object, choices: Choices) -> None:
    if not isinstance(axis, int):
        return
    outer = [loop for loop in loops.loops_in(schedule.kernel) if loops.inner_loops(loop)]
    if axis >= len(outer):
        raise ScheduleError("the loop that was to be the vector has been merged with another")
    tile = costs.native_lanes(outer[axis]) * choices.pick("vector tile", _VECTOR_TILES)
    schedule.sink(schedule.tile_of(outer[axis], tile))
