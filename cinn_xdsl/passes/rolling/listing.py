"""A block's ops as tokens, which are equal for ops that could be one op in a loop's body."""

from __future__ import annotations

from collections.abc import Hashable, Iterator

from xdsl.ir import Block, Operation, SSAValue

from cinn_xdsl.base.expr import Expr
from cinn_xdsl.dialects import hlir
from cinn_xdsl.dialects.contents import exprs_of
from cinn_xdsl.dialects.reporting import ReportingOp
from cinn_xdsl.frontends.builder import splat_of
from cinn_xdsl.passes.hlir_simplify import POWERS
from cinn_xdsl.passes.rolling.tables import Tables

MOVING: dict[type[Operation], str] = {
    hlir.SliceOp: "starts",
    hlir.UpdateSliceOp: "starts",
    hlir.ExtentOp: "value",
}
"""For these ops, the property that may use a loop's variable."""

_MOVABLE = hlir.PureOp, hlir.LoopOp, hlir.YieldOp, hlir.CustomCallOp, ReportingOp
_RAISING = hlir.GatherOp, hlir.ScatterOp, hlir.CustomCallOp, hlir.ForeignOp, ReportingOp


def moving_exprs(op: Operation) -> tuple[Expr, ...]:
    return exprs_of(op.properties[MOVING[type(op)]]) if type(op) in MOVING else ()


def _is_movable(op: Operation) -> bool:
    if isinstance(op, hlir.ForeignOp):
        return not any(map(hlir.is_opaque, (*op.operands, *op.results)))
    return isinstance(op, _MOVABLE)


class Listing:
    """It leaves out the constants, which count as part of their users, the requirements and the last op."""

    def __init__(self, block: Block, tables: Tables) -> None:
        self.tables = tables
        self.ops = [op for op in block.ops if type(op) not in (hlir.ConstantOp, hlir.RequireOp)][:-1]
        self._positions: dict[object, int] = {op: position for position, op in enumerate(self.ops)}
        self._numbers: dict[Hashable, int] = {}
        self._types: dict[SSAValue, int] = {}
        self.tokens = [self.number(self._spelling(op)) for op in self.ops]

    def number(self, key: Hashable) -> int:
        return self._numbers.setdefault(key, len(self._numbers) + 1)

    def defined_at(self, value: SSAValue) -> int:
        """-1 for an argument or a constant."""
        return self._positions.get(value.owner, -1)

    def last_use(self, value: SSAValue) -> int:
        return max([self._positions.get(use.operation, len(self.ops)) for use in value.uses], default=-1)

    def _spelling(self, op: Operation) -> Hashable:
        if not _is_movable(op):
            return op
        moving = MOVING.get(type(op))
        return (
            type(op),
            *map(self._type, op.operands),
            *map(self._type, op.results),
            *(entry for entry in op.properties.items() if entry[0] != moving),
            *op.attributes.items(),
            self._particulars(op),
        )

    def _type(self, value: SSAValue) -> int:
        if value not in self._types:
            self._types[value] = self.number(value.type)
        return self._types[value]

    def _particulars(self, op: Operation) -> Hashable:
        if isinstance(op, hlir.LoopOp):
            return tuple(self._contents(op.body.block))
        if isinstance(op, hlir.PowOp):
            # Some constant exponents are multiplied out, which rounds otherwise than `pow` does.
            exponent = splat_of(op.rhs)
            special = float(exponent) if exponent is not None and float(exponent) in POWERS else None
            return special, op.location if op.type.dtype.kind == "i" else None
        # An error names the line of its op.
        return op.location if isinstance(op, _RAISING) else None

    def _contents(self, body: Block) -> Iterator[Hashable]:
        numbers: dict[SSAValue, int] = {argument: argument.index for argument in body.args}
        for op in body.ops:
            yield self._spelling(op), moving_exprs(op), *(numbers[operand] for operand in op.operands)
            if isinstance(op, hlir.ConstantOp):
                yield self.tables.key(op)
            for result in op.results:
                numbers[result] = len(numbers)
