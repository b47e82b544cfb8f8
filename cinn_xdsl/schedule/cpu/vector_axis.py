"""Chooses by cost which loop of each nest becomes the vector, and makes it the innermost."""

from __future__ import annotations

import math
from collections import Counter

from xdsl.ir import BlockArgument

from cinn_xdsl.analysis import loops
from cinn_xdsl.base.target import MAX_SHUFFLED_STRIDE
from cinn_xdsl.dialects import loop as loop_dialect, sched
from cinn_xdsl.schedule.cpu.costs import SHUFFLE_COST, Costs
from cinn_xdsl.schedule.cpu.row_groups import group_size, rows_per_vector
from cinn_xdsl.schedule.cpu.short_rows import (
    MAX_TRANSPOSED_LANES,
    row_of,
    transposition_cost,
)
from cinn_xdsl.schedule.cpu.sweeps import stretch_bytes
from cinn_xdsl.schedule.cpu.temporaries import inline_large_temporaries
from cinn_xdsl.schedule.script import KernelSchedule
from cinn_xdsl.schedule.tactics.estimates import instructions
from cinn_xdsl.schedule.tactics.nests import can_sink, contiguous_loop

# In instructions: each halving of the lanes of an accumulator, which waits for the one before, and one
# vector of a transposed tile.
_FOLD_COST = 3
_TRANSPOSE_COST = 5
# And for each lane of an access that has no pattern.
_GATHER_COST, _SCATTER_COST = 2, 3
# Restructuring a nest must gain more than the estimates can be wrong by.
_MARGIN = 1.15
# A load is worth packing if each element is then read this many times.
MIN_REUSE = 4


def place_vector_axes(schedule: KernelSchedule, costs: Costs) -> None:
    for nest in loops.inner_loops(schedule.kernel):
        for loop in _cheapest(nest, costs)[1]:
            if loops.inner_loops(loop):
                _make_innermost(schedule, loop, costs)


def pays_to_vectorize(loop: sched.ForOp, costs: Costs) -> bool:
    return bool(_cheapest(loop, costs)[1])


def _cheapest(loop: sched.ForOp, costs: Costs) -> tuple[float, list[sched.ForOp]]:
    """The fewest instructions that one run of `loop` can take, and the loops to vectorize for that."""
    inner = [_cheapest(child, costs) for child in loops.inner_loops(loop)]
    scalar = sum(instructions(op) for op in loops.children(loop) if isinstance(op, sched.BlockOp))
    nested = costs.trips(loop) * (1 + scalar + sum(cost for cost, _ in inner))
    here = _cost_as_vector(loop, costs) * (_MARGIN if inner else 1)
    if here < nested and can_sink(loop):
        return here, [loop]
    return nested, [chosen for _, found in inner for chosen in found]


def _cost_as_vector(loop: sched.ForOp, costs: Costs) -> float:
    lanes = _lanes_across(loop, costs)
    rows = _rows_sharing(loop, costs)
    vectors, cost = math.ceil(rows * costs.trips(loop) / lanes) / rows, 0.0
    each = _access_costs(loop, lanes, costs)
    if rows > 1:
        each = {access: min(cost, SHUFFLE_COST) for access, cost in each.items()}
    for block in loops.blocks_in(loop):
        trips = math.prod(costs.trips(inner) for inner in loops.loops_around(block, loop))
        accesses = sum(each[access] for access in loops.accesses_in(block))
        cost += vectors * trips * (instructions(block) + accesses)
        if loop in (reducing := loops.reduce_loops(block)):
            fold = _FOLD_COST * math.log2(lanes) * min(len(block.write.buffers), 2)
            cost += trips * fold / math.prod(map(costs.trips, reducing[: reducing.index(loop)]))
    return cost + vectors


def _rows_sharing(loop: sched.ForOp, costs: Costs) -> int:
    """How many rows would share a vector along `loop`, once that is innermost."""
    if inner := loops.inner_loops(loop):
        is_flat = len(inner) == 1 and not loops.inner_loops(inner[0])
        return group_size(inner[0], loop, costs) if is_flat else 1
    return rows_per_vector(parent, costs) if isinstance(parent := loop.parent_op(), sched.ForOp) else 1


def _lanes_across(loop: sched.ForOp, costs: Costs) -> int:
    """The lanes that suit the bulk of the work in `loop`."""
    lanes = min(map(costs.native_lanes, costs.heavy(loop) or [loop]))
    transposes = any(_row_within(access, loop, costs) for access in loops.accesses_in(loop))
    return min(lanes, MAX_TRANSPOSED_LANES) if transposes else lanes


def _row_within(access: sched.AccessOp, loop: sched.ForOp, costs: Costs) -> sched.ForOp | None:
    row = row_of(access, loop, costs)
    return row if row is not None and loop.is_ancestor(row) else None


def _access_costs(loop: sched.ForOp, lanes: int, costs: Costs) -> dict[sched.AccessOp, float]:
    """The instructions that each vector access takes beyond the one of a contiguous access."""
    accesses = loops.accesses_in(loop)
    uses = Counter(access.buffers[0] for access in accesses)
    return {access: _access_cost(access, loop, lanes, uses[access.buffers[0]], costs) for access in accesses}


def _access_cost(access: sched.AccessOp, loop: sched.ForOp, lanes: int, sharers: int, costs: Costs) -> float:
    stride = 1 if loops.lives_within(access.buffers[0], loop) else costs.stride(access, loop)
    if stride in (0, 1):
        return 0
    if row := _row_within(access, loop, costs):
        cost = transposition_cost(access, row, loop, lanes, costs) / sharers
    elif stride is None or not isinstance(access, sched.LoadOp):
        return (_GATHER_COST if isinstance(access, sched.LoadOp) else _SCATTER_COST) * lanes
    elif abs(stride) <= MAX_SHUFFLED_STRIDE:
        cost = SHUFFLE_COST * costs.registers(access, abs(stride) * lanes)
    else:
        cost = 1.5 * lanes
    contiguous = contiguous_loop(access, costs)
    if contiguous in loops.loops_around(loop):
        assert contiguous is not None
        # Each pass would use little of each cache line, unless tiles are transposed.
        long_enough = costs.trips(contiguous) > MAX_SHUFFLED_STRIDE and costs.trips(loop) >= lanes
        transposes = loops.only_inner_loop(contiguous) is loop and long_enough
        return _TRANSPOSE_COST if transposes and not loops.reductions_over(loop) else 2 * cost
    reuse = _reuse(access, loop, costs)
    return cost / reuse if reuse >= MIN_REUSE else cost


def _make_innermost(schedule: KernelSchedule, loop: sched.ForOp, costs: Costs) -> None:
    """Sink a tile of the loop: a stretch of each row if it runs along the rows, and else a few vectors."""
    lanes, target = _lanes_across(loop, costs), costs.target
    arguments = [access for access in loops.accesses_in(loop) if isinstance(access.buffers[0], BlockArgument)]
    sizes = {access: costs.size(loop_dialect.buffer_of(access.buffers[0]).bytes) for access in arguments}
    largest = max(sizes, key=sizes.__getitem__, default=None)
    if _transposes_rows(loop, costs):
        # Each pass over the rows waits for the one before, and a second vector fills that time.
        tile = min(2 * lanes, MAX_TRANSPOSED_LANES) if len(costs.heavy(loop)) > 1 else lanes
    elif largest is not None and costs.stride(largest, loop) == 1:
        rows, *more_passes = costs.heavy(loop)
        stretch = stretch_bytes(rows, sizes[largest], costs)
        tile = target.min_tile_columns if more_passes else stretch * lanes // target.vector_bytes
    else:
        tile = lanes * (4 if _packs_all(loop, costs) else 1)
    inline_large_temporaries(schedule, costs, loop, copies=min(tile, costs.trips(loop)))
    loop = schedule.tile_of(loop, tile)
    schedule.sink(loop)


def _transposes_rows(loop: sched.ForOp, costs: Costs) -> bool:
    """Whether an access is to short rows that the loop's body passes over too few times to pack them."""
    return any(
        _row_within(access, loop, costs) and _reuse(access, None, costs) < MIN_REUSE
        for access in loops.accesses_in(loop)
    )


def _reuse(access: sched.AccessOp, within: sched.ForOp | None, costs: Costs) -> int:
    around = loops.loops_around(access, within)
    return math.prod(costs.trips(loop) for loop in around if costs.stride(access, loop) == 0)


def _packs_all(loop: sched.ForOp, costs: Costs) -> bool:
    """Whether the strided accesses are so few that several vectors at once are cheap."""
    return all(cost < 1 for cost in _access_costs(loop, costs.native_lanes(loop), costs).values())
