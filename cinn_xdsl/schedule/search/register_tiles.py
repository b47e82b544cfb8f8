"""Tiles a contraction at two levels: accumulators in registers, and packed operands in the caches.

For `C[i, j] += A[i, r] * B[r, j]`, with rows along `i` and the vector along `j`:

    for joo parallel { for ioo parallel { for joi {
      pack B[r, ji]
      for ioi { for r { for ii unrolled { for ji vector { sum[ii, ji] += ... } } } }
    } } }
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import permutations

from cinn_xdsl.analysis import loops
from cinn_xdsl.base.target import Target
from cinn_xdsl.dialects import sched
from cinn_xdsl.schedule.cpu import streams, tasks, temporaries, vectors
from cinn_xdsl.schedule.cpu.costs import Costs, lanes_to_hold
from cinn_xdsl.schedule.script import KernelSchedule
from cinn_xdsl.schedule.search.choices import Choices
from cinn_xdsl.schedule.tactics.estimates import instructions
from cinn_xdsl.schedule.tactics.nests import can_reorder

AXES = "tile axes"

# Rows, and registers in each, by how many vector registers there are. The operands need some too.
_SHAPES = {
    32: ((4, 4), (6, 4), (8, 2), (12, 2), (4, 2), (2, 4), (2, 8), (16, 1), (8, 1)),
    16: ((4, 2), (6, 2), (2, 4), (3, 4), (8, 1), (12, 1), (2, 2), (4, 1)),
}
# The register tiles that one task takes down the rows. All of them share its packed columns.
_TILES_PER_TASK = (256, 64, 128, 32, 16, 4)
_STRIPS_PER_TASK = (1, 2, 4)


def tactics(choices: Choices) -> list[Callable[[KernelSchedule, Costs], None]]:
    prefetch = [streams.prefetch_inputs] if choices.whether("prefetch tiles", False) else []
    return [
        temporaries.inline_large_temporaries,
        partial(_tile, choices=choices),
        *prefetch,
        vectors.vectorize,
        vectors.unroll_short_loops,
    ]


def axis_pairs(kernel: sched.KernelOp, costs: Costs) -> list[tuple[sched.ForOp, sched.ForOp]]:
    """Loops for the rows and the vector, such that each has a load that its iterations share. Best first."""
    if (block := _busiest_reduction(kernel, costs)) is None:
        return []
    reducing = loops.reduce_loops(block)
    axes = [
        loop
        for loop in loops.loops_around(block)
        if loop not in reducing
        and costs.trips(loop) > 1
        and any(costs.stride(load, loop) == 0 for load in block.loads())
    ]

    def promise(pair: tuple[sched.ForOp, sched.ForOp]) -> tuple[object, ...]:
        rows, vector = pair
        contiguous = sum(costs.stride(access, vector) == 1 for access in loops.accesses_in(vector))
        is_full = costs.trips(vector) >= costs.native_lanes(block)
        return is_full, contiguous, costs.trips(vector), costs.trips(rows)

    return sorted(permutations(axes, 2), key=promise, reverse=True)


def _busiest_reduction(kernel: sched.KernelOp, costs: Costs) -> sched.BlockOp | None:
    def work(block: sched.BlockOp) -> int:
        return instructions(block) * math.prod(map(costs.trips, loops.loops_around(block)))

    return max(filter(loops.reduce_loops, loops.blocks_in(kernel)), key=work, default=None)


def _tile(schedule: KernelSchedule, costs: Costs, choices: Choices) -> None:
    block, pairs = _busiest_reduction(schedule.kernel, costs), axis_pairs(schedule.kernel, costs)
    assert block is not None
    rows, vector = pairs[choices.pick(AXES, range(len(pairs)))]
    shapes = [f"{height}x{width}" for height, width in _SHAPES[_registers(costs.target)]]
    height, width = map(int, choices.pick("register tile", shapes).split("x"))
    lanes = min(width * costs.native_lanes(block), lanes_to_hold(costs.trips(vector)))
    row_tiles, rows = schedule.split(rows, min(height, costs.trips(rows)))
    column_tiles, vector = schedule.split(vector, lanes)

    before = set(schedule.made_loops)
    schedule.sink(rows)
    row_copies = [loop for loop in schedule.made_loops if loop not in before]
    schedule.sink(vector)
    vector_copies = [loop for loop in schedule.made_loops if loop not in before and loop not in row_copies]

    is_divided = _order_tiles(schedule, row_tiles, column_tiles, costs, choices)
    _pack(schedule, block, costs, choices)
    if not is_divided:
        tasks.divide_into_tasks(schedule, costs)
    # The loops that cascades add for their folds take these marks too.
    for loop in vector_copies:
        if loop.kind == "serial" and not loops.reductions_over(loop) and schedule.kernel.is_ancestor(loop):
            schedule.vectorize(loop, lanes)
    for loop in row_copies:
        if loop.kind == "serial" and schedule.kernel.is_ancestor(loop):
            schedule.unroll(loop)


def _registers(target: Target) -> int:
    return 16 if target.is_x86 and not target.has("avx512f") else 32


def _order_tiles(
    schedule: KernelSchedule, rows: sched.ForOp, columns: sched.ForOp, costs: Costs, choices: Choices
) -> bool:
    """Make tasks that each run down a strip of columns, if the two loops are in a nest that allows it."""
    inner = columns if rows.is_ancestor(columns) else rows
    chain = [*loops.loops_around(inner), inner]
    if not can_reorder(chain) or len(loops.children(schedule.kernel)) > 1:
        return False
    others = [loop for loop in chain if loop not in (rows, columns)]
    # Lowering peels a ragged strip only off a serial loop, and would otherwise mask every strip.
    bands, columns = schedule.split(columns, choices.pick("strips per task", _STRIPS_PER_TASK))
    # Enough tasks come before long ones.
    count = math.prod(map(costs.trips, [*others, bands]))
    most = max(costs.trips(rows) // math.ceil(2 * costs.target.min_tiles / count), 1)
    groups, rows = schedule.split(rows, min(choices.pick("tiles per task", _TILES_PER_TASK), most))
    grid = [bands, groups] if choices.whether("columns outermost", True) else [groups, bands]
    schedule.reorder(*others, *grid, columns, rows)
    for loop in (*others, *grid):
        schedule.parallel(loop)
    return True


def _pack(schedule: KernelSchedule, block: sched.BlockOp, costs: Costs, choices: Choices) -> None:
    """Copy what a tile reads of each input, in the order in which it reads it."""
    nest = loops.loops_around(block)
    vector, within = nest[-1], nest[nest.index(loops.reduce_loops(block)[0]) :]
    for number, load in enumerate(list(block.loads())):
        if load.buffer not in schedule.kernel.inputs or loops.gathers(load):
            continue
        layout = _used(load, within)
        if layout and choices.whether(f"pack load {number}", vector in layout and nest[-2] not in layout):
            schedule.cache_load(load, layout)


def _used(load: sched.LoadOp, nest: Sequence[sched.ForOp]) -> list[sched.ForOp]:
    symbols = loops.symbols_of([load])
    return [loop for loop in nest if loop.var in symbols]
