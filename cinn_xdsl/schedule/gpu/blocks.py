"""Divides a kernel into blocks: spatial tiles, and chunks of a reduction where those are too few."""

from __future__ import annotations

from cinn_xdsl.analysis import loops
from cinn_xdsl.analysis.dependences import conflict
from cinn_xdsl.base.expr import ONE, Expr, maximum, minimum, total
from cinn_xdsl.base.gpu import ACCESS_BYTES
from cinn_xdsl.dialects import loop as loop_dialect, sched
from cinn_xdsl.schedule.gpu.layout import Layout
from cinn_xdsl.schedule.gpu.threads import is_leaf
from cinn_xdsl.schedule.gpu.unrolling import BYTES_IN_FLIGHT
from cinn_xdsl.schedule.script import KernelSchedule
from cinn_xdsl.schedule.tactics.nests import is_self_contained

# A thread of an elementwise kernel takes two vectors if each is less work than this, in bytes of memory.
_LIGHT_WORK = 64


def divide_into_blocks(schedule: KernelSchedule, layout: Layout) -> None:
    """Follow the bulk of the work inwards, making loops parallel until one is left to the threads."""
    level: loops.Parent = schedule.kernel
    tiles = ONE
    while len(heavy := layout.heavy(level)) == 1 and is_self_contained(loop := heavy[0]):
        if loop.kind != "serial" or loop.extent.symbols & {outer.var for outer in loops.loops_around(loop)}:
            return
        if loops.reductions_over(loop):
            if layout.grid_reduce and not conflict(loop, True):
                _split_reduction(schedule, loop, tiles, layout)
            return
        if conflict(loop, False):
            return
        if loop in layout.rows or is_leaf(loop):
            each = layout.height if loop in layout.rows else layout.width * _vectors_each(loop, tiles, layout)
            if not loops.ranges_at(loop).holds(each - loop.extent):
                schedule.parallel(_split(schedule, loop, Expr.of(each), layout))
            return
        schedule.parallel(loop)
        tiles, level = tiles * loop.extent, loop
        # A symbolic extent may be 0, which leaves no tile to finish a split reduction in.
        if not loop.extent.const and any(map(loops.stores_beside, [*loops.loops_around(loop), loop])):
            layout.grid_reduce = False


def _split(schedule: KernelSchedule, loop: sched.ForOp, factor: Expr, layout: Layout) -> sched.ForOp:
    outer, inner = schedule.split(loop, factor)
    layout.rows = [inner if row is loop else row for row in layout.rows]
    return outer


def _vectors_each(leaf: sched.ForOp, tiles: Expr, layout: Layout) -> int:
    """Two loads overlap only if no test stands between them, so the tiles must be whole."""
    gpu, tile = layout.gpu, 2 * layout.width
    plenty = (
        layout.size(tiles * leaf.extent) >= tile * gpu.multiprocessors * 2 * gpu.blocks_per_multiprocessor
    )
    light = layout.size(layout.body_work(leaf)) < _LIGHT_WORK
    return 2 if plenty and light and leaf.extent % tile == 0 else 1


def _split_reduction(schedule: KernelSchedule, loop: sched.ForOp, tiles: Expr, layout: Layout) -> None:
    """With symbolic extents, the number of chunks is worked out at each call."""
    gpu = layout.gpu
    if (tiles.const or 0) >= 2 * gpu.multiprocessors:
        return
    buffers = [buffer for block in loops.reductions_over(loop) for buffer in block.write.buffers]
    left = total(loop_dialect.buffer_of(buffer).bytes for buffer in buffers)
    # One block folds all that the chunks leave, so if that is much, each multiprocessor gets only one.
    foldable = maximum(
        gpu.far_cache_bytes // max(layout.size(left), 1), Expr.of(gpu.multiprocessors) // tiles
    )
    # Fewer large blocks fit a multiprocessor at once, and more chunks would only queue for it.
    each = max(
        gpu.blocks_per_multiprocessor * gpu.threads // max(layout.width * layout.height, gpu.threads), 1
    )
    chunks = maximum(minimum(Expr.of(gpu.multiprocessors * each) // tiles, foldable), 1)
    unit = layout.height if loop in layout.rows else layout.width if is_leaf(loop) else 1
    unit *= BYTES_IN_FLIGHT // ACCESS_BYTES if is_leaf(loop) else 1
    fewest = max(gpu.min_bytes_per_task // max(layout.size(layout.body_work(loop)), 1), 1)
    if loops.ranges_at(loop).holds(2 * max(fewest, unit) - 1 - loop.extent):
        return
    chunk = _split(
        schedule, loop, maximum(loop.extent.ceil_div(chunks), fewest).ceil_div(unit) * unit, layout
    )
    schedule.cascade(chunk)
    schedule.rfactor(chunk)
    schedule.parallel(chunk)
