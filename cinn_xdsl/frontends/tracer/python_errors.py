"""Where Python's arithmetic raises and NumPy's does not, for numbers that no guard sees before the call.

Those come from an array's elements, a loop's index or a `Spec`'s extents. The compiled code checks them.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from xdsl.ir import SSAValue

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.builder import Builder, dtype_of, splat_of

DIVISIONS = (operator.truediv, operator.floordiv, operator.mod)

_GROWING = (operator.add, operator.sub, operator.mul, operator.pow, operator.neg, operator.abs)
_TOO_LARGE = "OverflowError", "a Python int that the program computes does not fit in 64 bits"


def checked(
    b: Builder, function: Callable[..., Any], op: type[hlir.ElementwiseOp], operands: Sequence[SSAValue]
) -> SSAValue:
    """The result of the op, which stands for `function`."""
    result = b.apply(op, *operands)
    for is_valid, error, message in list(_conditions(b, function, op, operands, result)):
        result = b.emit(hlir.CheckOp(result, is_valid, error, message))
    return result


def as_integer(b: Builder, value: SSAValue) -> SSAValue:
    """Python's `int` of any dtype."""
    result = b.cast(value, DType.i64)
    if dtype_of(value) is DType.u64:
        return b.emit(hlir.CheckOp(result, b.apply(hlir.GreaterEqualOp, result, 0), *_TOO_LARGE))
    if dtype_of(value).kind != "f":
        return result
    is_number, wide = b.apply(hlir.EqualOp, value, value), b.cast(value, DType.f64)
    result = b.emit(hlir.CheckOp(result, is_number, "ValueError", "cannot convert float NaN to integer"))
    return b.emit(hlir.CheckOp(result, b.apply(hlir.NotOp, _reaches(b, wide, 2.0**63)), *_TOO_LARGE))


def within(b: Builder, value: SSAValue, low: int, high: int, message: str) -> SSAValue:
    bounds = b.apply(hlir.GreaterEqualOp, value, low), b.apply(hlir.LessEqualOp, value, high)
    return b.emit(hlir.CheckOp(value, b.apply(hlir.AndOp, *bounds), "OverflowError", message))


def _conditions(
    b: Builder,
    function: Callable[..., Any],
    op: type[hlir.ElementwiseOp],
    operands: Sequence[SSAValue],
    result: SSAValue,
) -> Iterator[tuple[SSAValue, str, str]]:
    first, last, kind = operands[0], operands[-1], dtype_of(result).kind

    def unless(*conditions: SSAValue) -> SSAValue:
        joined = conditions[0]
        for condition in conditions[1:]:
            joined = b.apply(hlir.AndOp, joined, condition)
        return b.apply(hlir.NotOp, joined)

    if function in DIVISIONS and not splat_of(last):
        yield b.apply(hlir.NotEqualOp, last, 0), "ZeroDivisionError", "division by zero"
    elif kind == "i" and function in _GROWING:
        estimate = b.apply(op, *(b.cast(operand, DType.f64) for operand in operands))
        yield unless(_reaches(b, estimate, 2.0**63)), *_TOO_LARGE
    elif kind == "i" and function in (operator.lshift, operator.rshift):
        yield b.apply(hlir.GreaterEqualOp, last, 0), "ValueError", "negative shift count"
        if function is operator.lshift:
            yield b.apply(hlir.EqualOp, b.apply(hlir.ShiftRightOp, result, last), first), *_TOO_LARGE
    elif kind == "f" and (function is operator.pow or function.__module__ == "math"):
        are_numbers = [b.apply(hlir.EqualOp, operand, operand) for operand in operands]
        are_finite = [b.apply(hlir.LessOp, b.apply(hlir.AbsOp, operand), math.inf) for operand in operands]
        is_nan, blows_up = (
            b.apply(hlir.NotEqualOp, result, result),
            [_reaches(b, result, math.inf), *are_finite],
        )
        is_power = function is operator.pow
        domain = "the power would be a complex number" if is_power else "math domain error"
        yield unless(is_nan, *are_numbers), "ValueError", domain
        at_pole = b.apply(
            hlir.LessEqualOp, b.apply(hlir.AbsOp, first), int(op in (hlir.AtanhOp, hlir.Log1pOp))
        )
        pole = ("ZeroDivisionError", "0.0 cannot be raised to a negative power")
        yield unless(at_pole, *blows_up), *(pole if is_power else ("ValueError", domain))
        yield unless(b.apply(hlir.NotOp, at_pole), *blows_up), "OverflowError", "the result is out of range"


def _reaches(b: Builder, value: SSAValue, size: float) -> SSAValue:
    return b.apply(hlir.GreaterEqualOp, b.apply(hlir.AbsOp, value), size)
