"""Kernels, their loops, and the launches in the host function."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Self

from xdsl.dialects.builtin import FlatSymbolRefAttrConstr, StringAttr, SymbolRefAttr, UnitAttr
from xdsl.ir import Attribute, Block, Region, SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import NoTerminator
from xdsl.utils.exceptions import VerifyException

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.base.gpu import MAX_THREADS
from cinn_xdsl.dialects import kernels, syntax
from cinn_xdsl.dialects.attributes import ALWAYS, ConditionsAttr, ExprAttr, RangesAttr, WordAttr
from cinn_xdsl.dialects.directives import Untyped, defined_value, untyped
from cinn_xdsl.dialects.loop.types import BufferType, buffer_of, expect_type
from cinn_xdsl.dialects.operation import Op

MAX_UNROLL = 256

_ONE_THREAD = RangesAttr(())


@irdl_op_definition
class KernelOp(kernels.NamedKernel):
    """Runs its body once for each point of `blocks`, in any order and on any core.

    On a GPU, a block runs it once for each point of `threads`, whose last axis is along a warp.
    """

    name = "loop.kernel"
    blocks = prop_def(RangesAttr)
    threads = prop_def(RangesAttr, default_value=_ONE_THREAD)

    def __init__(
        self,
        name: str,
        blocks: Sequence[tuple[str, Expr]],
        threads: Sequence[tuple[str, Expr]],
        body: Block,
    ) -> None:
        ranges = {"blocks": RangesAttr(tuple(blocks)), "threads": RangesAttr(tuple(threads))}
        super().__init__(properties={"sym_name": StringAttr(name), **ranges}, regions=[Region(body)])

    @property
    def thread_counts(self) -> dict[str, int]:
        return {name: max(extent.const or 0, 0) for name, extent in self.threads.data}

    def verify_(self) -> None:
        for argument in self.args:
            buffer_of(argument)
        if len(self.threads.data) > 2 or not 1 <= math.prod(self.thread_counts.values()) <= MAX_THREADS:
            raise VerifyException(
                f"a block has 1 to {MAX_THREADS} threads, along one or two axes of constant extent, "
                f"not {[extent for _, extent in self.threads.data]}"
            )

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_symbol_name(self.label)
        kernels.print_arguments(printer, self.args)
        printer.print_string(" blocks ")
        self.blocks.print_parameter(printer)
        if self.threads.data:
            printer.print_string(" threads ")
            self.threads.print_parameter(printer)
        printer.print_op_attributes(self.attributes, print_keyword=True)
        kernels.print_body(printer, self.body)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        name, arguments = parser.parse_symbol_name(), kernels.parse_arguments(parser)
        parser.parse_keyword("blocks")
        blocks = RangesAttr(RangesAttr.parse_parameter(parser))
        threads = RangesAttr.parse_parameter(parser) if parser.parse_optional_keyword("threads") else ()
        attributes = parser.parse_optional_attr_dict_with_keyword()
        return cls.create(
            properties={"sym_name": name, "blocks": blocks, "threads": RangesAttr(threads)},
            attributes=attributes.data if attributes else {},
            regions=[kernels.parse_body(parser, arguments)],
        )


@irdl_op_definition
class ForOp(Op):
    """`loop.for i in 0 to n { ... }`. An `unrolled` one has constant bounds.

    In the host function it repeats launches, whose kernels have its variable as a symbol.
    """

    name = "loop.for"
    variable = prop_def(WordAttr)
    start = prop_def(ExprAttr)
    stop = prop_def(ExprAttr)
    unrolled = opt_prop_def(UnitAttr)
    body = region_def("single_block")
    traits = traits_def(NoTerminator())

    def __init__(self, variable: str, start: Expr, stop: Expr, unrolled: bool = False) -> None:
        bounds = {"variable": WordAttr(variable), "start": ExprAttr(start), "stop": ExprAttr(stop)}
        super().__init__(
            properties={**bounds, "unrolled": UnitAttr() if unrolled else None}, regions=[Region(Block())]
        )

    def verify_(self) -> None:
        start, stop = self.start.data.const, self.stop.data.const
        if self.unrolled and (start is None or stop is None or stop - start > MAX_UNROLL):
            raise VerifyException(
                f"cannot unroll from {self.start.data} to {self.stop.data}: "
                f"the bounds must be constants at most {MAX_UNROLL} apart"
            )

    def print(self, printer: Printer) -> None:
        mark = " unrolled" if self.unrolled else ""
        printer.print_string(f" {self.variable.data} in {self.start.data} to {self.stop.data}{mark}")
        printer.print_op_attributes(self.attributes, print_keyword=True)
        kernels.print_body(printer, self.body)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        properties: dict[str, Attribute] = {"variable": WordAttr(parser.parse_identifier())}
        for keyword, bound in (("in", "start"), ("to", "stop")):
            parser.parse_keyword(keyword)
            properties[bound] = ExprAttr(syntax.parse_expr(parser))
        if parser.parse_optional_keyword("unrolled"):
            properties["unrolled"] = UnitAttr()
        attributes = parser.parse_optional_attr_dict_with_keyword()
        return cls.create(
            properties=properties,
            attributes=attributes.data if attributes else {},
            regions=[kernels.parse_body(parser)],
        )


@irdl_op_definition
class IfOp(Op):
    """`loop.if %flag { ... }`, or `loop.if [i < n] { ... }`."""

    name = "loop.if"
    flag = opt_operand_def()
    conditions = prop_def(ConditionsAttr, default_value=ALWAYS)
    body = region_def("single_block")
    traits = traits_def(NoTerminator())

    def __init__(self, flag: SSAValue | None = None, conditions: Sequence[Expr] = ()) -> None:
        properties = {"conditions": ConditionsAttr(tuple(conditions))}
        super().__init__(operands=[flag], properties=properties, regions=[Region(Block())])

    def verify_(self) -> None:
        if self.flag is not None:
            expect_type(self.flag, DType.bool, 1, "the flag")
            if self.conditions.data:
                raise VerifyException("loop.if takes a flag or conditions, not both")

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        if self.flag is None:
            self.conditions.print_parameter(printer)
        else:
            printer.print_ssa_value(self.flag)
        kernels.print_body(printer, self.body)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        flag = parser.parse_optional_unresolved_operand()
        return cls.create(
            operands=[defined_value(parser, flag)] if flag else [],
            properties={
                "conditions": ALWAYS if flag else ConditionsAttr(ConditionsAttr.parse_parameter(parser))
            },
            regions=[kernels.parse_body(parser)],
        )


@irdl_op_definition
class LaunchOp(Op):
    """Runs a kernel to its end, `when` the conditions on the symbols hold."""

    name = "loop.launch"
    kernel = prop_def(FlatSymbolRefAttrConstr)
    buffers = var_operand_def(BufferType)
    conditions = prop_def(ConditionsAttr, default_value=ALWAYS)
    custom_directives = (Untyped,)
    assembly_format = f"$kernel `(` {untyped('buffers')} `)` (`when` $conditions^)? attr-dict"

    def __init__(self, kernel: str, buffers: Sequence[SSAValue], conditions: Sequence[Expr] = ()) -> None:
        properties = {"kernel": SymbolRefAttr(kernel), "conditions": ConditionsAttr(tuple(conditions))}
        super().__init__(operands=[buffers], properties=properties)

    @property
    def callee(self) -> str:
        return self.kernel.root_reference.data


@irdl_op_definition
class BucketsOp(Op):
    """Variants of one launch, of which the first whose conditions hold runs."""

    name = "loop.buckets"
    body = region_def("single_block")
    traits = traits_def(NoTerminator())
    assembly_format = "$body attr-dict"

    def __init__(self, launches: Sequence[LaunchOp]) -> None:
        super().__init__(regions=[launches])

    @property
    def launches(self) -> list[LaunchOp]:
        return [op for op in self.body.block.ops if isinstance(op, LaunchOp)]

    def verify_(self) -> None:
        if not self.launches or len(self.launches) != len(self.body.block.ops):
            raise VerifyException("loop.buckets holds one or more loop.launch, and nothing else")
