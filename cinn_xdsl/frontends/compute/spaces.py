"""Questions about sets of points. `Ranges` answers most, and isl is only imported for the rest."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import chain

from cinn_xdsl.analysis.ranges import Ranges
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.frontends.compute.nodes import Variable, variables_in
from cinn_xdsl.frontends.compute.searching import Search


def ranges_of(variables: Iterable[Variable], sizes: Ranges | None = None) -> Ranges:
    ranges = sizes or Ranges()
    for variable in sorted(variables):
        ranges = ranges.within(variable, variable.start, variable.stop - 1)
    return ranges


class Space:
    """The points of a stage: the sizes satisfy `facts`, and each variable is within its bounds."""

    def __init__(self, facts: Sequence[Expr], axes: Sequence[Variable]) -> None:
        self.facts, self.axes = list(facts), list(axes)
        self.sizes = Ranges().assuming([*facts, *(axis.stop - 1 for axis in axes)])

    def is_plainly_empty(self, old: Sequence[Expr], new: Sequence[Expr]) -> bool:
        """Whether it is quick to prove that the `new` conditions leave no point that satisfies the `old`."""
        ranges = ranges_of(variables_in([*old, *new]), self.sizes)
        sums = (a + b for at, a in enumerate(new) for b in (*new[:at], *old, *self.facts))
        return any(ranges.holds(-condition - 1) for condition in chain(new, sums))

    def find(self, conditions: Sequence[Expr], data: Sequence[str]) -> tuple[dict[str, int], bool] | None:
        """`None` if no point satisfies `conditions`. Else whether one was found, after that point."""
        from cinn_xdsl.analysis.polyhedra.points import find_point

        variables = sorted(variables_in([*conditions, *map(Expr.of, self.axes)]))
        ordered = [*self.axes, *(variable for variable in variables if variable not in self.axes), *data]
        names = {symbol: f"x.{number}" for number, symbol in enumerate(ordered)}
        every = [*self.facts, *(bound for variable in variables for bound in variable.bounds), *conditions]
        point = find_point([condition.substitute(names) for condition in every], list(names.values()))
        if point is None:
            return None
        sizes = sorted({symbol for condition in every for symbol in condition.symbols}.difference(names))
        if point.is_certain:
            return {symbol: point.values[names.get(symbol, symbol)] for symbol in (*sizes, *ordered)}, True
        search = Search([*sizes, *ordered], [*every, *map(Expr.of, sizes)])
        if (found := search.run({})) is not None:
            return found, True
        return None if search.is_complete else ({}, False)


def scan(
    variables: Sequence[str], conditions: Sequence[Expr], known: Ranges
) -> list[tuple[Expr, Expr]] | None:
    """The start and extent of the loops that visit exactly the points that satisfy `conditions`."""
    from cinn_xdsl.analysis.polyhedra.scanning import loop_bounds

    return loop_bounds(variables, conditions, known)
