"""Turns a condition that must hold in every iteration of some loops into conditions on the sizes alone."""

from __future__ import annotations

from collections.abc import Mapping

from cinn_xdsl.analysis.host_loops import interval
from cinn_xdsl.analysis.ranges import Ranges
from cinn_xdsl.base.expr import Expr, apply, maximum, minimum

# A loop of constant bounds that is no longer than this can simply be tried.
_MAX_TRIED = 4096


def in_every_iteration(condition: Expr, counts: Mapping[str, Expr], ranges: Ranges) -> Expr:
    """Where this is not negative, nor is `condition` as each variable runs up to its count.

    The converse holds too if `condition` only rises or only falls, or is the least of such expressions.
    """
    facts = [fact for name, count in counts.items() for fact in (Expr.of(name), count - 1 - name)]
    names = list(counts)
    while names:
        name = names.pop()
        outer = ranges.loops((each, counts[each]) for each in names)
        lows, highs = _bounds(name, facts)
        first, last = outer.simplify(maximum(*lows)), outer.simplify(minimum(*highs))
        condition = outer.simplify(_least(condition, name, first, last, outer))
        facts = [fact for fact in facts if name not in fact.symbols]
        facts += [high - low for low in lows for high in highs]
    # If one of the facts is false, there is no iteration.
    return ranges.simplify(maximum(condition, *(-fact - 1 for fact in facts if not ranges.holds(fact))))


def _bounds(name: str, facts: list[Expr]) -> tuple[list[Expr], list[Expr]]:
    """What `name` is at least, and at most, if no fact is negative."""
    lows: list[Expr] = []
    highs: list[Expr] = []
    for fact in facts:
        if (parts := fact.linear_in(name)) and (slope := parts[0].const) and name not in parts[1].symbols:
            if slope > 0:
                lows.append(-(parts[1] // slope))
            else:
                highs.append(parts[1] // -slope)
    return lows, highs


def _least(value: Expr, name: str, first: Expr, last: Expr, ranges: Ranges) -> Expr:
    """A lower bound on `value` as `name` goes from `first` to `last`."""
    if name not in value.symbols:
        return value
    at_first, at_last = (value.substitute({name: end}) for end in (first, last))
    within = ranges.within(name, first, last)
    if within.never_rises(value, name):
        return at_last
    if within.never_rises(-value, name):
        return at_first
    if (parts := value.linear_in(name)) and name not in parts[0].symbols | parts[1].symbols:
        return minimum(at_first, at_last)
    if (found := _tried(value, name, first.const, last.const)) is not None:
        return found
    for call in value.calls():
        if call.kind in ("min", "max") and (parts := value.linear_in(call)) and (slope := parts[0].const):
            kind = "min" if (call.kind == "min") == (slope > 0) else "max"
            return apply(
                kind, [_least(arg * slope + parts[1], name, first, last, ranges) for arg in call.args]
            )
    return interval(value, {name: (first, last)})[0]


def _tried(value: Expr, name: str, first: int | None, last: int | None) -> Expr | None:
    """The least of the values, if they are few and differ only by constants."""
    varying = Expr({atoms: c for atoms, c in value.terms if any(name in Expr.of(a).symbols for a in atoms)})
    if first is None or last is None or not 0 <= last - first < _MAX_TRIED or varying.symbols != {name}:
        return None
    return value - varying + min(varying.evaluate({name: point}) for point in range(first, last + 1))
