"""What the host function needs to carry buffers through a loop whose length may depend on them."""

from __future__ import annotations

from typing import Self

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, region_def, traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import NoTerminator
from xdsl.utils.exceptions import VerifyException

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.dialects import kernels
from cinn_xdsl.dialects.directives import Untyped, defined_value, untyped
from cinn_xdsl.dialects.loop.types import BufferType, buffer_of
from cinn_xdsl.dialects.operation import Op

_OF_CALLS = "of_calls"


def mark_loop_of_calls(op: Operation) -> None:
    op.attributes[_OF_CALLS] = UnitAttr()


def is_loop_of_calls(op: Operation) -> bool:
    """Whether a host loop was around whole calls, and not cut out of a kernel whose notes cover it."""
    return _OF_CALLS in op.attributes


@irdl_op_definition
class WhileOp(Op):
    """`loop.while %flag { ... }`, in the host function. It reads the `bool[]` before each iteration.

    It also ends once a kernel has reported a failure.
    """

    name = "loop.while"
    flag = operand_def(BufferType)
    body = region_def("single_block")
    traits = traits_def(NoTerminator())

    def __init__(self, flag: SSAValue) -> None:
        super().__init__(operands=[flag], regions=[Region(Block())])

    def verify_(self) -> None:
        if (type := buffer_of(self.flag)) != BufferType.of(DType.bool, ()):
            raise VerifyException(f"the flag of loop.while must be a bool[], not {type.brief}")

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_ssa_value(self.flag)
        printer.print_op_attributes(self.attributes, print_keyword=True)
        kernels.print_body(printer, self.body)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        flag = defined_value(parser, parser.parse_unresolved_operand())
        attributes = parser.parse_optional_attr_dict_with_keyword()
        return cls.create(
            operands=[flag],
            attributes=attributes.data if attributes else {},
            regions=[kernels.parse_body(parser)],
        )


@irdl_op_definition
class SwapOp(Op):
    """In a loop of the host function, exchanges the addresses of two scratch buffers. Nothing is copied."""

    name = "loop.swap"
    first = operand_def(BufferType)
    second = operand_def(BufferType)
    custom_directives = (Untyped,)
    assembly_format = f"{untyped('first')} `,` {untyped('second')} attr-dict"

    def __init__(self, first: SSAValue, second: SSAValue) -> None:
        super().__init__(operands=[first, second])

    def verify_(self) -> None:
        if (first := buffer_of(self.first)) != (second := buffer_of(self.second)):
            raise VerifyException(
                f"loop.swap needs buffers of one type, not {first.brief} and {second.brief}"
            )
