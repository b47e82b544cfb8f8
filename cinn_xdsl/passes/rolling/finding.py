"""Chooses the loops of a block: the longest first, and only those that pay."""

from __future__ import annotations

import heapq
from collections.abc import Iterator
from enum import IntEnum

from xdsl.ir import Operation

from cinn_xdsl.dialects import hlir
from cinn_xdsl.dialects.hlir.composites import OverAxesOp
from cinn_xdsl.passes.rolling.listing import Listing
from cinn_xdsl.passes.rolling.recurrences import MAX_DEPTH, Earlier, Recurrence, recurrence_in, signatures
from cinn_xdsl.passes.rolling.runs import Run, runs_in

MIN_COUNT = 16
"""A loop whose iterations would each launch their own kernels anyway is rolled from this many."""
# Any other loop must have this many ops, and a few iterations, before its compile time matters more.
_MANY_OPS, _FEW_ITERATIONS = 1000, 4
# Iterations that fuse go into the body together, up to about this many ops. They then still make one kernel.
_FUSED_OPS = 96


class _Try(IntEnum):
    FIRST = 0
    STEADY = 1
    """The run is a part of another, in which each iteration follows from the last in one way."""
    JUMPING = 2
    """A gather is slower than a slice, so these come after all the others."""


def loops_in(listing: Listing) -> list[Recurrence]:
    """In their order. No two overlap."""
    queue: list[tuple[bool, int, Run, _Try]] = []
    taken, found = bytearray(len(listing.ops)), []

    def offer(run: Run, kind: _Try) -> None:
        if _is_long(run.repeats, run.period):
            heapq.heappush(queue, (kind is _Try.JUMPING, -run.length, run, kind))

    for run in runs_in(listing.tokens):
        offer(run, _Try.FIRST)
    while queue:
        *_, run, kind = heapq.heappop(queue)
        if taken.find(1, run.start, run.stop) < 0:
            loop = recurrence_in(listing, run, may_jump=kind is _Try.JUMPING)
            if kind is _Try.FIRST and (loop is None or 4 * (loop.count + 2) < 3 * run.repeats):
                for part in _regular_parts(listing, run):
                    offer(part, _Try.STEADY if part.period == run.period else _Try.FIRST)
                offer(run, _Try.JUMPING)
                continue
            if loop is None or (loop := _if_it_pays(listing, loop)) is None:
                continue
            found.append(loop)
            taken[loop.start : loop.stop] = b"\1" * (loop.stop - loop.start)
        for part in _free_parts(run, taken):
            offer(part, kind)
    return sorted(found, key=lambda loop: loop.start)


def _is_long(count: int, period: int) -> bool:
    return count >= MIN_COUNT or (count >= _FEW_ITERATIONS and count * period >= _MANY_OPS)


def _free_parts(run: Run, taken: bytearray) -> Iterator[Run]:
    stop = run.start
    while (start := taken.find(0, stop, run.stop)) >= 0:
        stop = taken.find(1, start, run.stop)
        stop = run.stop if stop < 0 else stop
        yield Run(start, stop, run.period)


def _regular_parts(listing: Listing, run: Run) -> Iterator[Run]:
    """Like ops may be a loop only in parts, or only several at a time, as for `out[i, j]`."""
    for part in runs_in(signatures(listing, run)):
        # The ends of a loop have signatures of their own.
        first = max(part.start - MAX_DEPTH, 0) if part.period == 1 or part.start <= MAX_DEPTH else part.start
        stop = min(run.start + (part.stop + MAX_DEPTH + 1) * run.period, run.stop)
        yield Run(run.start + first * run.period, stop, part.period * run.period)


def _if_it_pays(listing: Listing, loop: Recurrence) -> Recurrence | None:
    if not _is_long(loop.count, loop.period):
        return None
    fuses = _iterations_fuse(listing, loop)
    if loop.count * loop.period < _MANY_OPS:
        # Iterations that do not need each other may run side by side.
        return None if fuses or not loop.depths else loop
    most = min(_FUSED_OPS // loop.period, loop.count // _FEW_ITERATIONS)
    if not fuses or loop.collected or most < 2:
        return loop
    # What is left over is a kernel of its own.
    together = min(range(most, most // 2, -1), key=lambda steps: loop.count % steps)
    return recurrence_in(listing, Run(loop.start, loop.stop, loop.period * together), may_jump=True) or loop


def _iterations_fuse(listing: Listing, loop: Recurrence) -> bool:
    """Whether one kernel could run many of them, and keep what they carry in registers or in the cache."""
    follows: list[bool] = []
    for at, op in enumerate(listing.ops[loop.start : loop.start + loop.period]):
        sources = (at - link.distance for link in loop.links[at] if isinstance(link, Earlier))
        follows.append(any(source < 0 or follows[source] for source in sources))
        moves = isinstance(op, hlir.ViewOp | hlir.ConcatOp | hlir.PadOp | hlir.GatherOp)
        if not (_keeps_rows(op) or (moves and not follows[-1])):
            return False
    return True


def _keeps_rows(op: Operation) -> bool:
    """Whether each row of the result needs only that row of the operands."""
    if isinstance(op, hlir.ReduceOp | OverAxesOp):
        return 0 not in op.axes.data
    if isinstance(op, hlir.ReshapeOp | hlir.BroadcastOp):
        keeps_axes = isinstance(op, hlir.ReshapeOp) or op.source.rank == op.type.rank
        return keeps_axes and op.source.shape[:1] == op.type.shape[:1]
    return isinstance(op, hlir.ElementwiseOp | hlir.ActivationOp | hlir.IotaOp | hlir.ExtentOp)
