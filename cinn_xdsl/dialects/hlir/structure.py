"""Ops that organise a function: fusion regions, and what the symbols must satisfy."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

from xdsl.dialects.builtin import ArrayAttr, StringAttr
from xdsl.dialects.utils import AbstractYieldOperation
from xdsl.ir import Attribute, Block, Region, SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    lazy_traits_def,
    operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import HasParent, IsolatedFromAbove, IsTerminator, Pure
from xdsl.utils.exceptions import VerifyException

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.dialects.attributes import ConditionsAttr
from cinn_xdsl.dialects.hlir.base import Array, Symbols, TensorOp
from cinn_xdsl.dialects.hlir.bindings import parse_bindings, print_bindings
from cinn_xdsl.dialects.hlir.loops import ForOp, WhileOp
from cinn_xdsl.dialects.hlir.types import ANY_TENSOR, TensorType, type_of
from cinn_xdsl.dialects.operation import Op
from cinn_xdsl.dialects.reporting import ReportingOp


@irdl_op_definition
class RequireOp(ReportingOp):
    """Conditions on the symbols, checked before anything runs. It stays in the function at every stage."""

    name = "hlir.require"
    conditions = prop_def(ConditionsAttr)
    assembly_format = "$conditions `else` $error $message attr-dict"

    def __init__(self, conditions: Sequence[Expr], error: str, message: str) -> None:
        super().__init__(
            properties={"conditions": ConditionsAttr(tuple(conditions)), **self.report(error, message)}
        )


@irdl_op_definition
class CheckOp(TensorOp, ReportingOp):
    """The input. If an element is needed whose condition is false, the call raises."""

    name = "hlir.check"
    input = operand_def(ANY_TENSOR)
    condition = operand_def(ANY_TENSOR)
    result = result_def(ANY_TENSOR)
    assembly_format = (
        "$input `,` $condition `else` $error $message attr-dict"
        " `:` type($input) `,` type($condition) `->` type($result)"
    )

    def __init__(self, input: SSAValue, condition: SSAValue, error: str, message: str) -> None:
        super().__init__(
            operands=[input, condition], properties=self.report(error, message), result_types=[input.type]
        )

    def verify_(self) -> None:
        ReportingOp.verify_(self)
        source, condition = type_of(self.input), type_of(self.condition)
        if condition != (expected := TensorType.of(DType.bool, source.shape)):
            raise VerifyException(f"the condition of hlir.check is {condition.brief}, not {expected.brief}")
        self.expect_result(source)

    def reference(self, operands: Sequence[Array], symbols: Symbols) -> Array:
        if not operands[1].all():
            raise self.failure.error()
        return operands[0]


@irdl_op_definition
class YieldOp(AbstractYieldOperation[Attribute]):
    """Ends an `hlir.fusion` with its results, or a loop's body with the next carried values."""

    name = "hlir.yield"
    traits = lazy_traits_def(lambda: (IsTerminator(), HasParent(FusionOp, ForOp, WhileOp), Pure()))


@irdl_op_definition
class FusionOp(Op):
    """The ops of one future kernel. `boundaries` says why it did not fuse with its neighbours."""

    name = "hlir.fusion"
    inputs = var_operand_def(ANY_TENSOR)
    outputs = var_result_def(ANY_TENSOR)
    boundaries = opt_prop_def(ArrayAttr[StringAttr])
    body = region_def("single_block")
    traits = traits_def(IsolatedFromAbove(), Pure())

    def __init__(self, inputs: Sequence[SSAValue], body: Block, boundaries: Sequence[str] = ()) -> None:
        assert body.last_op is not None
        super().__init__(
            operands=[inputs],
            result_types=[body.last_op.operand_types],
            properties={"boundaries": ArrayAttr(map(StringAttr, boundaries)) if boundaries else None},
            regions=[Region(body)],
        )

    @property
    def members(self) -> list[TensorOp]:
        return [op for op in self.body.block.ops if isinstance(op, TensorOp)]

    @property
    def yielded(self) -> Sequence[SSAValue]:
        assert self.body.block.last_op is not None
        return self.body.block.last_op.operands

    @property
    def reasons(self) -> list[str]:
        return [reason.data for reason in self.boundaries or ()]

    def verify_(self) -> None:
        block = self.body.block
        if not isinstance(block.last_op, YieldOp) or len(self.members) != len(block.ops) - 1:
            raise VerifyException("hlir.fusion holds only tensor ops of hlir, and ends with hlir.yield")
        for what, inner, outer in (
            ("takes", block.args, self.inputs),
            ("yields", self.yielded, self.outputs),
        ):
            found, expected = ([type_of(value).brief for value in values] for values in (inner, outer))
            if found != expected:
                raise VerifyException(f"the body of hlir.fusion {what} {found}, but the op has {expected}")

    def print(self, printer: Printer) -> None:
        print_bindings(printer, self.body.block.args, self.inputs)
        printer.print_op_attributes(self.properties | self.attributes, print_keyword=True)
        printer.print_string(" ")
        printer.print_region(self.body, print_entry_block_args=False)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        bindings = parse_bindings(parser)
        extra = parser.parse_optional_attr_dict_with_keyword()
        attributes = dict(extra.data) if extra else {}
        body = parser.parse_region([argument for argument, _ in bindings])
        last = body.blocks[0].last_op
        return cls.create(
            operands=[operand for _, operand in bindings],
            result_types=last.operand_types if isinstance(last, YieldOp) else (),
            properties={"boundaries": attributes.pop("boundaries")} if "boundaries" in attributes else {},
            attributes=attributes,
            regions=[body],
        )
