"""Primitives that move a stage into a loop of the stage that it feeds, or that feeds it.

A stage is a whole statement: the block, with the loops and temporaries that only it needs.
"""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from cinn_xdsl.analysis import loops
from cinn_xdsl.analysis.polyhedra.conflicts import Timed, find_conflict, time_of
from cinn_xdsl.analysis.polyhedra.points import Point, find_point, find_uncovered
from cinn_xdsl.base.errors import ScheduleError
from cinn_xdsl.base.expr import ONE, ZERO, Expr
from cinn_xdsl.dialects import sched
from cinn_xdsl.dialects.moving import detached
from cinn_xdsl.schedule import regions
from cinn_xdsl.schedule.editing import Editor
from cinn_xdsl.schedule.legality import carried_by
from cinn_xdsl.schedule.loop_order import reorder

_NO_NEST = "no plain loops visit the part of it that one iteration needs"
_NO_NEST_HINT = "place a block before fusing its loops, and split by numbers"


def compute_at(editor: Editor, block: sched.BlockOp, loop: sched.ForOp) -> None:
    """Compute in each iteration of a later loop just the box of a temporary that this iteration reads.

    `for i < 9 { t[i] = f(i) }; for j < 8 { y[j] = t[j] + t[j + 1] }` becomes
    `for j < 8 { for i < 2 { t[i] = f(j + i) }; y[j] = t[0] + t[1] }`.

    What is in shared memory is for all the threads of a block, so their loops first move inside that loop.
    """
    action, editor.marks_in_doubt = f"compute block `{block.label}` at loop `{loop.var}`", True
    if (level := _level(action, block, loop)) is loop:
        return
    if isinstance(alloc := block.write.buffers[0].owner, sched.AllocOp) and alloc.wanted_scope == "shared":
        nest = [*loops.loops_around(loop, level), loop]
        reorder(editor, *sorted(nest, key=lambda each: each.is_bound and not loop.is_bound))
    consumer = loops.statement_of(loop, level)
    allocs, writes = _results_of(action, loops.statement_of(block, level), level)
    reads = [access for access in _accesses_to(*(a.result for a in allocs)) if access not in writes]
    name = loops.element_name(allocs[0].result)
    if stray := next((read for read in reads if not loop.is_ancestor(read)), None):
        raise ScheduleError(f"cannot {action}: block `{stray.block.label}` reads {name} outside that loop")
    order = loops.children(level)
    producers = [loops.statement_of(write, level) for write in writes]
    if not reads or order.index(producers[-1]) >= order.index(consumer):
        raise ScheduleError(
            f"cannot {action}: that loop does not read {name} after it is complete",
            hint="to move a block into a loop that feeds it, use reverse_compute_at",
        )
    _require_same_inputs(
        action, level, producers, order[order.index(producers[0]) : order.index(consumer) + 1]
    )

    box, nests = regions.box_of(reads, loop), [_skippable(write, level) for write in writes]
    for write, nest in zip(writes, nests):
        fixed = {inner.var for inner in loops.loops_around(write, level) if inner not in nest}
        fixed |= loops.gathered_symbols(write.block)
        box = [None if at.symbols & fixed else ends for ends, at in zip(box, write.index.data)]
    point = InsertPoint.before(loops.statement_of(reads[0], loop))
    for producer, write, nest in zip(producers, writes, nests):
        if (bounds := regions.bounds_within(nest, regions.inside(box, write.index.data), loop)) is None:
            raise ScheduleError(f"cannot {action}: {_NO_NEST}", hint=_NO_NEST_HINT)
        regions.move_restricted(producer, nest, bounds, point)
    regions.localise(allocs, box, loop)


def _level(action: str, block: sched.BlockOp, loop: sched.ForOp) -> loops.Parent:
    """The innermost body that holds both. It is the loop's own if the stage is in place already."""
    around = loops.loops_around(block)
    if loop not in around:
        shared = [outer for outer in loops.loops_around(loop) if outer in around]
        return shared[-1] if shared else loops.kernel_of(loop)
    stem = block.label.split(".")[0]
    others = loops.blocks_in(loops.statement_of(block, loop))
    if other := next((each for each in others if each.label.split(".")[0] != stem), None):
        raise ScheduleError(
            f"cannot {action}: it is further in already, where it shares a loop with block `{other.label}`",
            hint="a block only moves inwards",
        )
    return loop


def _results_of(
    action: str, producer: Operation, level: loops.Parent
) -> tuple[list[sched.AllocOp], list[sched.AccessOp]]:
    """The temporaries that a stage fills, and their writes, each in a statement that has no other effect."""
    leaving = _writes_leaving(producer)
    if not leaving:
        raise ScheduleError(f"cannot {action}: nothing outside its own loops uses it")
    buffers, name = leaving[0].buffers, loops.element_name(leaving[0].buffers[0])
    allocs = [buffer.owner for buffer in buffers if isinstance(buffer.owner, sched.AllocOp)]
    if not allocs:
        raise ScheduleError(
            f"cannot {action}: it writes the output {name}, all of which must be computed",
            hint="use cache_write first, or move the reader with reverse_compute_at",
        )
    if any(alloc.parent_op() is not level for alloc in allocs):
        raise ScheduleError(f"cannot {action}: {name} outlives the loop that holds both")
    writes = [access for access in _accesses_to(*buffers) if not isinstance(access, sched.LoadOp)]
    for write in writes:
        others = [other for other in _writes_leaving(loops.statement_of(write, level)) if other is not write]
        if others or any(buffer not in buffers for buffer in write.buffers):
            raise ScheduleError(
                f"cannot {action}: block `{write.block.label}` shares its loops with a write of "
                f"{loops.element_name((others or [write])[0].buffers[-1])}"
            )
    return allocs, writes


def _writes_leaving(statement: Operation) -> list[sched.AccessOp]:
    writes = (block.write for block in loops.blocks_in(statement))
    return [write for write in writes if not _is_private(write.buffers[0], statement)]


def _is_private(buffer: SSAValue, statement: Operation) -> bool:
    return isinstance(statement, sched.ForOp) and loops.lives_within(buffer, statement)


def _accesses_to(*buffers: SSAValue) -> list[sched.AccessOp]:
    """In the order of the kernel."""
    scope = loops.scope_of(buffers[0])
    return [access for access in loops.accesses_in(scope) if any(each in buffers for each in access.buffers)]


def _skippable(write: sched.AccessOp, level: loops.Parent) -> list[sched.ForOp]:
    """The outer loops around a write whose iterations leave nothing else behind."""
    nest = loops.loops_around(write, level)
    return nest[: next((n for n, loop in enumerate(nest) if _writes_leaving(loop) != [write]), None)]


def _require_same_inputs(
    action: str, level: loops.Parent, producers: Sequence[Operation], span: Sequence[Operation]
) -> None:
    """Nothing that the producers pass, or now run within, overwrites what they read."""
    accesses = [
        Timed(access, [Expr.of(number)], [ONE if statement in producers else ZERO])
        for number, statement in enumerate(span)
        for access in loops.accesses_in(statement)
        if isinstance(access, sched.LoadOp) == (statement in producers)
    ]
    if found := find_conflict(level, accesses, lambda write: False):
        raise ScheduleError(f"cannot {action}: {found}")


def reverse_compute_at(editor: Editor, block: sched.BlockOp, loop: sched.ForOp) -> None:
    """Run at the end of each iteration of an earlier loop the part of a stage that reads what it wrote.

    `for i { t[i] = f(i) }; for j { y[j] = t[j] + 1 }` becomes `for i { t = f(i); y[i] = t + 1 }`.
    """
    action, editor.marks_in_doubt = f"compute block `{block.label}` at the end of loop `{loop.var}`", True
    if (level := _level(action, block, loop)) is loop:
        return
    order, consumer = loops.children(level), loops.statement_of(block, level)
    span = order[order.index(loops.statement_of(loop, level)) : order.index(consumer) + 1]
    written = {buffer for write in _writes_leaving(loop) for buffer in write.buffers}
    loads = [a for a in loops.accesses_in(consumer) if isinstance(a, sched.LoadOp) and a.buffer in written]
    if not span or not loads:
        raise ScheduleError(
            f"cannot {action}: it reads nothing that this loop has written",
            hint="to move a block into a loop that reads it, use compute_at",
        )
    nest = [consumer] if isinstance(consumer, sched.ForOp) else []
    while nest and (inner := loops.only_inner_loop(nest[-1])):
        nest.append(inner)
    bounds = _follow_any(action, loads, nest, loop, span)

    used = {buffer for access in loops.accesses_in(consumer) for buffer in access.buffers}
    late = [op for op in span if isinstance(op, sched.AllocOp) and op.result in used]
    Rewriter.insert_op(detached(late), InsertPoint.before(span[0]))
    regions.move_restricted(consumer, nest, bounds, InsertPoint.at_end(loop.body.block))
    for buffer in dict.fromkeys(load.buffer for load in loads):
        _localise_if_private(editor, buffer, loop, level)


def _follow_any(
    action: str,
    loads: Sequence[sched.LoadOp],
    nest: Sequence[sched.ForOp],
    loop: sched.ForOp,
    span: Sequence[Operation],
) -> regions.Bounds:
    """A stencil has several loads, and must wait for whichever has its element written last."""
    refusals = []
    for load in loads:
        try:
            return _follow(action, load, nest, loop, span)
        except ScheduleError as refusal:
            refusals.append(refusal)
    raise refusals[0]


def _follow(
    action: str, load: sched.LoadOp, nest: Sequence[sched.ForOp], loop: sched.ForOp, span: Sequence[Operation]
) -> regions.Bounds:
    """The iterations of `nest` in which `load` reads what one iteration of `loop` writes."""
    level = loops.parent_of(span[0])
    box = regions.box_of([write for write in _writes_leaving(loop) if load.buffer in write.buffers], loop)
    deeper = [inner for inner in loops.loops_around(load, level) if inner not in nest]
    gathered = loops.gathered_symbols(load.block)
    box = [None if at.symbols & gathered else ends for ends, at in zip(box, load.index.data)]
    reading = regions.inside(box, load.index.data)
    hidden = deeper if any(inner.var in gap.symbols for inner in deeper for gap in reading) else []
    if (bounds := regions.bounds_within(nest, reading, loop, hidden)) is None:
        raise ScheduleError(f"cannot {action}: {_NO_NEST}", hint=_NO_NEST_HINT)
    under, chosen = [*loops.loops_around(loop, level), loop], regions.conditions_of(nest, bounds)
    _require_each_once(action, nest, under, chosen)

    at_end = [*time_of(loops.children(loop)[-1], level)[:-1], Expr.of(len(loops.children(loop)))]
    accesses = [
        Timed(access, old, [*at_end, *old], under, chosen)
        if statement is span[-1]
        else Timed(access, old, old)
        for statement in span
        for access in loops.accesses_in(statement)
        for old in [time_of(access, level)]
    ]
    if found := find_conflict(level, accesses, lambda write: True):
        raise ScheduleError(f"cannot {action}: {found}")
    return bounds


def _require_each_once(
    action: str, nest: Sequence[sched.ForOp], under: Sequence[sched.ForOp], chosen: Sequence[Expr]
) -> None:
    """Each iteration of `nest` is `chosen` in exactly one iteration of the loops that it moves under."""
    outer = [*loops.loops_around(under[0]), *nest]
    known = [*loops.kernel_of(under[0]).conditions.data, *loops.domain_of(outer)]
    variables, hidden = [loop.var for loop in outer], [loop.var for loop in under]
    cover, other = [*loops.domain_of(under), *chosen], {name: f"{name}'" for name in hidden}

    def iteration(point: Point, names: Sequence[str]) -> str:
        return ", ".join(f"{name.rstrip(chr(39))}={point.values[name]}" for name in names)

    own = [loop.var for loop in nest]
    both = [*known, *cover, *(condition.substitute(other) for condition in cover)]
    differing = [[Expr.of(other[name]) - name - 1] for name in hidden]
    if twice := find_point(both, [*variables, *hidden, *other.values()], [differing]):
        first, second = iteration(twice, hidden), iteration(twice, [*other.values()])
        cause = f"iterations ({first}) and ({second}) would both run it for ({iteration(twice, own)})"
        raise ScheduleError(
            f"cannot {action}: {cause if twice.is_certain else _NO_NEST}",
            hint="choose a loop in each iteration of which some results are complete",
        )
    if never := find_uncovered(known, variables, cover, hidden):
        cause = (
            _NO_NEST if not never.is_certain else f"no iteration would run it for ({iteration(never, own)})"
        )
        raise ScheduleError(f"cannot {action}: {cause}")


def _localise_if_private(editor: Editor, buffer: SSAValue, loop: sched.ForOp, level: loops.Parent) -> None:
    """Shrink a temporary if each element of it is now used in just one iteration of the loop."""
    if not isinstance(buffer.owner, sched.AllocOp) or buffer.owner.parent_op() is not level:
        return
    state, nest = loops.state_of(buffer), [*loops.loops_around(loop, level), loop]
    accesses, allocs = (
        _accesses_to(*state),
        [each.owner for each in state if isinstance(each.owner, sched.AllocOp)],
    )
    if all(map(loop.is_ancestor, accesses)) and not any(
        carried_by(editor, each, None, state) for each in nest
    ):
        regions.localise(allocs, regions.box_of(accesses, loop), loop)
