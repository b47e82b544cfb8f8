"""Turns conditions on index expressions into isl's sets, and isl's constraints back into expressions."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager

import islpy as isl

from cinn_xdsl.base.errors import ScheduleError
from cinn_xdsl.base.expr import Call, Expr, Monomial, total

# Integer programming can take exponential time. This many of isl's steps take a few seconds.
_MAX_OPERATIONS = 3_000_000


@contextmanager
def bounded_effort() -> Iterator[isl.Context]:
    """A context of its own, since isl's are not safe to share between threads."""
    context = isl.Context()
    context.set_max_operations(_MAX_OPERATIONS)
    try:
        yield context
    except isl.Error:
        raise ScheduleError(
            "these loops are too intricate to analyse",
            hint="skew, split and fuse them fewer times, or give their sizes as numbers",
        ) from None


def conjuncts(conditions: Iterable[Expr], within: Collection[str] | None = None) -> list[Expr]:
    """The same conditions with fewer calls: `i < min(a, b floordiv 4)` is `i < a` and `i * 4 + 4 <= b`.

    If `within` is given, only the calls that use one of those symbols are opened.
    """
    found: dict[Expr, None] = {}
    pending = list(conditions)[::-1]
    while pending:
        condition = pending.pop()
        calls = (c for c in condition.calls() if within is None or not Expr.of(c).symbols.isdisjoint(within))
        if opened := next(filter(None, (_opened(condition, call) for call in calls)), None):
            pending += opened
        else:
            found[condition] = None
    return list(found)


def _opened(condition: Expr, call: Call) -> list[Expr] | None:
    if (parts := condition.linear_in(call)) is None or (slope := parts[0].const) is None:
        return None
    if call.kind == ("min" if slope > 0 else "max"):
        return [arg * slope + parts[1] for arg in call.args]
    if call.kind == "floordiv" and (divisor := call.args[1].const) and abs(slope) == 1:
        return [parts[1] * divisor + call.args[0] * slope + (divisor - 1 if slope < 0 else 0)]
    return None


class Space:
    """Sets whose axes are `variables`. Any other symbol is a parameter.

    So is each term that is not affine, such as `n * i`. That only ever makes a set larger.
    """

    def __init__(self, context: isl.Context, variables: Sequence[str]) -> None:
        self._context, self.variables = context, list(variables)
        self._parameters: dict[Monomial, str] = {}
        self.approximated: set[str] = set()
        """The variables of the terms that parameters stand for."""

    def set_of(self, conditions: Iterable[Expr]) -> isl.Set:
        texts = [f"{self._text(condition)} >= 0" for condition in conjuncts(conditions, self.variables)]
        axes = ", ".join(f"v{number}" for number in range(len(self.variables)))
        parameters = ", ".join(self._parameters.values())
        return isl.Set(f"[{parameters}] -> {{ [{axes}] : {' and '.join(texts) or 'true'} }}", self._context)

    def conditions_of(self, points: isl.Set) -> list[Expr]:
        """Those of a convex set that holds `points`."""
        hull = points.coalesce().remove_divs().simple_hull().remove_redundancies()
        terms = {name: Expr({monomial: 1}) for monomial, name in self._parameters.items()}
        meanings = {
            isl.dim_type.param: [terms[name or ""] for name in hull.get_var_names(isl.dim_type.param)],
            isl.dim_type.set: [Expr.of(name) for name in self.variables[: hull.dim(isl.dim_type.set)]],
        }
        conditions = []
        for constraint in hull.get_constraints():
            value = constraint.get_constant_val().to_python() + total(
                term * constraint.get_coefficient_val(kind, position).to_python()
                for kind, found in meanings.items()
                for position, term in enumerate(found)
            )
            conditions += [value, -value] if constraint.is_equality() else [value]
        return conditions

    def _text(self, value: Expr) -> str:
        terms = (f"{size} * {self._term(atoms)}" if atoms else str(size) for atoms, size in value.terms)
        return f"({' + '.join(terms) or 0})"

    def _term(self, monomial: Monomial) -> str:
        atom, used = monomial[0], Expr({monomial: 1}).symbols.intersection(self.variables)
        if used and len(monomial) == 1:
            if not isinstance(atom, Call):
                return f"v{self.variables.index(atom)}"
            if atom.kind in ("min", "max"):
                return f"({atom.kind}({', '.join(map(self._text, atom.args))}))"
            if divisor := atom.args[1].const:
                dividend = self._text(atom.args[0])
                return f"({dividend} mod {divisor})" if atom.kind == "mod" else f"floor({dividend}/{divisor})"
        self.approximated |= used
        return self._parameters.setdefault(monomial, f"p{len(self._parameters)}")
