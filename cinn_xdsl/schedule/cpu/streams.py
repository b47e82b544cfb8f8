"""Keeps memory busy: prefetches for the inputs, and streaming stores for large outputs."""

from __future__ import annotations

from cinn_xdsl.analysis import loops
from cinn_xdsl.base.expr import Expr, total
from cinn_xdsl.dialects import loop as loop_dialect, sched
from cinn_xdsl.schedule.cpu.costs import Costs, instructions
from cinn_xdsl.schedule.script import Schedule

# A stream must fill whole cache lines, or the processor writes them out in pieces.
_MIN_STREAMED_ROW_BYTES = 256


def stream_large_outputs(schedule: Schedule, costs: Costs) -> None:
    kernel = schedule.kernel
    moved = total(loop_dialect.buffer_of(argument).bytes for argument in kernel.args)
    if costs.size(moved) < costs.target.streaming_bytes:
        return
    for block in loops.blocks_in(kernel):
        write, nest = block.write, loops.loops_around(block)
        if isinstance(write, sched.StoreOp) and write.buffer in kernel.outputs and nest:
            buffer = loop_dialect.buffer_of(write.buffer)
            long_rows = costs.trips(nest[-1]) * buffer.dtype.bytes >= _MIN_STREAMED_ROW_BYTES
            if (
                long_rows
                and costs.stride(write, nest[-1]) == 1
                and costs.size(buffer.bytes) * 8 >= costs.target.streaming_bytes
            ):
                schedule.stream_store(block)


def prefetch_inputs(schedule: Schedule, costs: Costs) -> None:
    """Where a row is passed over several times, ask for the next one in the pass that computes the most."""
    kernel = schedule.kernel
    for rows in loops.loops_in(kernel):
        passes = [loop for loop in costs.heavy(rows) if not loops.inner_loops(loop)]
        if len(passes) < 2 or len({loop.extent for loop in passes}) > 1:
            continue
        busiest = max(passes[1:], key=instructions)
        wanted: dict[tuple[int, tuple[Expr, ...]], None] = {}
        for loop in passes:
            for load in loops.accesses_in(loop):
                buffer = loop_dialect.buffer_of(load.buffers[0])
                streamed = costs.stride(load, loop) == 1 and costs.stride(load, rows) not in (0, None)
                if (
                    load.buffers[0] in kernel.inputs
                    and streamed
                    and costs.size(buffer.bytes) > costs.target.far_cache_bytes
                ):
                    ahead = {loop.var: Expr.of(busiest.var), rows.var: Expr.of(rows.var) + 1}
                    index = tuple(position.substitute(ahead) for position in load.index.data)
                    wanted[kernel.inputs.index(load.buffers[0]), index] = None
        for number, index in wanted:
            schedule.prefetch(busiest, number, index)
