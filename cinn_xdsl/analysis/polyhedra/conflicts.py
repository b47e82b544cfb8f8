"""Exact dependences: finds two iterations that use one element, and that a new order would swap.

An order is a time for each access, which is a tuple of expressions over its loops. Times compare as
tuples do, and accesses with equal times run at once.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product

from xdsl.ir import Operation, SSAValue

from cinn_xdsl.analysis import loops
from cinn_xdsl.analysis.polyhedra.points import Point, find_point
from cinn_xdsl.analysis.positions import Positions
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.dialects import sched


@dataclass(frozen=True)
class Timed:
    access: sched.AccessOp
    old: Sequence[Expr]
    new: Sequence[Expr]
    under: Sequence[sched.ForOp] = ()
    """Loops that it is being moved into."""
    conditions: Sequence[Expr] = ()
    """What ties their iterations to its own."""


@dataclass(frozen=True)
class Conflict:
    description: str
    is_certain: bool

    def __str__(self) -> str:
        return self.description


Commutes = Callable[[sched.ReduceOp], bool]


def find_conflict(within: loops.Parent, accesses: Iterable[Timed], commutes: Commutes) -> Conflict | None:
    """Looks within one run of the body of `within`. Reductions that `commutes` accepts take any order."""
    by_buffer: dict[SSAValue, list[Timed]] = {}
    for timed in accesses:
        for buffer in timed.access.buffers:
            by_buffer.setdefault(buffer, []).append(timed)
    doubtful = None
    for buffer, found in by_buffer.items():
        if all(isinstance(timed.access, sched.LoadOp) for timed in found):
            continue
        for first, second in product(
            *([_Instance(each, within, mark) for each in found] for mark in ("", "'"))
        ):
            if _may_conflict(first.access, second.access, commutes):
                conflict = _conflict(buffer, first, second)
                if conflict and conflict.is_certain:
                    return conflict
                doubtful = doubtful or conflict
    return doubtful


def time_of(op: Operation, within: loops.Parent) -> list[Expr]:
    """When an op runs as the kernel stands: its place in each body around it, and in each loop."""
    time: list[Expr] = []
    while op is not within:
        parent = op.parent_op()
        assert isinstance(parent, loops.Parent | sched.BlockOp)
        time.append(Expr.of(loops.children(parent).index(op)))
        if isinstance(parent, sched.ForOp) and parent is not within:
            # Lanes run an inner loop in step by its count, wherever it starts for each.
            moves = isinstance(within, sched.ForOp) and within.var in parent.origin.symbols
            time.append(Expr.of(parent.var) if moves else parent.position)
        op = parent
    return time[::-1]


def _may_conflict(a: sched.AccessOp, b: sched.AccessOp, commutes: Commutes) -> bool:
    if isinstance(a, sched.ReduceOp) and isinstance(b, sched.ReduceOp):
        return not (a.reducer == b.reducer and a.buffers == b.buffers and commutes(a) and commutes(b))
    return not (isinstance(a, sched.LoadOp) and isinstance(b, sched.LoadOp))


class _Instance:
    """One run of an access, over the positions of its loops. The `mark` tells them from the other's."""

    def __init__(self, timed: Timed, within: loops.Parent, mark: str = "") -> None:
        self.timed, self.access, self.block = timed, timed.access, timed.access.block
        self.nest = loops.loops_around(self.block, within)
        self.outer = [loop for loop in loops.loops_around(self.block) if loop not in self.nest]
        self.gathered = sorted(loops.gathered_symbols(self.block) & loops.symbols_of([self.access]))
        own = [*(loop.var for loop in (*self.nest, *timed.under)), *self.gathered]
        self.names = {name: name + mark for name in own}
        self._positions = Positions([*self.outer, *self.nest, *timed.under], self.names)
        guards = self.access.conditions.data if isinstance(self.access, sched.LoadOp) else ()
        self.conditions = self._positions.domain + self.of(
            [*guards, *map(Expr.of, self.gathered), *timed.conditions]
        )

    def of(self, values: Iterable[Expr]) -> list[Expr]:
        return list(map(self._positions.of, values))

    def positions(self, point: Point) -> dict[str, int]:
        return {loop.var: point.values[self.names[loop.var]] for loop in self.nest}


def _conflict(buffer: SSAValue, first: _Instance, second: _Instance) -> Conflict | None:
    later = list(_precedes(first.of(first.timed.old), second.of(second.timed.old), or_equal=False))
    no_later = list(_precedes(second.of(second.timed.new), first.of(first.timed.new), or_equal=True))
    if not later or not no_later:
        return None
    # Each run of the body that allocates a temporary has its own.
    private = loops.loops_around(buffer.owner) if isinstance(buffer.owner, Operation) else []
    ours, theirs = (
        each.of([*each.access.index.data, *(loop.position for loop in private)]) for each in (first, second)
    )
    assumed = loops.kernel_of(first.block).conditions.data
    conditions = [*assumed, *first.conditions, *second.conditions, *_equal(ours, theirs)]
    variables = [*(loop.var for loop in first.outer), *first.names.values(), *second.names.values()]
    if (point := find_point(conditions, variables, choices=[later, no_later])) is None:
        return None
    if not point.is_certain or first.gathered or second.gathered:
        return Conflict(_doubt(buffer, first, second), False)
    return Conflict(_witness(buffer, first, second, point), True)


def _precedes(a: Sequence[Expr], b: Sequence[Expr], or_equal: bool) -> Iterator[list[Expr]]:
    """The ways in which time `a` can come before `b`."""
    ties: list[Expr] = []
    for ours, theirs in zip(a, b):
        if (gap := (theirs - ours).const) is None:
            yield [*ties, theirs - ours - 1]
            ties += _equal([ours], [theirs])
        elif gap:
            yield from [ties] if gap > 0 else []
            return
    if or_equal:
        yield ties


def _equal(a: Sequence[Expr], b: Sequence[Expr]) -> list[Expr]:
    return [gap for ours, theirs in zip(a, b) if ours != theirs for gap in (ours - theirs, theirs - ours)]


def _verb(instance: _Instance) -> str:
    return "read" if isinstance(instance.access, sched.LoadOp) else "write"


def _witness(buffer: SSAValue, first: _Instance, second: _Instance, point: Point) -> str:
    ours, theirs = first.positions(point), second.positions(point)
    own = {*first.names.values(), *second.names.values()}
    shared = {name: value for name, value in point.values.items() if name not in own}
    shared |= {name: value for name, value in ours.items() if theirs.get(name) == value}
    a, b = (_listed({k: v for k, v in each.items() if k not in shared}) for each in (ours, theirs))
    element = loops.element_name(
        buffer, [at.evaluate(defaultdict(int, point.values)) for at in first.of(first.access.index.data)]
    )
    if first.access is second.access:
        text = f"iterations {a} and {b} of block `{first.block.label}` both write {element}"
    else:
        a, b = (
            f"{f'iteration {at} of ' if at else ''}block `{each.block.label}`"
            for at, each in ((a, first), (b, second))
        )
        text = f"{a} {_verb(first)}s {element}, and then {b} {_verb(second)}s it"
    return f"{text}, where {_listed(shared).strip('()')}" if shared else text


def _listed(values: dict[str, int]) -> str:
    text = ", ".join(f"{name}={value}" for name, value in values.items())
    return f"({text})" if len(values) > 1 else text


def _doubt(buffer: SSAValue, first: _Instance, second: _Instance) -> str:
    element = loops.element_name(buffer, first.access.index.data)
    cause = "comes from loaded data" if first.gathered or second.gathered else "or an extent is not affine"
    return (
        f"block `{first.block.label}` {_verb(first)}s {element}, and another iteration of block "
        f"`{second.block.label}` may {_verb(second)} that element, since an index {cause}"
    )
