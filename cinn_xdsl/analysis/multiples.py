"""What is known to divide an expression, in a bucket whose conditions include some like `n mod 4 <= 0`."""

from __future__ import annotations

import math
from collections.abc import Iterable

from cinn_xdsl.base.expr import Call, Expr


class Multiples:
    def __init__(self, conditions: Iterable[Expr]) -> None:
        remainders = (call.args for c in conditions if (call := (-c).call) and call.kind == "mod")
        self._factors = {value.symbol: by.const for value, by in remainders if value.symbol and by.const}

    def factor(self, value: Expr) -> int:
        """A number that always divides `value`. It is 0 if `value` is."""
        return math.gcd(*(size * math.prod(map(self._of_atom, atoms)) for atoms, size in value.terms))

    def _of_atom(self, atom: str) -> int:
        if not isinstance(atom, Call):
            return self._factors.get(atom, 1)
        return 1 if atom.kind == "floordiv" else math.gcd(*map(self.factor, atom.args))


def is_multiple(symbol: str, factor: int) -> Expr:
    """The condition."""
    return -(Expr.of(symbol) % factor)
