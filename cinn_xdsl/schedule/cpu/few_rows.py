"""Products of a few rows with a large matrix that is not packed, which take as long as reading it does.

Memory delivers a few long rows much faster than the short pieces of a panel, and a copy would serve too few
tiles. So the matrix is read where it lies, with the vectors along its rows.
"""

from __future__ import annotations

from collections.abc import Callable

from cinn_xdsl.analysis import loops
from cinn_xdsl.dialects import loop as loop_dialect
from cinn_xdsl.schedule.cpu import vectors
from cinn_xdsl.schedule.cpu.costs import Costs
from cinn_xdsl.schedule.cpu.operands import is_large, line_of, prefetch_load, stride_of
from cinn_xdsl.schedule.cpu.product_tiles import (
    choose_tile,
    divide_into_tasks,
    even_part,
    keep_accurate,
    keep_in_registers,
)
from cinn_xdsl.schedule.script import KernelSchedule
from cinn_xdsl.schedule.tactics.contractions import Contraction

# With more rows, or a shorter matrix, packing it is as fast.
_MAX_SWEEPING_ROWS, _MAX_DOT_ROWS, _MIN_RUN_BYTES = 16, 12, 2048
# A sweep reads this many rows together, this much of each, and asks this many cache lines ahead.
_SWEPT_ROWS, _STRETCH_BYTES, _LINES_AHEAD = 16, 8192, 8
# A tile of dot products loads a vector for each row and each column, so it is about square.
_DOT_ROWS = 4


def tactic_for(
    found: Contraction, costs: Costs
) -> Callable[[KernelSchedule, Contraction, Costs], None] | None:
    """For a product whose rows are one loop, just outside that of its columns."""
    *_, rows, columns = found.spatial
    depth, *more = found.depth
    count, shortest = (
        rows.extent.const,
        _MIN_RUN_BYTES // loop_dialect.buffer_of(found.right.buffer).dtype.bytes,
    )
    if more or count is None or (depth.extent.const or 0) < shortest or not is_large(found.right, costs):
        return None
    if stride_of(found.right, columns) == 1:
        return _sweep if count <= _MAX_SWEEPING_ROWS and (columns.extent.const or 0) >= shortest else None
    is_along_depth = stride_of(found.right, depth) == stride_of(found.left, depth) == 1
    return _dot if count <= _MAX_DOT_ROWS and is_along_depth else None


def _sweep(schedule: KernelSchedule, found: Contraction, costs: Costs) -> None:
    """The matrix's rows are along the columns, as in `x @ w`. The usual tiles pass along a few at a time."""
    *batch, rows, columns = found.spatial
    tile, line = choose_tile(found, rows, columns, costs), line_of(found.right.buffer)
    panel_bytes = tile.width * loop_dialect.buffer_of(found.block.write.buffers[0]).dtype.bytes
    panels, columns = schedule.split(columns, tile.width)
    stretches, panels = schedule.split(panels, even_part(costs.trips(panels), _STRETCH_BYTES // panel_bytes))
    slabs, steps = schedule.split(found.depth[0], _SWEPT_ROWS)
    tiles, rows = schedule.split(rows, tile.height)
    schedule.reorder(*batch, stretches, slabs, panels, tiles, steps, rows, columns)
    schedule.cache_write(found.block, [rows, columns])
    ahead = ({columns.var: _LINES_AHEAD * line + column} for column in range(0, tile.width, line))
    prefetch_load(schedule, steps, found.right, *ahead)
    divide_into_tasks(schedule, [*batch, stretches], [slabs], costs)
    keep_accurate(schedule, costs)
    keep_in_registers(schedule, found.block, tile, costs)


def _dot(schedule: KernelSchedule, found: Contraction, costs: Costs) -> None:
    """The matrix's rows are along the depth, as in `x @ w.T`. Each sum of a tile has a whole vector."""
    *batch, rows, columns = found.spatial
    block, lanes, width = (
        found.block,
        costs.native_lanes(found.block),
        costs.target.tile_registers // _DOT_ROWS,
    )
    groups, columns = schedule.split(columns, width)
    tiles, rows = schedule.split(rows, even_part(costs.trips(rows), _DOT_ROWS))
    steps, vector = schedule.split(found.depth[0], lanes)
    schedule.reorder(*batch, groups, tiles, steps, rows, columns, vector)
    ahead = ({columns.var: width + column, vector.var: 0} for column in range(width))
    prefetch_load(schedule, steps, found.right, *ahead)
    divide_into_tasks(schedule, [*batch, groups], [], costs)
    keep_accurate(schedule, costs, lambda loop: lanes if loop is vector else 1)
    schedule.rfactor(vector)
    for use in list(block.write.buffers[0].uses):
        *_, down, across, along = loops.loops_around(use.operation)
        schedule.unroll(down)
        schedule.unroll(across)
        schedule.vectorize(along, lanes)
    vectors.vectorize_loops(schedule, costs)
