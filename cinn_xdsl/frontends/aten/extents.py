"""PyTorch's symbolic numbers as our expressions. Nothing here adds a guard, which would cost a recompile."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce
from operator import floordiv, mod
from typing import Any, NamedTuple

import sympy
import torch
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.utils._sympy import functions
from torch.utils._sympy.interp import sympy_interp
from torch.utils._sympy.reference import PythonReferenceAnalysis

from cinn_xdsl.analysis.ranges import Ranges
from cinn_xdsl.base.expr import ONE, Expr, maximum, minimum, product, total

SYMBOLIC = torch.SymInt, torch.SymFloat, torch.SymBool

# Stands for an extent that depends on data, where only the order of strides is asked.
_TYPICAL = 1021

_FUNCTIONS: dict[Any, Callable[..., Expr]] = {
    sympy.Add: lambda *terms: total(terms),
    sympy.Mul: lambda *factors: product(factors),
    **dict.fromkeys((sympy.Max, functions.Max), maximum),
    **dict.fromkeys((sympy.Min, functions.Min), minimum),
    **dict.fromkeys((functions.FloorDiv, functions.CleanDiv), floordiv),
    **dict.fromkeys((sympy.Mod, functions.Mod, functions.PythonMod), mod),
}


class Source(NamedTuple):
    """Where a call has a number: it is an argument, or the size or stride of one along an axis."""

    position: int
    method: str | None = None
    axis: int = 0


class Formula(NamedTuple):
    """A number that follows from those of the sources."""

    symbols: Sequence[sympy.Symbol]
    expression: sympy.Basic
    kind: type = int

    def __call__(self, numbers: Sequence[Any]) -> Any:
        values = dict(zip(self.symbols, numbers))
        return self.kind(sympy_interp(PythonReferenceAnalysis, values, self.expression))


class Extents:
    """Our symbols are named in the order in which they appear, so that equal graphs get equal modules."""

    def __init__(self) -> None:
        self.sources: list[Source] = []
        self.given: dict[str, Formula] = {}
        """The symbols that a call's arguments decide."""
        self.guarantees: list[Expr] = []
        self.has_floats = False
        self._numbers: list[sympy.Symbol] = []
        self._stand_ins: dict[sympy.Basic, sympy.Symbol] = {}
        self._known: dict[sympy.Basic, Expr] = {}
        self._hints: dict[sympy.Basic, Any] = {}
        self._found = 0

    def take(self, value: Any, source: Source) -> None:
        """Learn a number from a call's arguments, unless it follows from those that are known."""
        if not isinstance(value, SYMBOLIC) or self.formula(value) is not None or _is_ragged(value):
            return
        expression = value.node.expr
        number = expression if expression.is_Symbol else sympy.Dummy(integer=expression.is_integer)
        self.sources.append(source)
        self.has_floats |= isinstance(value, torch.SymFloat)
        self._numbers.append(number)
        self._stand_ins[expression] = number
        if value.node.hint is not None:
            self._hints[expression] = value.node.hint
        if isinstance(value, torch.SymInt):
            bounds = value.node.shape_env.bound_sympy(expression)
            if source.method is not None or bounds.lower >= 0:
                symbol = self._given_symbol(expression, Formula(self._numbers, number))
                self.guarantees += [symbol - int(bounds.lower)] if bounds.lower > 0 else []
                self.guarantees += [int(bounds.upper) - symbol] if bounds.upper < 2**48 else []

    def formula(self, value: Any) -> Formula | None:
        """`None` if the arguments alone do not decide it."""
        expression = value.node.expr.xreplace(self._stand_ins)
        if not expression.free_symbols <= set(self._numbers):
            return None
        return Formula(self._numbers, expression, value.node.pytype)

    def of(self, value: Any) -> Expr | None:
        """An integer as an expression, if it can be one."""
        if not isinstance(value, SYMBOLIC):
            return Expr.of(value)
        return self._converted(value.node.expr) if isinstance(value, torch.SymInt) else None

    def size(self, value: Any) -> Expr | None:
        """The same for one that is never negative. If we cannot spell it, the call works it out."""
        # An extent broadcasts only as the constant, and a guard such as `n % 3 == 1` is not substituted.
        if isinstance(value, torch.SymInt) and value.node.hint == 1 and statically_known_true(value == 1):
            return ONE
        if (extent := self.of(value)) is None and (formula := self.formula(value)) is not None:
            return self._given_symbol(value.node.expr, formula)
        return extent

    def find(self, value: Any) -> None:
        """Give a symbol to an extent that only running its op can tell."""
        self._known[value.node.expr] = Expr.of(f"u{self._found}")
        self._found += 1

    def hint(self, value: Any) -> int:
        """Its value in the call that is being compiled."""
        if not isinstance(value, SYMBOLIC):
            return int(value)
        if value.node.hint is not None:
            return int(value.node.hint)
        expression = value.node.expr.xreplace({key: sympy.sympify(n) for key, n in self._hints.items()})
        return int(expression.xreplace(dict.fromkeys(expression.free_symbols, sympy.Integer(_TYPICAL))))

    def _given_symbol(self, expression: sympy.Basic, formula: Formula) -> Expr:
        name = f"s{len(self.given)}"
        self.given[name] = formula
        return self._known.setdefault(expression, Expr.of(name))

    def _converted(self, expression: sympy.Basic) -> Expr | None:
        if expression in self._known:
            return self._known[expression]
        if expression.is_Integer:
            return Expr.of(int(expression))
        function = _FUNCTIONS.get(type(expression))
        arguments = expression.args
        if isinstance(expression, sympy.Pow | functions.PowByNatural) and arguments[1].is_Integer:
            function = partial(_power, int(arguments[1])) if arguments[1] >= 0 else None
            arguments = arguments[:1]
        if function is None:
            return None
        operands = [self._converted(argument) for argument in arguments]
        known = [operand for operand in operands if operand is not None]
        if len(known) < len(operands):
            return None
        return self._divided(function, *known) if function in (floordiv, mod) else function(*known)

    def _divided(self, function: Callable[..., Expr], dividend: Expr, divisor: Expr) -> Expr | None:
        """The divisor of an `Expr` is never negative."""
        ranges = Ranges().assuming(self.guarantees)
        if ranges.holds(divisor):
            return function(dividend, divisor)
        if not ranges.holds(-divisor):
            return None
        return -(-dividend % -divisor) if function is mod else -dividend // -divisor


def _is_ragged(value: Any) -> bool:
    """The length of a nested tensor's rows looks like a symbol, but is no number."""
    return isinstance(hint := value.node.hint, torch.SymInt) and hint.node.is_nested_int()


def _power(exponent: int, base: Expr) -> Expr:
    return reduce(Expr.__mul__, [base] * exponent, Expr.of(1))
