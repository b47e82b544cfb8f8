"""The symbols that `jit` itself brings into a trace. Unlike a `Spec`'s, each has a value in the traced call.

So a question about them can be answered as it is in that call, and an `hlir.require` keeps the answer. Such a
requirement is a guard: a call that breaks it gets another trace, which raises only if NumPy would.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import NoReturn

from xdsl.ir import Operation, SSAValue

from cinn_xdsl.base.errors import Failure
from cinn_xdsl.base.expr import Call, Expr, ExprLike
from cinn_xdsl.base.recipe import REQUIREMENTS, Known, Recipe
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.builder import Builder, shape_of
from cinn_xdsl.frontends.builder.axes import normal_axis
from cinn_xdsl.frontends.tracer.choices import Choices, Retrace
from cinn_xdsl.frontends.tracer.user_code import user_place

_PYTHON = {"floordiv": "({} // max({}, 1))", "mod": "({} % max({}, 1))"}

# So many ops past its latest lesson, a trial of any length still looks for the next.
_PATIENCE = 200


class Symbols:
    def __init__(self, recipe: Recipe, choices: Choices) -> None:
        self._recipe, self.choices = recipe, choices
        self.values: dict[str, int] = {}
        """In the order of their inputs."""
        self.integers: dict[Hashable, bool] = {}
        """Whether each integer argument has changed."""
        self._sources: dict[str, str] = {}
        self._names: dict[str, str] = {}
        self._counts: Counter[Hashable] = Counter()

    def distinct(self, name: Hashable) -> Hashable:
        """A key that finds the same thing in the next trace, though two may have one name."""
        self._counts[name] += 1
        return name, self._counts[name]

    def changed_axes(self, name: str, dtype: object, shape: Sequence[int]) -> dict[int, Hashable]:
        """Those of an array that have had another length, each with its key."""
        array = self.distinct((name, dtype, len(shape)))
        return {
            at: (array, at) for at, size in enumerate(shape) if self.choices.has_changed((array, at), size)
        }

    def shape(self, name: str, source: str, dtype: object, shape: Known) -> tuple[Expr, ...]:
        """The extents of an input, and the guard on them. The input binds the symbols that are new."""
        extents, remarks = list(map(Expr.of, shape.example)), ""
        for axis, key in self.changed_axes(name, dtype, shape.example).items():
            length = Known(self._recipe.derive(f"{{}}[{axis}]", shape.source), shape.example[axis])
            extents[axis] = self.extent(key, f"{name}.shape[{axis}]", length)
            if need := self.choices.needs.get(self.choices.symbol_for(key)):
                remarks += f", and {need} needs the length of axis {axis}"
        if self.choices.obstacle:
            remarks = f", and its lengths cannot be symbols: {self.choices.obstacle}"
        self._recipe.guard(
            f"`{name}` no longer has the shape {tuple(extents)}{remarks}",
            "{} == (" + "{}, " * len(extents) + ")",
            shape.source,
            *(self.known(extent).source for extent in extents),
            types=source,
        )
        return tuple(extents)

    def extent(self, length: Hashable, name: str, known: Known) -> Expr:
        """For a length that has changed: a new symbol, or what earlier trials found it to be."""
        symbol = self.choices.symbol_for(length)
        extent = self.choices.solved(Expr.of(symbol))
        if extent.symbol == symbol:
            self.values[symbol], self._sources[symbol] = known.example, known.source
            self._names[symbol] = name
        return extent if self.value(extent) == known.example else Expr.of(known.example)

    def name_of(self, expr: Expr) -> str:
        """It in the user's words."""
        return re.sub(r"\w+", lambda word: self._names.get(word[0], word[0]), str(expr))

    def value(self, expr: Expr) -> int | None:
        """In the traced call. `None` if it has a symbol that is not ours."""
        return expr.evaluate(self.values) if expr.symbols <= self.values.keys() else None

    def known(self, expr: Expr) -> Known:
        if expr.const is not None:
            return Known(str(expr.const), expr.const)
        symbols = sorted(expr.symbols)
        sources = (self._sources[symbol] for symbol in symbols)
        return Known(self._recipe.derive(_template(expr, symbols), *sources), self.value(expr))

    def fix(self, symbols: Iterable[Hashable]) -> None:
        """Trace again with constants for those of them that are ours."""
        if ours := self.values.keys() & set(symbols):
            self._fix(ours)

    def fix_value(self, expr: Expr) -> None:
        """Python needs it. `min(n, 5)` and `n % 2` take few values, so they leave `n` a symbol."""
        terms = self._resolved(expr).terms
        atoms = (atom for term, _ in terms for atom in term if getattr(atom, "kind", "") != "mod")
        self.fix(symbol for atom in atoms for symbol in Expr.of(atom).symbols)

    def equate(self, difference: Expr) -> None:
        """Learn from an expression that must be 0, if that gives its last symbol in terms of the others."""
        difference = self._resolved(self.choices.solved(difference))
        if not (symbols := [symbol for symbol in self.values if symbol in difference.symbols]):
            return
        parts = difference.linear_in(symbols[-1])
        if parts and parts[0].const and (value := (-parts[1]).exact_div(parts[0])) is not None:
            self.choices.solve(symbols[-1], value)
        elif len(symbols) == 1 and not difference.calls():
            self.choices.solve(symbols[0], Expr.of(self.values[symbols[0]]))
        else:
            return
        if self.choices.solved(Expr.of(symbols[-1])).const is not None:
            self.choices.needs[symbols[-1]] = str(user_place())

    def guard_requirements(self, ops: Iterable[Operation]) -> None:
        """Repeat them in the recipe, which must tell whether a version serves a call before it runs."""
        for op in ops:
            if isinstance(op, hlir.RequireOp):
                for condition in op.conditions.data:
                    self.guard_condition(condition, op.failure)

    def guard_condition(self, condition: Expr, failure: Failure) -> None:
        if self.values and (value := self.value(condition)) is not None:
            if value < 0:
                raise failure.error()
            text = f"{self.name_of(condition)} is now negative, so {failure.place} needs other code"
            self._recipe.guard(text, "{} >= 0", self.known(condition).source, types=REQUIREMENTS)

    def _fix(self, symbols: Iterable[str]) -> NoReturn:
        for symbol in sorted(symbols):
            for free in sorted(self.choices.solved(Expr.of(symbol)).symbols):
                self.choices.solve(free, Expr.of(self.values[free]))
                self.choices.needs[free] = str(user_place())
        raise Retrace

    def _resolved(self, expr: Expr) -> Expr:
        """With each min and max replaced by the argument that wins in the traced call."""

        def winner(atom: str) -> Expr | None:
            if not isinstance(atom, Call) or atom.kind not in ("min", "max"):
                return None
            value = self.value(Expr.of(atom))
            tied = (arg for arg in atom.args if self.value(arg) == value)
            return self._resolved(max(tied, key=lambda arg: len(arg.symbols)))

        return expr.map_atoms(winner)


def _template(expr: Expr, symbols: Sequence[str]) -> str:
    """It in Python, with a field for each symbol."""

    def factor(atom: str) -> str:
        if not isinstance(atom, Call):
            return f"{{{symbols.index(atom)}}}"
        args = [f"({_template(arg, symbols)})" for arg in atom.args]
        return _PYTHON[atom.kind].format(*args) if atom.kind in _PYTHON else f"{atom.kind}({', '.join(args)})"

    terms = ([*map(factor, term), *[str(c)] * (c != 1 or not term)] for term, c in expr.terms)
    return " + ".join(map(" * ".join, terms)) or "0"


class GuardingBuilder(Builder):
    """Assumes of our symbols only what is true in the traced call."""

    def __init__(self, insert: Callable[[Operation], object], symbols: Symbols) -> None:
        super().__init__(insert)
        self._symbols = symbols
        self._lessons, self._ops, self._useful_ops = symbols.choices.lessons, 0, 0

    def insert(self, op: Operation) -> None:
        """A trace that will be thrown away goes on only while that teaches more."""
        self._ops += 1
        if self._lessons != self._symbols.choices.lessons:
            self._lessons, self._useful_ops = self._symbols.choices.lessons, 2 * self._ops + _PATIENCE
        if self._ops == self._useful_ops:
            raise Retrace
        super().insert(op)

    def roll(self, value: SSAValue, shift: ExprLike, axis: int) -> SSAValue:
        """Kernels are several times faster if they need not take the shift modulo the length."""
        extent, steps = shape_of(value)[normal_axis(axis, len(shape_of(value)))], Expr.of(shift).const
        if steps and (self._symbols.value(extent) or 0) >= abs(steps):
            self.require([extent - abs(steps)], f"the function was traced for {extent} >= {abs(steps)}")
        return super().roll(value, shift, axis)

    def require(self, conditions: Iterable[Expr], message: str, error: str = "ValueError") -> None:
        conditions = list(conditions)
        for condition in conditions if self._symbols.values else ():
            if (value := self._symbols.value(condition)) is not None and value < 0:
                self._symbols.fix(condition.symbols)
            elif value == 0 and -condition in conditions:
                self._symbols.equate(condition)
        super().require(conditions, message, error)

    def agree(self, a: Expr, b: Expr, message: str) -> Expr:
        values = self._symbols.value(a), self._symbols.value(b)
        if a == b or None in values:
            return super().agree(a, b, message)
        if values[0] != values[1] and 1 in values:
            # It may be about to broadcast.
            self._symbols.fix((a, b)[values.index(1)].symbols)
        self.require([a - b, b - a], message)
        return min(a, b, key=lambda extent: (len(extent.symbols), len(str(extent))))
