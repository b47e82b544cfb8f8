"""Python's operators on a builder's values, so that a long formula reads as one."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from xdsl.ir import SSAValue

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.builder.core import CoreBuilder, Operand, dtype_of

TermLike: TypeAlias = "Term | Expr | Operand"


def _operator(op: type[hlir.ElementwiseOp], *, swapped: bool = False) -> Callable[[Term, TermLike], Term]:
    def method(self: Term, other: TermLike) -> Term:
        operands = self.value, self.operand(other)
        return Term(self.builder, self.builder.apply(op, *(operands[::-1] if swapped else operands)))

    return method


@dataclass(frozen=True, eq=False)
class Term:
    """A value whose operators make elementwise ops. A number or an extent beside it takes its dtype."""

    builder: CoreBuilder
    value: SSAValue

    __add__ = __radd__ = _operator(hlir.AddOp)
    __mul__ = __rmul__ = _operator(hlir.MulOp)
    __sub__ = _operator(hlir.SubOp)
    __rsub__ = _operator(hlir.SubOp, swapped=True)
    __truediv__ = _operator(hlir.DivOp)
    __rtruediv__ = _operator(hlir.DivOp, swapped=True)
    __floordiv__ = _operator(hlir.FloorDivOp)
    __mod__ = _operator(hlir.ModOp)
    __pow__ = _operator(hlir.PowOp)
    __and__ = _operator(hlir.AndOp)
    __or__ = _operator(hlir.OrOp)
    __lt__ = _operator(hlir.LessOp)
    __le__ = _operator(hlir.LessEqualOp)
    __gt__ = _operator(hlir.GreaterOp)
    __ge__ = _operator(hlir.GreaterEqualOp)
    equals = _operator(hlir.EqualOp)
    differs = _operator(hlir.NotEqualOp)
    at_least = _operator(hlir.MaxOp)
    at_most = _operator(hlir.MinOp)

    def __neg__(self) -> Term:
        return self.apply(hlir.NegOp)

    def __abs__(self) -> Term:
        return self.apply(hlir.AbsOp)

    def operand(self, other: TermLike) -> Operand:
        if isinstance(other, Expr):
            return self.builder.extent(other, dtype_of(self.value))
        return other.value if isinstance(other, Term) else other

    def apply(self, op: type[hlir.ElementwiseOp]) -> Term:
        return Term(self.builder, self.builder.apply(op, self.value))

    def cast(self, dtype: DType) -> Term:
        return Term(self.builder, self.builder.cast(self.value, dtype))

    def widened(self) -> Term:
        """In the dtype that it is computed in: f32 for f16 and bf16."""
        return self.cast(dtype_of(self.value).accumulator)

    def clip(self, low: TermLike, high: TermLike) -> Term:
        return self.at_least(low).at_most(high)

    def where(self, condition: Term, otherwise: TermLike) -> Term:
        """This where `condition` holds, and `otherwise` elsewhere."""
        return Term(self.builder, self.builder.select(condition.value, self.value, self.operand(otherwise)))
