"""The schedule of a matmul, of a convolution, and of whatever else has their loops.

The loops of each kind are fused, which makes a convolution a matmul whose operand is never stored:

    for batch, tile of rows, tile of columns:     # blocks
      for step of the depth:
        left[depth, rows], right[depth, columns]  # shared memory, which all the threads fill
        for depth:
          a[rows], b[columns]                     # a thread's part of each is in its registers
          sums[rows, columns] += a * b
      the epilogue

Tiles are padded with zeros, so only the copies and the epilogue test for a ragged edge.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

from cinn_xdsl.analysis import loops
from cinn_xdsl.base.errors import ScheduleError
from cinn_xdsl.base.expr import Expr, maximum, product
from cinn_xdsl.base.gpu import ACCESS_BYTES, WARP
from cinn_xdsl.dialects import sched
from cinn_xdsl.dialects.loop import buffer_of
from cinn_xdsl.schedule.gpu.layout import Layout, element_bytes
from cinn_xdsl.schedule.gpu.shapes import is_aligned
from cinn_xdsl.schedule.gpu.tilings import Side, Sizes, Tiling, choose_tiling
from cinn_xdsl.schedule.script import KernelSchedule
from cinn_xdsl.schedule.tactics.accuracy import bound_additions
from cinn_xdsl.schedule.tactics.contractions import contraction_of
from cinn_xdsl.schedule.tactics.estimates import Estimates, instructions

# A cascade doubles a thread's accumulators, so they take this many times the usual number of additions.
_RUNS = 4
# With less, there is too little reuse to pay for the barriers.
_MIN_DEPTH, _MIN_RESULTS = 3, 4 * WARP
_MAX_UNROLLED_PRODUCTS = 1024
# A chunk of a symbolic depth has at least this many steps.
_MIN_STEPS = 8


@dataclass(frozen=True)
class Operand:
    load: sched.LoadOp
    loops: list[sched.ForOp]
    """The spatial loops that only it changes with."""
    runs_along_depth: bool
    """In memory."""

    @property
    def extent(self) -> Expr:
        return product(loop.extent for loop in self.loops)


@dataclass(frozen=True)
class Matmul:
    """A contraction's loops, in the order in which they are fused. The results run along `right`'s."""

    block: sched.BlockOp
    batch: list[sched.ForOp]
    left: Operand
    right: Operand
    depth: list[sched.ForOp]

    @property
    def extents(self) -> tuple[Expr, Expr, Expr, Expr]:
        """Of the batch, the rows, the columns and the depth."""
        batch, depth = (product(loop.extent for loop in nest) for nest in (self.batch, self.depth))
        return batch, self.left.extent, self.right.extent, depth


def matmul_of(kernel: sched.KernelOp) -> Matmul | None:
    """The kernel as a matmul, if tiles would suit it."""
    if (found := contraction_of(kernel)) is None or not found.columns:
        return None
    costs = Estimates({})

    def by_stride(nest: Sequence[sched.ForOp], access: sched.AccessOp) -> list[sched.ForOp]:
        return sorted(nest, key=lambda loop: -(abs(costs.stride(access, loop) or 0) or math.inf))

    columns = [loop for loop in found.columns if loop not in found.rows]
    batch = [loop for loop in found.spatial if loop not in (*found.rows, *columns)]
    store = loops.blocks_in(kernel)[-1].write
    along = by_stride(found.spatial, store)[-1]
    operands = []
    for load, own in ((found.left, found.rows), (found.right, columns)):
        # Threads that run along a batch axis, as the other schedule's do, read it whole lines at a time.
        if not own or (nearest := by_stride(loops.loops_around(load), load)[-1]) in batch:
            return None
        operands.append(
            Operand(load, by_stride(own, store if along in own else load), nearest in found.depth)
        )
    left, right = operands[::-1] if along in found.rows else operands
    larger = max(operands, key=lambda operand: (operand.runs_along_depth, costs.size(operand.extent)))
    matmul = Matmul(found.block, batch, left, right, by_stride(found.depth, larger.load))
    _, height, width, depth = sizes = list(map(costs.size, matmul.extents))
    return matmul if min(sizes) > 0 and height * width >= _MIN_RESULTS and depth >= _MIN_DEPTH else None


def tiling_of(matmul: Matmul, layout: Layout) -> tuple[Sizes, Tiling]:
    kernel, (batch, rows, columns, depth) = loops.kernel_of(matmul.block), matmul.extents
    dtype = buffer_of(matmul.block.write.buffers[0]).dtype
    sizes = Sizes(
        batch=max(layout.size(batch), 1),
        rows=max(layout.size(rows), 1),
        columns=max(layout.size(columns), 1),
        depth=max(layout.size(depth), 1),
        operand_bytes=max(element_bytes(matmul.left.load), element_bytes(matmul.right.load)),
        sum_bytes=dtype.bytes,
        run=_RUNS * layout.gpu.max_additions if dtype.kind == "f" else None,
        is_depth_known=depth.const is not None,
        # Each chunk leaves a whole result in scratch, so that must have a bound.
        may_split=layout.grid_reduce and all(_is_bounded(each, kernel) for each in (batch, rows, columns)),
        epilogue=instructions(kernel) - instructions(matmul.block),
    )
    if (tiling := choose_tiling(sizes, layout.gpu)) is None:
        raise ScheduleError("no tiles of the contraction fit a block")
    return sizes, tiling


def _is_bounded(extent: Expr, kernel: sched.KernelOp) -> bool:
    return extent.const is not None or any((c + extent).const is not None for c in kernel.conditions.data)


def tile_contraction(schedule: KernelSchedule, layout: Layout) -> None:
    matmul = matmul_of(schedule.kernel)
    assert matmul is not None
    (sizes, tiling), block = tiling_of(matmul, layout), matmul.block
    blocks, steps, (depth, rows, columns) = _make_tiles(schedule, matmul, tiling)
    others = [loop for loop in loops.inner_loops(blocks[-1]) if loop is not steps]

    lanes = ACCESS_BYTES // max(sizes.sum_bytes, sizes.operand_bytes, 4)
    sides = (sched.THREAD_Y, tiling.rows), (sched.THREAD_X, tiling.columns)
    for operand, own, (axis, side) in zip((matmul.left, matmul.right), (rows, columns), sides):
        number = list(block.loads()).index(operand.load)
        staged = schedule.cache_read(block, number, [depth, own], "shared")
        _copy_together(schedule, staged, operand.runs_along_depth, tiling)
        fragment = schedule.cache_read(block, number, [own])
        _spread(schedule, loops.loops_around(fragment)[-1], axis, side, lanes, as_vector=True)
    for outer in (rows, *others):
        (inner,) = loops.inner_loops(outer)
        for loop, (axis, side) in zip((outer, inner), sides):
            _spread(schedule, loop, axis, side, lanes, as_vector=loop is inner)

    results = tiling.rows.each * tiling.columns.each
    schedule.unroll(schedule.tile_of(depth, max(_MAX_UNROLLED_PRODUCTS // results, 1)))
    if tiling.chunks > 1:
        blocks.append(_split_depth(schedule, steps, tiling.chunks))
    for loop in blocks:
        schedule.parallel(loop)
    if sizes.run:
        bound_additions(schedule, layout, sizes.run, sizes.cascades(tiling.chunks), lambda loop: 1)


def _make_tiles(
    schedule: KernelSchedule, matmul: Matmul, tiling: Tiling
) -> tuple[list[sched.ForOp], sched.ForOp, list[sched.ForOp]]:
    """Gives the loops of the blocks, that of the steps, and those of a whole tile."""
    kinds = matmul.left.loops, matmul.right.loops, matmul.depth
    if (order := [loop for nest in (matmul.batch, *kinds) for loop in nest]) != loops.loops_around(
        matmul.block
    ):
        schedule.reorder(*order)
    sizes = tiling.rows.size, tiling.columns.size, tiling.step
    (row_tiles, rows), (column_tiles, columns), (steps, depth) = (
        schedule.split(reduce(schedule.fuse, nest), size) for nest, size in zip(kinds, sizes)
    )
    schedule.reorder(row_tiles, column_tiles, steps, depth, rows, columns)
    for loop, size in zip((rows, columns, depth), sizes):
        if loop.extent != size:
            schedule.pad(loop, size)
    return [*matmul.batch, row_tiles, column_tiles], steps, [depth, rows, columns]


def _copy_together(schedule: KernelSchedule, copy: sched.BlockOp, transposes: bool, tiling: Tiling) -> None:
    """Neighbouring threads take neighbouring vectors of the operand."""
    (load,), (outer, inner) = copy.loads(), loops.loops_around(copy)[-2:]
    if transposes:
        schedule.reorder(inner, outer)
        outer, inner = inner, outer
    lanes = min(ACCESS_BYTES // element_bytes(load), inner.extent.evaluate({}))
    while lanes > 1 and not is_aligned(load, inner, lanes):
        lanes //= 2
    if lanes > 1:
        inner, vector = schedule.split(inner, lanes)
        schedule.vectorize(vector, lanes)
    loop = schedule.fuse(outer, inner)
    if loop.extent.evaluate({}) > tiling.threads:
        rounds, loop = schedule.split(loop, tiling.threads)
        schedule.unroll(rounds)
    down, along = schedule.split(loop, tiling.columns.threads)
    schedule.bind(down, sched.THREAD_Y, tiling.rows.threads)
    schedule.bind(along, sched.THREAD_X, tiling.columns.threads)


def _spread(
    schedule: KernelSchedule, loop: sched.ForOp, axis: str, side: Side, lanes: int, as_vector: bool
) -> None:
    """Neighbouring threads take neighbouring vectors, and come round again, so they meet no bank twice."""
    if (lanes := min(lanes, side.each)) > 1:
        loop, vector = schedule.split(loop, lanes)
        if as_vector:
            schedule.vectorize(vector, lanes)
        else:
            schedule.unroll(vector)
    if side.each > lanes:
        rounds, loop = schedule.split(loop, side.threads)
        schedule.unroll(rounds)
    schedule.bind(loop, axis, side.threads)


def _split_depth(schedule: KernelSchedule, steps: sched.ForOp, chunks: int) -> sched.ForOp:
    fewest = 1 if steps.extent.const else _MIN_STEPS
    chunk, _ = schedule.split(steps, maximum(steps.extent.ceil_div(chunks), fewest))
    schedule.cascade(chunk)
    schedule.rfactor(chunk)
    return chunk
