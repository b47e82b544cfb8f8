"""The text `(%a = %x : TYPE, ...)`, which gives operands their names in an isolated region."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import SSAValue
from xdsl.parser import Parser
from xdsl.printer import Printer


def print_bindings(printer: Printer, arguments: Sequence[SSAValue], operands: Sequence[SSAValue]) -> None:
    def print_binding(pair: tuple[SSAValue, SSAValue]) -> None:
        printer.print_ssa_value(pair[0])
        printer.print_string(" = ")
        printer.print_ssa_value(pair[1])
        printer.print_string(f" : {pair[1].type}")

    with printer.in_parens():
        printer.print_list(zip(arguments, operands), print_binding)


def parse_bindings(parser: Parser) -> list[tuple[Parser.Argument, SSAValue]]:
    def parse_binding() -> tuple[Parser.Argument, SSAValue]:
        argument = parser.parse_argument(expect_type=False)
        parser.parse_punctuation("=")
        operand = parser.parse_unresolved_operand()
        parser.parse_punctuation(":")
        type = parser.parse_type()
        return argument.resolve(type), parser.resolve_operand(operand, type)

    return parser.parse_comma_separated_list(parser.Delimiter.PAREN, parse_binding)
