"""Divides a kernel into tasks: spatial tiles, and chunks of a reduction where those are too few."""

from __future__ import annotations

import math

from cinn_xdsl.analysis import loops
from cinn_xdsl.analysis.dependences import conflict
from cinn_xdsl.base.expr import Expr, maximum, minimum, product, total
from cinn_xdsl.dialects import sched
from cinn_xdsl.schedule.cpu.costs import Costs
from cinn_xdsl.schedule.cpu.row_groups import rows_per_vector
from cinn_xdsl.schedule.script import KernelSchedule
from cinn_xdsl.schedule.tactics.nests import is_self_contained

# Tasks of an innermost loop start at multiples of this, so that only the last has a ragged vector.
_ALIGNMENT = 256
# A task does this many times the work that it repeats.
_AMORTISED = 32
# A chunk stores a whole row of partial results, which one task folds. So it takes at least the first of these
# many rows, and up to the second while that leaves enough chunks.
_MIN_ROWS_PER_CHUNK, _AMPLE_ROWS_PER_CHUNK = 16, 256


def divide_into_tasks(schedule: KernelSchedule, costs: Costs) -> None:
    """Follow the bulk of the work inwards, making loops parallel until there are enough tasks."""
    level: loops.Parent = schedule.kernel
    target, tiles = costs.target, 1
    most = loops.assumptions(level).upper(costs.body_work(level))
    if most is not None and most < 2 * target.min_bytes_per_task:
        return
    while len(heavy := costs.heavy(level)) == 1 and is_self_contained(loop := heavy[0]):
        if loop.extent.symbols & {outer.var for outer in loops.loops_around(loop)}:
            return
        if loops.reductions_over(loop):
            if costs.grid_reduce and tiles < 2 * target.min_tiles:
                split_reduction(schedule, loop, max(target.tasks // tiles, 2), costs)
            return
        if conflict(loop, False):
            return
        work, least = costs.body_work(loop), _least_work(loop, costs)
        if costs.size(work) < 2 * least:
            schedule.parallel(schedule.split(loop, _iterations_per_task(loop, work, least, costs))[0])
            return
        schedule.parallel(loop)
        tiles, level = tiles * costs.trips(loop), loop
        nest = [*loops.loops_around(loop), loop]
        # A symbolic extent may turn out to be 1, or 0, which leaves no tile to finish a split reduction in.
        if math.prod(outer.extent.const or 1 for outer in nest) >= target.tasks:
            return
        if not loop.extent.const and any(map(loops.stores_beside, nest)):
            return


def _least_work(loop: sched.ForOp, costs: Costs) -> int:
    """Of a task. Each repeats the statements before the loop, such as a packing, so it must outweigh them."""
    siblings, target = loops.children(loops.parent_of(loop)), costs.target
    repeated = costs.size(total(map(costs.work, siblings[: siblings.index(loop)])))
    ample = min(repeated * _AMORTISED, costs.size(costs.work(loop)) // target.min_tiles)
    return max(ample, target.min_bytes_per_task)


def _iterations_per_task(loop: sched.ForOp, work: Expr, least: int, costs: Costs) -> Expr:
    iterations = maximum(Expr.of(least) // work, 1)
    return _whole_vectors(loop, iterations, costs)


def _whole_vectors(loop: sched.ForOp, iterations: Expr, costs: Costs) -> Expr:
    unit = rows_per_vector(loop, costs) if loops.inner_loops(loop) else _ALIGNMENT
    return iterations.ceil_div(unit) * unit


def split_reduction(schedule: KernelSchedule, loop: sched.ForOp, chunks: int, costs: Costs) -> None:
    chain = [loop]
    while costs.trips(chain[-1]) < chunks and (inner := loops.only_inner_loop(chain[-1])):
        if loops.reductions_over(inner) != loops.reductions_over(loop):
            break
        chain.append(inner)
    chain = chain[: chain.index(max(chain, key=costs.trips)) + 1]
    variables = {outer.var for outer in (*loops.loops_around(loop), *chain)}
    if any(conflict(link, True) or link.extent.symbols & variables for link in chain):
        return
    *outer, longest = chain
    work = product([costs.body_work(longest), *(link.extent for link in outer)])
    fewest = _iterations_per_task(longest, work, costs.target.min_bytes_per_task, costs)
    factor = maximum(longest.extent.ceil_div(chunks), fewest)
    if loops.inner_loops(longest) and any(block.write.index.data for block in loops.reductions_over(loop)):
        ample = minimum(longest.extent.ceil_div(max(chunks // 4, 1)), _AMPLE_ROWS_PER_CHUNK)
        factor = maximum(factor, ample, _MIN_ROWS_PER_CHUNK)
    factor = _whole_vectors(longest, factor, costs)
    if loops.ranges_at(longest).holds(factor - longest.extent):
        return
    chunk = schedule.split(longest, factor)[0]
    if outer:
        schedule.reorder(chunk, *outer)
    schedule.cascade(chunk)
    schedule.rfactor(chunk)
    schedule.parallel(chunk)
