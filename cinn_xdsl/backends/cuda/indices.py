"""Index expressions as C. Each part is computed in 32 bits if the ranges of its variables prove that safe."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce

from cinn_xdsl.analysis.ranges import Ranges
from cinn_xdsl.backends.cfamily.syntax import call, converted, infix, prefix
from cinn_xdsl.backends.cuda.text import Identifiers, Lines
from cinn_xdsl.base.expr import Call, Expr, Monomial, maximum
from cinn_xdsl.dialects.loop import LANE

_INT_LIMIT = 2**31 - 1
# A longer division, min or max gets a name.
_MAX_INLINE_TEXT = 32
_STEMS = {"floordiv": "quotient", "mod": "rest", "min": "least", "max": "most"}


@dataclass(frozen=True)
class Index:
    text: str
    wide: bool
    """Whether its type is `long long`, and not `int`."""

    def as_type(self, wide: bool) -> str:
        return self.text if wide == self.wide else converted(self.text, type_name(wide))


def type_name(wide: bool) -> str:
    return "long long" if wide else "int"


class Indices:
    def __init__(self, lines: Lines, names: Identifiers, ranges: Ranges) -> None:
        self._lines, self._names, self.ranges = lines, names, ranges
        self._atoms: dict[str, Index] = {LANE: Index("lane", wide=False)}
        self._depths: dict[str, int] = {}
        """Where each atom was defined. One that differs from lane to lane has no depth."""

    def bind(self, symbol: str, index: Index, varies: bool = False) -> None:
        for atom in [atom for atom in self._atoms if symbol in Expr({(atom,): 1}).symbols]:
            del self._atoms[atom]
            self._depths.pop(atom, None)
        self._atoms[symbol] = index
        if not varies:
            self._depths[symbol] = self._lines.depth

    def define(self, symbol: str, index: Index, extent: Expr) -> None:
        """A variable for a symbol that is below `extent`."""
        self.ranges = self.ranges.within(symbol, 0, extent - 1)
        name, wide = self._names.fresh(symbol), not self.fits(Expr.of(symbol))
        self._lines.add(f"const {type_name(wide)} {name} = {index.as_type(wide and index.wide)};")
        self.bind(symbol, Index(name, wide))

    @contextmanager
    def counting(self, symbol: str, start: Expr, stop: Expr, pragma: str, step: int = 1) -> Iterator[None]:
        name, wide = self._names.fresh(symbol), not (self.fits(start) and self.fits(stop + step))
        advance = f"++{name}" if step == 1 else f"{name} += {step}"
        test = infix("<", name, self.text(stop))
        heading = f"for ({type_name(wide)} {name} = {self.text(start)}; {test}; {advance})"
        with self.nested(pragma, heading):
            self.ranges = self.ranges.within(symbol, start, stop - 1)
            self.bind(symbol, Index(name, wide))
            yield

    @contextmanager
    def nested(self, *heading: str) -> Iterator[None]:
        ranges, atoms, depths = self.ranges, dict(self._atoms), dict(self._depths)
        with self._lines.nested(*heading):
            yield
        outer = {atom: depth for atom, depth in self._depths.items() if depth <= self._lines.depth}
        self._atoms = {**{atom: self._atoms[atom] for atom in outer}, **atoms}
        self.ranges, self._depths = ranges, {**outer, **depths}

    def varies(self, *values: Expr) -> bool:
        """From lane to lane."""
        return any(symbol not in self._depths for value in values for symbol in value.symbols)

    def with_lanes(self, lanes: int) -> None:
        """Say how many values `lane.id` takes in the expressions that follow."""
        if self.ranges.upper(Expr.of(LANE)) != lanes - 1:
            self.ranges = self.ranges.within(LANE, 0, lanes - 1)

    def fits(self, value: Expr) -> bool:
        return self._magnitude(value) <= _INT_LIMIT

    def text(self, value: Expr) -> str:
        return self.of(value).text

    def holds(self, conditions: Iterable[Expr]) -> str:
        return conjunction(map(self._comparison, dict.fromkeys(conditions)))

    def of(self, value: Expr) -> Index:
        terms = sorted(value.terms, key=lambda term: (term[1] < 0, not term[0], -abs(term[1]))) or [((), 0)]
        result, reach = Index("", wide=False), 0.0
        for atoms, coefficient in terms:
            term = self._product(atoms, abs(coefficient))
            reach += self._magnitude(Expr({atoms: coefficient}))
            if not result.text:
                result = Index(prefix("-", term.text), term.wide) if coefficient < 0 else term
                continue
            wide = result.wide or term.wide or reach > _INT_LIMIT
            left = result.text if term.wide else result.as_type(wide)
            result = Index(infix("-" if coefficient < 0 else "+", left, term.text), wide)
        return result

    def _product(self, atoms: Monomial, size: int) -> Index:
        factors = [(self._atom(atom), self._magnitude(Expr({(atom,): 1}))) for atom in atoms]
        if size != 1 or not atoms:
            factors.append((Index(f"{size}LL" if size > _INT_LIMIT else str(size), size > _INT_LIMIT), size))
        result, reach = factors[0]
        for factor, magnitude in factors[1:]:
            reach *= max(magnitude, 1)
            wide = result.wide or factor.wide or not reach <= _INT_LIMIT
            result = Index(
                infix("*", result.text if factor.wide else result.as_type(wide), factor.text), wide
            )
        return result

    def _magnitude(self, value: Expr) -> float:
        bounds = self.ranges.upper(value), self.ranges.upper(-value)
        return max(math.inf if bound is None else abs(bound) for bound in bounds)

    def _atom(self, atom: str) -> Index:
        if atom in self._atoms:
            return self._atoms[atom]
        assert isinstance(atom, Call), atom
        index, whole = self._call(atom), Expr({(atom,): 1})
        wide = index.wide and not self.fits(whole)
        index = Index(index.as_type(wide), wide)
        is_slow = atom.kind in ("floordiv", "mod") and atom.args[1].const is None
        if self.varies(whole) or (len(index.text) <= _MAX_INLINE_TEXT and not is_slow):
            return index
        name, depth = self._names.fresh(_STEMS[atom.kind]), max(map(self._depths.__getitem__, whole.symbols))
        self._lines.add(f"const {type_name(wide)} {name} = {index.text};", depth)
        self._atoms[atom], self._depths[atom] = Index(name, wide), depth
        return self._atoms[atom]

    def _call(self, atom: Call) -> Index:
        divides, arguments = atom.kind in ("floordiv", "mod"), atom.args
        # Idle threads come here too, so a divisor is clamped unless its bounds alone are positive.
        if divides and (self.ranges.upper(-arguments[1]) or 0) >= 0:
            arguments = arguments[0], maximum(arguments[1], 1)
        operands = [self.of(argument) for argument in arguments]
        wide = any(operand.wide for operand in operands)
        if divides and self.ranges.holds(arguments[0]):
            return Index(
                infix("/" if atom.kind == "floordiv" else "%", *(each.text for each in operands)), wide
            )
        function = {"floordiv": "floor_div", "mod": "floor_mod"}.get(atom.kind, atom.kind)
        texts = (
            f"{each.text}LL" if wide and each.text.isdigit() else each.as_type(wide) for each in operands
        )
        return Index(reduce(lambda a, b: call(function, a, b), texts), wide)

    def _comparison(self, condition: Expr) -> str:
        """`a - b - 1 >= 0` reads better as `b < a`."""
        if condition.const is not None:
            return "true" if condition.const >= 0 else "false"
        smaller = Expr({atoms: -size for atoms, size in condition.terms if size < 0 and atoms})
        larger = condition + smaller
        if smaller == 0:
            least = -dict(larger.terms).get((), 0)
            return infix(">=", self.text(larger + least), self.text(Expr.of(least)))
        if larger == 0 and self.ranges.holds(smaller):
            return infix("==", self.text(smaller), "0")
        return infix("<", self.text(smaller), self.text(larger + 1))


def conjunction(tests: Iterable[str]) -> str:
    found: Sequence[str] = [test for test in tests if test != "true"]
    return reduce(lambda a, b: infix("&&", a, b), found) if found else "true"
