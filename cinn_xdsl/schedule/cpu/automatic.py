"""The automatic schedule for a CPU."""

from __future__ import annotations

from cinn_xdsl.base.target import Target
from cinn_xdsl.dialects import sched
from cinn_xdsl.schedule.cpu import (
    contractions,
    rereads,
    row_groups,
    short_rows,
    streams,
    sweeps,
    tasks,
    temporaries,
    tiling,
    vector_axis,
    vectors,
)
from cinn_xdsl.schedule.cpu.buckets import choose_buckets
from cinn_xdsl.schedule.cpu.costs import Costs
from cinn_xdsl.schedule.script import KernelSchedule
from cinn_xdsl.schedule.tactics import nests
from cinn_xdsl.schedule.tactics.contractions import contraction_of
from cinn_xdsl.schedule.tactics.writing import Strategy

STRATEGY = Strategy[Costs](
    tactics=(
        temporaries.inline_large_temporaries,
        nests.order_by_stores,
        rereads.reread_from_cache,
        nests.merge_loops,
        row_groups.merge_small_blocks,
        vector_axis.place_vector_axes,
        short_rows.transpose_short_rows,
        tiling.pack_strided_loads,
        streams.stream_large_outputs,
        streams.prefetch_inputs,
        tasks.divide_into_tasks,
        vectors.vectorize,
        sweeps.sweep_rows_together,
        vectors.unroll_short_loops,
    ),
    # Sums must be accurate with vectors or without.
    instead={vectors.vectorize: vectors.keep_scalar},
    essential=vectors.keep_scalar,
)


def _schedule_as_any_other(schedule: KernelSchedule, costs: Costs) -> None:
    for tactic in STRATEGY.tactics:
        tactic(schedule, costs)


_TILED = Strategy[Costs](
    tactics=(contractions.tile_contraction,),
    instead={
        contractions.tile_contraction: _schedule_as_any_other,
        _schedule_as_any_other: vectors.keep_scalar,
    },
    essential=vectors.keep_scalar,
)


def strategy_for(kernel: sched.KernelOp) -> Strategy[Costs]:
    return STRATEGY if contraction_of(kernel) is None else _TILED


def write_scripts(kernel: sched.KernelOp, target: Target, grid_reduce: bool) -> list[sched.ScriptOp]:
    strategy, buckets = strategy_for(kernel), choose_buckets(kernel, target)
    return strategy.write_scripts(kernel, buckets, lambda bucket: Costs(bucket.typical, target, grid_reduce))
