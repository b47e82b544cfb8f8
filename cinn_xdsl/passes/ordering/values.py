"""Scalar expressions, of which a `KernelWriter` makes blocks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from xdsl.ir import Operation, SSAValue

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.dialects import loop, scalars
from cinn_xdsl.dialects.loop.values import FUNCTIONS

Scalar: TypeAlias = "Value | Expr | float"
"""An index expression or a number takes the dtype of the value beside it."""

FUNCTION_OF = {"add": "add", "mul": "multiply", "min": "minimum", "max": "maximum"}
_ON_BOOLS = {"add": "bitwise_or", "mul": "bitwise_and", "min": "bitwise_and", "max": "bitwise_or"}


@dataclass(frozen=True, eq=False)
class Value:
    """A recipe, which each block that uses it follows afresh. So a load gives what is there by then."""

    dtype: DType
    operands: Sequence[Value]
    make: Callable[[Sequence[SSAValue]], Operation]

    def apply(self, function: str, *others: Scalar) -> Value:
        """The NumPy function of that name."""
        operands = [self, *(value_of(other, self.dtype) for other in others)]
        result = FUNCTIONS[function].RESULT or self.dtype
        return Value(result, operands, lambda made: scalars.apply(function, self.dtype, made))

    def combine(self, reducer: str, other: Value) -> Value:
        return self.apply((_ON_BOOLS if self.dtype is DType.bool else FUNCTION_OF)[reducer], other)

    def cast(self, dtype: DType) -> Value:
        if dtype is self.dtype:
            return self
        return Value(dtype, [self], lambda made: loop.CastOp(made[0], self.dtype, dtype))

    def is_below(self, extent: Expr) -> Value:
        """Whether this i64 is an index of so many elements."""
        operands = [self, value_of(extent)]
        return Value(DType.bool, operands, lambda made: scalars.apply("less", DType.u64, made))

    def __add__(self, other: Scalar) -> Value:
        return self.apply("add", other)

    def __sub__(self, other: Scalar) -> Value:
        return self.apply("subtract", other)

    def __lt__(self, other: Scalar) -> Value:
        return self.apply("less", other)

    def __ge__(self, other: Scalar) -> Value:
        return self.apply("greater_equal", other)

    def __and__(self, other: Scalar) -> Value:
        return self.apply("bitwise_and", other)

    def __or__(self, other: Scalar) -> Value:
        return self.apply("bitwise_or", other)

    def __invert__(self) -> Value:
        return self.apply("invert")


def value_of(scalar: Scalar, dtype: DType = DType.i64) -> Value:
    if isinstance(scalar, Value):
        return scalar
    if isinstance(scalar, Expr):
        return Value(dtype, (), lambda _: loop.IndexOp(scalar, dtype))
    return Value(dtype, (), lambda _: scalars.constant(scalar, dtype))


def holds(condition: Expr) -> Value:
    """Whether the expression is not negative."""
    return Value(DType.bool, (), lambda _: loop.HoldsOp([condition]))


def where(condition: Value, if_true: Value, if_false: Scalar) -> Value:
    operands = [condition, if_true, value_of(if_false, if_true.dtype)]
    return Value(if_true.dtype, operands, lambda made: scalars.apply("where", if_true.dtype, made))
