"""Proofs and simplifications of index expressions, from the ranges of their variables."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping

from cinn_xdsl.base import memos
from cinn_xdsl.base.expr import ONE, ZERO, Call, Expr, ExprLike, apply, choices_of

# A proof eliminates one atom a step and may branch, so it gives up after this many.
_PROOF_STEPS = 200
# Each narrowing copies the bounds, so to keep a long chain of them would take quadratic memory.
_MOST_SHARED_BOUNDS = 32

_Bound = tuple[Expr, Expr | None]


class Ranges:
    """Inclusive bounds on variables. A bound may use the variables that came before.

    Any other symbol is an extent, of which we know only that it is not negative. Ranges never change,
    so those that are narrowed in the same way can be one object, and share what they have worked out.
    """

    def __init__(self, bounds: Mapping[str, _Bound] | None = None) -> None:
        self._bounds = dict(bounds or {})
        self._depth = {name: depth for depth, name in enumerate(self._bounds)}
        self._simplified: dict[Expr, Expr] = {}
        self._intervals: dict[str, tuple[float, float]] = {}
        self._proved: dict[Expr, bool] = {}

    def within(self, name: str, low: ExprLike, high: ExprLike | None) -> Ranges:
        return self._with((name, (Expr.of(low), None if high is None else Expr.of(high))))

    def loops(self, extents: Iterable[tuple[str, Expr]]) -> Ranges:
        """These ranges, and variables that each run from 0 up to an extent."""
        return self._with(*[(name, (ZERO, extent - 1)) for name, extent in extents])

    def assuming(self, conditions: Iterable[Expr]) -> Ranges:
        """These ranges, narrowed by the conditions that compare one symbol with a constant."""
        ranges = self
        for condition in conditions:
            if len(condition.symbols) == 1:
                (name,) = condition.symbols
                low, high = ranges._bounds.get(name, (ZERO, None))
                if (bound := Expr.of(name) - condition).const is not None:
                    ranges = ranges.within(name, apply("max", (low, bound)), high)
                elif (bound := condition + name).const is not None:
                    ranges = ranges.within(name, low, bound if high is None else apply("min", (high, bound)))
        return ranges

    def upper(self, value: Expr) -> int | None:
        """A constant that `value` never exceeds."""
        high = self._interval(value)[1]
        return None if high == math.inf else int(high)

    def holds(self, condition: Expr) -> bool:
        """Whether `condition >= 0` can be proved."""
        if condition.const is not None:
            return condition.const >= 0
        if (is_proved := self._proved.get(condition)) is None:
            is_proved = self._proved[condition] = self._prove(condition, iter(range(_PROOF_STEPS)))
        return is_proved

    def decide(self, condition: Expr) -> bool | None:
        """Whether `condition >= 0` is always true, always false, or (`None`) neither."""
        return True if self.holds(condition) else False if self.holds(-condition - 1) else None

    def contains(self, index: Expr, extent: Expr) -> bool:
        return self.holds(index) and self.holds(extent - 1 - index)

    def outermost(self, values: Iterable[Expr], sign: int) -> list[Expr]:
        """Those that no other always reaches past: upwards, or downwards for -1."""

        def passes(value: Expr, other: Expr) -> bool:
            limits = choices_of(value, "min" if sign > 0 else "max")
            return all(self.holds((limit - other) * sign) for limit in limits)

        kept = list(dict.fromkeys(map(self.simplify, values)))
        for value in list(kept):
            if any(other != value and passes(other, value) for other in kept):
                kept.remove(value)
        return kept

    def never_rises(self, value: Expr, name: str) -> bool:
        """Whether it can be proved that `value` stays or falls as the variable `name` grows."""
        for atom in (*(call for call in value.calls() if name in Expr.of(call).symbols), name):
            slope = Expr({monomial: c for monomial, c in value.terms if atom in monomial}).linear_in(atom)
            if slope is None or name in slope[0].symbols:
                return False
            sign = -1 if self.holds(-slope[0]) else 1 if self.holds(slope[0]) else 0
            if not isinstance(atom, Call):
                return sign < 0
            by_divisor = atom.kind == "floordiv" and name in atom.args[1].symbols
            if not sign or atom.kind == "mod" or by_divisor:
                return False
            if not all(self.never_rises(arg * sign, name) for arg in atom.args):
                return False
        return True

    def simplify(self, value: Expr) -> Expr:
        if not value.calls():
            return value
        if (simpler := self._simplified.get(value)) is None:
            calls: dict[str, Expr] = {call: self._simplify_call(call) for call in value.calls()}
            simpler = self._simplified[value] = self._rejoin(value.map_atoms(calls.get))
        return simpler

    def _with(self, *bounds: tuple[str, _Bound]) -> Ranges:
        if len(self._bounds) > _MOST_SHARED_BOUNDS:
            return Ranges(self._bounds | dict(bounds))
        return _narrowed(self if self._bounds else None, bounds)

    def _simplify_call(self, call: Call) -> Expr:
        args = [self.simplify(arg) for arg in call.args]
        if call.kind in ("floordiv", "mod"):
            return self._divide(call.kind, *args)
        sign = 1 if call.kind == "min" else -1
        for arg in list(args):
            others = list(args)
            others.remove(arg)
            if any(self.holds((arg - other) * sign) for other in others):
                args = others
        return apply(call.kind, args)

    def _divide(self, kind: str, dividend: Expr, divisor: Expr) -> Expr:
        if divisor.const in (0, 1):
            return apply(kind, (dividend, divisor))
        quotient, rest = dividend.split_multiples(divisor)
        # A reversed index leaves a rest in [-divisor, 0).
        for borrow in (0, 1):
            if self.contains(rest + divisor * borrow, divisor):
                return quotient - borrow if kind == "floordiv" else rest + divisor * borrow
        # A tile of min(64, 96 - t * 64) elements has min(4, 6 - t * 4) vectors of 16.
        for call in rest.calls() if kind == "floordiv" and divisor.const else ():
            if call.kind in ("min", "max") and (parts := rest.linear_in(call)) and parts[0] == 1:
                quotients = [(arg + parts[1]) // divisor for arg in call.args]
                if not any(value.calls() for value in quotients):
                    return quotient + apply(call.kind, quotients)
        # In (a * 8 + b) // 64 with b < 8, b is a lower digit that cannot carry.
        for unit in self._units(rest, divisor):
            high, low = rest.split_multiples(unit)
            if (radix := divisor.exact_div(unit)) is not None and self.contains(low, unit):
                digit = self._divide(kind, high, radix)
                return quotient + digit if kind == "floordiv" else digit * unit + low
        return apply(kind, (dividend, divisor))

    @staticmethod
    def _units(dividend: Expr, divisor: Expr) -> list[Expr]:
        """The factors that the divisor shares with a term of the dividend."""
        if len(divisor.terms) != 1:
            return []
        ((atoms, size),) = divisor.terms
        units = (
            Expr({tuple(atom for atom in atoms if atom in monomial): math.gcd(size, coefficient)})
            for monomial, coefficient in dividend.terms
            if monomial
        )
        return [unit for unit in dict.fromkeys(units) if unit not in (1, divisor)]

    def _rejoin(self, value: Expr) -> Expr:
        """Turn `a // b * b + a % b` back into `a`."""
        for call in value.calls():
            if call.kind == "mod" and (parts := value.linear_in(call)):
                dividend, divisor = call.args
                joined = parts[1] + parts[0] * (
                    dividend - divisor * self._divide("floordiv", dividend, divisor)
                )
                if _weight(joined) < _weight(value) - len(call) // 2:
                    return self._rejoin(joined)
        return value

    def _prove(self, value: Expr, steps: Iterator[int]) -> bool:
        low, high = self._interval(value)
        if next(steps, None) is None or low >= 0 or high < 0:
            return low >= 0
        atoms = {atom for monomial, _ in value.terms for atom in monomial}
        atom = max(atoms, key=self._elimination_order)
        if (parts := value.linear_in(atom)) is None:
            return False
        slope, rest = parts
        rising = self._prove(slope, steps)
        if not rising and not self._prove(-slope, steps):
            return False
        if not isinstance(atom, Call):
            bound = self._bounds.get(atom, (ZERO, None))[0 if rising else 1]
            return bound is not None and self._prove(slope * bound + rest, steps)
        if atom.kind in ("min", "max"):
            quantifier = all if rising == (atom.kind == "min") else any
            return quantifier(self._prove(slope * arg + rest, steps) for arg in atom.args)
        dividend, divisor = atom.args
        if atom.kind == "mod":
            # A divisor of 0 only arises in an empty space, where anything holds.
            return self._prove(rest if rising else slope * (divisor - 1) + rest, steps)
        if rising and self._prove(dividend, steps) and self._prove(rest, steps):
            return True
        # Scale by the divisor, and use that an integer above -1 is not negative.
        scaled = dividend - divisor + 1 if rising else dividend
        if self._prove(slope * scaled + rest * divisor + divisor - 1, steps):
            return True
        # That loses the rounding, by which a tile of min(16, n) elements has at most 2 vectors of 8.
        is_tile = not rising and divisor.const and any(call.kind == "min" for call in dividend.calls())
        most = self.upper(Expr.of(atom)) if is_tile else None
        return most is not None and self._prove(slope * most + rest, steps)

    def _elimination_order(self, atom: str) -> tuple[int, bool, int, str]:
        if not isinstance(atom, Call):
            return self._depth.get(atom, -1), False, len(atom), atom
        return max(self._depth.get(symbol, -1) for symbol in atom.symbols), True, len(atom), atom

    def _interval(self, value: Expr) -> tuple[float, float]:
        low: float = 0
        high: float = 0
        for monomial, coefficient in value.terms:
            ends: tuple[float, float] = coefficient, coefficient
            for atom in monomial:
                if atom not in self._intervals:
                    self._intervals[atom] = self._atom_interval(atom)
                corners = [a and b and a * b for a in ends for b in self._intervals[atom]]
                ends = min(corners), max(corners)
            low, high = low + ends[0], high + ends[1]
        return low, high

    def _atom_interval(self, atom: str) -> tuple[float, float]:
        if not isinstance(atom, Call):
            low, high = self._bounds.get(atom, (ZERO, None))
            return self._interval(low)[0], math.inf if high is None else self._interval(high)[1]
        intervals = [self._interval(arg) for arg in atom.args]
        if atom.kind in ("min", "max"):
            pick = min if atom.kind == "min" else max
            return pick(pair[0] for pair in intervals), pick(pair[1] for pair in intervals)
        divisors = [max(divisor, 1) for divisor in intervals[1]]
        if atom.kind == "mod":
            return 0, divisors[1] - 1
        quotients = [a if math.isinf(a) else a // b for a in intervals[0] for b in divisors]
        return min(quotients), max(quotients)


@memos.while_building
def _narrowed(ranges: Ranges | None, bounds: tuple[tuple[str, _Bound], ...]) -> Ranges:
    return Ranges((ranges._bounds if ranges else {}) | dict(bounds))


def extreme(value: Expr, last: Mapping[str, Expr | None], sign: int = 1) -> Expr | None:
    """A bound on `value` as each variable goes from 0 to its `last`: from above, or from below for -1."""
    bound = ZERO
    for monomial, coefficient in value.terms:
        varying = [atom for atom in monomial if not Expr.of(atom).symbols.isdisjoint(last)]
        rest = Expr({tuple(atom for atom in monomial if atom not in varying): coefficient})
        if len(varying) > 1 or (varying and not Ranges().holds(rest * coefficient)):
            return None
        end = _extreme_of(varying[0], last, sign if coefficient > 0 else -sign) if varying else ONE
        if end is None:
            return None
        bound += rest * end
    return bound


def _extreme_of(atom: str, last: Mapping[str, Expr | None], sign: int) -> Expr | None:
    if not isinstance(atom, Call):
        return last[atom] if sign > 0 else ZERO
    ends = [end for arg in atom.args if (end := extreme(arg, last, sign)) is not None]
    if atom.kind in ("min", "max"):
        one_is_enough = atom.kind == ("min" if sign > 0 else "max")
        return apply(atom.kind, ends) if len(ends) >= (1 if one_is_enough else len(atom.args)) else None
    if not (divisor := atom.args[1]).symbols.isdisjoint(last):
        return None
    if atom.kind == "mod":
        return divisor - 1 if sign > 0 else ZERO
    return ends[0] // divisor if len(ends) == 2 else None


def _weight(value: Expr) -> int:
    return sum(map(len, value.calls()))
