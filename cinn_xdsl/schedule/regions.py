"""The part of a buffer that one iteration of a loop uses, and nests and buffers that are cut down to it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from xdsl.ir import Operation
from xdsl.rewriter import InsertPoint, Rewriter

from cinn_xdsl.analysis import loops
from cinn_xdsl.analysis.polyhedra.scanning import loop_bounds, range_of
from cinn_xdsl.base.expr import ZERO, Expr, choices_of, maximum, minimum
from cinn_xdsl.dialects import loop as loop_dialect, sched
from cinn_xdsl.dialects.attributes import substitute_in
from cinn_xdsl.dialects.moving import detached
from cinn_xdsl.schedule.editing import no_longer_than, rebound, reshape, simplify_within

Box = Sequence[tuple[Expr, Expr] | None]
"""The least and greatest position along each axis, or `None` for all of it."""
Bounds = Sequence[tuple[Expr, Expr]]


def box_of(accesses: Sequence[sched.AccessOp], loop: sched.ForOp) -> Box:
    """What the accesses within `loop` may reach in one of its iterations."""
    known, box = loops.ranges_at(loop).loops([(loop.var, loop.extent)]), list[tuple[Expr, Expr] | None]()
    for axis in range(len(accesses[0].index.data)):
        ends = [found for access in accesses if (found := _reach(access, axis, loop))]
        is_known = len(ends) == len(accesses)
        lows, highs = (
            known.outermost((low for low, _ in ends), -1),
            known.outermost((high for _, high in ends), 1),
        )
        box.append((minimum(*lows), maximum(*highs)) if is_known else None)
    return box


def _reach(access: sched.AccessOp, axis: int, loop: sched.ForOp) -> tuple[Expr, Expr] | None:
    if (position := access.index.data[axis]).symbols & loops.gathered_symbols(access.block):
        return None
    nest, used = list[sched.ForOp](), set(position.symbols)
    for inner in reversed(loops.loops_around(access, loop)):
        if inner.var in used:
            nest.append(inner)
            used |= inner.extent.symbols
    return range_of(position, [inner.var for inner in nest], loops.domain_of(nest))


def inside(box: Box, index: Sequence[Expr]) -> list[Expr]:
    """The conditions under which an index is in the box."""
    return [gap for ends, at in zip(box, index) if ends for gap in (at - ends[0], ends[1] - at)]


def bounds_within(
    nest: Sequence[sched.ForOp],
    conditions: Iterable[Expr],
    loop: sched.ForOp,
    hidden: Sequence[sched.ForOp] = (),
) -> Bounds | None:
    """The iterations of `nest` for which some of `hidden` meet the conditions, once it is in `loop`."""
    known = loops.ranges_at(loop).loops([(loop.var, loop.extent)])
    domain = [*loops.domain_of([*nest, *hidden]), *conditions]
    return loop_bounds([inner.var for inner in nest], domain, known, [inner.var for inner in hidden])


def conditions_of(nest: Sequence[sched.ForOp], bounds: Bounds) -> list[Expr]:
    return [
        gap
        for loop, (start, extent) in zip(nest, bounds)
        for gap in (loop.var - start, start + extent - 1 - loop.var)
    ]


def move_restricted(
    statement: Operation, nest: Sequence[sched.ForOp], bounds: Bounds, point: InsertPoint
) -> None:
    """Move a statement, and run only those iterations of its loops. A loop that has just one goes."""
    Rewriter.insert_op(detached([statement]), point)
    counts: dict[str, Expr] = {}
    changes = []
    for loop, (start, extent) in zip(nest, bounds):
        start, extent = start.substitute(counts), no_longer_than(loop, extent.substitute(counts))
        changes.append((ZERO if loop.origin == 0 else loop.origin.substitute(counts) + start, extent))
        counts[loop.var] = start + loop.var
    substitute_in(statement, counts)
    for loop, (origin, extent) in zip(nest, changes):
        rebound(loop, origin, extent)
    for loop in nest:
        simplify_within(loop)
        if loop.extent == 1:
            substitute_in(loop, {loop.var: 0})
            Rewriter.inline_block(loop.body.block, InsertPoint.before(loop))
            Rewriter.erase_op(loop)


def localise(allocs: Sequence[sched.AllocOp], box: Box, loop: sched.ForOp) -> None:
    """Allocate just the box of some temporaries, in each iteration of the loop that holds all their uses."""
    users = {loops.statement_of(use.operation, loop) for alloc in allocs for use in alloc.result.uses}
    first = next(op for op in loops.children(loop) if op in users)
    Rewriter.insert_op(detached(allocs), InsertPoint.before(first))
    whole, known = loop_dialect.buffer_of(allocs[0].result).shape, loops.assumptions(loop)
    kept: list[tuple[int, Expr, Expr]] = []
    for axis, (ends, extent) in enumerate(zip(box, whole)):
        size = None if ends is None else _size(*ends, first)
        if ends is None or size is None or (size != 1 and known.holds(size - extent)):
            kept.append((axis, ZERO, extent))
        elif size != 1:
            kept.append((axis, ends[0], size))
    reshape(
        allocs,
        lambda shape: (size for _, _, size in kept),
        lambda index: (index[axis] - start for axis, start, _ in kept),
    )
    simplify_within(loop)


def _size(low: Expr, high: Expr, at: Operation) -> Expr | None:
    """The most elements from `low` to `high`."""
    spans = (
        minimum(*(end - each + 1 for each in choices_of(start, "max")))
        for end in choices_of(high, "max")
        for start in choices_of(low, "min")
    )
    size = loops.greatest(maximum(*spans), at)
    if size is None:
        return None
    most = loops.assumptions(at).upper(size)
    return loops.assumptions(at).simplify(maximum(size if most is None else most, 0))
