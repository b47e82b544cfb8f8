"""How the operands of a tiled product lie, and asking for their next parts while these are used."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass

from xdsl.ir import SSAValue

from cinn_xdsl.analysis import loops
from cinn_xdsl.analysis.estimates import estimate
from cinn_xdsl.base.expr import ZERO, Expr, flatten, minimum, product
from cinn_xdsl.base.target import CACHE_LINE_BYTES
from cinn_xdsl.dialects import loop as loop_dialect, sched
from cinn_xdsl.schedule.cpu.costs import Costs
from cinn_xdsl.schedule.cpu.streams import prefetch_at
from cinn_xdsl.schedule.script import KernelSchedule

# How many steps of the depth pass between two prefetches. More often, they would take the products' time.
_FEWEST_STEPS, _STEPS_FOR_ANY_ROWS, _MOST_STEPS = 4, 8, 32


@dataclass(frozen=True)
class Block:
    """What is packed at once: `runs` of `length` contiguous elements, a `stride` apart."""

    buffer: SSAValue
    start: Expr
    runs: int
    stride: int
    length: int


def stride_of(load: sched.LoadOp, loop: sched.ForOp) -> int | None:
    """Within a tile, an index into padded panels has no division left."""
    stride = _offset(load).stride(loop.var)
    return None if stride is None else stride.const


def is_large(load: sched.LoadOp, costs: Costs) -> bool:
    return costs.size(loop_dialect.buffer_of(load.buffer).bytes) > costs.target.far_cache_bytes // 4


def next_block(
    load: sched.LoadOp,
    panels: sched.ForOp,
    slabs: list[sched.ForOp],
    across: list[sched.ForOp],
    steps: list[sched.ForOp],
    costs: Costs,
) -> Block | None:
    """The block of a large operand that a thread packs after this one, if it is a plain part of a matrix."""
    if len(slabs) != 1 or len(steps) != 1 or not is_large(load, costs):
        return None
    count, down, along = slabs[0].extent.const, stride_of(load, steps[0]), stride_of(load, across[-1])
    depth, width = (product(map(loops.most_iterations, each)).const for each in (steps, across))
    if not (count and down and along and depth and width) or 1 not in (down, along):
        return None
    following = Expr.of(slabs[0].var) + 1
    moved = {slabs[0].var: following % count, panels.var: following // count + panels.var}
    start = _offset(load).substitute({**{loop.var: ZERO for loop in (*steps, *across)}, **moved})
    runs, stride, length = (depth, down, width) if along == 1 else (width, along, depth)
    return Block(load.buffer, start, runs, stride, length)


def prefetch_block(
    schedule: KernelSchedule, block: Block, tiles: list[sched.ForOp], steps: sched.ForOp
) -> None:
    """Asks for its lines at an even pace, so that the last one comes as this block's products end."""
    line = line_of(block.buffer)
    lines = math.ceil(block.length / line)
    count = product(map(loops.most_iterations, (*tiles, steps))).const
    pace = count // (block.runs * lines) if count and tiles[0].extent.const else _STEPS_FOR_ANY_ROWS
    paces, _ = schedule.split(steps, 1 << (min(max(pace, _FEWEST_STEPS), _MOST_STEPS).bit_length() - 1))
    nest = [*tiles, paces]
    number = flatten([Expr.of(loop.var) for loop in nest], [ZERO, *map(loops.most_iterations, nest[1:])])
    number = minimum(number, block.runs * lines - 1)
    prefetch_at(
        schedule, paces, block.buffer, block.start + number // lines * block.stride + number % lines * line
    )


def prefetch_next_slab(
    schedule: KernelSchedule,
    load: sched.LoadOp,
    tiles: sched.ForOp,
    steps: list[sched.ForOp],
    width: int,
    costs: Costs,
) -> None:
    """For an operand that lies packed. Asks at an even pace, so that the last line comes as the tiles end."""
    size, inner = costs.size(loop_dialect.buffer_of(load.buffer).bytes), loops.loops_around(load, tiles)
    if stride_of(load, steps[-1]) != width or size <= costs.target.near_cache_bytes:
        return
    counts = [loops.most_iterations(loop) for loop in steps]
    slab = _offset(load).substitute({loop.var: 0 for loop in inner})
    step = flatten([Expr.of(loop.var) for loop in (tiles, *steps)], [ZERO, *counts])
    ahead = slab + product(counts) * width + step * Expr.of(width).ceil_div(tiles.extent)
    # With one tile, each step must ask for as much as it reads.
    for line in range(0, width, line_of(load.buffer)):
        prefetch_at(schedule, steps[-1], load.buffer, ahead + line)


def prefetch_next_tile(
    schedule: KernelSchedule, load: sched.LoadOp, rows: sched.ForOp, height: int, costs: Costs
) -> None:
    """For the left operand. A tile reads too little of each row for the processor to notice the streams."""
    steps, line = loops.reduce_loops(load.block)[-1], line_of(load.buffer)
    # Unlike the bucket's typical sizes, these take a symbolic depth to be long.
    size, count = map(estimate, (loop_dialect.buffer_of(load.buffer).bytes, loops.most_iterations(steps)))
    if size <= costs.target.far_cache_bytes // 4 or stride_of(load, steps) != 1 or count < line:
        return
    # Rows with no common stride are a convolution's, whose addresses would cost more than they save.
    if _offset(load).stride(rows.var) is None:
        return
    lines, _ = schedule.split(steps, line)
    firsts = {loop.var: 0 for loop in loops.loops_around(load, lines)}
    prefetch_load(schedule, lines, load, *(firsts | {rows.var: height + row} for row in range(height)))


def prefetch_load(
    schedule: KernelSchedule, loop: sched.ForOp, load: sched.LoadOp, *places: Mapping[str, int]
) -> None:
    """In each iteration of a loop, what the load would read with these values of the loops within."""
    for place in places:
        prefetch_at(schedule, loop, load.buffer, _offset(load).substitute(place))


def _offset(load: sched.LoadOp) -> Expr:
    return loops.ranges_at(load).simplify(loops.offset_of(load))


def line_of(buffer: SSAValue) -> int:
    return CACHE_LINE_BYTES // loop_dialect.buffer_of(buffer).dtype.bytes
