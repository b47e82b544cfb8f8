"""Whether a step keeps every dependence, found by listing all the accesses of a small kernel."""

from collections import defaultdict
from typing import NamedTuple

from cinn_xdsl.analysis import loops
from cinn_xdsl.dialects import sched


class Touch(NamedTuple):
    access: sched.AccessOp
    element: tuple
    positions: dict
    """Of each loop around it."""


def touches(parent, values, positions, allocations):
    for op in loops.children(parent):
        if isinstance(op, sched.AllocOp):
            allocations[op.result] = object()
        elif isinstance(op, sched.ForOp):
            for count in range(op.extent.evaluate(values)):
                inner = {**values, op.var: count}
                yield from touches(op, inner, {**positions, op: op.position.evaluate(inner)}, allocations)
        elif isinstance(op, sched.BlockOp):
            for access in loops.accesses_in(op):
                guards = access.conditions.data if isinstance(access, sched.LoadOp) else ()
                if all(guard.evaluate(values) >= 0 for guard in guards):
                    index = (position.evaluate(values) for position in access.index.data)
                    buffer = access.buffers[0]
                    yield Touch(access, (allocations.get(buffer, buffer), *index), positions)


def by_element(loop):
    """The touches of each element in each run of a loop, in order."""
    groups, around = defaultdict(list), loops.loops_around(loop)
    for touch in touches(loops.kernel_of(loop), {}, {}, {}):
        if loop in touch.positions:
            groups[touch.element, *(touch.positions[outer] for outer in around)].append(touch)
    return [group for group in groups.values() if not all(map(reads, group))]


def reads(touch):
    return isinstance(touch.access, sched.LoadOp)


def can_run_at_once(loop):
    return all(len({touch.positions[loop] for touch in group}) == 1 for group in by_element(loop))


def can_swap(outer, inner):
    body = loops.children(outer)

    def time(touch):
        if inner in touch.positions:
            return 0, touch.positions[inner], touch.positions[outer]
        return (
            body.index(loops.statement_of(touch.access, outer)) - body.index(inner) > 0 or -1,
            0,
            touch.positions[outer],
        )

    def commute(a, b):
        folds = all(isinstance(touch.access, sched.ReduceOp) for touch in (a, b))
        return (reads(a) and reads(b)) or (folds and a.access.reducer == b.access.reducer)

    return all(
        commute(earlier, later) or time(earlier) <= time(later)
        for group in by_element(outer)
        for number, later in enumerate(group)
        for earlier in group[:number]
    )


def is_legal(schedule, primitive, arguments):
    """`None` for the steps that this cannot judge."""
    if primitive not in ("parallel", "vectorize", "bind", "reorder"):
        return None
    nest = [schedule._kernels.loop(loop) for loop in arguments[: 1 if primitive == "bind" else None]]
    if any(map(loops.gathered_symbols, loops.blocks_in(loops.kernel_of(nest[0])))):
        return None
    if primitive == "reorder":
        return can_swap(nest[1], nest[0]) if len(nest) == 2 and nest[0].parent_op() is nest[1] else None
    related = [*loops.loops_around(nest[0]), nest[0], *loops.loops_in(nest[0])]
    if nest[0].kind != "serial" or any(loop.kind == "vector" or loop.is_bound for loop in related):
        return None
    # Lanes and threads may also fold a reduction, and lanes may pass values to later statements.
    return can_run_at_once(nest[0]) or (False if primitive == "parallel" else None)
