"""Tiles a sum of products for the registers and the caches.

For `C[i, j] += A[i, r] * B[r, j]`:

    for panel of columns parallel { for band of rows parallel {
      for slab of depth {
        pack B[slab, panel]                 # unless it lies so already
        for tile of rows {
          for r { for ii unrolled { for ji vector { registers[ii, ji] += ... } } }
          sums[tile, ii, ji] += registers[ii, ji]
        }
      }
      the epilogue, from sums
    } }

A slab stays in the nearest cache while the tiles pass over it. Slabs also cascade, which keeps sums accurate.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

from cinn_xdsl.analysis import loops
from cinn_xdsl.base.expr import ZERO, Expr
from cinn_xdsl.base.target import CACHE_LINE_BYTES
from cinn_xdsl.dialects import loop as loop_dialect, sched
from cinn_xdsl.schedule.cpu import tiling
from cinn_xdsl.schedule.cpu.costs import Costs, lanes_to_hold
from cinn_xdsl.schedule.script import KernelSchedule
from cinn_xdsl.schedule.tactics import nests
from cinn_xdsl.schedule.tactics.accuracy import bound_additions
from cinn_xdsl.schedule.tactics.contractions import Contraction, contraction_of

# Each row of a tile may need an address register of its own.
_MAX_TILE_ROWS = 8
# A task's sums stay in the nearer caches. One that packs has more rows to share the copy among.
_TILES_PER_BAND = 16
_TILES_PER_PACKING_BAND = 48


@dataclass(frozen=True)
class _Tile:
    height: int
    width: int


def tile_contraction(schedule: KernelSchedule, costs: Costs) -> None:
    found = contraction_of(schedule.kernel)
    assert found is not None
    nests.merge_loops(schedule, costs)
    block, target = found.block, costs.target
    rows, columns = _one_row_loop(schedule, found), found.spatial[-1]
    tile = _choose_tile(found, rows, columns, costs)
    batch = [loop for loop in found.spatial if loop not in (rows, columns)]
    panels, columns = schedule.split(columns, tile.width)
    packs = _needs_packing(found, rows, columns, tile, costs)

    slabs = _cut_into_slabs(schedule, found, tile, costs)
    count = math.prod(map(costs.trips, [*batch, panels]))
    bands, rows = schedule.split(rows, _band_rows(rows, tile, count, packs, costs))
    tiles, rows = schedule.split(rows, tile.height)
    right = costs.size(loop_dialect.buffer_of(found.right.buffer).bytes)
    grid = [bands, panels] if right <= target.far_cache_bytes // 4 else [panels, bands]
    inner = [loop for loop in found.depth if loop not in slabs]
    order = [*slabs, tiles, *inner] if slabs else [tiles, *inner]
    schedule.reorder(*batch, *grid, *order, rows, columns)
    if slabs:
        schedule.cache_write(block, [rows, columns])
    number = next(n for n, load in enumerate(block.loads()) if rows.var not in loops.symbols_of([load]))
    if packs:
        _pack(schedule, schedule.cache_read(block, number, [*inner, columns]), costs)
    else:
        _prefetch_next_slab(schedule, list(block.loads())[number], tiles, inner, tile, costs)

    if loops.assumptions(schedule.kernel).upper(costs.body_work(schedule.kernel)) not in range(1 << 21):
        for loop in (*batch, *grid):
            schedule.parallel(loop)
    bound_additions(schedule, costs, target.max_additions, 2, lambda loop: 1)
    _keep_in_registers(schedule, block, tile)


def _one_row_loop(schedule: KernelSchedule, found: Contraction) -> sched.ForOp:
    """A tile's rows are read one element at a time, so they need no common stride."""
    rows, (*outer, columns) = found.rows, found.spatial
    order = [*(loop for loop in outer if loop not in rows), *rows]
    if order != outer:
        schedule.reorder(*order, columns)
    fused = rows[0]
    for loop in rows[1:]:
        fused = schedule.fuse(fused, loop)
    return fused


def _choose_tile(found: Contraction, rows: sched.ForOp, columns: sched.ForOp, costs: Costs) -> _Tile:
    dtype, target = found.block.write.dtypes[0], costs.target
    count = columns.extent.const or 1 << 20
    width = min(
        _packed_width(found.right, columns) or target.panel_columns(count, dtype), lanes_to_hold(count)
    )
    registers = -(-width * dtype.bytes // target.vector_bytes)
    most = min(max(target.tile_registers // registers, 1), _MAX_TILE_ROWS)
    total = rows.extent.const or most
    return _Tile(-(-total // -(-total // most)), width)


def _packed_width(load: sched.LoadOp, columns: sched.ForOp) -> int | None:
    """The width of the panels, if the last of them is padded, and so the loop was not split for them."""
    call = load.index.data[-1].call
    if call is not None and call.kind == "mod" and call.args[0] == Expr.of(columns.var):
        width = call.args[1].const
        return width if width is not None and width == lanes_to_hold(width) <= 128 else None
    return None


def _needs_packing(
    found: Contraction, rows: sched.ForOp, columns: sched.ForOp, tile: _Tile, costs: Costs
) -> bool:
    if costs.stride(found.right, columns) != 1:
        return True
    step = costs.stride(found.right, found.depth[-1])
    depth = math.prod(map(costs.trips, found.depth))
    return (step is None or abs(step) > tile.width) and depth > 32 and costs.trips(rows) > 2 * tile.height


def _cut_into_slabs(
    schedule: KernelSchedule, found: Contraction, tile: _Tile, costs: Costs
) -> list[sched.ForOp]:
    """The outer loops of the depth. Those within them make a slab."""
    row_bytes = tile.width * loop_dialect.buffer_of(found.right.buffer).dtype.bytes
    left = min(costs.target.near_cache_bytes // row_bytes, costs.target.max_additions)
    depth = found.depth
    for at in reversed(range(len(depth))):
        extent = depth[at].extent.const
        if extent is not None and extent <= left:
            left //= extent
        elif left == 1:
            return depth[: at + 1]
        else:
            even = left if extent is None else -(-extent // -(-extent // left))
            return [*depth[:at], schedule.split(depth[at], even)[0]]
    return []


def _band_rows(rows: sched.ForOp, tile: _Tile, tasks: int, packs: bool, costs: Costs) -> int:
    most = _TILES_PER_PACKING_BAND if packs else _TILES_PER_BAND
    if rows.extent.const is None:
        return most * 3 // 2 * tile.height
    tiles = -(-rows.extent.const // tile.height)
    bands = max(-(-tiles // most), min(-(-costs.target.min_tiles // tasks), tiles // 4))
    return -(-tiles // bands) * tile.height


def _pack(schedule: KernelSchedule, copy: sched.BlockOp, costs: Costs) -> None:
    *_, depth, columns = loops.loops_around(copy)
    (load,) = copy.loads()
    if costs.stride(load, columns) != 1 and costs.stride(load, depth) == 1:
        tiling.transpose_in_registers(schedule, copy, costs)


def _prefetch_next_slab(
    schedule: KernelSchedule,
    load: sched.LoadOp,
    tiles: sched.ForOp,
    inner: list[sched.ForOp],
    tile: _Tile,
    costs: Costs,
) -> None:
    """Each step of each tile asks for one more line, so that weights arrive while the last ones are used."""
    type = loop_dialect.buffer_of(load.buffer)
    if costs.stride(load, inner[-1]) != tile.width or costs.size(type.bytes) <= costs.target.near_cache_bytes:
        return
    steps = math.prod(map(costs.trips, inner))
    step = ZERO
    for loop in inner:
        step = step * costs.trips(loop) + loop.var
    first = {loop.var: 0 for loop in loops.loops_around(load, tiles)}
    start = loops.offset_of(load).substitute(first) + steps * tile.width
    ahead = start + (Expr.of(tiles.var) * steps + step) * (CACHE_LINE_BYTES // type.dtype.bytes)
    schedule.prefetch(
        inner[-1], schedule.kernel.inputs.index(load.buffer), [*[ZERO] * (type.rank - 1), ahead]
    )


def _keep_in_registers(schedule: KernelSchedule, block: sched.BlockOp, tile: _Tile) -> None:
    """Vectorize every copy of the loop over the columns, and unroll the rows wherever the tile is used."""
    for loop in loops.loops_in(schedule.kernel):
        if loop.kind == "serial" and not loops.inner_loops(loop):
            schedule.vectorize(loop, tile.width)
    for use in list(block.write.buffers[0].uses):
        if (rows := loops.loops_around(use.operation)[-2]).kind == "serial":
            schedule.unroll(rows)
