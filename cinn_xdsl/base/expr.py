"""Integer expressions over symbols: the one type for extents and indices.

An `Expr` is a polynomial in canonical form, so equal polynomials compare and hash equal. Its atoms are
symbols and `Call`s: floor division, modulo, min and max. A divisor is never negative, and one of 0 acts
as 1, since it only arises in an empty space. The rules here hold for every value of the symbols; those
that need ranges are in `analysis.ranges`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import TypeAlias

from cinn_xdsl.base import limits, memos

Monomial: TypeAlias = tuple[str, ...]
ExprLike: TypeAlias = "Expr | int | str"

LONGEST_AXIS = 2**48
"""No array in memory has a longer one, so sums of a few extents do not overflow."""

# Passes ask the same of the same few indices again and again.
_remembered = memos.while_building


class Call(str):
    """An atom that applies `kind` to `args`. It is its own text, so it sorts and hashes like a symbol."""

    kind: str
    args: tuple[Expr, ...]
    depth: int
    symbols: frozenset[str]

    def __new__(cls, kind: str, args: tuple[Expr, ...]) -> Call:
        if kind in ("min", "max"):
            text = f"{kind}({', '.join(map(str, args))})"
        else:
            text = "({} {} {})".format(args[0].as_operand(), kind, args[1].as_operand())  # noqa: UP032
        call = super().__new__(cls, text)
        call.kind, call.args, call.depth = kind, args, 1 + max(arg.depth for arg in args)
        call.symbols = frozenset().union(*(arg.symbols for arg in args))
        limits.EXPRESSION_DEPTH.check(call.depth)
        limits.EXPRESSION_CHARACTERS.check(len(text))
        return call

    def __reduce__(self) -> tuple[type[Call], tuple[str, tuple[Expr, ...]]]:
        return Call, (self.kind, self.args)


class Expr:
    """A sum of products of atoms, with integer coefficients. Make one with `Expr.of`."""

    __slots__ = ("_calls", "_hash", "const", "symbols", "terms")

    terms: tuple[tuple[Monomial, int], ...]
    const: int | None
    """The value, if there are no symbols."""
    symbols: frozenset[str]

    def __init__(self, terms: Mapping[Monomial, int]) -> None:
        self.terms = tuple(sorted([term for term in terms.items() if term[1]]))
        symbols: set[str] = set()
        self._calls: tuple[Call, ...] = ()
        for monomial, _ in self.terms:
            for atom in monomial:
                if not isinstance(atom, Call):
                    symbols.add(atom)
                elif atom not in self._calls:
                    self._calls += (atom,)
                    symbols |= atom.symbols
        self.symbols = frozenset(symbols)
        self.const = None if symbols else terms.get((), 0)
        self._hash = hash(self.terms if symbols else self.const)

    @staticmethod
    def of(value: ExprLike) -> Expr:
        """A constant from an integer, or a symbol from its name."""
        if isinstance(value, Expr):
            return value
        return _atom(value) if isinstance(value, str) else _constant(int(value))

    def __reduce__(self) -> tuple[type[Expr], tuple[dict[Monomial, int]]]:
        return Expr, (dict(self.terms),)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Expr):
            return self.terms == other.terms
        return isinstance(other, int) and self.const == other

    def __add__(self, other: ExprLike) -> Expr:
        other = Expr.of(other)
        if other.const == 0:
            return self
        if self.const is not None and other.const is not None:
            return _constant(self.const + other.const)
        return _sum(self, other)

    __radd__ = __add__

    def __neg__(self) -> Expr:
        return self * -1

    def __sub__(self, other: ExprLike) -> Expr:
        other = Expr.of(other)
        if self.const is not None and other.const is not None:
            return _constant(self.const - other.const)
        return _difference(self, other)

    def __rsub__(self, other: ExprLike) -> Expr:
        return Expr.of(other) - self

    def __mul__(self, other: ExprLike) -> Expr:
        other = Expr.of(other)
        if other.const == 1:
            return self
        if self.const is not None and other.const is not None:
            return _constant(self.const * other.const)
        return _product(self, other)

    __rmul__ = __mul__

    def __floordiv__(self, other: ExprLike) -> Expr:
        return self._quotient(Expr.of(other))

    def __mod__(self, other: ExprLike) -> Expr:
        return self._remainder(Expr.of(other))

    @_remembered
    def _quotient(self, divisor: Expr) -> Expr:
        if divisor.const in (0, 1):
            return self
        quotient, rest = self.split_multiples(divisor)
        if rest == 0 or (rest.const is not None and divisor.const is not None):
            return quotient
        for inner in rest.calls():
            # (a + b // c) // d is (a * c + b) // (c * d). One spelling lets a fused loop's digits rejoin.
            if inner.kind == "floordiv" and (parts := rest.linear_in(inner)) and parts[0] == 1:
                return quotient + (parts[1] * inner.args[1] + inner.args[0]) // (inner.args[1] * divisor)
        if (mod := rest.call) and mod.kind == "mod" and (radix := mod.args[1].exact_div(divisor)) is not None:
            return quotient + mod.args[0] // divisor % radix
        _, rest, divisor = _cancel(rest, divisor)
        return quotient + _call("floordiv", rest, divisor)

    @_remembered
    def _remainder(self, divisor: Expr) -> Expr:
        if divisor.const in (0, 1):
            return ZERO
        _, rest = self.split_multiples(divisor)
        if rest == 0 or (rest.const is not None and divisor.const is not None):
            return rest
        if (inner := rest.call) and inner.kind == "mod" and inner.args[1].exact_div(divisor) is not None:
            return inner.args[0] % divisor
        common, rest, divisor = _cancel(rest, divisor)
        return _call("mod", rest, divisor) * common

    def ceil_div(self, divisor: ExprLike) -> Expr:
        return (self + divisor - 1) // divisor

    @_remembered
    def split_multiples(self, divisor: Expr) -> tuple[Expr, Expr]:
        """`q` and `r` with `self == q * divisor + r`, where `q` takes what is plainly a multiple."""
        lead, factor = max(divisor.terms, key=_term_order, default=((), 1))
        quotient: dict[Monomial, int] = {}
        for monomial, coefficient in self.terms:
            remaining = _without(monomial, lead)
            if remaining is not None and (coefficient % factor == 0 or not monomial):
                quotient[remaining] = coefficient // factor
        whole = Expr(quotient)
        rest = self - whole * divisor
        return (whole, rest) if len(divisor.terms) == 1 or len(rest.terms) < len(self.terms) else (ZERO, self)

    @_remembered
    def exact_div(self, divisor: ExprLike) -> Expr | None:
        """The quotient, if `self` is a multiple of `divisor` for all values of the symbols."""
        quotient, rest, divisor = ZERO, self, Expr.of(divisor)
        if divisor == 0:
            return None
        lead, factor = max(divisor.terms, key=_term_order)
        while rest != 0:
            monomial, coefficient = max(rest.terms, key=_term_order)
            remaining = _without(monomial, lead)
            if remaining is None or coefficient % factor:
                return None
            step = Expr({remaining: coefficient // factor})
            quotient, rest = quotient + step, rest - step * divisor
        return quotient

    @property
    def atom(self) -> str | None:
        """The symbol or call that this expression is, if it is nothing more."""
        if len(self.terms) == 1 and self.terms[0][1] == 1 and len(self.terms[0][0]) == 1:
            return self.terms[0][0][0]
        return None

    @property
    def call(self) -> Call | None:
        return atom if isinstance(atom := self.atom, Call) else None

    @property
    def symbol(self) -> str | None:
        return None if isinstance(atom := self.atom, Call) else atom

    @property
    def depth(self) -> int:
        """How deep its calls nest."""
        return max([call.depth for call in self._calls], default=0)

    @property
    def fits_64_bits(self) -> bool:
        """Whether every number that is written in it does."""
        return all(abs(number) < 2**63 for number in self.numbers())

    def numbers(self) -> Iterator[int]:
        """Its coefficients and constants, at any depth."""
        yield from (coefficient for _, coefficient in self.terms)
        for call in self.calls():
            for argument in call.args:
                yield from argument.numbers()

    def calls(self) -> tuple[Call, ...]:
        """The calls among the atoms, without those nested in them."""
        return self._calls

    @_remembered
    def linear_in(self, atom: str) -> tuple[Expr, Expr] | None:
        """`a` and `b` with `self == a * atom + b`, if neither needs `atom`."""
        slope: dict[Monomial, int] = {}
        rest: dict[Monomial, int] = {}
        for monomial, coefficient in self.terms:
            if (remaining := _without(monomial, (atom,))) is None:
                rest[monomial] = coefficient
            elif atom in remaining:
                return None
            else:
                slope[remaining] = coefficient
        a, b = Expr(slope), Expr(rest)
        return None if atom in a.symbols or atom in b.symbols else (a, b)

    def stride(self, symbol: str) -> Expr | None:
        """How much the value grows with each step of `symbol`, if that is constant."""
        if symbol not in self.symbols:
            return ZERO
        parts = self.linear_in(symbol)
        return parts[0] if parts else None

    def map_atoms(self, replace: Callable[[str], Expr | None]) -> Expr:
        """Put `replace(atom)` for each atom. `None` keeps it."""
        terms: list[tuple[Monomial, int]] = []
        for monomial, coefficient in self.terms:
            kept: Monomial = ()
            factors = []
            for atom in monomial:
                if (new := replace(atom)) is None:
                    kept += (atom,)
                elif new.const is None:
                    factors.append(new)
                else:
                    coefficient *= new.const
            if factors:
                terms += product([Expr({kept: coefficient}), *factors]).terms
            else:
                terms.append((kept, coefficient))
        return _collected(terms)

    def substitute(self, values: Mapping[str, ExprLike]) -> Expr:
        if values.keys().isdisjoint(self.symbols):
            return self
        if (symbol := self.symbol) is not None:
            return Expr.of(values[symbol])
        return _substituted(self, *[(name, Expr.of(values[name])) for name in self.symbols if name in values])

    def evaluate(self, values: Mapping[str, int]) -> int:
        result = 0
        for monomial, term in self.terms:
            for atom in monomial:
                if isinstance(atom, Call):
                    term *= _EVALUATE[atom.kind](*[arg.evaluate(values) for arg in atom.args])
                else:
                    term *= values[atom]
            result += term
        return result

    def as_operand(self) -> str:
        """The text, in brackets unless it is one atom or a natural number."""
        if self.atom is not None:
            return str.__str__(self.atom)
        return str(self) if self.const is not None and self.const >= 0 else f"({self})"

    def __str__(self) -> str:
        if (call := self.call) and call.kind in ("floordiv", "mod"):
            return call[1:-1]
        text = ""
        for monomial, coefficient in sorted(self.terms, key=lambda t: (t[1] < 0, not t[0], -abs(t[1]))):
            size = [str(abs(coefficient))] if abs(coefficient) != 1 or not monomial else []
            sign = (" - " if text else "-") if coefficient < 0 else (" + " if text else "")
            text += sign + " * ".join([*monomial, *size])
        return text or "0"

    __repr__ = __str__


@lru_cache(maxsize=256)
def _constant(value: int) -> Expr:
    return Expr({(): value})


@_remembered
def _atom(atom: str) -> Expr:
    return Expr({(atom,): 1})


@_remembered
def _sum(first: Expr, second: Expr) -> Expr:
    return _collected(first.terms + second.terms)


@_remembered
def _difference(first: Expr, second: Expr) -> Expr:
    terms = dict(first.terms)
    for monomial, coefficient in second.terms:
        terms[monomial] = terms.get(monomial, 0) - coefficient
    return Expr(terms)


@_remembered
def _product(first: Expr, second: Expr) -> Expr:
    if len(second.terms) > 1:
        limits.PRODUCT_TERMS.check(len(first.terms) * len(second.terms))
    terms: dict[Monomial, int] = {}
    for right, b in second.terms:
        for left, a in first.terms:
            monomial = tuple(sorted(left + right)) if left and right else left + right
            terms[monomial] = terms.get(monomial, 0) + a * b
    return Expr(terms)


@_remembered
def _substituted(value: Expr, *pairs: tuple[str, Expr]) -> Expr:
    values = dict(pairs)

    def replace(atom: str) -> Expr | None:
        if isinstance(atom, Call):
            args = tuple(arg.substitute(values) for arg in atom.args)
            return None if args == atom.args else apply(atom.kind, args)
        return values.get(atom)

    return value.map_atoms(replace)


ZERO, ONE = Expr.of(0), Expr.of(1)

_EVALUATE: dict[str, Callable[..., int]] = {
    "floordiv": lambda a, b: a // max(b, 1),
    "mod": lambda a, b: a % max(b, 1),
    "min": min,
    "max": max,
}


def total(values: Iterable[ExprLike]) -> Expr:
    return _collected([term for value in values for term in Expr.of(value).terms])


def product(values: Iterable[ExprLike]) -> Expr:
    result = ONE
    for value in values:
        result = Expr.of(value) if result is ONE else result * value
    return result


def minimum(*values: ExprLike) -> Expr:
    return _extremum("min", *map(Expr.of, values))


def maximum(*values: ExprLike) -> Expr:
    return _extremum("max", *map(Expr.of, values))


def choices_of(value: Expr, kind: str) -> Sequence[Expr]:
    """The arguments of a `min` or a `max`, or else just the value."""
    return call.args if (call := value.call) and call.kind == kind else (value,)


def apply(kind: str, args: Sequence[Expr]) -> Expr:
    """The canonical form of a call."""
    if kind == "floordiv":
        return args[0] // args[1]
    if kind == "mod":
        return args[0] % args[1]
    return _extremum(kind, *args)


def flatten(index: Sequence[Expr], shape: Sequence[Expr]) -> Expr:
    """The row-major offset of `index` in an array of `shape`."""
    offset = ZERO
    for position, extent in zip(index, shape, strict=True):
        offset = offset * extent + position
    return offset


def unflatten(offset: Expr, shape: Sequence[Expr]) -> tuple[Expr, ...]:
    """The index at a row-major `offset` within an array of `shape`."""
    index: list[Expr] = []
    for axis in reversed(range(len(shape))):
        index.append(offset % shape[axis] if axis else offset)
        offset = offset // shape[axis]
    return tuple(reversed(index))


def _collected(terms: Iterable[tuple[Monomial, int]]) -> Expr:
    sums: dict[Monomial, int] = {}
    for monomial, coefficient in terms:
        sums[monomial] = sums.get(monomial, 0) + coefficient
    return Expr(sums)


@_remembered
def _call(kind: str, *args: Expr) -> Expr:
    return Expr({(Call(kind, args),): 1})


@_remembered
def _extremum(kind: str, *values: Expr) -> Expr:
    # Of the arguments that differ by a constant, only one can win.
    best: dict[tuple[tuple[Monomial, int], ...], Expr] = {}
    sign = 1 if kind == "min" else -1
    for value in values:
        for arg in _candidates(kind, value):
            key = tuple(term for term in arg.terms if term[0])
            if key not in best or sign * ((arg - best[key]).const or 0) < 0:
                best[key] = arg
    args = [best[key] for key in sorted(best)]
    return args[0] if len(args) == 1 else _call(kind, *args)


def _candidates(kind: str, value: Expr) -> list[Expr]:
    """`2 * min(a, b) + c` competes in a min as `2 * a + c` and `2 * b + c`."""
    calls = [call for call in value.calls() if call.kind == kind]
    if len(calls) == 1 and (parts := value.linear_in(calls[0])) and (parts[0].const or 0) > 0:
        return [arg * parts[0] + parts[1] for arg in calls[0].args]
    return [value]


def _cancel(dividend: Expr, divisor: Expr) -> tuple[int, Expr, Expr]:
    """The greatest common coefficient, and both expressions without it."""
    common = math.gcd(*(coefficient for _, coefficient in dividend.terms + divisor.terms))
    a, b = (Expr({monomial: c // common for monomial, c in e.terms}) for e in (dividend, divisor))
    return common, a, b


def _term_order(term: tuple[Monomial, int]) -> tuple[int, Monomial]:
    return len(term[0]), term[0]


def _without(monomial: Monomial, factors: Monomial) -> Monomial | None:
    remaining = list(monomial)
    for factor in factors:
        if factor not in remaining:
            return None
        remaining.remove(factor)
    return tuple(remaining)
