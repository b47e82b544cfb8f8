"""Divides the values of the symbols into the few ranges that want different schedules."""

from __future__ import annotations

from xdsl.ir import BlockArgument

from cinn_xdsl.analysis import loops
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.base.target import Target
from cinn_xdsl.dialects import loop as loop_dialect, sched
from cinn_xdsl.schedule.cpu import contractions
from cinn_xdsl.schedule.cpu.short_rows import MAX_TRANSPOSED_LANES
from cinn_xdsl.schedule.tactics.contractions import contraction_of
from cinn_xdsl.schedule.tactics.writing import Bucket


def choose_buckets(kernel: sched.KernelOp, target: Target) -> list[Bucket]:
    """Rows of a symbolic length may be short enough to transpose, fit in the cache, or each be many tasks."""
    if (found := contraction_of(kernel)) is not None:
        return contractions.choose_buckets(found)
    gathering = set(filter(loops.gathered_symbols, loops.blocks_in(kernel)))
    for access in loops.accesses_in(kernel):
        shape, nest = loop_dialect.buffer_of(access.buffers[0]).shape, loops.loops_around(access)
        # The indices of a lookup of whole rows say nothing of the rows' length.
        picks_rows = access.block in gathering and nest and nest[-1].extent.const is not None
        if (
            not picks_rows
            and isinstance(access.buffers[0], BlockArgument)
            and len(nest) > 1
            and len(shape) > 1
            and len(shape[-1].symbols) == 1
        ):
            (length,) = shape[-1].symbols
            others = {symbol for loop in loops.loops_in(kernel) for symbol in loop.extent.symbols}
            short, cached = MAX_TRANSPOSED_LANES, target.near_cache_bytes // 4
            return [
                Bucket((short - Expr.of(length),), {length: short // 2 - 1}),
                Bucket((cached - Expr.of(length),)),
                Bucket((), {**dict.fromkeys(sorted(others), 4), length: cached * 128}),
            ]
    return [Bucket()]
