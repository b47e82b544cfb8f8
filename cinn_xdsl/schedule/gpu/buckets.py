"""Divides the values of a symbolic row length into the ranges that want different numbers of threads."""

from __future__ import annotations

from cinn_xdsl.analysis import loops
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.base.gpu import WARP, Gpu
from cinn_xdsl.dialects import loop as loop_dialect, sched
from cinn_xdsl.schedule.gpu.layout import global_accesses
from cinn_xdsl.schedule.tactics.writing import Bucket

# What a thread takes of a row that a warp or a block keeps.
_ELEMENTS_PER_THREAD = 32
_LONG_ROW = 2**20


def choose_buckets(kernel: sched.KernelOp, gpu: Gpu) -> list[Bucket]:
    """A row has a few threads, a warp, a block, or as many blocks as it needs."""
    for access in global_accesses(kernel):
        shape = loop_dialect.buffer_of(access.buffers[0]).shape
        if len(loops.loops_around(access)) > 1 and len(shape) > 1 and len(shape[-1].symbols) == 1:
            (length,) = shape[-1].symbols
            rows = [leaf for leaf in loops.loops_in(kernel) if length in leaf.extent.symbols]
            limits = [gpu.threads]
            if any(map(loops.reductions_over, rows)):
                limits = [threads * _ELEMENTS_PER_THREAD for threads in (1, WARP, gpu.threads)]
            bounded = (Bucket((limit - Expr.of(length),), {length: limit}) for limit in dict.fromkeys(limits))
            return [*bounded, Bucket((), {length: _LONG_ROW if len(limits) > 1 else 4 * gpu.threads})]
    return [Bucket()]
