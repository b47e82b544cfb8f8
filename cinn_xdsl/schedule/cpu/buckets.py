"""Divides the values of the symbols into the few ranges that want different schedules."""

from __future__ import annotations

from xdsl.ir import BlockArgument

from cinn_xdsl.analysis import loops
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.base.target import Target
from cinn_xdsl.dialects import loop as loop_dialect, sched
from cinn_xdsl.schedule.cpu import contractions
from cinn_xdsl.schedule.tactics.contractions import contraction_of
from cinn_xdsl.schedule.tactics.writing import Bucket

# A short row is about one vector. Folding its lanes costs so much that one which is reduced is up to four.
_SHORT_ROW, _SHORT_REDUCED_VECTORS = 16, 4
_TYPICAL_SHORT_ROW = 7


def choose_buckets(kernel: sched.KernelOp, target: Target) -> list[Bucket]:
    """Rows of a symbolic length may be short enough to transpose, fit in the cache, or each be many tasks."""
    if (found := contraction_of(kernel)) is not None:
        return contractions.choose_buckets(found)
    if not (shapes := _shapes_with_symbolic_rows(kernel)):
        return [Bucket()]
    (length,), reduces = shapes[0][-1].symbols, any(map(loops.reduce_loops, loops.blocks_in(kernel)))
    transposed = (shape[-1].symbol for shape in shapes if shape[-1] in shapes[0][:-1])
    if not reduces and (other := next((each for each in transposed if each not in (None, length)), None)):
        # A transposition is tiled for any lengths, unless the rows on one side are short.
        return [_short(length, _SHORT_ROW), _short(other, _SHORT_ROW), Bucket()]
    others = {symbol for loop in loops.loops_in(kernel) for symbol in loop.extent.symbols}
    cached, lanes = target.near_cache_bytes // 4, target.vector_bytes // 4
    return [
        _short(length, _SHORT_REDUCED_VECTORS * lanes if reduces else _SHORT_ROW, _batch(shapes[0])),
        Bucket((cached - Expr.of(length),)),
        Bucket((), {**dict.fromkeys(sorted(others), 4), length: cached * 128}),
    ]


def _short(length: str, most: int, batch: str | None = None) -> Bucket:
    return Bucket((most - Expr.of(length),), {length: _TYPICAL_SHORT_ROW} | ({batch: 1} if batch else {}))


def _batch(shape: tuple[Expr, ...]) -> str | None:
    """The first of three symbols, as of images. It is often 1, so vectors across it would be nearly empty."""
    rest = {symbol for extent in shape[1:] for symbol in extent.symbols}
    return shape[0].symbol if len(rest) > 1 and shape[0].symbol not in rest else None


def _shapes_with_symbolic_rows(kernel: sched.KernelOp) -> list[tuple[Expr, ...]]:
    """Of the arguments that the kernel walks a row at a time."""
    gathering, shapes = set(filter(loops.gathered_symbols, loops.blocks_in(kernel))), []
    for access in loops.accesses_in(kernel):
        shape, nest = loop_dialect.buffer_of(access.buffers[0]).shape, loops.loops_around(access)
        # The indices of a lookup of whole rows say nothing of the rows' length.
        picks_rows = access.block in gathering and nest and nest[-1].extent.const is not None
        is_matrix = isinstance(access.buffers[0], BlockArgument) and len(nest) > 1 and len(shape) > 1
        if is_matrix and not picks_rows and len(shape[-1].symbols) == 1:
            shapes.append(shape)
    return shapes
