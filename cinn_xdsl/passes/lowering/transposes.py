"""Copies a square tile with a transposition in registers."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import SSAValue

from cinn_xdsl.analysis import loops
from cinn_xdsl.dialects import loop, sched
from cinn_xdsl.dialects.loop import LANE
from cinn_xdsl.passes.lowering.accesses import Accesses
from cinn_xdsl.passes.lowering.buffers import Buffers
from cinn_xdsl.passes.lowering.scope import Scope

# Shuffles within this many bytes are cheap on every target; those that cross them are not.
_SEGMENT_BYTES = 16


def lower_transposition(rows: sched.ForOp, buffers: Buffers, scope: Scope) -> bool:
    """Lower an unrolled loop around a vector copy, if the source is contiguous along the unrolled loop."""
    columns = loops.only_inner_loop(rows)
    if rows.kind != "unrolled" or columns is None or columns.kind != "vector" or scope.once:
        return False
    size, body = columns.lanes, loops.children(columns)
    ops = loops.children(body[0]) if len(body) == 1 and isinstance(body[0], sched.BlockOp) else []
    if size & (size - 1) or {scope.expr(rows.extent), scope.expr(columns.extent)} != {size} or len(ops) != 2:
        return False
    load, store = ops
    if not isinstance(load, sched.LoadOp) or not isinstance(store, sched.StoreOp):
        return False
    if load.conditions.data or load.buffer not in buffers.kernel.inputs or store.buffer not in buffers.memory:
        return False
    source, target = buffers.offset(load, load.buffer, scope), buffers.offset(store, store.buffer, scope)
    if source.stride(rows.var) != 1 or target.stride(columns.var) != 1:
        return False

    emit = Accesses(scope, load, {LANE})
    read = (source.substitute({rows.var: LANE, columns.var: column}) for column in range(size))
    vectors = [emit.add(loop.LoadOp(buffers.memory[load.buffer].buffer, offset, size)) for offset in read]
    segment = min(max(_SEGMENT_BYTES // loop.buffer_of(load.buffer).dtype.accumulator.bytes, 1), size)
    for row, vector in enumerate(_transposed(emit, vectors, segment)):
        offset = target.substitute({rows.var: row, columns.var: LANE})
        scope.add(loop.StoreOp(vector, buffers.memory[store.buffer].buffer, offset), store)
    return True


def _transposed(emit: Accesses, vectors: Sequence[SSAValue], segment: int) -> list[SSAValue]:
    """Transpose each square of one segment by interleaving, and then the squares by swapping segments."""
    size, result = len(vectors), list(vectors)

    def shuffle(a: SSAValue, b: SSAValue, lanes: Sequence[int]) -> SSAValue:
        return emit.add(loop.ShuffleOp(a, b, lanes))

    half = segment // 2
    low = [lane - lane % segment + lane % segment // 2 + lane % 2 * size for lane in range(size)]
    for _ in range(segment.bit_length() - 1):
        pairs = [
            (result[start + n], result[start + n + half])
            for start in range(0, size, segment)
            for n in range(half)
        ]
        result = [shuffle(a, b, [lane + shift for lane in low]) for a, b in pairs for shift in (0, half)]
    step = segment
    while step < size:
        keep = [lane - step + size if lane & step else lane for lane in range(size)]
        for row in (row for row in range(size) if not row & step):
            a, b = result[row], result[row + step]
            result[row], result[row + step] = (
                shuffle(a, b, keep),
                shuffle(a, b, [lane + step for lane in keep]),
            )
        step *= 2
    return result
