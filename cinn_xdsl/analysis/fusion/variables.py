"""The iteration variables of a group, which are factorised and identified as its ops are met."""

from __future__ import annotations

from collections.abc import Iterable

from cinn_xdsl.analysis.ranges import Ranges
from cinn_xdsl.base.expr import ZERO, Expr

Index = tuple[Expr, ...]


class Variables:
    """Each variable runs from 0 up to its extent.

    Splitting one, or identifying two, only renames the points of a statement's space. So it is never
    needed for a right result: it lets statements share loops and values.
    """

    def __init__(self) -> None:
        self.extents: dict[str, Expr] = {}
        self._replaced: dict[str, Expr] = {}
        self._statements: dict[str, frozenset[object]] = {}
        """For each variable, the statements that run over it."""
        self._resolved: dict[Index, Index] = {}
        self._count = 0
        self.ranges = Ranges()
        """Of every variable so far. A replaced one keeps its range, which nothing asks for again."""

    def name(self, prefix: str) -> str:
        """A new name. The dot keeps it apart from the user's symbols."""
        self._count += 1
        return f"{prefix}.{self._count}"

    def span(self, shape: Iterable[Expr], within: Index = ()) -> Index:
        """New variables for a statement that runs over `shape` and over the variables of `within`."""
        index = tuple(map(self._new, shape))
        self._note_statements(self.resolve(within) + index, frozenset([object()]))
        return index

    def resolve(self, index: Iterable[Expr]) -> Index:
        """`index` in the variables as they now stand."""
        if (resolved := self._resolved.get(key := tuple(index))) is None:
            resolved = self._resolved[key] = tuple(
                self.ranges.simplify(value.substitute(self._replaced)) for value in key
            )
        return resolved

    def among(self, index: Iterable[Expr]) -> set[str]:
        return {symbol for position in index for symbol in position.symbols if symbol in self.extents}

    def factorise(self, index: Index) -> Index:
        """Split variables so that `index` needs no division, where their extents allow it."""
        index = self.resolve(index)
        while any(map(self._split_for, index)):
            index = self.resolve(index)
        return index

    def unify(self, first: Index, second: Index) -> bool:
        """Make two indices equal by identifying variables, or else change nothing."""
        if any((a - b).const for a, b in zip(first, second)):
            return False
        saved = dict(self.extents), dict(self._replaced), dict(self._statements)
        while (first := self.resolve(first)) != (second := self.resolve(second)):
            if not any(self._match_digit(a, b) for a, b in zip(first, second) if a != b):
                self.extents, self._replaced, self._statements = saved
                self._resolved.clear()
                return False
        return True

    def _new(self, extent: Expr) -> Expr:
        if extent == 1:
            return ZERO
        self.extents[name := self.name("v")] = extent
        self._statements[name] = frozenset()
        self.ranges = self.ranges.loops([(name, extent)])
        return Expr.of(name)

    def _note_statements(self, index: Index, statements: frozenset[object]) -> None:
        for name in self.among(index):
            self._statements[name] |= statements

    def _replace(self, name: str, value: Expr) -> None:
        for old, new in self._replaced.items():
            if name in new.symbols:
                self._replaced[old] = new.substitute({name: value})
        self._replaced[name] = value
        self._resolved.clear()
        del self.extents[name]
        self._note_statements((value,), self._statements.pop(name))

    def _split(self, name: str, factor: Expr | None) -> bool:
        outer = None if factor is None or factor == 1 else self.extents[name].exact_div(factor)
        if factor is None or outer is None or outer.const in (0, 1) or not self.ranges.holds(factor):
            return False
        self._replace(name, self._new(outer) * factor + self._new(factor))
        return True

    def _split_for(self, position: Expr) -> bool:
        for call in position.calls():
            if any(map(self._split_for, call.args)):
                return True
            if call.kind in ("floordiv", "mod"):
                dividend, divisor = call.args
                for name, stride in self._digits(dividend):
                    if self._split(name, divisor.exact_div(stride if self.ranges.holds(stride) else -stride)):
                        return True
        return False

    def _digits(self, position: Expr) -> list[tuple[str, Expr]]:
        """The variables in which `position` is linear, with their strides."""
        strides = ((name, position.stride(name)) for name in sorted(self.among([position])))
        return [(name, stride) for name, stride in strides if stride is not None]

    def _match_digit(self, first: Expr, second: Expr) -> bool:
        for a, a_stride in self._digits(first):
            for b, b_stride in self._digits(second):
                if a_stride != b_stride or a in second.symbols or b in first.symbols or self._meet(a, b):
                    continue
                if self.extents[a] == self.extents[b]:
                    self._replace(b, Expr.of(a))
                    return True
                if self._split(a, self.extents[b]) or self._split(b, self.extents[a]):
                    return True
        return False

    def _meet(self, a: str, b: str) -> bool:
        """Whether one statement runs over both."""
        return not self._statements[a].isdisjoint(self._statements[b])
