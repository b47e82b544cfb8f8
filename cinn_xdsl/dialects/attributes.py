"""Attributes and types that the dialects share. They are registered with hlir."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from xdsl.ir import Attribute, Data, Operation, SpacedOpaqueSyntaxAttribute, TypeAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.expr import Expr, ExprLike, product
from cinn_xdsl.base.weights import Weight
from cinn_xdsl.dialects import syntax
from cinn_xdsl.dialects.operation import Nominal


@irdl_attr_definition
class ExprAttr(Data[Expr], SpacedOpaqueSyntaxAttribute):
    """One index expression, as in `(n * 4 + 1)`."""

    name = "hlir.expr"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Expr:
        with parser.in_parens():
            return syntax.parse_expr(parser)

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"({self.data})")


@irdl_attr_definition
class ExprsAttr(Data[tuple[Expr, ...]], SpacedOpaqueSyntaxAttribute):
    """Index expressions, as in `[i, j + 1]`."""

    name = "hlir.exprs"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> tuple[Expr, ...]:
        return syntax.parse_exprs(parser)

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(syntax.format_list(self.data))


@irdl_attr_definition
class ConditionsAttr(Data[tuple[Expr, ...]], SpacedOpaqueSyntaxAttribute):
    """Comparisons that must all hold, as in `[i < n, j >= 1]`. Each is kept as an expression that is >= 0."""

    name = "hlir.conditions"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> tuple[Expr, ...]:
        square = parser.Delimiter.SQUARE
        return tuple(parser.parse_comma_separated_list(square, lambda: syntax.parse_condition(parser)))

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(syntax.format_list(map(syntax.format_condition, self.data)))


ALWAYS = ConditionsAttr(())


@irdl_attr_definition
class RangesAttr(Data[tuple[tuple[str, Expr], ...]], SpacedOpaqueSyntaxAttribute):
    """Variables that each run from 0 up to an extent, as in `[i < n, j < 64]`."""

    name = "hlir.ranges"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> tuple[tuple[str, Expr], ...]:
        def parse_range() -> tuple[str, Expr]:
            variable = parser.parse_identifier()
            parser.parse_punctuation("<")
            return variable, syntax.parse_expr(parser)

        return tuple(parser.parse_comma_separated_list(parser.Delimiter.SQUARE, parse_range))

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(syntax.format_list(f"{variable} < {extent}" for variable, extent in self.data))


@irdl_attr_definition
class IntsAttr(Data[tuple[int, ...]], SpacedOpaqueSyntaxAttribute):
    """Integers, as in `[0, -1]`."""

    name = "hlir.ints"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> tuple[int, ...]:
        square = parser.Delimiter.SQUARE
        return tuple(parser.parse_comma_separated_list(square, lambda: syntax.parse_int(parser)))

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(syntax.format_list(self.data))


@irdl_attr_definition
class CountAttr(Data[int], SpacedOpaqueSyntaxAttribute):
    """An integer that is not negative, with no type after it."""

    name = "hlir.count"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> int:
        return syntax.parse_int(parser, allow_negative=False)

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(str(self.data))


@irdl_attr_definition
class WordAttr(Data[str], SpacedOpaqueSyntaxAttribute):
    """A name without quotes: a symbol, a loop variable or a keyword."""

    name = "hlir.word"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> str:
        return parser.parse_identifier()

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(self.data)


class Elements(NamedTuple):
    """The bits of some array elements, so that NaN equals itself and -0.0 differs from 0.0."""

    dtype: DType
    bits: bytes | Weight


@irdl_attr_definition
class ElementsAttr(Data[Elements], SpacedOpaqueSyntaxAttribute):
    """Array elements in row-major order: `f32[1.0, -inf, nan]`, or little-endian as `f32 "0x0000803F"`.

    Large ones stay out of the text, which has their key: `f32 weight "9c1185a5..."`.
    """

    name = "hlir.elements"

    @staticmethod
    def of(values: Any, dtype: DType) -> ElementsAttr:
        if isinstance(values, Weight):
            return ElementsAttr(Elements(values.dtype, values))
        with np.errstate(all="ignore"):
            return ElementsAttr(Elements(dtype, np.asarray(values, dtype.numpy).tobytes()))

    @property
    def array(self) -> NDArray[Any]:
        dtype, bits = self.data
        return bits.array if isinstance(bits, Weight) else np.frombuffer(bits, dtype.numpy)

    @property
    def weight(self) -> Weight | None:
        return bits if isinstance(bits := self.data.bits, Weight) else None

    @property
    def count(self) -> int:
        dtype, bits = self.data
        return bits.count if isinstance(bits, Weight) else len(bits) // dtype.bytes

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Elements:
        dtype, start = syntax.parse_dtype(parser), parser.pos
        if parser.parse_optional_keyword("weight"):
            # Only our own parser knows the file that the text is from.
            find = getattr(parser, "find_weight", Weight.named)
            if (weight := find(name := parser.parse_str_literal())) is None:
                parser.raise_error(f"there is no weight {name}", start)
            if weight.dtype is not dtype:
                parser.raise_error(f"the weight {name} is {weight.dtype}, but is used as {dtype}", start)
            return Elements(dtype, weight)
        try:
            if (digits := parser.parse_optional_str_literal()) is not None:
                return cls.of(
                    np.frombuffer(bytes.fromhex(digits.removeprefix("0x")), dtype.numpy), dtype
                ).data
            square = parser.Delimiter.SQUARE
            return cls.of(
                parser.parse_comma_separated_list(square, lambda: _number(parser, dtype)), dtype
            ).data
        except (ValueError, OverflowError) as error:
            parser.raise_error(f"these are not {dtype} elements: {error}", start)

    def print_parameter(self, printer: Printer) -> None:
        (dtype, bits), most_listed = self.data, 64
        if isinstance(bits, Weight):
            printer.print_string(f'{dtype} weight "{bits.name}"')
            return
        if len(self.array) <= most_listed:
            texts = [_format_number(value, dtype) for value in self.array]
            # A NaN with a payload has no spelling as a number.
            if dtype.kind != "f" or self == self.of([float(text) for text in texts], dtype):
                printer.print_string(f"{dtype}{syntax.format_list(texts)}")
                return
        printer.print_string(f'{dtype} "0x{bits.hex().upper()}"')


def _number(parser: AttrParser, dtype: DType) -> float | int:
    if dtype.kind != "f":
        return parser.parse_integer(allow_boolean=dtype is DType.bool)
    negative = parser.parse_optional_punctuation("-")
    value = float(parser.parse_optional_keyword_in(("inf", "nan")) or parser.parse_number())
    return -value if negative else value


def _format_number(value: Any, dtype: DType) -> str:
    if dtype.kind != "f":
        return str(value).lower()
    text = str(dtype.accumulator.numpy.type(value))
    # MLIR's lexer needs the point in 1.0e-05.
    return text.replace("e", ".0e") if "." not in text else text


@dataclass(frozen=True)
class ArrayLayout:
    dtype: DType
    shape: tuple[Expr, ...]


class ArrayType(Data[ArrayLayout], TypeAttribute, metaclass=Nominal):
    """The base of tensor and buffer types: a dtype and symbolic extents, as in `<f32[n, 1024]>`."""

    @property
    def dtype(self) -> DType:
        return self.data.dtype

    @property
    def shape(self) -> tuple[Expr, ...]:
        return self.data.shape

    @property
    def rank(self) -> int:
        return len(self.data.shape)

    @property
    def size(self) -> Expr:
        return product(self.data.shape)

    @property
    def bytes(self) -> Expr:
        return self.size * self.dtype.bytes

    @property
    def brief(self) -> str:
        return f"{self.dtype}{syntax.format_list(self.shape)}"

    def verify(self) -> None:
        for extent in self.shape:
            if (extent.const or 0) < 0:
                raise VerifyException(f"the extent {extent} of {self.brief} is negative")

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> ArrayLayout:
        with parser.in_angle_brackets():
            return ArrayLayout(syntax.parse_dtype(parser), syntax.parse_exprs(parser))

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{self.brief}>")


def briefs(types: Sequence[ArrayType]) -> str:
    """As errors show them: `(f32[n], i64[])`."""
    return f"({', '.join(type.brief for type in types)})"


def brief(type: Attribute) -> str:
    """A type as errors give it."""
    return type.brief if isinstance(type, ArrayType) else str(type)


SHARED_ATTRIBUTES = (
    ExprAttr,
    ExprsAttr,
    ConditionsAttr,
    RangesAttr,
    IntsAttr,
    CountAttr,
    WordAttr,
    ElementsAttr,
)


def expressions_of(op: Operation) -> Iterator[Expr]:
    """The index expressions among an op's properties."""
    for attribute in op.properties.values():
        if isinstance(attribute, ExprAttr):
            yield attribute.data
        elif isinstance(attribute, ExprsAttr | ConditionsAttr):
            yield from attribute.data
        elif isinstance(attribute, RangesAttr):
            yield from (extent for _, extent in attribute.data)


def substitute_in(op: Operation, values: Mapping[str, ExprLike]) -> None:
    """Substitute for symbols in the properties of `op`, and of the ops within it."""
    for inner in op.walk():
        for name, attribute in inner.properties.items():
            if isinstance(attribute, ExprAttr):
                inner.properties[name] = ExprAttr(attribute.data.substitute(values))
            elif isinstance(attribute, ExprsAttr | ConditionsAttr):
                inner.properties[name] = type(attribute)(tuple(e.substitute(values) for e in attribute.data))
