"""Checks that a run of like ops is a loop: that each iteration finds its operands as the others do."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import NamedTuple, TypeAlias

from xdsl.ir import Operation, OpResult, SSAValue

from cinn_xdsl.analysis.estimates import estimate
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.dialects import hlir
from cinn_xdsl.passes.rolling.jumps import can_jump
from cinn_xdsl.passes.rolling.listing import Listing, moving_exprs
from cinn_xdsl.passes.rolling.runs import Run
from cinn_xdsl.passes.rolling.tables import constant_of

MAX_DEPTH = 8
"""How many iterations back an operand may be from."""
# A result must be copied out of what the loop collected, which is only cheap for a small one.
_MOST_RETURNED_BYTES = 512


class Earlier(NamedTuple):
    """An operand that is result `index` of the op that is `distance` ops before its user."""

    distance: int
    index: int  # type: ignore[assignment]


class Constant(NamedTuple):
    """An operand that is a constant like `op`."""

    op: hlir.ConstantOp


Link: TypeAlias = Earlier | Constant | SSAValue
"""Where an operand is from. A value is the same in every iteration."""

Column: TypeAlias = tuple[int, int]
"""A value of each iteration: its op's position in the iteration, and its own among the results."""


@dataclass(frozen=True)
class Recurrence:
    start: int
    period: int
    count: int
    links: Sequence[Sequence[Link]]
    """For each operand of each op of an iteration."""
    strides: Sequence[Sequence[Expr | None]]
    """What each iteration adds to the `moving_exprs` of each op. `None` where that differs."""
    depths: dict[Column, int]
    """For how many iterations each carried value is kept."""
    collected: Sequence[Column]
    """The values that later ops read from most iterations."""

    @property
    def stop(self) -> int:
        return self.start + self.count * self.period


def recurrence_in(listing: Listing, run: Run, *, may_jump: bool = False) -> Recurrence | None:
    """The longest loop around the middle of `run`, which begins where little has to be carried.

    With `may_jump`, the start of a slice need not move evenly.
    """
    if run.repeats < 3 or (pattern := _Pattern.of(listing, run)) is None:
        return None
    run = run._replace(start=run.start + pattern.cheapest_cut())
    if run.start != pattern.run.start:
        pattern = _Pattern.of(listing, run)
    if pattern is None:
        return None
    if may_jump:
        pattern.allow_jumps()
    return pattern.recurrence()


def signatures(listing: Listing, run: Run) -> list[int]:
    """For each iteration but the last, how the next follows from it. A loop is where these repeat."""

    def entry(at: int) -> Iterator[Hashable]:
        yield _strides(listing, at, run.period)
        yield from (listing.last_use(result) >= run.stop for result in listing.ops[at].results)
        for link in _links(listing, at, run.period):
            yield link if isinstance(link, Earlier) else type(link) is Constant or (link and "same")

    starts = range(run.start, run.start + (run.repeats - 1) * run.period, run.period)
    return [
        listing.number(tuple(part for at in range(start, start + run.period) for part in entry(at)))
        for start in starts
    ]


def _links(listing: Listing, at: int, period: int) -> list[Link | None]:
    """Those that the op at a position shares with its like in the next iteration."""

    def link(value: SSAValue, next_value: SSAValue) -> Link | None:
        if (constant := constant_of(value)) and (next_constant := constant_of(next_value)):
            stacks = listing.tables.can_stack(constant, next_constant, listing.ops[at])
            return Constant(constant) if stacks else None
        if value is next_value:
            return value
        source = listing.defined_at(value)
        if source < max(at - MAX_DEPTH * period, 0) or not isinstance(value, OpResult):
            return None
        follows = listing.ops[source + period].results[value.index : value.index + 1] == (next_value,)
        return Earlier(at - source, value.index) if follows else None

    return list(map(link, listing.ops[at].operands, listing.ops[at + period].operands))


def _strides(listing: Listing, at: int, period: int) -> tuple[Expr, ...]:
    return tuple(b - a for a, b in zip(moving_exprs(listing.ops[at]), moving_exprs(listing.ops[at + period])))


class _Pattern:
    """What two iterations in the middle of a run have in common. Iterations count from the run's start."""

    def __init__(self, listing: Listing, run: Run, middle: int, links: Sequence[Sequence[Link]]) -> None:
        self.listing, self.run, self.middle, self.links = listing, run, middle, links
        self.model = self._ops(middle)
        positions = range(self._start(middle), self._start(middle + 1))
        self.strides: list[Sequence[Expr | None]] = [_strides(listing, at, run.period) for at in positions]
        self.depths: dict[Column, int] = {}
        for at, link in self._earlier():
            back, source = divmod(at - link.distance, run.period)
            if back:
                self.depths[source, link.index] = max(-back, self.depths.get((source, link.index), 0))

    @staticmethod
    def of(listing: Listing, run: Run) -> _Pattern | None:
        middle = (run.repeats - 1) // 2
        start, links = run.start + middle * run.period, []
        for at in range(start, start + run.period):
            links.append([link for link in _links(listing, at, run.period) if link is not None])
            if len(links[-1]) < len(listing.ops[at].operands):
                return None
        return _Pattern(listing, run, middle, links)

    def cheapest_cut(self) -> int:
        """The first position in an iteration at which about the fewest bytes are live."""
        period = self.run.period
        lives: dict[Column, int] = {}
        for at, link in self._earlier():
            column = (at - link.distance) % period, link.index
            lives[column] = max(link.distance, lives.get(column, 0))
        changes = [0] * (2 * period + 1)
        for (source, index), life in lives.items():
            size = _bytes(self.model[source].results[index])
            changes[0] += life // period * size
            changes[period] -= life // period * size
            changes[source + 1] += size
            changes[source + 1 + life % period] -= size
        live = list(accumulate(changes))
        costs = [live[at] + live[at + period] for at in range(period)]
        enough = min(costs) * 1.25
        return next(at for at, cost in enumerate(costs) if cost <= enough)

    def allow_jumps(self) -> None:
        for at, model in enumerate(self.model):
            if not isinstance(model, hlir.SliceOp | hlir.UpdateSliceOp):
                continue
            ops, strides = self.listing.ops[self.run.start + at : self.run.stop : self.run.period], []
            for starts, stride in zip(zip(*map(moving_exprs, ops)), self.strides[at]):
                steps = {b - a for a, b in pairwise(starts)}
                strides.append(stride if len(steps) == 1 or any(step.symbols for step in steps) else None)
            if can_jump(model, [axis for axis, stride in enumerate(strides) if stride is None]):
                self.strides[at] = strides

    def recurrence(self) -> Recurrence | None:
        first, stop = self.middle, self.middle
        while stop < self.run.repeats and self._matches(stop):
            stop += 1
        while first and self._matches(first - 1):
            first -= 1
        # The first iterations find the initial values instead.
        first = max(first - max(self.depths.values(), default=0), 0)
        escaping = {iteration: self._escaping(iteration, stop) for iteration in range(first, stop)}
        collected = self._worth_collecting(escaping)
        for iteration, columns in escaping.items():
            if not (lost := columns - collected):
                continue
            if iteration < self.middle:
                first = iteration + 1
            else:
                stop = iteration + (lost <= self.depths.keys())
                break
        while first < stop and not self._can_begin(first, stop):
            first += 1
        if stop - first <= max(self.depths.values(), default=1):
            return None
        start, period = self._start(first), self.run.period
        return Recurrence(
            start, period, stop - first, self.links, self.strides, self.depths, sorted(collected)
        )

    def _start(self, iteration: int) -> int:
        return self.run.start + iteration * self.run.period

    def _ops(self, iteration: int) -> list[Operation]:
        return self.listing.ops[self._start(iteration) : self._start(iteration + 1)]

    def _earlier(self) -> Iterator[tuple[int, Earlier]]:
        for at, links in enumerate(self.links):
            yield from ((at, link) for link in links if isinstance(link, Earlier))

    def _can_begin(self, first: int, stop: int) -> bool:
        initial: dict[Column, SSAValue] = {}
        opening = range(first, min(first + max(self.depths.values(), default=1), stop))
        return all(self._matches(iteration, self._start(first), initial) for iteration in opening)

    def _matches(self, iteration: int, floor: int = 0, initial: dict[Column, SSAValue] | None = None) -> bool:
        """With `initial`, the loop begins at the position `floor`, and what is from before goes there."""
        listing, start = self.listing, self._start(iteration)
        for at, op in enumerate(self._ops(iteration)):
            for link, value in zip(self.links[at], op.operands):
                if isinstance(link, Constant):
                    fits = (constant := constant_of(value)) and listing.tables.can_stack(
                        constant, link.op, op
                    )
                elif not isinstance(link, Earlier):
                    fits = value is link and (initial is None or listing.defined_at(value) < floor)
                elif (source := start + at - link.distance) >= floor:
                    fits = listing.ops[source].results[link.index : link.index + 1] == (value,)
                else:
                    known = None if initial is None else initial.setdefault((source, link.index), value)
                    fits = (
                        known is not None and self._same(known, value) and listing.defined_at(value) < floor
                    )
                if not fits:
                    return False
            if self.strides[at] and not self._is_on_course(op, at, iteration - self.middle):
                return False
        return True

    def _same(self, a: SSAValue, b: SSAValue) -> bool:
        key, first, second = self.listing.tables.key, constant_of(a), constant_of(b)
        return a is b or (first is not None and second is not None and key(first) == key(second))

    def _is_on_course(self, op: Operation, at: int, steps: int) -> bool:
        for found, model, stride in zip(moving_exprs(op), moving_exprs(self.model[at]), self.strides[at]):
            if stride is None:
                continue
            if model.const is not None and stride.const is not None:
                if found.const != model.const + stride.const * steps:
                    return False
            elif found != model + stride * steps:
                return False
        return True

    def _escaping(self, iteration: int, stop: int) -> set[Column]:
        """Its values that are read after the loop, and are not among the carried ones by then."""
        end = self._start(stop)
        return {
            (at, index)
            for at, op in enumerate(self._ops(iteration))
            for index, value in enumerate(op.results)
            if self.listing.last_use(value) >= end and self.depths.get((at, index), 0) < stop - iteration
        }

    def _worth_collecting(self, escaping: dict[int, set[Column]]) -> set[Column]:
        def is_worth(column: Column) -> bool:
            value = self.model[column[0]].results[column[1]]
            if self.listing.last_use(value) == len(self.listing.ops) and _bytes(value) > _MOST_RETURNED_BYTES:
                return False
            return 3 * sum(column in columns for columns in escaping.values()) > 2 * len(escaping)

        return set(filter(is_worth, escaping.get(self.middle, ())))


def _bytes(value: SSAValue) -> int:
    return estimate(hlir.type_of(value).bytes)
