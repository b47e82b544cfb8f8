"""Loops that carry tensors from one iteration to the next."""

from __future__ import annotations

from abc import ABC
from collections.abc import Iterator, Sequence
from typing import Self

from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    prop_def,
    region_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsolatedFromAbove, RecursiveMemoryEffect
from xdsl.utils.exceptions import VerifyException

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.expr import Expr, ExprLike
from cinn_xdsl.dialects import syntax
from cinn_xdsl.dialects.attributes import ExprAttr, WordAttr, brief
from cinn_xdsl.dialects.hlir.base import UnfusedOp
from cinn_xdsl.dialects.hlir.bindings import parse_bindings, print_bindings
from cinn_xdsl.dialects.hlir.types import TensorType, type_of


class LoopOp(UnfusedOp, ABC):
    """Its operands, and its body's arguments, are the carried values and then the invariants.

    The body yields the next carried values, and the results are the last ones.
    """

    inputs = var_operand_def()
    outputs = var_result_def()
    body = region_def("single_block")
    traits = traits_def(IsolatedFromAbove(), RecursiveMemoryEffect())

    def __init__(
        self,
        carried: Sequence[SSAValue],
        invariants: Sequence[SSAValue],
        body: Block,
        **properties: Attribute,
    ) -> None:
        super().__init__(
            operands=[[*carried, *invariants]],
            result_types=[[value.type for value in carried]],
            properties=properties,
            regions=[Region(body)],
        )

    @property
    def carried(self) -> Sequence[SSAValue]:
        return self.inputs[: len(self.outputs)]

    @property
    def invariants(self) -> Sequence[SSAValue]:
        return self.inputs[len(self.outputs) :]

    @property
    def yielded(self) -> Sequence[SSAValue]:
        assert self.body.block.last_op is not None
        return self.body.block.last_op.operands

    def verify_(self) -> None:
        block = self.body.block
        if block.last_op is None or block.last_op.name != "hlir.yield":
            raise VerifyException(f"the body of {self.name} must end with hlir.yield")
        for what, inner, has, outer in (
            ("its body takes", block.args, "has", self.inputs),
            ("its body yields", self.yielded, "carries", self.carried),
            ("it gives", self.outputs, "carries", self.carried),
        ):
            found, expected = (", ".join(brief(value.type) for value in values) for values in (inner, outer))
            if found != expected:
                raise VerifyException(f"{self.name} {has} ({expected}), but {what} ({found})")

    def print(self, printer: Printer) -> None:
        arguments, count = self.body.block.args, len(self.outputs)
        printer.print_string(" carrying")
        print_bindings(printer, arguments[:count], self.carried)
        if self.invariants:
            printer.print_string(" reading")
            print_bindings(printer, arguments[count:], self.invariants)
        printer.print_op_attributes(self.attributes, print_keyword=True)
        printer.print_string(" ")
        printer.print_region(self.body, print_entry_block_args=False)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        parser.parse_keyword("carrying", f", as in {cls.name} ... carrying(%a = %x : TYPE) {{ ... }}")
        carried = parse_bindings(parser)
        bindings = carried + (parse_bindings(parser) if parser.parse_optional_keyword("reading") else [])
        extra = parser.parse_optional_attr_dict_with_keyword()
        return cls.create(
            operands=[operand for _, operand in bindings],
            result_types=[operand.type for _, operand in carried],
            attributes=dict(extra.data) if extra else {},
            regions=[parser.parse_region([argument for argument, _ in bindings])],
        )


@irdl_op_definition
class ForOp(LoopOp):
    """Runs its body `count` times, or never if that is negative. There `variable` is a symbol from 0 up.

    The body takes the carried values and then the invariants, and yields the next carried values.
    """

    name = "hlir.for"
    variable = prop_def(WordAttr)
    count = prop_def(ExprAttr)

    def __init__(
        self,
        variable: str,
        count: ExprLike,
        carried: Sequence[SSAValue],
        invariants: Sequence[SSAValue],
        body: Block,
    ) -> None:
        super().__init__(
            carried, invariants, body, variable=WordAttr(variable), count=ExprAttr(Expr.of(count))
        )

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {self.variable.data} < {self.count.data}")
        super().print(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        variable = parser.parse_identifier(context_msg=" for the loop's variable, as in hlir.for t < n")
        parser.parse_punctuation("<")
        count = syntax.parse_expr(parser)
        op = super().parse(parser)
        op.properties.update(variable=WordAttr(variable), count=ExprAttr(count))
        return op


@irdl_op_definition
class WhileOp(LoopOp):
    """Runs its body for as long as the first carried value, a `bool[]`, is true.

    The body takes the carried values and then the invariants, and yields the next carried values.
    """

    name = "hlir.while"

    def __init__(self, carried: Sequence[SSAValue], invariants: Sequence[SSAValue], body: Block) -> None:
        super().__init__(carried, invariants, body)

    def verify_(self) -> None:
        if not self.carried or type_of(self.carried[0]) != TensorType.of(DType.bool, ()):
            found = f"it is {brief(self.carried[0].type)}" if self.carried else "there is none"
            raise VerifyException(f"the first carried value of hlir.while must be a bool[], but {found}")
        super().verify_()


def loops_around(op: Operation) -> list[LoopOp]:
    """Outermost first."""
    found: list[LoopOp] = []
    around = op.parent_op()
    while around is not None:
        if isinstance(around, LoopOp):
            found.insert(0, around)
        around = around.parent_op()
    return found


def counts_around(op: Operation) -> dict[str, Expr]:
    """The variable and the count of each `hlir.for` around `op`, outermost first."""
    return {each.variable.data: each.count.data for each in loops_around(op) if isinstance(each, ForOp)}


def blocks_within(block: Block) -> Iterator[Block]:
    """The body of each loop in `block`, inner ones first, and last `block` itself."""
    for op in list(block.ops):
        if isinstance(op, LoopOp):
            yield from blocks_within(op.body.block)
    yield block


def ops_within(block: Block) -> Iterator[Operation]:
    """Those of `block` and of its loops, in order, without the members of fusions."""
    for op in block.ops:
        yield op
        if isinstance(op, LoopOp):
            yield from ops_within(op.body.block)


def variables_within(root: Operation) -> set[str]:
    return {op.variable.data for op in root.walk() if isinstance(op, ForOp)}


def has_movable_loops(block: Block) -> bool:
    """Whether it has loops, and no call of a kernel, which could use a loop's variable unseen."""
    has_loops = any(isinstance(op, LoopOp) for op in block.ops)
    return has_loops and all(op.dialect_name() in ("hlir", "func") for op in ops_within(block))
