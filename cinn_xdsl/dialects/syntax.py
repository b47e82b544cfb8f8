"""The text of index expressions, conditions and dtypes, which all three dialects share."""

from __future__ import annotations

from collections.abc import Iterable

from xdsl.parser import AttrParser

from cinn_xdsl.base import limits
from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.expr import Expr, apply, total


def parse_expr(parser: AttrParser, depth: int = 0) -> Expr:
    """`a * 4 + b floordiv 2 - min(c, d mod 3)`, with the usual precedence. `depth` brackets are open."""
    limits.BRACKET_DEPTH.check(depth)
    start, terms = parser.pos, [_parse_product(parser, depth)]
    while sign := parser.parse_optional_punctuation("+") or parser.parse_optional_punctuation("-"):
        terms.append(_parse_product(parser, depth) * (1 if sign == "+" else -1))
    value = _checked(parser, total(terms), start) if len(terms) > 1 else terms[0]
    if depth == 0:
        # Merging two calls multiplies the numbers in them.
        for number in value.numbers():
            _fitting(parser, number, start)
    return value


def _parse_product(parser: AttrParser, depth: int) -> Expr:
    first, value = parser.pos, _parse_factor(parser, depth)
    while True:
        if parser.parse_optional_punctuation("*"):
            value = _checked(parser, value * _parse_factor(parser, depth), first)
        elif kind := parser.parse_optional_keyword_in(("floordiv", "mod")):
            start, divisor = parser.pos, _parse_factor(parser, depth)
            if divisor.const is not None and divisor.const <= 0:
                parser.raise_error(f"a divisor must be positive, but this one is {divisor}", start)
            value = _checked(parser, apply(kind, (value, divisor)), first)
        else:
            return value


def _parse_factor(parser: AttrParser, depth: int) -> Expr:
    sign = 1
    while parser.parse_optional_punctuation("-"):
        sign = -sign
    if parser.parse_optional_punctuation("("):
        value = parse_expr(parser, depth + 1)
        parser.parse_punctuation(")")
        return value * sign
    start = parser.pos
    if (number := parser.parse_optional_integer(allow_boolean=False, allow_negative=False)) is not None:
        return Expr.of(_fitting(parser, number, start) * sign)
    name = parser.expect(parser.parse_optional_identifier, "expected a number, a symbol or `(`")
    if name in ("min", "max") and parser.parse_optional_punctuation("("):
        args = [parse_expr(parser, depth + 1)]
        while parser.parse_optional_punctuation(","):
            args.append(parse_expr(parser, depth + 1))
        parser.parse_punctuation(")")
        return apply(name, args) * sign
    return Expr.of(name) * sign


def _checked(parser: AttrParser, value: Expr, start: int) -> Expr:
    limits.EXPRESSION_TERMS.check(len(value.terms))
    for monomial, coefficient in value.terms:
        limits.EXPRESSION_FACTORS.check(len(monomial))
        _fitting(parser, coefficient, start)
    return value


def _fitting(parser: AttrParser, number: int, start: int) -> int:
    if not -(2**63) <= number < 2**63:
        parser.raise_error(f"{number} does not fit in the 64 bits of an index", start)
    return number


def parse_int(parser: AttrParser, allow_negative: bool = True) -> int:
    start = parser.pos
    return _fitting(parser, parser.parse_integer(allow_boolean=False, allow_negative=allow_negative), start)


def parse_exprs(parser: AttrParser) -> tuple[Expr, ...]:
    return tuple(parser.parse_comma_separated_list(parser.Delimiter.SQUARE, lambda: parse_expr(parser)))


def format_list(items: Iterable[object]) -> str:
    return f"[{', '.join(map(str, items))}]"


def parse_condition(parser: AttrParser) -> Expr:
    """A comparison, as the expression that is not negative exactly where it holds."""
    left = parse_expr(parser)
    less = parser.parse_optional_punctuation("<")
    if not less:
        parser.parse_punctuation(">", " or '<' in a condition")
    strict = not parser.parse_optional_punctuation("=")
    right = parse_expr(parser)
    return (right - left if less else left - right) - int(strict)


def format_condition(condition: Expr) -> str:
    negative = Expr({monomial: -c for monomial, c in condition.terms if monomial and c < 0})
    if negative != 0:
        return f"{negative} < {condition + negative + 1}"
    constant = dict(condition.terms).get((), 0)
    return f"{condition - constant} >= {-constant}"


def parse_dtype(parser: AttrParser) -> DType:
    start, name = parser.pos, parser.parse_identifier(context_msg=" for the element type")
    if name not in DType.__members__:
        parser.raise_error(f"unknown element type `{name}`: use {', '.join(DType.__members__)}", start)
    return DType[name]
