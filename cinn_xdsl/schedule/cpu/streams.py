"""Keeps memory busy: prefetches for the inputs, and streaming stores for large outputs."""

from __future__ import annotations

from collections.abc import Container

from xdsl.ir import SSAValue

from cinn_xdsl.analysis import loops
from cinn_xdsl.base.expr import ZERO, Expr
from cinn_xdsl.base.target import CACHE_LINE_BYTES, MIN_STREAMED_BYTES
from cinn_xdsl.dialects import loop as loop_dialect, sched
from cinn_xdsl.schedule.cpu.costs import Costs
from cinn_xdsl.schedule.cpu.row_groups import rows_per_vector
from cinn_xdsl.schedule.cpu.sweeps import is_sweep
from cinn_xdsl.schedule.script import KernelSchedule
from cinn_xdsl.schedule.tactics.estimates import instructions

# A stream must fill whole cache lines, or the processor writes them out in pieces.
_MIN_STREAMED_RUN_BYTES = 256
# Loads of one input that are within about this many elements share a prefetch.
_SAME_STREAM = 64


def stream_large_outputs(schedule: KernelSchedule, costs: Costs) -> None:
    kernel, large = schedule.kernel, costs.target.streaming_bytes
    # An update writes little of its array.
    if kernel.updates or not _may_reach(large, kernel, loops.bytes_of(kernel)):
        return
    for block in loops.blocks_in(kernel):
        write = block.write
        if isinstance(write, sched.StoreOp) and kernel.is_output(write.buffer):
            type = loop_dialect.buffer_of(write.buffer)
            run = _run_length(write, costs) * type.dtype.bytes
            if run >= _MIN_STREAMED_RUN_BYTES and _may_reach(large // 8, kernel, type.bytes):
                schedule.stream_store(block)


def _may_reach(limit: int, kernel: sched.KernelOp, size: Expr) -> bool:
    most = loops.assumptions(kernel).upper(size)
    return most is None or most >= limit


def _run_length(write: sched.StoreOp, costs: Costs) -> int:
    """How many consecutive elements it stores. Short rows count together only if their vectors line up."""
    run, size = 1, loop_dialect.buffer_of(write.buffer).dtype.bytes
    for loop in reversed(loops.loops_around(write)):
        if costs.stride(write, loop) != run:
            break
        if run > 1 and run * size % CACHE_LINE_BYTES:
            group = rows_per_vector(loop, costs)
            if group == 1 or run * size * group % MIN_STREAMED_BYTES:
                break
        run *= costs.trips(loop)
    return run


def prefetch_inputs(schedule: KernelSchedule, costs: Costs) -> None:
    """The hardware's prefetcher stops at each page, and idles while a row is passed over again."""
    wanted: dict[tuple[sched.ForOp, int, tuple[Expr, ...]], None] = {}
    large = large_inputs(schedule.kernel, costs)
    for loop in loops.loops_in(schedule.kernel):
        for load in _streamed_loads(loop, large, costs):
            place, index = _in_next_row(load, loop, costs) or (loop, _further_on(load, loop, costs))
            wanted[place, large[load.buffer], index] = None
    for place, number, index in wanted:
        schedule.prefetch(place, number, index)


def prefetch_at(schedule: KernelSchedule, loop: sched.ForOp, input: SSAValue, offset: Expr) -> None:
    """By the position in memory, which may be past the end of a row."""
    index = [*[ZERO] * (loop_dialect.buffer_of(input).rank - 1), offset]
    schedule.prefetch(loop, schedule.kernel.inputs.index(input), index)


def _streamed_loads(loop: sched.ForOp, large: Container[SSAValue], costs: Costs) -> list[sched.LoadOp]:
    """The loads of an innermost loop that walk through a large input, one for each stream."""
    if loop.kind != "serial" or loops.inner_loops(loop):
        return []
    if isinstance(rows := loop.parent_op(), sched.ForOp) and is_sweep(rows, costs):
        return []
    streams: dict[tuple[SSAValue, Expr], sched.LoadOp] = {}
    for block in loops.blocks_in(loop):
        for load in block.loads():
            if load.buffer in large and not loops.gathers(load) and costs.stride(load, loop) == 1:
                offset = loops.offset_of(load)
                shift = dict(offset.terms).get((), 0)
                streams[load.buffer, offset - shift + round(shift / _SAME_STREAM) * _SAME_STREAM] = load
    return list(streams.values())


def large_inputs(kernel: sched.KernelOp, costs: Costs) -> dict[SSAValue, int]:
    """With their positions. A symbolic vector beside a matrix is none: each row finds it in the cache."""
    types = {input: loop_dialect.buffer_of(input) for input in kernel.inputs}
    rank = max((type.rank for type in types.values()), default=0)
    return {
        input: input.index
        for input, type in types.items()
        if (
            type.rank == rank if type.bytes.const is None else type.bytes.const > costs.target.far_cache_bytes
        )
    }


def _in_next_row(
    load: sched.LoadOp, loop: sched.ForOp, costs: Costs
) -> tuple[sched.ForOp, tuple[Expr, ...]] | None:
    """Where a row is passed over several times, ask for the next one in the pass that computes the most."""
    rows = loop.parent_op()
    if not isinstance(rows, sched.ForOp) or costs.stride(load, rows) in (0, None):
        return None
    passes = [inner for inner in costs.heavy(rows) if not loops.inner_loops(inner)]
    if len(passes) < 2 or loop not in passes or len({inner.extent for inner in passes}) > 1:
        return None
    busiest = max(passes[1:], key=instructions)
    ahead = {loop.var: Expr.of(busiest.var), rows.var: Expr.of(rows.var) + _rows_ahead(load, loop, costs)}
    return busiest, tuple(position.substitute(ahead) for position in load.index.data)


def _further_on(load: sched.LoadOp, loop: sched.ForOp, costs: Costs) -> tuple[Expr, ...]:
    """Along the row if the walk goes on that way, and else in a later iteration of a loop around it."""
    index, size = load.index.data, loop_dialect.buffer_of(load.buffer).dtype.bytes
    distance, read = costs.target.prefetch_bytes // size, costs.trips(loop)
    for rows in reversed(loops.loops_around(loop)) if read < 4 * distance else ():
        stride, trips = abs(costs.stride(load, rows) or 0), costs.trips(rows)
        if stride * size > CACHE_LINE_BYTES:
            read = max(read, CACHE_LINE_BYTES // size)
        if stride and trips * read >= 4 * distance:
            if read == costs.trips(loop) and stride <= read * 9 // 8:
                break
            ahead = {rows.var: Expr.of(rows.var) + max(distance // read, 1)}
            return tuple(position.substitute(ahead) for position in index)
        read *= trips if stride else 1
    return (*index[:-1], index[-1] + distance)


def _rows_ahead(load: sched.LoadOp, loop: sched.ForOp, costs: Costs) -> int:
    row_bytes = costs.trips(loop) * loop_dialect.buffer_of(load.buffer).dtype.bytes
    return max(costs.target.prefetch_bytes // row_bytes, 1)
