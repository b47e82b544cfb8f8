"""Elementwise functions on elements that depend on the symbols.

An integer or a bool is an `Expr`, and a float is a `Ratio`. A function gives `None` where it has no exact
answer.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np

from cinn_xdsl.analysis.ranges import Ranges
from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.expr import ONE, ZERO, Call, Expr, maximum, minimum

# Each holds every integer up to this.
_EXACT = {DType.f16: 2**11, DType.bf16: 2**8, DType.f32: 2**24, DType.f64: 2**53}
# A finer fraction, such as the float nearest to 0.1, leaves too few bits for the extent that it multiplies.
_FINEST_DENOMINATOR = 256


@dataclass(frozen=True)
class Ratio:
    """The float nearest to a quotient. It is the quotient itself if the denominator is a power of two."""

    numerator: Expr
    denominator: Expr = ONE

    @property
    def is_exact(self) -> bool:
        return (self.denominator.const or 0).bit_count() == 1


@dataclass(frozen=True)
class Opaque:
    """What has no expression, and would be known if these symbols were."""

    symbols: frozenset[str]


Element: TypeAlias = "Expr | Ratio | Opaque | float"
"""A plain float is a constant that is kept as it is."""


def symbols_of(element: Element) -> frozenset[str]:
    if isinstance(element, Ratio):
        return element.numerator.symbols | element.denominator.symbols
    return element.symbols if isinstance(element, Expr | Opaque) else frozenset()


def number_of(element: Any) -> Any:
    """The value of an element with no symbols."""
    if isinstance(element, Ratio):
        return element.numerator.evaluate({}) / element.denominator.evaluate({})
    return element.const if isinstance(element, Expr) else element


class Arithmetic:
    """`ensure` says whether a condition holds, and may make it hold by requiring it of every call."""

    def __init__(self, ranges: Ranges, ensure: Callable[[Expr], bool]) -> None:
        self._ranges, self._ensure = ranges, ensure

    def apply(self, function: str, operands: Sequence[Element], source: DType, result: DType) -> Element:
        """NumPy's `function` on elements of the dtype `source`, some of which have symbols."""
        answer: Any = None
        if function == "where" and isinstance(choice := operands[0], Expr) and choice.const is not None:
            return operands[1 if choice.const else 2]
        exact: list[Any] = [_as_ratio(x) if isinstance(x, float) else x for x in operands]
        if all(isinstance(x, Expr | Ratio) for x in exact):
            if function == "cast":
                answer = self._cast(exact[0], result)
            elif source.kind == "f":
                answer = self._on_floats(function, exact)
            else:
                answer = self._on_integers(function, exact, source)
        fitted = None if answer is None else self._fitted(answer, result)
        return Opaque(frozenset().union(*map(symbols_of, operands))) if fitted is None else fitted

    def _fitted(self, value: Expr | Ratio, dtype: DType) -> Expr | Ratio | None:
        """The value, if `dtype` holds it with no rounding or wrapping."""
        if isinstance(value, Ratio):
            top, limit = self._ranges.simplify(value.numerator), _EXACT[dtype]
            conditions = [limit - top, limit + top, limit - value.denominator]
            return Ratio(top, value.denominator) if all(map(self._ensure, conditions)) else None
        value = self._ranges.simplify(value)
        if dtype in (DType.bool, DType.i64):
            # An index expression has 64 bits too.
            return value if value.fits_64_bits else None
        limits = np.iinfo(dtype.numpy)
        fits = self._ranges.holds(value - limits.min) or (
            dtype.bytes >= 4 and self._ensure(value - limits.min)
        )
        high = min(limits.max, 2**62) - value
        return (
            value
            if fits and (self._ranges.holds(high) or (dtype.bytes >= 4 and self._ensure(high)))
            else None
        )

    def _cast(self, value: Expr | Ratio, dtype: DType) -> Expr | Ratio | None:
        if isinstance(value, Expr):
            value = Ratio(value)
        if dtype.kind == "f":
            return value if value.is_exact else None
        if dtype is DType.bool:
            return 1 - self._equal(value.numerator, ZERO)
        return self._truncated(value.numerator, value.denominator)

    def _at_least(self, a: Expr, b: Expr) -> Expr:
        known = self._ranges.decide(a - b)
        return minimum(maximum(a - b + 1, 0), 1) if known is None else Expr.of(known)

    def _equal(self, a: Expr, b: Expr) -> Expr:
        return self._at_least(a, b) + self._at_least(b, a) - 1

    def _floored(self, a: Expr, b: Expr) -> Expr | None:
        if b == 0:
            return ZERO
        if not self._ranges.holds(b):
            return self._floored(-a, -b) if self._ranges.holds(-b - 1) else None

        # A division that truncates may be written as (a - a mod b) / b.
        def without_mod(atom: str) -> Expr | None:
            if isinstance(atom, Call) and atom.kind == "mod" and (b - atom.args[1]) == 0:
                return atom.args[0] - b * (atom.args[0] // b)
            return None

        plain = a.map_atoms(without_mod)
        return quotient if (quotient := plain.exact_div(b)) is not None else a // b

    def _truncated(self, a: Expr, b: Expr) -> Expr | None:
        if b == 1 or self._ranges.holds(a):
            return self._floored(a, b) if self._ranges.holds(b) else None
        return maximum(a, 0) // b - maximum(-a, 0) // b if self._ranges.holds(b - 1) else None

    def _remainder(self, a: Expr, b: Expr) -> Expr | None:
        return a % b if self._ranges.holds(b) else -(-a % -b) if self._ranges.holds(-b) else None

    def _fmod(self, a: Expr, b: Expr) -> Expr | None:
        if self._ranges.holds(a) and self._ranges.holds(b):
            return a % b
        return None if (quotient := self._truncated(a, b)) is None or b == 0 else a - b * quotient

    def _on_integers(self, function: str, operands: Sequence[Expr], dtype: DType) -> Expr | None:
        if function in ("floor_divide", "remainder", "fmod") and (divisor := operands[1]).const is None:
            # The op gives 0 for a divisor of 0, but what is proved of an expression assumes that it has none.
            size = divisor if self._ranges.holds(divisor) else -divisor
            if not self._ranges.holds(size) or not self._ensure(size - 1):
                return None
        table: dict[str, Callable[..., Expr | None]] = {
            "add": lambda a, b: a + b,
            "subtract": lambda a, b: a - b,
            "multiply": lambda a, b: a * b,
            "negative": lambda a: -a,
            "absolute": lambda a: maximum(a, -a),
            "sign": lambda a: minimum(maximum(a, -1), 1),
            "minimum": minimum,
            "maximum": maximum,
            "floor_divide": self._floored,
            "remainder": self._remainder,
            "fmod": self._fmod,
            "power": lambda a, b: math.prod([a] * b.const, start=ONE) if b.const in range(9) else None,
            "where": lambda c, a, b: b + c * (a - b),
            "equal": self._equal,
            "not_equal": lambda a, b: 1 - self._equal(a, b),
            "greater_equal": self._at_least,
            "less_equal": lambda a, b: self._at_least(b, a),
            "greater": lambda a, b: self._at_least(a, b + 1),
            "less": lambda a, b: self._at_least(b, a + 1),
        }
        if dtype is DType.bool:
            table.update(add=maximum, bitwise_and=minimum, bitwise_or=maximum, bitwise_xor=table["not_equal"])
            table["invert"] = lambda a: 1 - a
        return table[function](*operands) if function in table else None

    def _on_floats(self, function: str, operands: Sequence[Any]) -> Expr | Ratio | None:
        if function in ("floor", "ceil", "trunc"):
            # Rounding a quotient of integers that the dtype holds never carries it across an integer.
            sign, (x,) = -1 if function == "ceil" else 1, operands
            whole = (self._truncated if function == "trunc" else self._floored)(
                x.numerator * sign, x.denominator
            )
            return None if whole is None else Ratio(whole * sign)
        ratios = [x for x in operands if isinstance(x, Ratio)]
        if not all(x.is_exact for x in ratios):
            return None
        unit = max(x.denominator.evaluate({}) for x in ratios)
        scaled = [x.numerator * (unit // number_of(x.denominator)) if x in ratios else x for x in operands]
        if function == "multiply":
            return _reduced(scaled[0] * scaled[1], Expr.of(unit * unit))
        if function == "divide":
            sign = -1 if (scaled[1].const or 0) < 0 else 1
            positive = self._ranges.holds(scaled[1] * sign) and self._ensure(scaled[1] * sign - 1)
            return _reduced(scaled[0] * sign, scaled[1] * sign) if positive else None
        if function in ("add", "subtract", "negative", "absolute", "minimum", "maximum", "where"):
            numerator = self._on_integers(function, scaled, DType.i64)
            return None if numerator is None else _reduced(numerator, Expr.of(unit))
        if function in ("equal", "not_equal", "greater_equal", "less_equal", "greater", "less"):
            return self._on_integers(function, scaled, DType.i64)
        return None


def _as_ratio(value: float) -> Ratio | None:
    if not math.isfinite(value) or (exact := Fraction(value)).denominator > _FINEST_DENOMINATOR:
        return None
    return Ratio(Expr.of(exact.numerator), Expr.of(exact.denominator))


def _reduced(numerator: Expr, denominator: Expr) -> Ratio:
    if (whole := numerator.exact_div(denominator)) is not None:
        return Ratio(whole)
    common = math.gcd(*(coefficient for _, coefficient in numerator.terms + denominator.terms))
    return Ratio(numerator // common, denominator // common)
