"""Proves that a write reaches every element of its temporary that is read."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import SSAValue

from cinn_xdsl.analysis import loops
from cinn_xdsl.analysis.estimates import estimate
from cinn_xdsl.analysis.ranges import Ranges
from cinn_xdsl.base.expr import ONE, ZERO, Expr, choices_of, minimum
from cinn_xdsl.dialects import loop as loop_dialect, sched


def covers_reads(write: sched.AccessOp, buffer: SSAValue) -> bool:
    """Axis by axis, or else with the buffer as one axis, which suits loops that were fused."""
    nest, type = loops.loops_around(write, loops.scope_of(buffer)), loop_dialect.buffer_of(buffer)
    reads = [use.operation for use in buffer.uses if isinstance(use.operation, sched.LoadOp)]
    known, variables = loops.ranges_at(write), {loop.var for loop in nest}

    def covers(position: Expr, extent: Expr, read_at: Sequence[Expr], own: Sequence[sched.ForOp]) -> bool:
        limits = _run_of(position, own, known)
        return limits is not None and all(
            limit.symbols.isdisjoint(variables)
            and (
                known.holds(limit - extent)
                or all(loops.ranges_at(read).holds(limit - 1 - at) for read, at in zip(reads, read_at))
            )
            for limit in limits
        )

    if loops.gathers(write):
        return False
    index = write.index.data
    by_axis = [[loop for loop in nest if loop.var in position.symbols] for position in index]
    if sorted(loop.var for own in by_axis for loop in own) == sorted(variables) and all(
        covers(index[axis], type.shape[axis], [read.index.data[axis] for read in reads], own)
        for axis, own in enumerate(by_axis)
    ):
        return True
    return covers(loops.offset_of(write), type.size, list(map(loops.offset_of, reads)), nest)


def _run_of(position: Expr, nest: Sequence[sched.ForOp], known: Ranges) -> list[Expr] | None:
    """The loops take `position` through every value from 0 up to the least of these limits."""
    strides = {loop: position.stride(loop.var) for loop in reversed(nest)}
    if position.substitute({loop.var: 0 for loop in nest}) != 0:
        return None
    limits, done = [ONE], set[str]()
    for loop in sorted(strides, key=lambda loop: estimate(strides[loop] or ZERO)):
        if (stride := strides[loop]) is None or loop.extent.symbols & done:
            return None
        done.add(loop.var)
        if stride == 0:
            if not known.holds(loop.extent - 1):
                return None
            continue
        # A run may fall short of the next only where it meets an edge that is the same for all.
        edges = [edge for limit in limits if loop.var not in (edge := limit + stride * loop.var).symbols]
        needed = minimum(stride, *(edge - stride * loop.var for edge in edges))
        if not all(known.holds(limit - needed) for limit in limits):
            return None
        limits = [*edges, *(stride * extent for extent in choices_of(loop.extent, "min"))]
    return limits
