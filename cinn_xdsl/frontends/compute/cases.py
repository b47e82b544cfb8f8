"""What the conditions and integers of a formula say about its variables, case by case.

An integer that cannot be followed, such as a loaded one, is a datum: a symbol with bounds and no more.
Every answer covers all that can happen, so a proof from it is sound. Large answers are made coarser.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from itertools import product
from typing import NamedTuple, TypeAlias

import numpy as np

from cinn_xdsl.analysis.ranges import Ranges
from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.expr import LONGEST_AXIS, ZERO, Expr, maximum, minimum
from cinn_xdsl.frontends.compute import nodes
from cinn_xdsl.frontends.compute.indexing import COMPARISONS
from cinn_xdsl.frontends.compute.nodes import Apply, Holds, Node
from cinn_xdsl.frontends.compute.spaces import Space, ranges_of

Case: TypeAlias = tuple[Expr, ...]
"""Conditions that all hold."""

_MAX_CASES = 32
_MAX_CONDITIONS = 48
_MAX_TEXT = 200

_EXACT: dict[str, Callable[..., Expr]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "negative": operator.neg,
    "absolute": lambda a: maximum(a, -a),
    "minimum": minimum,
    "maximum": maximum,
}
_BY_POSITIVE: dict[str, Callable[[Expr, int], Expr]] = {
    "floor_divide": operator.floordiv,
    "remainder": operator.mod,
    "right_shift": lambda a, bits: a // 2 ** min(bits, 64),
}


class Term(NamedTuple):
    """The value of an integer in one case."""

    case: Case
    value: Expr


class Datum(NamedTuple):
    node: Node
    low: Expr
    high: Expr


class Cases:
    def __init__(self, space: Space) -> None:
        self.space = space
        self.data: dict[str, Datum] = {}
        self._terms: dict[str, list[Term]] = {}
        self._cases: dict[str, tuple[list[Case], list[Case]]] = {}

    def where(self, condition: Node, is_true: bool) -> list[Case]:
        """Wherever `condition` has that value, one of these holds."""
        self._follow(condition)
        return self._cases[condition.key][is_true]

    def terms(self, integer: Node) -> list[Term]:
        self._follow(integer)
        return self._terms[integer.key]

    def bounds(self, values: Iterable[Expr]) -> Case:
        """Those of the data in `values`."""
        used = sorted({symbol for value in values for symbol in value.symbols if symbol in self.data})
        return tuple(c for s in used for c in (Expr.of(s) - self.data[s].low, self.data[s].high - s))

    def _follow(self, root: Node) -> None:
        def needs(node: Node) -> Sequence[Node]:
            is_done = node.key in self._terms or node.key in self._cases
            passes_on = isinstance(node, Apply | nodes.Cast | nodes.Check) and not is_done
            return [operand for operand in node.operands if operand.dtype.kind != "f"] if passes_on else ()

        for node in nodes.in_order([root], needs, lambda node: node.key):
            if node.key in self._terms or node.key in self._cases:
                continue
            if node.dtype is DType.bool:
                false, true = (_coarsened(cases) for cases in self._of_condition(node))
                self._cases[node.key] = false, true
            else:
                self._terms[node.key] = self._of_integer(node) or [Term((), self._datum(node))]

    def _of_condition(self, node: Node) -> tuple[list[Case], list[Case]]:
        if isinstance(node, Holds):
            return _negated(node.exprs), [node.exprs]
        if isinstance(node, nodes.Constant):
            return ([], [()]) if node.value else ([()], [])
        if isinstance(node, Apply) and node.variant is DType.bool:
            a, b = (self._cases[operand.key] for operand in (node.operands[0], node.operands[-1]))
            if node.function == "invert":
                return a[1], a[0]
            if node.function == "bitwise_and":
                return a[0] + b[0], _both(a[1], b[1])
            if node.function == "bitwise_or":
                return _both(a[0], b[0]), a[1] + b[1]
            if node.function == "bitwise_xor":
                return _both(a[0], b[0]) + _both(a[1], b[1]), _both(a[0], b[1]) + _both(a[1], b[0])
        elif isinstance(node, Apply) and node.variant.kind != "f":
            false: list[Case] = []
            true: list[Case] = []
            for x, y in product(*(self._terms[operand.key] for operand in node.operands)):
                conditions = COMPARISONS[node.function.removeprefix("not_")](x.value, y.value)
                false += _both([x.case + y.case], _negated(conditions))
                true.append((*x.case, *y.case, *conditions))
            return (true, false) if node.function == "not_equal" else (false, true)
        return [()], [()]

    def _of_integer(self, node: Node) -> list[Term] | None:
        if isinstance(node, nodes.Index):
            return [Term((), node.expr)]
        if isinstance(node, nodes.Constant):
            return [Term((), Expr.of(int(node.value)))]
        if isinstance(node, nodes.Check):
            return self._terms[node.operands[0].key]
        if isinstance(node, nodes.Cast) and (source := node.operands[0]).dtype.kind != "f":
            if source.dtype is DType.bool:
                cases = enumerate(self._cases[source.key])
                return [Term(case, Expr.of(truth)) for truth, each in cases for case in each]
            terms = self._terms[source.key]
            return terms if node.is_exact or self._fit(terms, node.dtype) else None
        if not isinstance(node, Apply) or node.variant.kind == "f":
            return None
        # A clamp must survive whatever it clamps, so it may be larger.
        slack = 4 if node.function in ("minimum", "maximum") else 1
        terms = self._applied(node)
        is_small = all(
            len(str(t.value)) <= _MAX_TEXT * slack and len(t.case) <= _MAX_CONDITIONS for t in terms
        )
        return terms if is_small and len(terms) * 4 <= _MAX_CASES * slack else None

    def _applied(self, node: Apply) -> list[Term]:
        """None at all, if its function cannot be followed."""
        if nodes.is_where(node):
            branches = zip(self._cases[node.operands[0].key], reversed(node.operands[1:]))
            return [
                Term(case + term.case, term.value)
                for cases, branch in branches
                for case, term in product(cases, self._terms[branch.key])
            ]
        terms: list[Term] = []
        for operands in product(*(self._terms[operand.key] for operand in node.operands)):
            values = [operand.value for operand in operands]
            if node.function in _EXACT:
                value = _EXACT[node.function](*values)
            elif node.function in _BY_POSITIVE and (values[1].const or 0) > 0:
                value = _BY_POSITIVE[node.function](values[0], values[1].evaluate({}))
            else:
                return []
            terms.append(Term(tuple(c for operand in operands for c in operand.case), value))
        may_wrap = node.function not in ("minimum", "maximum", *_BY_POSITIVE)
        return [] if may_wrap and not self._fit(terms, node.dtype) else terms

    def _datum(self, node: Node) -> Expr:
        limits = np.iinfo(node.dtype.numpy)
        low, high = Expr.of(int(limits.min)), Expr.of(int(limits.max))
        if isinstance(node, nodes.Reduce) and node.reducer.startswith("arg"):
            low, high = self._positions(node)
        elif isinstance(node, Apply) and node.function in ("remainder", "bitwise_and"):
            for operand in node.operands[node.function == "remainder" :]:
                (_, value), *others = self._terms[operand.key]
                if not others and not self.bounds([value]) and self._ranges([value]).holds(value):
                    low, high = ZERO, maximum(value - 1, 0) if node.function == "remainder" else value
        elif isinstance(node, Apply) and node.function in ("bitwise_or", "bitwise_xor"):
            values = [term.value for operand in node.operands for term in self._terms[operand.key]]
            ranges = self._ranges(values)
            if all(map(ranges.holds, values)) and (most := ranges.upper(maximum(0, *values))) is not None:
                low, high = ZERO, Expr.of(2 ** most.bit_length() - 1)
        self.data[node.key] = Datum(node, low, high)
        return Expr.of(node.key)

    def _positions(self, node: nodes.Reduce) -> tuple[Expr, Expr]:
        low, count = node.axes[0].start, Expr.of(1)
        for axis in node.axes:
            count *= axis.stop - axis.start
        is_whole = isinstance(node.mask, Holds) and not node.mask.exprs
        # Each call checks a count that depends on sizes alone.
        if is_whole and (not nodes.variables_in([count]) or self._ranges([count]).holds(count - 1)):
            return low, low + count - 1
        return minimum(low, -1), maximum(low + count - 1, -1)

    def _fit(self, terms: Sequence[Term], dtype: DType) -> bool:
        limits, values = np.iinfo(dtype.numpy), [term.value for term in terms]
        ranges = self._ranges(values)
        return all(ranges.holds(v - int(limits.min)) and ranges.holds(int(limits.max) - v) for v in values)

    def _ranges(self, values: Sequence[Expr]) -> Ranges:
        values = [*values, *self.bounds(values)]
        variables = nodes.variables_in(values)
        symbols = {s for v in (*values, *(b for each in variables for b in each.bounds)) for s in v.symbols}
        sizes = sorted(symbols - variables - self.data.keys())
        ranges = ranges_of(variables, self.space.sizes.assuming(LONGEST_AXIS - Expr.of(s) for s in sizes))
        for symbol in sorted(symbols & self.data.keys()):
            ranges = ranges.within(symbol, self.data[symbol].low, self.data[symbol].high)
        return ranges


def _negated(conditions: Sequence[Expr]) -> list[Case]:
    return [(-condition - 1,) for condition in conditions]


def _both(first: Sequence[Case], second: Sequence[Case]) -> list[Case]:
    return [a + b for a, b in product(first, second)]


def _coarsened(cases: Sequence[Case]) -> list[Case]:
    distinct = list(dict.fromkeys(tuple(dict.fromkeys(case))[:_MAX_CONDITIONS] for case in cases))
    return distinct if len(distinct) <= _MAX_CASES else [common(distinct)]


def common(cases: Sequence[Case]) -> Case:
    """One case that covers them all."""
    return tuple(condition for condition in cases[0] if all(condition in case for case in cases))
