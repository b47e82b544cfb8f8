"""Arithmetic that keeps indices as expressions, which proofs and schedules can read."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cinn_xdsl.base import limits
from cinn_xdsl.base.errors import CinnValueError
from cinn_xdsl.base.expr import Expr, maximum, minimum
from cinn_xdsl.frontends.compute.nodes import Assumption, Holds, Index, Node, here, shown, variables_in
from cinn_xdsl.frontends.compute.spaces import ranges_of

# Products and nested divisions can double an expression at each step. A longer one becomes plain data.
_MAX_TEXT = 2000
_MAX_DEPTH = limits.EXPRESSION_DEPTH.most // 2
_MAX_POWER = 8

_ARITHMETIC: dict[Any, Callable[..., Expr]] = {
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.negative: operator.neg,
    np.positive: lambda a: a,
    np.square: lambda a: a * a,
    np.absolute: lambda a: maximum(a, -a),
    np.minimum: minimum,
    np.maximum: maximum,
    np.clip: lambda a, low, high: minimum(maximum(a, low), high),
}
_COMPARISONS: dict[Any, Callable[[Expr, Expr], list[Expr]]] = {
    np.less: lambda a, b: [b - a - 1],
    np.less_equal: lambda a, b: [b - a],
    np.greater: lambda a, b: [a - b - 1],
    np.greater_equal: lambda a, b: [a - b],
    np.equal: lambda a, b: [a - b, b - a],
}
COMPARISONS = {ufunc.__name__: conditions for ufunc, conditions in _COMPARISONS.items()}


def on_indices(function: Any, operands: Sequence[Index]) -> Index | Holds | None:
    """NumPy's `function` of some indices, if that is an index or a condition on them."""
    exprs = [operand.expr for operand in operands]
    needs = [need for operand in operands for need in operand.operands]
    if len(exprs) != getattr(function, "nin", 3):
        return None
    if function in _COMPARISONS:
        return Holds(_COMPARISONS[function](*exprs), needs)
    if function in _ARITHMETIC:
        result = _ARITHMETIC[function](*exprs)
    elif function in (np.floor_divide, np.remainder):
        result = _divide(function is np.remainder, exprs[0], exprs[1], needs)
    elif function is np.power and exprs[1].const in range(_MAX_POWER + 1):
        result = Expr.of(1)
        for _ in range(exprs[1].evaluate({})):
            result *= exprs[0]
    else:
        return None
    fits = len(str(result)) <= _MAX_TEXT and result.fits_64_bits
    return Index(result, needs) if fits and result.depth <= _MAX_DEPTH else None


def on_conditions(function: Any, operands: Sequence[Holds]) -> Holds | None:
    needs = [need for operand in operands for need in operand.operands]
    conditions = [condition for operand in operands for condition in operand.exprs]
    if function in (np.bitwise_and, np.logical_and):
        return Holds(conditions, needs)
    if function in (np.invert, np.logical_not) and len(conditions) == 1:
        return Holds([-conditions[0] - 1], needs)
    return None


def _divide(wants_rest: bool, dividend: Expr, divisor: Expr, needs: list[Node]) -> Expr:
    """As Python does. Adds to `needs` that a symbolic divisor is positive."""
    if divisor == 0:
        raise CinnValueError(f"the index {shown(dividend)} is divided by zero", place=here())
    if (divisor.const or 0) < 0:
        return -(-dividend % -divisor) if wants_rest else -dividend // -divisor
    variables = variables_in([divisor])
    if not ranges_of(variables).holds(divisor - 1):
        needs.append(Assumption(divisor - 1, f"the divisor {shown(divisor)} is not positive", always=False))
        # A `where` may discard the points at which it is not, but they still run.
        divisor = maximum(divisor, 1) if variables else divisor
    return dividend % divisor if wants_rest else dividend // divisor
