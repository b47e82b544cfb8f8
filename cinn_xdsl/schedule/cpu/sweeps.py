"""Folds several long rows in each pass over a row of accumulators, as in a vector times a matrix.

Each row is a stream for the hardware's prefetcher, and memory delivers several up to twice as fast as one.
Every accumulator still takes its rows in order.
"""

from __future__ import annotations

import math

from cinn_xdsl.analysis import loops
from cinn_xdsl.dialects import sched
from cinn_xdsl.schedule.cpu.costs import Costs
from cinn_xdsl.schedule.script import KernelSchedule
from cinn_xdsl.schedule.tactics.accuracy import folds_chunks
from cinn_xdsl.schedule.tactics.estimates import instructions, widest

_ROWS = 8
# A stream takes some pages to get going. The accumulators of a wide stretch still fit the nearest cache.
_STRETCH_BYTES, _WIDE_STRETCH_BYTES = 4096, 16384
# Shorter rows are faster in turn, as one stream.
_MIN_ROW_BYTES = 8192
# A longer body keeps memory waiting, and not the other way round.
_MAX_INSTRUCTIONS = 8


def stretch_bytes(rows: sched.ForOp, input_bytes: int, costs: Costs) -> int:
    """How much of each row a pass takes. Wide stretches make fewer tiles, so they need a large input."""
    is_large = input_bytes > 4 * costs.target.far_cache_bytes
    is_light = instructions(rows) <= _MAX_INSTRUCTIONS
    is_plain = all(len(block.write.buffers) == 1 for block in loops.blocks_in(rows))
    return _WIDE_STRETCH_BYTES if is_large and is_light and is_plain else _STRETCH_BYTES


def sweep_rows_together(schedule: KernelSchedule, costs: Costs) -> None:
    for rows in loops.loops_in(schedule.kernel):
        if is_sweep(rows, costs) and loops.inner_loops(columns := loops.inner_loops(rows)[0]):
            group = schedule.tile_of(rows, _ROWS)
            schedule.reorder(columns, group)
            schedule.unroll(group)


def is_sweep(rows: sched.ForOp, costs: Costs) -> bool:
    """Whether each iteration only folds a long row of an input into as many accumulators."""
    blocks = loops.blocks_in(rows)
    if rows.kind != "serial" or len(loops.reductions_over(rows)) < max(len(blocks), 1):
        return False
    nest = loops.loops_around(blocks[0], rows)
    if not 0 < len(nest) <= 2 or any(loops.loops_around(block, rows) != nest for block in blocks):
        return False
    if any(map(loops.reductions_over, nest)) or any(map(folds_chunks, blocks)):
        return False
    if any(len(block.write.buffers) > 1 for block in blocks):
        # An argmin stores its accumulators under a mask, and the next row's load of them would wait.
        return False
    inputs = loops.kernel_of(rows).inputs
    loads = (load for block in blocks for load in block.loads() if load.buffer in inputs)
    return (
        costs.trips(rows) >= _ROWS
        and math.prod(map(costs.trips, nest)) * widest(rows) >= _MIN_ROW_BYTES
        and instructions(rows) <= _MAX_INSTRUCTIONS
        and any(costs.stride(load, nest[-1]) == 1 and costs.stride(load, rows) for load in loads)
    )
