"""Chooses the shape of a block: the lanes of a thread, and the threads along and down the rows."""

from __future__ import annotations

import math

from cinn_xdsl.analysis import loops
from cinn_xdsl.analysis.multiples import Multiples
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.base.gpu import ACCESS_BYTES, WARP
from cinn_xdsl.dialects import sched
from cinn_xdsl.dialects.loop import LANE
from cinn_xdsl.schedule.gpu.layout import Layout, element_bytes, global_accesses
from cinn_xdsl.schedule.gpu.registers import arrays_in, kept_bytes, register_bytes
from cinn_xdsl.schedule.script import KernelSchedule
from cinn_xdsl.schedule.tactics.estimates import instructions, power_of_two_above, widest

# A body of more instructions has at most this many lanes, or their registers would spill.
_LANES_BY_INSTRUCTIONS = (40, 16), (100, 8), (400, 4), (math.inf, 2)
# A thread of a large block has half the registers, which a longer kernel might overflow.
_MAX_LARGE_BLOCK_INSTRUCTIONS = 100
# What a thread takes of a reduced row, so that its loads overlap and the shuffles are few beside them.
_VECTORS_PER_THREAD, _ELEMENTS_PER_THREAD = 4, 16
# Memory is written in sectors of this size.
_SECTOR_BYTES = 32
# Where there is other work for them, threads share a reduce loop only if each gets this many iterations.
_MIN_SHARED_ITERATIONS = 16


def choose_shape(schedule: KernelSchedule, layout: Layout) -> None:
    if not (leaves := layout.leaves(schedule.kernel)):
        return
    gpu, main = layout.gpu, max(leaves, key=lambda leaf: layout.points(leaf) * layout.size(layout.work(leaf)))
    layout.lanes = _lanes(leaves, layout)
    vectors = math.ceil(layout.trips(main) / layout.lanes)
    kept = 0 if layout.rows else kept_bytes(schedule.kernel)
    if any(map(loops.reductions_over, leaves)):
        wanted = max(_reducing_width(main, vectors, layout), _storing_width(leaves, vectors, layout))
    else:
        wanted = power_of_two_above(vectors)
    light = sum(map(instructions, leaves)) <= _MAX_LARGE_BLOCK_INSTRUCTIONS
    longest = math.ceil(max(map(layout.trips, leaves)) / layout.lanes)
    roomy = min(math.ceil(kept / gpu.register_bytes), longest, gpu.max_row_threads)
    # Rows that have a block each, and are too few to fill the machine, want large blocks.
    few = len(leaves) > 1 and layout.points(main) < gpu.multiprocessors * gpu.blocks_per_multiprocessor
    layout.width = _whole_warps(
        max(min(wanted, gpu.max_row_threads if few and light else gpu.threads), roomy)
    )
    # So do wide accumulators, since each block leaves a set for the last to fold.
    wide = layout.width >= WARP and main.extent.const and _has_wide_accumulators(main)
    threads = gpu.max_row_threads if wide and light else gpu.threads
    if (height := threads // layout.width) > 1:
        layout.rows = (
            layout.rows or _rows(schedule.kernel, height, layout) or _longest(leaves, height, layout)
        )
        layout.height = min(height, power_of_two_above(max(map(layout.trips, layout.rows), default=1)))


def _whole_warps(threads: int) -> int:
    """Or an even part of one, which shuffles can fold."""
    return power_of_two_above(threads) if threads <= WARP else math.ceil(threads / WARP) * WARP


def _lanes(leaves: list[sched.ForOp], layout: Layout) -> int:
    """The most with which half of the traffic is in aligned vectors."""
    accesses = {access: leaf for leaf in leaves for access in global_accesses(leaf)}
    if not accesses:
        return 1
    traffic = {
        access: min(layout.bytes_of(access), layout.points(access) * element_bytes(access))
        for access in accesses
    }
    element = max(
        element_bytes(access) for access, moved in traffic.items() if moved * 4 >= max(traffic.values())
    )
    size = max(map(instructions, leaves))
    lanes = min(
        ACCESS_BYTES // element, next(count for most, count in _LANES_BY_INSTRUCTIONS if size <= most)
    )
    # Each lane of a column has its own accumulators, and cascades make several of each.
    columns = (alloc for alloc in arrays_in(loops.kernel_of(leaves[0])) if alloc.init is not None)
    each = max(sum(map(register_bytes, columns)), *map(widest, leaves))
    while lanes > 1 and lanes * each > layout.gpu.register_bytes * 3 // 4:
        lanes //= 2
    while lanes > 1:
        aligned = sum(
            moved for access, moved in traffic.items() if is_aligned(access, accesses[access], lanes)
        )
        if aligned * 2 >= sum(traffic.values()) and lanes <= max(map(layout.trips, leaves)):
            break
        lanes //= 2
    return lanes


def is_aligned(access: sched.AccessOp, leaf: sched.ForOp, lanes: int) -> bool:
    offset = loops.offset_of(access).substitute({leaf.var: Expr.of(leaf.var) * lanes + LANE})
    offset = loops.ranges_at(access).within(LANE, 0, lanes - 1).simplify(offset)
    if (stride := offset.stride(LANE)) not in (1, -1):
        return False
    first = offset.substitute({LANE: 0 if stride == 1 else lanes - 1})
    return Multiples(loops.kernel_of(leaf).conditions.data).factor(first) % lanes == 0


def _reducing_width(leaf: sched.ForOp, vectors: int, layout: Layout) -> int:
    """A part of a warp for a short row, a warp while it can keep the row, and else a block."""
    each = max(_VECTORS_PER_THREAD, _ELEMENTS_PER_THREAD // layout.lanes)
    if layout.points(leaf) * vectors <= layout.gpu.multiprocessors * layout.gpu.threads:
        return vectors
    return WARP if WARP * each < vectors <= 2 * WARP * each else math.ceil(vectors / each)


def _storing_width(leaves: list[sched.ForOp], vectors: int, layout: Layout) -> int:
    """Enough threads to fill a sector with each store."""
    stores = (a for leaf in leaves for a in global_accesses(leaf) if isinstance(a, sched.StoreOp))
    needed = max((_SECTOR_BYTES // (element_bytes(store) * layout.lanes) for store in stores), default=1)
    return max(min(needed, vectors // 2), 1)


def _has_wide_accumulators(leaf: sched.ForOp) -> bool:
    """Whether whole rows are summed into one, in a kernel that cannot be cut into columns."""
    outermost = [*loops.loops_around(leaf), leaf][0]
    wide = any(block.write.index.data for block in loops.reductions_over(outermost))
    return wide and any(map(loops.reductions_over, loops.inner_loops(outermost)))


def _rows(parent: loops.Parent, height: int, layout: Layout) -> list[sched.ForOp]:
    """For each heavy nest the innermost loop that can keep `height` threads busy, or none at all."""
    found: list[sched.ForOp] = []
    for loop in layout.heavy(parent):
        if not loops.inner_loops(loop):
            return []
        if not (chosen := _rows(loop, height, layout) or [loop] * _occupies(loop, height, layout)):
            return []
        found += chosen
    return found


def _starves(loop: sched.ForOp, height: int, layout: Layout) -> bool:
    """Whether threads would take a loop that could be blocks, and leave a few blocks much work each."""
    nest = [*loops.loops_around(loop), loop]
    parents: list[loops.Parent] = [loops.kernel_of(loop), *nest]
    if any(
        layout.heavy(parent) != [inner] or loops.reductions_over(inner)
        for parent, inner in zip(parents, nest)
    ):
        return False
    blocks = layout.points(loop) * math.ceil(layout.trips(loop) / height)
    work = layout.size(layout.body_work(loop)) * min(height, layout.trips(loop))
    return blocks < layout.gpu.multiprocessors and work > 4 * layout.gpu.min_bytes_per_task


def _occupies(loop: sched.ForOp, height: int, layout: Layout) -> bool:
    if _starves(loop, height, layout):
        return False
    busy_anyway = any(
        layout.trips(outer) >= height
        and layout.points(outer) * layout.trips(outer) * layout.width >= layout.gpu.multiprocessors * 2 * WARP
        and not _starves(outer, height, layout)
        for outer in loops.loops_around(loop)
    )
    fits_without = kept_bytes(loops.kernel_of(loop)) <= layout.width * layout.gpu.register_bytes // 2
    if not (busy_anyway and fits_without and loops.reductions_over(loop)):
        return layout.trips(loop) >= height
    # Threads that would read the same elements of the largest array are better off with rows of their own.
    largest = max(global_accesses(loop), key=layout.bytes_of, default=None)
    moves = largest is None or layout.stride(largest, loop) != 0
    return moves and layout.trips(loop) >= height * _MIN_SHARED_ITERATIONS


def _longest(leaves: list[sched.ForOp], height: int, layout: Layout) -> list[sched.ForOp]:
    """For each nest, the loop that keeps the most threads busy."""
    nests = (
        [loop for loop in loops.loops_around(leaf) if not _starves(loop, height, layout)] for leaf in leaves
    )
    found = dict.fromkeys(max(nest, key=layout.trips) for nest in nests if nest)
    return [loop for loop in found if not any(around in found for around in loops.loops_around(loop))]
