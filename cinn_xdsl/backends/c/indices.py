"""Index expressions and conditions as C, all in 64 bits."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial, reduce

from cinn_xdsl.backends.cfamily import syntax
from cinn_xdsl.backends.cfamily.body import Body, Node
from cinn_xdsl.base.errors import CinnValueError
from cinn_xdsl.base.expr import Call, Expr, maximum
from cinn_xdsl.dialects.loop import LANE

INDEX = "int64_t"
_FUNCTIONS = {"floordiv": "floor_div", "mod": "floor_mod", "min": "least", "max": "most"}


class Indices:
    def __init__(self, body: Body) -> None:
        self.body = body
        self._symbols: dict[str, Node] = {}

    def bind(self, symbol: str, node: Node) -> None:
        self._symbols[symbol] = node

    def name(self, symbol: str, variable: str) -> None:
        self.bind(symbol, self.body.leaf(INDEX, variable))

    @contextmanager
    def nested(self, template: str, *operands: Node) -> Iterator[None]:
        """A statement with a body. What is bound in there is forgotten afterwards."""
        outer = dict(self._symbols)
        with self.body.nested(template, *operands):
            yield
        self._symbols = outer

    @contextmanager
    def counting(self, symbol: str, name: str, start: Node, stop: Node, mark: str = "") -> Iterator[None]:
        with self.nested(f"{mark}for ({INDEX} {name} = {{}}; {name} < {{}}; ++{name})", start, stop):
            self.name(symbol, name)
            yield

    def varies(self, *values: Expr) -> bool:
        """From lane to lane."""
        return any(self._atom(symbol, 2).lanes > 1 for value in values for symbol in value.symbols)

    def of(self, value: Expr, lanes: int = 1) -> Node:
        """Its text is written out at each use, except that of the divisions, minima and maxima in it."""
        return self._node(INDEX, partial(_polynomial, value), [value], lanes)

    def holds(self, conditions: Iterable[Expr], lanes: int = 1) -> Node:
        tests = [test for test in dict.fromkeys(conditions) if test.const is None or test.const < 0]

        def spell(texts: Mapping[str, str]) -> str:
            return reduce(
                partial(syntax.infix, "&&"), [_comparison(test, texts) for test in tests] or ["true"]
            )

        return self._node("bool", spell, tests, lanes)

    def _node(
        self, type_name: str, spell: Callable[[Mapping[str, str]], str], values: Iterable[Expr], lanes: int
    ) -> Node:
        atoms = list(dict.fromkeys(atom for value in values for atoms, _ in value.terms for atom in atoms))
        operands = [self._atom(atom, lanes) for atom in atoms]
        return Node(type_name, lambda *texts: spell(dict(zip(atoms, texts))), operands)

    def _atom(self, atom: str, lanes: int) -> Node:
        if atom == LANE:
            return self.body.leaf(INDEX, "lane" if lanes > 1 else "0", lanes)
        if not isinstance(atom, Call):
            if atom not in self._symbols:
                raise CinnValueError(f"the symbol {atom} is not defined here")
            return self._symbols[atom]
        arguments = atom.args
        if atom.kind in ("floordiv", "mod"):
            arguments = arguments[0], maximum(arguments[1], 1)
        operands = [self.of(argument, lanes) for argument in arguments]
        node = Node(INDEX, partial(_call, atom.kind, arguments[-1].const), operands)
        # One that varies stays in the loop over the lanes that uses it.
        return (
            node
            if node.lanes > 1
            else self.body.once((atom, *map(self._key, sorted(Expr.of(atom).symbols))), node)
        )

    def _key(self, symbol: str) -> Node | None:
        return self._symbols.get(symbol)


def _call(kind: str, divisor: int | None, *texts: str) -> str:
    if kind in ("floordiv", "mod") and divisor and divisor.bit_count() == 1:
        operator, number = ("&", divisor - 1) if kind == "mod" else (">>", divisor.bit_length() - 1)
        return syntax.infix(operator, texts[0], str(number))
    return reduce(partial(syntax.call, _FUNCTIONS[kind]), texts)


def _polynomial(value: Expr, texts: Mapping[str, str]) -> str:
    result = ""
    for atoms, coefficient in sorted(value.terms, key=lambda term: (term[1] < 0, not term[0], -abs(term[1]))):
        size = [str(abs(coefficient))] if abs(coefficient) != 1 or not atoms else []
        term = reduce(partial(syntax.infix, "*"), [*(texts[atom] for atom in atoms), *size])
        if result:
            result = syntax.infix("-" if coefficient < 0 else "+", result, term)
        else:
            result = syntax.prefix("-", term) if coefficient < 0 else term
    return result or "0"


def _comparison(condition: Expr, texts: Mapping[str, str]) -> str:
    """`a - b - 1 >= 0` reads better as `b < a`."""
    if condition.const is not None:
        return "false"
    smaller = Expr({atoms: -size for atoms, size in condition.terms if size < 0 and atoms})
    larger = condition + smaller
    if smaller == 0:
        least = -dict(larger.terms).get((), 0)
        return syntax.infix(">=", _polynomial(larger + least, texts), str(least))
    return syntax.infix("<", _polynomial(smaller, texts), _polynomial(larger + 1, texts))
