"""Tiles the nests whose accesses disagree with the vector axis, and packs what they read."""

from __future__ import annotations

from xdsl.ir import SSAValue

from cinn_xdsl.analysis import loops
from cinn_xdsl.base.expr import ZERO, Expr
from cinn_xdsl.base.target import MAX_SHUFFLED_STRIDE
from cinn_xdsl.dialects import loop as loop_dialect, sched
from cinn_xdsl.schedule.cpu.costs import Costs
from cinn_xdsl.schedule.cpu.short_rows import MAX_TRANSPOSED_LANES
from cinn_xdsl.schedule.cpu.streams import large_inputs, prefetch_at
from cinn_xdsl.schedule.cpu.vector_axis import MIN_REUSE
from cinn_xdsl.schedule.script import KernelSchedule
from cinn_xdsl.schedule.tactics.nests import can_reorder, contiguous_loop, is_strided

# The side of a transposed tile, so that both sides move several whole cache lines. From memory, longer runs
# are worth a tile that leaves the nearest cache.
_TILE, _TILE_FROM_MEMORY = 64, 128
# Rows of a result that lie a multiple of this many elements apart share their sets in the cache, so a tile
# writes longer runs of them.
_COLLIDING_STRIDE, _WIDE_TILE = 1024, (64, 128)


def pack_strided_loads(schedule: KernelSchedule, costs: Costs) -> None:
    for loop in loops.loops_in(schedule.kernel):
        if loop.kind != "serial" or loops.inner_loops(loop) or not (strided := _strided_loads(loop, costs)):
            continue
        across = contiguous_loop(strided[0], costs)
        if across is not None and _can_tile(across, loop, costs):
            _transpose_tiles(schedule, across, loop, costs)
        else:
            for load in strided:
                _pack_if_reused(schedule, load, costs)


def _strided_loads(loop: sched.ForOp, costs: Costs) -> list[sched.LoadOp]:
    kernel = loops.kernel_of(loop)
    return [
        load
        for block in loops.blocks_in(loop)
        for load in block.loads()
        if kernel.is_input(load.buffer) and is_strided(load, loop, costs)
    ]


def _can_tile(outer: sched.ForOp, inner: sched.ForOp, costs: Costs) -> bool:
    long_enough = costs.trips(outer) > MAX_SHUFFLED_STRIDE and costs.trips(inner) >= costs.native_lanes(inner)
    return long_enough and can_reorder([outer, *loops.loops_around(inner, outer), inner])


def _tile_shape(rows: sched.ForOp, costs: Costs) -> tuple[int, int]:
    if (loops.bytes_of(loops.kernel_of(rows)).const or 0) >= costs.target.streaming_bytes:
        return _TILE_FROM_MEMORY, _TILE
    writes = (block.write for block in loops.blocks_in(rows))
    strides = (loops.offset_of(w).stride(rows.var) or ZERO for w in writes)
    collide = any(stride.const and stride.const % _COLLIDING_STRIDE == 0 for stride in strides)
    return _WIDE_TILE if collide else (_TILE, _TILE)


def _transpose_tiles(schedule: KernelSchedule, rows: sched.ForOp, columns: sched.ForOp, costs: Costs) -> None:
    height, width = _tile_shape(rows, costs)
    between, has_next = loops.loops_around(columns, rows), width == _TILE < costs.trips(columns)
    large = large_inputs(schedule.kernel, costs) if has_next else {}
    row_tiles, rows = schedule.split(rows, height)
    column_tiles, columns = schedule.split(columns, width)
    schedule.reorder(row_tiles, *between, column_tiles, rows, columns)
    # While a tile is used, the next one is asked for, in the order of its memory.
    step = Expr.of(rows.var) * _TILE + columns.var
    ahead = {rows.var: step % height, columns.var: step // height + _TILE}
    copies: dict[sched.BlockOp, tuple[SSAValue, Expr]] = {}
    for load in _strided_loads(columns, costs):
        if costs.stride(load, rows) == 1:
            later = load.buffer, loops.offset_of(load).substitute(ahead)
            copies[schedule.cache_load(load, [rows, columns])] = later
    for copy, (buffer, offset) in copies.items():
        transpose_in_registers(schedule, copy, costs)
        if buffer in large:
            prefetch_at(schedule, columns, buffer, offset)


def transpose_in_registers(schedule: KernelSchedule, copy: sched.BlockOp, costs: Costs) -> None:
    """Cut the two innermost loops of a transposing copy into squares of one vector each way."""
    lanes = min(costs.native_lanes(copy), MAX_TRANSPOSED_LANES)
    rows, columns = loops.loops_around(copy)[-2:]
    row_squares, square_rows = schedule.split(rows, lanes)
    column_squares, square_columns = schedule.split(columns, lanes)
    schedule.reorder(column_squares, row_squares, square_rows, square_columns)
    schedule.unroll(square_rows)
    schedule.vectorize(square_columns, lanes)


def _pack_if_reused(schedule: KernelSchedule, load: sched.LoadOp, costs: Costs) -> None:
    """Pack over the innermost loops that the load uses, if that lifts it out of a loop that it does not."""
    layout: list[sched.ForOp] = []
    used, reuse, size = loops.symbols_of([load]), 1, loop_dialect.buffer_of(load.buffer).dtype.bytes
    for loop in reversed(loops.loops_around(load)):
        most = loops.assumptions(loop).upper(loops.most_iterations(loop))
        if loop.var not in used:
            reuse *= costs.trips(loop)
        elif reuse < MIN_REUSE and most is not None and size * most <= costs.target.near_cache_bytes:
            layout.insert(0, loop)
            used |= loop.extent.symbols
            size *= most
        else:
            break
    if layout and reuse >= MIN_REUSE:
        schedule.cache_load(load, layout)
