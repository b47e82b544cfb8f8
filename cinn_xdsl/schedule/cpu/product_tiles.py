"""What the schedules of products share: the register tile, its tasks, and the cascades of its sums."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from cinn_xdsl.analysis import loops
from cinn_xdsl.base.expr import product
from cinn_xdsl.dialects import loop as loop_dialect, sched
from cinn_xdsl.schedule.cpu import tasks, vectors
from cinn_xdsl.schedule.cpu.costs import Costs
from cinn_xdsl.schedule.script import KernelSchedule
from cinn_xdsl.schedule.tactics.accuracy import bound_additions
from cinn_xdsl.schedule.tactics.contractions import Contraction

# Each row of a tile may need an address register of its own.
_MAX_TILE_ROWS = 8
# From this depth on, a product with few tiles shares the depth among tasks, and slabs are cascaded again.
DEEP = 1 << 13
_MAX_CASCADES = 2


@dataclass(frozen=True)
class Tile:
    height: int
    width: int


def choose_tile(found: Contraction, rows: sched.ForOp, columns: sched.ForOp, costs: Costs) -> Tile:
    dtype, target = loop_dialect.buffer_of(found.block.write.buffers[0]).dtype, costs.target
    width = target.panel_columns(columns.extent.const or DEEP, dtype)
    registers = ceil_div(width * dtype.bytes, target.vector_bytes)
    most = min(max(target.tile_registers // registers, 1), _MAX_TILE_ROWS)
    return Tile(even_part(rows.extent.const or most, most), width)


def divide_into_tasks(
    schedule: KernelSchedule, grid: list[sched.ForOp], slabs: list[sched.ForOp], costs: Costs
) -> None:
    for loop in grid:
        schedule.parallel(loop)
    count = product(loop.extent for loop in grid).const
    if slabs and costs.grid_reduce and count is not None and 0 < count < costs.target.min_tiles:
        tasks.split_reduction(schedule, slabs[0], costs.target.tasks // count, costs)


def keep_accurate(
    schedule: KernelSchedule, costs: Costs, lanes: Callable[[sched.ForOp], int] = lambda loop: 1
) -> None:
    bound_additions(schedule, costs, costs.target.max_additions, _MAX_CASCADES, lanes)


def keep_in_registers(schedule: KernelSchedule, block: sched.BlockOp, tile: Tile, costs: Costs) -> None:
    """Vectorize every copy of the loop over the columns, and unroll the rows wherever the tile is used."""
    for loop in loops.loops_in(schedule.kernel):
        if loop.kind == "serial" and not loops.inner_loops(loop) and not loops.reductions_over(loop):
            schedule.vectorize(loop, tile.width)
    # What is left folds the chunks of a split depth.
    vectors.vectorize_loops(schedule, costs)
    for use in list(block.write.buffers[0].uses):
        if (rows := loops.loops_around(use.operation)[-2]).kind == "serial":
            schedule.unroll(rows)


def ceil_div(count: int, size: int) -> int:
    return -(-count // size)


def even_part(count: int, most: int) -> int:
    """The size, up to `most`, that cuts `count` into the fewest parts and leaves the last the fullest."""
    return ceil_div(count, ceil_div(count, most))
