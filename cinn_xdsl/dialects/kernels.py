"""What the kernels of sched and loop share: a name, buffers as arguments, and a body."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.builtin import ModuleOp, StringAttr, SymbolNameConstraint
from xdsl.ir import Block, BlockArgument, Region
from xdsl.irdl import prop_def, region_def, traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import HasParent, IsolatedFromAbove, NoTerminator, SymbolOpInterface

from cinn_xdsl.dialects.operation import Op


class NamedKernel(Op):
    sym_name = prop_def(SymbolNameConstraint())
    body = region_def("single_block")
    traits = traits_def(IsolatedFromAbove(), NoTerminator(), SymbolOpInterface(), HasParent(ModuleOp))

    @property
    def label(self) -> str:
        assert isinstance(self.sym_name, StringAttr)
        return self.sym_name.data

    @property
    def args(self) -> Sequence[BlockArgument]:
        return self.body.block.args


def print_arguments(printer: Printer, arguments: Sequence[BlockArgument]) -> None:
    with printer.in_parens():
        printer.print_list(arguments, printer.print_block_argument)


def parse_arguments(parser: Parser) -> list[Parser.Argument]:
    def parse_argument() -> Parser.Argument:
        argument = parser.parse_argument()
        argument.location = parser.parse_optional_location()
        return argument

    return parser.parse_comma_separated_list(parser.Delimiter.PAREN, parse_argument)


def print_body(printer: Printer, body: Region) -> None:
    printer.print_string(" ")
    printer.print_region(body, print_entry_block_args=False, print_empty_block=False)


def parse_body(parser: Parser, arguments: Sequence[Parser.Argument] = ()) -> Region:
    body = parser.parse_region(arguments)
    return body if body.blocks else Region(Block())
