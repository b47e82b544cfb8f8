"""Exact dependences: finds two iterations that use one element, and that a new order would swap.

An order is a time for each access, which is a tuple of expressions over its loops. Times compare as
tuples do, and accesses with equal times run at once.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import product

from xdsl.ir import Operation, SSAValue

from cinn_xdsl.analysis import loops
from cinn_xdsl.analysis.polyhedra.points import Point, find_point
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
        for first, second in product(found, repeat=2):
            if _may_conflict(first.access, second.access, commutes):
                conflict = _conflict(buffer, _Instance(first, within), _Instance(second, within, "'"))
                if conflict and conflict.is_certain:
                    return conflict
                doubtful = doubtful or conflict
    return doubtful


def time_of(op: Operation, within: loops.Parent) -> list[Expr]:
    """When an op runs as the kernel stands: its place in each body around it, and each loop's variable."""
    time: list[Expr] = []
    while op is not within:
        parent = op.parent_op()
        assert isinstance(parent, loops.Parent | sched.BlockOp)
        time.append(Expr.of(loops.children(parent).index(op)))
        if isinstance(parent, sched.ForOp) and parent is not within:
            time.append(Expr.of(parent.var))
        op = parent
    return time[::-1]


def _may_conflict(a: sched.AccessOp, b: sched.AccessOp, commutes: Commutes) -> bool:
    if isinstance(a, sched.ReduceOp) and isinstance(b, sched.ReduceOp):
        return not (a.reducer == b.reducer and a.buffers == b.buffers and commutes(a) and commutes(b))
    return not (isinstance(a, sched.LoadOp) and isinstance(b, sched.LoadOp))


@dataclass
class _Instance:
    """One run of an access. The `mark` tells its variables from those of the other."""

    timed: Timed
    within: loops.Parent
    mark: str = ""
    names: dict[str, str] = field(init=False)

    def __post_init__(self) -> None:
        self.access, block = self.timed.access, self.timed.access.block
        self.block, self.nest = block, loops.loops_around(block, self.within)
        self.gathered = sorted(loops.gathered_symbols(block) & loops.symbols_of([self.access]))
        own = [*(loop.var for loop in (*self.nest, *self.timed.under)), *self.gathered]
        self.names = {name: name + self.mark for name in own}

    def of(self, values: Iterable[Expr]) -> list[Expr]:
        return [value.substitute(self.names) for value in values]

    @property
    def conditions(self) -> list[Expr]:
        guards = self.access.conditions.data if isinstance(self.access, sched.LoadOp) else ()
        domain = loops.domain_of([*self.nest, *self.timed.under])
        return self.of([*domain, *guards, *map(Expr.of, self.gathered), *self.timed.conditions])

    def positions(self, point: Point) -> dict[str, int]:
        values = self.of(loop.position for loop in self.nest)
        return {loop.var: value.evaluate(point.values) for loop, value in zip(self.nest, values)}


def _conflict(buffer: SSAValue, first: _Instance, second: _Instance) -> Conflict | None:
    later = list(_precedes(first.of(first.timed.old), second.of(second.timed.old), or_equal=False))
    no_later = list(_precedes(second.of(second.timed.new), first.of(first.timed.new), or_equal=True))
    if not later or not no_later:
        return None
    # Each run of the body that allocates a temporary has its own.
    private = loops.loops_around(buffer.owner) if isinstance(buffer.owner, Operation) else []
    ours, theirs = (
        each.of([*each.access.index.data, *(Expr.of(loop.var) for loop in private)])
        for each in (first, second)
    )
    outer = [loop for loop in loops.loops_around(first.block) if loop not in first.nest]
    conditions = [
        *loops.kernel_of(first.block).conditions.data,
        *loops.domain_of(outer),
        *first.conditions,
        *second.conditions,
        *_equal(ours, theirs),
    ]
    variables = [*(loop.var for loop in outer), *first.names.values(), *second.names.values()]
    if (point := find_point(conditions, variables, choices=[later, no_later])) is None:
        return None
    is_certain = point.is_certain and not first.gathered and not second.gathered
    if not is_certain:
        return Conflict(_doubt(buffer, first, second), False)
    point = Point(dict.fromkeys(loops.names_in(loops.kernel_of(first.block)), 0) | point.values, True)
    sizes = {symbol for condition in conditions for symbol in condition.symbols}.difference(variables)
    shared = {name: point.values[name] for name in sorted(sizes)}
    shared |= {loop.var: loop.position.evaluate(point.values) for loop in outer}
    return Conflict(_witness(buffer, first, second, point, shared), True)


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


def _witness(
    buffer: SSAValue, first: _Instance, second: _Instance, point: Point, shared: dict[str, int]
) -> str:
    ours, theirs = first.positions(point), second.positions(point)
    shared |= {name: value for name, value in ours.items() if theirs.get(name) == value}
    a, b = (_listed({k: v for k, v in each.items() if k not in shared}) for each in (ours, theirs))
    element = loops.element_name(buffer, [e.evaluate(point.values) for e in first.access.index.data])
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
