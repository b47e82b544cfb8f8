"""Finds an integer point at which some conditions all hold, or proves that there is none."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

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


def find_point(conditions: Sequence[Expr], variables: Sequence[str]) -> Point | None:
    """The least point, by its sizes and then by `variables` in order. Each other symbol is a size."""
    sizes = sorted({symbol for condition in conditions for symbol in condition.symbols}.difference(variables))
    if (point := _least(conditions, sizes, variables)) is None or point.is_certain:
        return point
    for size in _TRIED_SIZES if sizes else ():
        fixed = dict.fromkeys(sizes, size)
        found = _least([condition.substitute(fixed) for condition in conditions], [], variables)
        if found is not None and found.is_certain:
            return Point({**fixed, **found.values}, True)
    return point


def _least(conditions: Sequence[Expr], sizes: Sequence[str], variables: Sequence[str]) -> Point | None:
    names = [*sizes, *variables]
    with bounded_effort() as context:
        facts = [*map(Expr.of, sizes), *_facts(conditions, set(sizes))]
        points = Space(context, names).set_of([*conditions, *facts])
        if points.is_empty():
            return None
        points = points.project_out(isl.dim_type.param, 0, points.dim(isl.dim_type.param))
        for axis in range(len(names)):
            if (least := points.dim_min_val(axis)).is_int():
                points = points.fix_val(isl.dim_type.set, axis, least)
        sample = points.sample_point()
        values = {
            name: sample.get_coordinate_val(isl.dim_type.set, axis).to_python()
            for axis, name in enumerate(names)
        }
    return Point(values, all(condition.evaluate(values) >= 0 for condition in conditions))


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
