"""Makes the innermost loops run along memory, so that the accesses of a warp fall in the same cache lines."""

from __future__ import annotations

from cinn_xdsl.analysis import loops
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.base.gpu import ACCESS_BYTES, WARP
from cinn_xdsl.dialects import sched
from cinn_xdsl.schedule.gpu.layout import Layout, element_bytes, global_accesses
from cinn_xdsl.schedule.gpu.registers import inline_large_temporaries
from cinn_xdsl.schedule.script import KernelSchedule
from cinn_xdsl.schedule.tactics.nests import can_reorder, can_sink, contiguous_loop, is_strided

_LINE_BYTES = 128
# With fewer tiles of columns than this, or fewer rows, the width of a tile is chosen for that reason.
_FEW_TILES = 8
_FEW_ROWS = 64
# The sides of a transposed tile. Along an axis that is shorter than the least, the cache does as well.
_TILE_SIDES = 64, 32, 16


def sink_columns(schedule: KernelSchedule, layout: Layout) -> None:
    """Where an outer loop runs along memory and the inner ones down it, move a tile of it innermost."""
    for nest in loops.inner_loops(schedule.kernel):
        for loop in _least_scattered(nest, layout)[1]:
            width = _tile_width(loop, layout)
            inline_large_temporaries(schedule, layout, loop, copies=min(width, layout.trips(loop)))
            loop = schedule.tile_of(loop, width)
            schedule.sink(loop)


def _least_scattered(loop: sched.ForOp, layout: Layout) -> tuple[int, list[sched.ForOp]]:
    """The fewest accesses in `loop` that a warp must scatter, and the loops to sink for that."""
    inner = [_least_scattered(child, layout) for child in loops.inner_loops(loop)]
    accesses = global_accesses(loop)
    scattered = [access for access in accesses if layout.stride(access, loop) not in (-1, 0, 1)]
    nested = sum(count for count, _ in inner)
    nested += sum(layout.points(access) for access in scattered if loops.loops_around(access)[-1] is loop)
    here = sum(map(layout.points, scattered))
    runs_along = any(layout.stride(access, loop) in (-1, 1) for access in accesses)
    if here < nested and runs_along and not _is_plain_nest(loop) and can_sink(loop):
        return here, [loop]
    return nested, [chosen for _, found in inner for chosen in found]


def _is_plain_nest(loop: sched.ForOp) -> bool:
    """Such a nest is already in the order of its stores, and its loads are transposed in tiles."""
    return can_reorder([loop, *loops.loops_in(loop)])


def _tile_width(loop: sched.ForOp, layout: Layout) -> int:
    """A vector for each thread of a warp, or one cache line where more tiles will share the work better."""
    size = element_bytes(max(global_accesses(loop), key=layout.bytes_of))
    wide, passes = WARP * ACCESS_BYTES // size, layout.heavy(loop)
    rows = max(layout.points(block) for block in loops.blocks_in(loop)) // layout.points(passes[0])
    many_tiles = layout.points(passes[0]) >= _FEW_TILES * wide
    return wide if rows < _FEW_ROWS or (many_tiles and len(passes) == 1) else _LINE_BYTES // size


def transpose_tiles(schedule: KernelSchedule, layout: Layout) -> None:
    """Copy a tile of each array that runs the other way. It changes threads, so it is in shared memory."""
    for columns in layout.leaves(schedule.kernel):
        strided = [access for access in global_accesses(columns) if is_strided(access, columns, layout)]
        rows = next(filter(None, (contiguous_loop(access, layout) for access in strided)), None)
        if rows is None or min(layout.trips(rows), layout.trips(columns)) < _TILE_SIDES[-1]:
            continue
        between = loops.loops_around(columns, rows)
        copied = [access for access in strided if layout.stride(access, rows) == 1]
        needed = sum({(access.buffers[0], access.index): element_bytes(access) for access in copied}.values())
        side = next((n for n in _TILE_SIDES if needed * n * (n + 1) <= layout.gpu.shared_bytes), None)
        if side is None or not can_reorder([rows, *between, columns]):
            continue
        row_tiles, rows = schedule.split(rows, side)
        column_tiles, columns = schedule.split(columns, side)
        schedule.reorder(row_tiles, *between, column_tiles, rows, columns)
        copies = dict.fromkeys(_copy(schedule, access, [columns, rows]) for access in copied)
        layout.rows += [rows, *(loops.loops_around(copy)[-2] for copy in copies)]


def _copy(schedule: KernelSchedule, access: sched.AccessOp, tile: list[sched.ForOp]) -> sched.BlockOp:
    if isinstance(access, sched.LoadOp):
        return schedule.cache_load(access, tile)
    return schedule.cache_write(access.block, tile)


def flatten_nests(schedule: KernelSchedule, layout: Layout, within: sched.ForOp | None = None) -> None:
    """Fuse nested loops, so that short or odd extents leave no threads idle. Loads pay with a division."""
    parent = within or schedule.kernel
    for loop in loops.inner_loops(parent):
        if loop not in layout.rows:
            flatten_nests(schedule, layout, loop)
    pairs = {
        loop: inner
        for loop in loops.inner_loops(parent)
        if (inner := loops.only_inner_loop(loop))
        and not {loop, inner} & set(layout.rows)
        and _flattens(loop, inner, layout)
    }
    # The passes over one tile share a block's shape, so if one must keep its rows, all do.
    keep_rows = any(loops.inner_loops(loop) and loop not in pairs for loop in layout.heavy(parent))
    for loop, inner in pairs.items():
        if not keep_rows or loops.inner_loops(inner):
            schedule.fuse(loop, inner)


def _flattens(outer: sched.ForOp, inner: sched.ForOp, layout: Layout) -> bool:
    variables = {loop.var for loop in loops.loops_around(inner)}
    if variables & inner.extent.symbols or loops.reductions_over(outer) != loops.reductions_over(inner):
        return False
    # Across a symbolic end of a row, each lane would divide for itself.
    if (
        not loops.inner_loops(inner)
        and inner.extent.const is None
        and layout.trips(inner) > layout.gpu.threads
    ):
        return False
    # What is written must stay linear, for `bind` to prove it safe and for a thread to own its part.
    position = Expr.of(outer.var)
    digits = {outer.var: position // inner.extent, inner.var: position % inner.extent}
    return all(
        loops.assumptions(outer).simplify(loops.offset_of(access).substitute(digits)).stride(outer.var)
        is not None
        for access in loops.accesses_in(inner)
        if access.buffers[0] not in loops.kernel_of(outer).inputs
    )
