"""Python's integer arithmetic on extents, where the result is an extent or a truth value again."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

from cinn_xdsl.analysis.ranges import Ranges
from cinn_xdsl.base.expr import LONGEST_AXIS, Expr, maximum, minimum, product
from cinn_xdsl.frontends.tracer.context import current

COMPARISONS = (operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge)

_EXACT: dict[Callable[..., Any], Callable[..., Expr]] = {
    **{function: function for function in (operator.add, operator.sub, operator.mul, operator.neg)},
    operator.abs: lambda value: maximum(value, -value),
    min: minimum,
    max: maximum,
}

ON_EXTENTS = (*COMPARISONS, *_EXACT, operator.pow, operator.floordiv, operator.mod)

# A polynomial of a higher degree would overflow at once.
_MOST_FACTORS = 8
_LONGEST_BITS = LONGEST_AXIS.bit_length() - 1
# Two axes that are both longer would take many gigabytes.
_USUAL_BITS = 31


def extent_result(function: Callable[..., Any], operands: Sequence[Expr]) -> Expr | bool | None:
    """`None` where it is neither, or is not known."""
    ranges, first, last = current().builder.ranges, operands[0], operands[-1]
    if function in COMPARISONS:
        return _compare(function, first - last)
    if function in _EXACT:
        result = _EXACT[function](*operands)
    elif function is operator.pow and last.const is not None and 0 <= last.const <= _MOST_FACTORS:
        result = product([first] * last.const)
    elif function in (operator.floordiv, operator.mod) and assume(last - 1):
        result = function(first, last)
    else:
        return None
    if function in (operator.mul, operator.pow, operator.add, operator.sub):
        return _bounded(result)
    return ranges.simplify(result)


def assume(condition: Expr) -> bool:
    """Whether it is never negative: by proof, or by a guard if it is not so in the traced call."""
    trace = current()
    if trace.builder.ranges.holds(condition):
        return True
    if (value := trace.symbols.value(condition)) is None or value < 0:
        return False
    trace.builder.require([condition], f"the function was traced for {condition} >= 0")
    return True


def require_divisor(divisor: Expr) -> None:
    builder = current().builder
    size = builder.ranges.simplify(maximum(divisor, -divisor))
    builder.require([size - 1], f"cannot divide by {divisor}, which is zero")


def _compare(function: Callable[..., Any], difference: Expr) -> bool | None:
    trace = current()
    holds = trace.builder.ranges.holds
    impossible = {-1: [difference], 0: [difference - 1, -difference - 1], 1: [-difference]}
    signs = [sign for sign, proofs in impossible.items() if not any(map(holds, proofs))]
    if len(answers := {bool(function(sign, 0)) for sign in signs}) == 1:
        return answers.pop()
    if (value := trace.symbols.value(difference)) is None:
        return None
    answer = bool(function(value, 0))
    others = [sign for sign in signs if function(sign, 0) != answer]
    if others == [0] and len(signs) == 3:
        conditions = [maximum(difference, -difference) - 1]
    else:
        kept = [sign for sign in signs if sign not in others]
        conditions = [difference - min(kept)] * (min(kept) >= 0) + [max(kept) - difference] * (max(kept) <= 0)
    trace.builder.require(conditions, f"the function was traced for another sign of {difference}")
    return answer


def _bounded(result: Expr) -> Expr:
    """Python's integers do not overflow, so a guard keeps the symbols small enough for 64 bits."""
    if result.const is not None:
        return result
    trace, message = current(), f"{result} may not fit in 64 bits"
    if trace.symbols.value(result) is not None:
        for bits in range(_LONGEST_BITS, -1, -1):
            if _fits(result, bits):
                break
        else:
            trace.symbols.fix(result.symbols)
        if bits < _LONGEST_BITS:
            trace.builder.require([2**bits - 1 - Expr.of(name) for name in sorted(result.symbols)], message)
    elif not _fits(result, _USUAL_BITS):
        # A `Spec` or a loop's index is never traced again, so it gets the exact condition.
        trace.builder.require([2**62 - result, 2**62 + result], message)
    return result


def _fits(value: Expr, bits: int) -> bool:
    """Whether it does while each symbol has so many bits."""
    ranges = Ranges().loops((symbol, Expr.of(2**bits)) for symbol in value.symbols)
    return all(ranges.holds(2**62 + value * sign) for sign in (1, -1))
