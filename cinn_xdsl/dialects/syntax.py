"""The text of index expressions, conditions and dtypes, which all three dialects share."""

from __future__ import annotations

from collections.abc import Iterable

from xdsl.parser import AttrParser

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.expr import Expr, apply


def parse_expr(parser: AttrParser) -> Expr:
    """`a * 4 + b floordiv 2 - min(c, d mod 3)`, with the usual precedence."""
    value = _parse_product(parser)
    while True:
        if parser.parse_optional_punctuation("+"):
            value += _parse_product(parser)
        elif parser.parse_optional_punctuation("-"):
            value -= _parse_product(parser)
        else:
            return value


def _parse_product(parser: AttrParser) -> Expr:
    value = _parse_factor(parser)
    while True:
        if parser.parse_optional_punctuation("*"):
            value *= _parse_factor(parser)
        elif kind := parser.parse_optional_keyword_in(("floordiv", "mod")):
            start, divisor = parser.pos, _parse_factor(parser)
            if divisor.const is not None and divisor.const <= 0:
                parser.raise_error(f"a divisor must be positive, but this one is {divisor}", start)
            value = apply(kind, (value, divisor))
        else:
            return value


def _parse_factor(parser: AttrParser) -> Expr:
    if parser.parse_optional_punctuation("-"):
        return -_parse_factor(parser)
    if parser.parse_optional_punctuation("("):
        value = parse_expr(parser)
        parser.parse_punctuation(")")
        return value
    start = parser.pos
    if (number := parser.parse_optional_integer(allow_boolean=False, allow_negative=False)) is not None:
        if number >= 2**63:
            parser.raise_error(f"{number} does not fit in the 64 bits of an index", start)
        return Expr.of(number)
    name = parser.expect(parser.parse_optional_identifier, "expected a number, a symbol or `(`")
    if name in ("min", "max") and parser.parse_optional_punctuation("("):
        args = parser.parse_comma_separated_list(parser.Delimiter.NONE, lambda: parse_expr(parser))
        parser.parse_punctuation(")")
        return apply(name, args)
    return Expr.of(name)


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
