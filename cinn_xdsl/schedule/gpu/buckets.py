"""Divides the values of a symbolic row length into the ranges that want different schedules."""

from __future__ import annotations

from cinn_xdsl.analysis import loops
from cinn_xdsl.analysis.multiples import is_multiple
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.base.gpu import ACCESS_BYTES, WARP, Gpu
from cinn_xdsl.dialects import loop as loop_dialect, sched
from cinn_xdsl.schedule.gpu.contractions import Matmul, matmul_of
from cinn_xdsl.schedule.gpu.layout import element_bytes, global_accesses
from cinn_xdsl.schedule.script import KernelSchedule
from cinn_xdsl.schedule.tactics.estimates import Estimates
from cinn_xdsl.schedule.tactics.nests import merge_loops
from cinn_xdsl.schedule.tactics.writing import Bucket

# What a thread takes of a row that a warp or a block keeps.
_ELEMENTS_PER_THREAD = 32
_LONG_ROW = 2**20
_FEW_COLUMNS = 8
# The symbolic side of a contraction: what each bucket is tuned for, and up to where it runs.
_SIDES = (16, 32), (256, 1024), (4096, None)
_TYPICAL_BATCH, _TYPICAL_DEPTH = 4, 2**16


def choose_buckets(kernel: sched.KernelOp, gpu: Gpu) -> list[Bucket]:
    """A row has a few threads, a warp, a block, or many blocks. It has vectors if every row is aligned."""
    if (matmul := matmul_of(kernel)) is not None:
        return _matmul_buckets(matmul)
    if not _row_lengths(kernel):
        return [Bucket()]
    merge_loops(KernelSchedule(kernel := kernel.clone()), Estimates({}))
    if not (lengths := _row_lengths(kernel)):
        return [Bucket()]
    length, aligned = next(iter(lengths)), tuple(is_multiple(*pair) for pair in lengths.items())

    def up_to(limit: int, *conditions: Expr) -> Bucket:
        return Bucket((limit - Expr.of(length), *conditions), {length: limit})

    reducing = [loop for loop in loops.loops_in(kernel) if loops.reductions_over(loop)]
    if not reducing:
        return [up_to(gpu.threads), Bucket(aligned), Bucket()]
    if not any(length in loop.extent.symbols for loop in reducing):
        return [up_to(_FEW_COLUMNS), up_to(gpu.threads, *aligned), Bucket(aligned), Bucket()]
    short, warp, block = (threads * _ELEMENTS_PER_THREAD for threads in (1, WARP, gpu.threads))
    long = {length: _LONG_ROW}
    return [
        up_to(short),
        up_to(warp, *aligned),
        up_to(warp),
        up_to(block, *aligned),
        Bucket(aligned, long),
        Bucket((), long),
    ]


def _matmul_buckets(matmul: Matmul) -> list[Bucket]:
    """Large tiles would leave most of the device idle over a few rows."""
    batch, rows, columns, depth = matmul.extents
    others = dict.fromkeys(depth.symbols, _TYPICAL_DEPTH) | dict.fromkeys(batch.symbols, _TYPICAL_BATCH)
    if (side := next((extent for extent in (rows, columns) if extent.symbols), None)) is None:
        return [Bucket((), others)]
    return [
        Bucket(() if limit is None else (limit - side,), others | _values_for(side, typical))
        for typical, limit in _SIDES
        # An image of any batch size has at least the rows of one.
        if limit is None or not 0 < limit < side.evaluate(dict.fromkeys(side.symbols, 1))
    ]


def _values_for(extent: Expr, size: int) -> dict[str, int]:
    """The least power of two that makes the extent that large, for all of its symbols."""
    choices = [dict.fromkeys(extent.symbols, 1 << n) for n in range(size.bit_length())]
    return next((values for values in choices if extent.evaluate(values) >= size), choices[-1])


def _row_lengths(kernel: sched.KernelOp) -> dict[str, int]:
    """The symbols in the last extents of the arrays that nests walk, and how many elements fill an access."""
    lengths: dict[str, int] = {}
    for access in global_accesses(kernel):
        shape = loop_dialect.buffer_of(access.buffers[0]).shape
        if len(loops.loops_around(access)) > 1 and len(shape) > 1 and len(shape[-1].symbols) == 1:
            (symbol,), lanes = shape[-1].symbols, ACCESS_BYTES // element_bytes(access)
            lengths[symbol] = min(lanes, lengths.get(symbol, lanes))
    return lengths
