"""An assembly directive that keeps the types of operands out of the text."""

from __future__ import annotations

from xdsl.ir import SSAValue
from xdsl.irdl import IRDLOperation
from xdsl.irdl.declarative_assembly_format import (
    CustomDirective,
    OperandDirective,
    ParsingState,
    PrintingState,
    TypeDirective,
    VariableDirective,
    irdl_custom_directive,
)
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer


def defined_value(parser: Parser, operand: UnresolvedOperand) -> SSAValue:
    values = parser.ssa_values.get(operand.operand_name, ())
    if operand.index >= len(values):
        parser.raise_error(f"%{operand.operand_name} is used before it is defined", operand.span)
    return values[operand.index]


@irdl_custom_directive
class Untyped(CustomDirective):
    """Operands whose types are those of their definitions."""

    operands: OperandDirective
    types: TypeDirective

    def parse(self, parser: Parser, state: ParsingState) -> None:
        assert isinstance(self.operands, VariableDirective)
        self.operands.parse(parser, state)
        unresolved = state.operands[self.operands.index] or ()
        self.types.set(state, [defined_value(parser, operand).type for operand in unresolved])

    def print(self, printer: Printer, state: PrintingState, op: IRDLOperation) -> None:
        self.operands.print(printer, state, op)


def untyped(name: str) -> str:
    """The format of the operand `name`, for an op that lists `Untyped` in its `custom_directives`."""
    return f"custom<Untyped>(${name}, type(${name}))"
