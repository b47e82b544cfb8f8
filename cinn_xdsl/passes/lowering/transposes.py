"""Copies a tile of at most one vector each way, with a transposition in registers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache

from xdsl.ir import SSAValue

from cinn_xdsl.analysis import loops
from cinn_xdsl.dialects import loop, sched
from cinn_xdsl.dialects.loop import LANE
from cinn_xdsl.passes.lowering.accesses import Accesses
from cinn_xdsl.passes.lowering.buffers import Buffers
from cinn_xdsl.passes.lowering.scope import Scope

# Shuffles within this many bytes are cheap on every target; those that cross them are not.
_SEGMENT_BYTES = 16

_Lazy = Callable[[], SSAValue]
"""Emits a vector when it is first asked for, so that a narrow tile has only the shuffles that it needs."""


def lower_transposition(rows: sched.ForOp, buffers: Buffers, scope: Scope) -> bool:
    """Lower an unrolled loop around a vector copy, if the source is contiguous along the unrolled loop."""
    columns = loops.only_inner_loop(rows)
    if rows.kind != "unrolled" or columns is None or columns.kind != "vector" or scope.lanes > 1:
        return False
    size, copy = columns.lanes, _plain_copy(columns, buffers)
    if copy is None or size & (size - 1) or rows.var in columns.extent.symbols:
        return False
    (load, store), height, width = copy, scope.expr(rows.extent), scope.expr(columns.extent)
    source, target = buffers.offset(load, load.buffer, scope), buffers.offset(store, store.buffer, scope)
    if source.stride(rows.var) != 1 or target.stride(columns.var) != 1:
        return False
    if not (scope.ranges.holds(size - height) and scope.ranges.holds(size - width)):
        return False

    emit, lane_scope = Accesses(scope, load, {LANE}), scope.within(LANE, 0, size - 1)
    vectors: list[SSAValue] = []
    for column in range(size):
        if (inside := lane_scope.undecided([height - 1 - LANE, width - 1 - column])) is not None:
            offset = source.substitute({rows.var: LANE, columns.var: column})
            vectors.append(emit.add(loop.LoadOp(buffers.memory[load.buffer].buffer, offset, size, inside)))
    segment = min(max(_SEGMENT_BYTES // loop.buffer_of(load.buffer).dtype.accumulator.bytes, 1), size)
    once = scope.once if store.buffer in buffers.kernel.outputs else ()
    for row, vector in enumerate(_transposed(emit, vectors, size, segment) if vectors else ()):
        if (inside := lane_scope.undecided([width - 1 - LANE, height - 1 - row, *once])) is not None:
            offset = target.substitute({rows.var: row, columns.var: LANE})
            value, emit.source = vector(), store
            emit.store_if(inside, value, buffers.memory[store.buffer], offset)
    return True


def _plain_copy(parent: sched.ForOp, buffers: Buffers) -> tuple[sched.LoadOp, sched.StoreOp] | None:
    """The load and the store, if all that `parent` does is to move an element between two buffers."""
    body = loops.children(parent)
    ops = loops.children(body[0]) if len(body) == 1 and isinstance(body[0], sched.BlockOp) else []
    if len(ops) != 2 or not isinstance(load := ops[0], sched.LoadOp) or load.conditions.data:
        return None
    if not isinstance(store := ops[1], sched.StoreOp) or load.buffer is store.buffer:
        return None
    in_memory = load.buffer in buffers.memory and store.buffer in buffers.memory
    return (load, store) if in_memory and not buffers.memory[load.buffer].partial else None


def _transposed(emit: Accesses, vectors: Sequence[SSAValue], size: int, segment: int) -> list[_Lazy]:
    """Transpose each square of one segment by interleaving, and then the squares by swapping segments."""

    def given(number: int) -> _Lazy:
        return lambda: vectors[number]

    def shuffle(a: _Lazy | None, b: _Lazy | None, lanes: Sequence[int]) -> _Lazy | None:
        """A vector past the tile's edge is `None`, and any values will do for it."""
        return a and cache(lambda: emit.add(loop.ShuffleOp(a(), (b or a)(), lanes)))

    result = [given(number) if number < len(vectors) else None for number in range(size)]
    half = segment // 2
    low = [lane - lane % segment + lane % segment // 2 + lane % 2 * size for lane in range(size)]
    for _ in range(segment.bit_length() - 1):
        firsts = [start + n for start in range(0, size, segment) for n in range(half)]
        result = [
            shuffle(result[first], result[first + half], [lane + shift for lane in low])
            for first in firsts
            for shift in (0, half)
        ]
    step = segment
    while step < size:
        keep = [lane - step + size if lane & step else lane for lane in range(size)]
        swap = [lane + step for lane in keep]
        for row in (row for row in range(size) if not row & step):
            a, b = result[row], result[row + step]
            result[row], result[row + step] = shuffle(a, b, keep), shuffle(a, b, swap)
        step *= 2
    return [vector for vector in result if vector]
