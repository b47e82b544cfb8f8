"""Tiles a sum of products for the registers and the caches.

For `C[i, j] += A[i, r] * B[r, j]`:

    for group of panels parallel { for band of rows parallel {
      for slab of depth {
        pack B[slab, group]                 # unless it lies so already, and then a group is one panel
        for tile of rows { for panel {
          for r { for ii unrolled { for ji vector { registers[ii, ji] += ... } } }
          sums[tile, ii, panel, ji] += registers[ii, ji]
        } }
      }
      the epilogue, from sums
    } }

A slab stays in the nearer caches while the tiles pass over it. Slabs also cascade, which keeps sums accurate.
"""

from __future__ import annotations

import math
from functools import reduce

from cinn_xdsl.analysis import loops
from cinn_xdsl.base.expr import product
from cinn_xdsl.dialects import loop as loop_dialect, sched
from cinn_xdsl.schedule.cpu import few_rows, operands, tiling
from cinn_xdsl.schedule.cpu.costs import Costs
from cinn_xdsl.schedule.cpu.operands import is_large, stride_of
from cinn_xdsl.schedule.cpu.product_tiles import (
    DEEP,
    Tile,
    ceil_div,
    choose_tile,
    divide_into_tasks,
    even_part,
    keep_accurate,
    keep_in_registers,
)
from cinn_xdsl.schedule.script import KernelSchedule
from cinn_xdsl.schedule.tactics import nests
from cinn_xdsl.schedule.tactics.contractions import Contraction, contraction_of
from cinn_xdsl.schedule.tactics.writing import Bucket

# A task's sums stay in the nearer caches. One that packs has more rows to share the copy among.
_TILES_PER_BAND = 16
_TILES_PER_PACKING_BAND = 48
# Fewer multiplications than this take less time than waking a worker.
_MIN_PARALLEL_PRODUCTS = 1 << 18
# Packed panels go in groups this wide. Each row of the other operand then serves them all from the nearest
# cache, and the copy reads several whole lines of each row.
_GROUP_BYTES = 256


def choose_buckets(found: Contraction) -> list[Bucket]:
    """A depth that may be long while the result is small, as that of `x.T @ x`, has a schedule for that."""
    depth = product(loop.extent for loop in found.depth)
    if free := depth.symbols.difference(*(loop.extent.symbols for loop in found.spatial)):
        return [
            Bucket((DEEP - 1 - depth,), dict.fromkeys(free, 1)),
            Bucket((), dict.fromkeys(free, 1 << 20)),
        ]
    return [Bucket((), dict.fromkeys(depth.symbols, 1))]


def tile_contraction(schedule: KernelSchedule, costs: Costs) -> None:
    found = contraction_of(schedule.kernel)
    assert found is not None
    nests.merge_loops(schedule, costs)
    block, rows, columns = found.block, _one_row_loop(schedule, found), found.spatial[-1]
    if (read_in_place := few_rows.tactic_for(found, costs)) is not None:
        read_in_place(schedule, found, costs)
        return
    points = product(loop.extent for loop in loops.loops_around(block))
    is_deep = math.prod(map(costs.trips, found.depth)) >= DEEP
    tile, batch = choose_tile(found, rows, columns, costs), found.spatial[:-2]
    panels, columns = schedule.split(columns, tile.width)
    packs = _needs_packing(found, rows, columns, tile, costs)
    slabs = _cut_into_slabs(schedule, found, tile, costs)
    steps = found.depth[len(slabs) :]
    panels, group = _group_panels(schedule, found, panels, tile, costs) if packs and slabs else (panels, [])

    bands, rows = schedule.split(rows, _band_rows(rows, tile, [*batch, panels], packs, is_deep, costs))
    tiles, rows = schedule.split(rows, tile.height)
    # Threads share the larger operand between them, and each reads all of the other.
    grid = [*batch, panels, bands] if is_large(found.right, costs) else [*batch, bands, panels]
    if slabs and bands.extent.const is None and not is_deep:
        # Only the rows that there are need zeros.
        schedule.decompose_reduction(block, slabs[0])
    schedule.reorder(*grid, *slabs, tiles, *group, *steps, rows, columns)
    if slabs:
        schedule.cache_write(block, [rows, columns])

    number = list(block.loads()).index(found.right)
    if packs:
        ahead = operands.next_block(found.right, panels, slabs, [*group, columns], steps, costs)
        _pack(schedule, schedule.cache_read(block, number, [*group, *steps, columns]), bool(group), costs)
        if ahead is not None:
            operands.prefetch_block(schedule, ahead, [tiles, *group], steps[0])
    else:
        operands.prefetch_next_slab(schedule, found.right, tiles, steps, tile.width, costs)
    if bands.extent.const is not None or columns.extent.const is not None:
        # It adds a loop, in which LLVM would spill the sums of a tile that may be ragged both ways.
        operands.prefetch_next_tile(schedule, found.left, rows, tile.height, costs)
    if bands.extent.const is None:
        # The last tile then tests each row, and would load the operand again for each.
        schedule.cache_read(block, number, [columns])
    if points.const is None or points.const >= _MIN_PARALLEL_PRODUCTS:
        divide_into_tasks(schedule, grid, slabs if is_deep else [], costs)
    if is_deep:
        keep_accurate(schedule, costs)
    keep_in_registers(schedule, block, tile, costs)


def _one_row_loop(schedule: KernelSchedule, found: Contraction) -> sched.ForOp:
    """A tile's rows are read one element at a time, so they need no common stride."""
    rows, (*outer, columns) = found.rows, found.spatial
    order = [*(loop for loop in outer if loop not in rows), *rows]
    if order != outer:
        schedule.reorder(*order, columns)
    return reduce(schedule.fuse, rows)


def _needs_packing(
    found: Contraction, rows: sched.ForOp, columns: sched.ForOp, tile: Tile, costs: Costs
) -> bool:
    if stride_of(found.right, columns) != 1:
        return True
    step, depth = stride_of(found.right, found.depth[-1]), product(loop.extent for loop in found.depth)
    # Even for one tile of rows, a copy reads a large operand faster than strips of it would.
    pays = rows.extent.const is None or rows.extent.const > 2 * tile.height or is_large(found.right, costs)
    return (step is None or abs(step) > tile.width) and pays and depth.const not in range(33)


def _cut_into_slabs(
    schedule: KernelSchedule, found: Contraction, tile: Tile, costs: Costs
) -> list[sched.ForOp]:
    """The outer loops of the depth. Those within them make a slab."""
    row_bytes = tile.width * loop_dialect.buffer_of(found.right.buffer).dtype.bytes
    room = min(max(costs.target.near_cache_bytes // row_bytes, 2), costs.target.max_additions)
    depth = found.depth
    for at in reversed(range(len(depth))):
        extent = depth[at].extent.const
        if extent is not None and extent <= room:
            room //= max(extent, 1)
        elif room == 1:
            return depth[: at + 1]
        else:
            return [*depth[:at], schedule.split(depth[at], even_part(extent or room, room))[0]]
    return []


def _band_rows(
    rows: sched.ForOp, tile: Tile, others: list[sched.ForOp], packs: bool, is_deep: bool, costs: Costs
) -> int:
    most = _TILES_PER_PACKING_BAND if packs else _TILES_PER_BAND
    if rows.extent.const is None:
        return max(most, _TILES_PER_BAND * 3 // 2) * tile.height
    tiles = ceil_div(rows.extent.const, tile.height)
    wanted = 1 if is_deep else ceil_div(costs.target.min_tiles, math.prod(map(costs.trips, others)))
    bands = max(ceil_div(tiles, most), min(wanted, tiles // 4), 1)
    return max(ceil_div(tiles, bands), 1) * tile.height


def _group_panels(
    schedule: KernelSchedule, found: Contraction, panels: sched.ForOp, tile: Tile, costs: Costs
) -> tuple[sched.ForOp, list[sched.ForOp]]:
    """The loop over the groups, and that over the panels of one, if there is more than one to a group."""
    most = _GROUP_BYTES // (tile.width * loop_dialect.buffer_of(found.block.write.buffers[0]).dtype.bytes)
    if panels.extent.const is None or min(most, panels.extent.const) < 2 or len(found.depth) != 2:
        return panels, []
    groups, group = schedule.split(panels, even_part(panels.extent.const, most))
    return groups, [group]


def _pack(schedule: KernelSchedule, copy: sched.BlockOp, is_grouped: bool, costs: Costs) -> None:
    *outer, depth, columns = loops.loops_around(copy)
    (load,) = copy.loads()
    if stride_of(load, columns) != 1 and stride_of(load, depth) == 1:
        tiling.transpose_in_registers(schedule, copy, costs)
    elif is_grouped:
        schedule.reorder(depth, outer[-1])
