"""Finds an integer point at which some conditions all hold, or proves that there is none."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import combinations

import islpy as isl

from cinn_xdsl.analysis.polyhedra.sets import Space, bounded_effort
from cinn_xdsl.base.expr import Call, Expr, maximum

# With numbers for the sizes, `n * i` is affine. These are tried to confirm a point that is in doubt.
_TRIED_SIZES = (2, 3, 17)


@dataclass(frozen=True)
class Point:
    values: dict[str, int]
    is_certain: bool
    """If not, it comes from approximating what is not affine, and there may be no true point."""


Choice = Sequence[Sequence[Expr]]
"""Lists of conditions, of which at least one must hold."""


def find_point(
    conditions: Sequence[Expr], variables: Sequence[str], choices: Sequence[Choice] = ()
) -> Point | None:
    """The least point, by its sizes and then by `variables` in order. Each other symbol is a size."""
    choices = [[conditions], *choices]
    sizes = _sizes([each for choice in choices for way in choice for each in way], variables)
    if (point := _least(choices, sizes, variables)) is None or point.is_certain:
        return point
    for size in _TRIED_SIZES if sizes else ():
        fixed = dict.fromkeys(sizes, size)
        numbered = [[[each.substitute(fixed) for each in way] for way in choice] for choice in choices]
        if (found := _least(numbered, [], variables)) is not None and found.is_certain:
            return Point({**fixed, **found.values}, True)
    return point


def find_uncovered(
    conditions: Sequence[Expr], variables: Sequence[str], cover: Sequence[Expr], hidden: Sequence[str]
) -> Point | None:
    """The least point of `conditions` at which no values of the `hidden` variables meet `cover`."""
    sizes = _sizes([*conditions, *cover], [*variables, *hidden])
    names = [*sizes, *variables]
    with bounded_effort() as context:
        space = Space(context, [*names, *hidden])
        wanted, covered = (
            space.set_of(each).project_out(isl.dim_type.set, len(names), len(hidden))
            for each in ([*map(Expr.of, sizes), *conditions], cover)
        )
        if not space.approximated.isdisjoint(hidden):
            return Point({}, False)
        values = _least_of(wanted.subtract(covered), names)
    return None if values is None else Point(values, not space.approximated)


def _sizes(values: Sequence[Expr], variables: Sequence[str]) -> list[str]:
    return sorted({symbol for value in values for symbol in value.symbols}.difference(variables))


def _least(choices: Sequence[Choice], sizes: Sequence[str], variables: Sequence[str]) -> Point | None:
    names = [*sizes, *variables]
    with bounded_effort() as context:
        space = Space(context, names)
        points = space.set_of([*map(Expr.of, sizes), *_facts(choices[0][0], set(sizes))])
        for choice in (*choices, *_digits_decide(choices[0][0])):
            points = points.intersect(reduce(isl.Set.union, map(space.set_of, choice)))
            if points.is_empty():
                return None
        values = _least_of(points, names)
    assert values is not None
    holds = (any(all(each.evaluate(values) >= 0 for each in way) for way in choice) for choice in choices)
    return Point(values, all(holds))


def _least_of(points: isl.Set, names: Sequence[str]) -> dict[str, int] | None:
    if points.is_empty():
        return None
    points = points.project_out(isl.dim_type.param, 0, points.dim(isl.dim_type.param))
    for axis in range(len(names)):
        if (least := points.dim_min_val(axis)).is_int():
            points = points.fix_val(isl.dim_type.set, axis, least)
    sample = points.sample_point()
    return {
        name: sample.get_coordinate_val(isl.dim_type.set, at).to_python() for at, name in enumerate(names)
    }


def _digits_decide(values: Sequence[Expr]) -> Iterator[Choice]:
    """Two numbers with the same quotient and remainder are equal. That is how a fused loop is told apart."""
    calls = dict.fromkeys(call for value in values for call in value.calls() if call.kind == "mod")
    for first, second in combinations((call for call in calls if call.args[1].const is None), 2):
        (a, divisor), (b, other) = first.args, second.args
        if divisor == other:
            gaps = a // divisor - b // divisor, Expr.of(first) - second
            yield [[a - b, b - a], *([gap * sign - 1] for gap in gaps for sign in (1, -1))]


def _facts(values: Sequence[Expr], sizes: set[str]) -> Iterator[Expr]:
    """What holds of the terms that isl takes for unknowns: products of sizes, and remainders by one."""
    for monomial in dict.fromkeys(monomial for value in values for monomial, _ in value.terms):
        term = Expr({monomial: 1})
        if len(monomial) > 1 and sizes.issuperset(monomial):
            yield term
        for call in (atom for atom in monomial if isinstance(atom, Call)):
            yield from _facts(call.args, sizes)
            if call.kind == "mod" and call.args[1].const is None:
                yield from (Expr.of(call), maximum(call.args[1], 1) - 1 - call)
