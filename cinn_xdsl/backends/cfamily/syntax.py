"""How C spells literals and operators, with only the parentheses that a reader needs."""

from __future__ import annotations

import re
from collections.abc import Mapping
from enum import IntEnum

import numpy as np

from cinn_xdsl.base.dtypes import DType


class Precedence(IntEnum):
    """How tightly an expression holds together."""

    CONDITIONAL = 0
    OR = 1
    AND = 2
    BIT_OR = 3
    BIT_XOR = 4
    BIT_AND = 5
    EQUALITY = 6
    ORDER = 7
    SHIFT = 8
    SUM = 9
    PRODUCT = 10
    PREFIX = 11
    PRIMARY = 12


_INFIX = {
    "||": Precedence.OR,
    "&&": Precedence.AND,
    "|": Precedence.BIT_OR,
    "^": Precedence.BIT_XOR,
    "&": Precedence.BIT_AND,
    **dict.fromkeys(("==", "!="), Precedence.EQUALITY),
    **dict.fromkeys(("<", "<=", ">", ">="), Precedence.ORDER),
    **dict.fromkeys(("<<", ">>"), Precedence.SHIFT),
    **dict.fromkeys(("+", "-"), Precedence.SUM),
    **dict.fromkeys(("*", "/", "%"), Precedence.PRODUCT),
}
# Few readers know how `a & b + c` or `a < b == c` groups, so these take no looser operand than this bare.
_LOOSEST_OPERAND = {
    **dict.fromkeys(("|", "^", "&", "<<", ">>"), Precedence.PREFIX),
    **dict.fromkeys(("==", "!=", "<", "<=", ">", ">="), Precedence.SUM),
}
_INTEGER_SUFFIXES = {DType.i32: "", DType.u32: "u", DType.i64: "LL", DType.u64: "ULL"}
# An unsigned number from here up is a mask or a bit pattern.
_HEXADECIMAL_FROM = 4096
# Python writes smaller numbers without an exponent, where the fewest digits would make 2**31 end in zeros.
_WHOLE_BELOW = 1e16

_INNERMOST_BRACKETS = re.compile(r"\([^()\[\]]*\)|\[[^()\[\]]*\]")
# In these, @ stands for a pair of brackets and all that is in them.
_PRIMARY = re.compile(r"@|[\d.]+e[-+]\d+f?|\w[\w.@]*")
_PREFIXED = re.compile(rf"[-!~*&]*@*(?:{_PRIMARY.pattern})")


class Code(str):
    """An expression that knows its precedence."""

    precedence: Precedence

    def __new__(cls, text: str, precedence: Precedence = Precedence.PRIMARY) -> Code:
        code = super().__new__(cls, text)
        code.precedence = precedence
        return code


def precedence_of(text: str) -> Precedence:
    """A plain string that has an infix operator outside its brackets counts as the loosest."""
    if isinstance(text, Code):
        return text.precedence
    collapsed = 1
    while collapsed:
        text, collapsed = _INNERMOST_BRACKETS.subn("@", text)
    if _PRIMARY.fullmatch(text):
        return Precedence.PRIMARY
    return Precedence.PREFIX if _PREFIXED.fullmatch(text) else Precedence.CONDITIONAL


def grouped(text: str, loosest: int) -> str:
    """`text`, in parentheses if it binds less tightly than `loosest`."""
    return text if precedence_of(text) >= loosest else f"({text})"


def infix(operator: str, x: str, y: str) -> Code:
    level = _INFIX[operator]
    loosest = _LOOSEST_OPERAND.get(operator, level)
    return Code(f"{grouped(x, loosest)} {operator} {grouped(y, max(loosest, level + 1))}", level)


def prefix(operator: str, x: str) -> Code:
    x = grouped(x, Precedence.PREFIX)
    # Two minus signs together would be a decrement.
    return Code(f"-({x})" if operator == x[0] == "-" else operator + x, Precedence.PREFIX)


def converted(x: str, type_name: str) -> Code:
    return prefix(f"({type_name})", x)


def conditional(condition: str, x: str, y: str) -> Code:
    condition, x = grouped(condition, Precedence.OR), grouped(x, Precedence.OR)
    return Code(f"{condition} ? {x} : {y}", Precedence.CONDITIONAL)


def call(function: str, *arguments: str) -> Code:
    return Code(f"{function}({', '.join(arguments)})")


def subscript(array: str, index: str) -> Code:
    return Code(f"{array}[{index}]")


def braces(*fields: str) -> str:
    return f"{{{', '.join(fields)}}}"


def literal(number: float, dtype: DType, types: Mapping[DType, str]) -> Code:
    """A finite number that `dtype` holds exactly, as an expression of that very type."""
    if dtype is DType.bool:
        return Code("true" if number else "false")
    if dtype.kind == "f":
        return _number(_single_precision(float(number)) if dtype is DType.f32 else repr(float(number)))
    if dtype not in _INTEGER_SUFFIXES:
        return converted(literal(number, DType.i32, types), types[dtype])
    if dtype.kind == "i" and number == np.iinfo(dtype.numpy).min:
        # A minus sign is no part of a literal, and the magnitude alone does not fit the type.
        return infix("-", literal(number + 1, dtype, types), "1")
    is_pattern = dtype.kind == "u" and number >= _HEXADECIMAL_FROM
    return _number((f"0x{number:X}" if is_pattern else str(number)) + _INTEGER_SUFFIXES[dtype])


def _number(text: str) -> Code:
    return Code(text, Precedence.PREFIX if text.startswith("-") else Precedence.PRIMARY)


def _single_precision(number: float) -> str:
    if number.is_integer() and abs(number) < _WHOLE_BELOW:
        return f"{number!r}f"
    # Python's layout of the shortest digits, since NumPy's depends on its version and its print options.
    shortest = float(np.format_float_scientific(np.float32(number)))
    # A compiler may read the digits as a double first, and for a very few floats that rounds the other way.
    return f"{shortest if float(np.float32(shortest)) == number else number!r}f"
