"""Starts the vectors of a streamed row at a cache line, since only aligned stores can stream.

    for jo < 16 { for ji < min(64, 1021 - jo * 64) vector { out[i, jo * 64 + ji] = ... } }

becomes, with `head = -i * 1021 mod 16`:

    for j < head vector { out[i, j] = ... }
    for jo { for ji < min(16, 1021 - head - jo * 16) vector { out[i, head + jo * 16 + ji] = ... } }
"""

from __future__ import annotations

from collections.abc import Iterator

from xdsl.ir import SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from cinn_xdsl.analysis import loops
from cinn_xdsl.analysis.multiples import Multiples
from cinn_xdsl.base.expr import ZERO, Expr, maximum, minimum
from cinn_xdsl.base.target import CACHE_LINE_BYTES, Target
from cinn_xdsl.dialects import loop, sched
from cinn_xdsl.dialects.attributes import CountAttr, expressions_of, substitute_in
from cinn_xdsl.dialects.names import Names
from cinn_xdsl.passes.lowering.buffers import size_in_bucket
from cinn_xdsl.passes.lowering.pieces import limits_of
from cinn_xdsl.schedule.editing import rebound
from cinn_xdsl.schedule.tactics.estimates import instructions

# So light a body keeps up with memory a line at a time, and then only one line of the row's end is masked.
_MAX_LIGHT_INSTRUCTIONS = 16


def align_streams(kernel: sched.KernelOp, target: Target) -> None:
    """A row is peeled once, for its narrowest output, which also aligns wider ones of the same shape."""
    writes = (block.write for block in loops.blocks_in(kernel))
    streams = [write for write in writes if isinstance(write, sched.StoreOp) and write.streaming]
    peeled: set[sched.ForOp] = set()
    for write in sorted(streams, key=_element_bytes):
        nest = loops.loops_around(write)[-2:]
        if len(nest) == 2 and nest[0] not in peeled and _is_a_row(*nest):
            tiles, vector = nest
            line = min(CACHE_LINE_BYTES // _element_bytes(write), vector.lanes)
            length = _length(tiles, vector) if vector.lanes % line == 0 else None
            if length is not None and (head := _head(write, length, line, target)) != 0:
                _peel(tiles, vector, head, length, line)
                peeled.add(tiles)


def _element_bytes(write: sched.StoreOp) -> int:
    return loop.buffer_of(write.buffer).dtype.bytes


def _is_a_row(tiles: sched.ForOp, vector: sched.ForOp) -> bool:
    """Whether the loops are one that was split, whose iterations may be grouped in any other way."""
    if (tiles.kind, vector.kind) != ("serial", "vector") or loops.only_inner_loop(tiles) is not vector:
        return False
    accesses = [a for a in loops.accesses_in(vector) if not loops.lives_within(a.buffers[0], vector)]
    written: dict[SSAValue, Expr] = {
        buffer: loops.offset_of(access)
        for access in accesses
        if not isinstance(access, sched.LoadOp)
        for buffer in access.buffers
    }
    for access in accesses:
        if (offset := written.get(access.buffers[0])) is not None and (
            offset != loops.offset_of(access) or offset.stride(vector.var) != 1 or loops.gathers(access)
        ):
            return False
    return not loops.inner_loops(vector) and all(
        (stride := value.stride(vector.var)) is not None and value.stride(tiles.var) == stride * vector.lanes
        for value in _positions(vector)
    )


def _positions(vector: sched.ForOp) -> Iterator[Expr]:
    for op in (op for block in loops.blocks_in(vector) for op in loops.children(block)):
        if isinstance(op, sched.AccessOp):
            yield loops.offset_of(op)
            yield from op.conditions.data if isinstance(op, sched.LoadOp) else ()
        else:
            yield from expressions_of(op)


def _length(tiles: sched.ForOp, vector: sched.ForOp) -> Expr | None:
    """Of the row, if only its last tile is short."""
    ends = [limit + vector.lanes * Expr.of(tiles.var) for limit in limits_of(vector.extent)]
    others = [end for end, limit in zip(ends, limits_of(vector.extent)) if limit != vector.lanes]
    if len(others) == len(ends) or any(tiles.var in end.symbols for end in others):
        return None
    ranges, whole = loops.ranges_at(tiles), tiles.extent * vector.lanes
    is_covered = bool(others) and ranges.holds(whole - minimum(*others))
    return ranges.simplify(minimum(*others, *[whole] * (not is_covered)))


def _head(write: sched.StoreOp, length: Expr, line: int, target: Target) -> Expr:
    """The elements before the row's first whole line. It is 0 where a call would not stream or not gain."""
    kernel, size = loops.kernel_of(write), _element_bytes(write)
    tiles, vector = loops.loops_around(write)[-2:]
    start = loops.offset_of(write).substitute({tiles.var: 0, vector.var: 0})
    if Multiples(kernel.conditions.data).factor(start) % line == 0:
        return ZERO
    moved, longest = loops.bytes_of(kernel), loops.greatest(length, tiles) or length
    conditions = [longest * size - target.min_aligned_row_bytes]
    conditions += [moved - target.streaming_bytes] * (moved.const is None)
    verdicts = list(map(loops.assumptions(kernel).decide, conditions))
    if False in verdicts:
        return ZERO
    return size_in_bucket(-start % line, [test for test, holds in zip(conditions, verdicts) if not holds])


def _peel(tiles: sched.ForOp, vector: sched.ForOp, head: Expr, length: Expr, lanes: int) -> None:
    name = Names(loops.names_in(loops.kernel_of(tiles))).fresh(vector.var)
    first = sched.ForOp(name, minimum(head, length), "vector", lanes)
    first.location = vector.location
    copies: dict[SSAValue, SSAValue] = {}
    first.body.block.add_ops(
        op.clone(copies) for op in loops.children(vector) if not isinstance(op, sched.TouchOp)
    )
    for op in loops.children(first):
        substitute_in(op, {tiles.var: 0, vector.var: name})
    Rewriter.insert_op(first, InsertPoint.before(tiles))

    for op in loops.children(vector):
        substitute_in(op, {vector.var: head + vector.var})
    rest = length - head
    if instructions(vector) <= _MAX_LIGHT_INSTRUCTIONS:
        substitute_in(vector, {tiles.var: 0, vector.var: lanes * Expr.of(tiles.var) + vector.var})
        vector.width = CountAttr(lanes)
    rebound(tiles, ZERO, maximum(rest, 0).ceil_div(vector.lanes))
    rebound(vector, ZERO, minimum(vector.lanes, rest - vector.lanes * Expr.of(tiles.var)))
