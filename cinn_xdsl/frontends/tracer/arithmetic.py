"""Python's operators on a `Number`.

Each is recorded twice: as ops, for when the result meets an array, and in the recipe, for when
Python needs the result itself. So `if rate > 0` adds a guard on the comparison, and not on `rate`.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.base.guards import fits
from cinn_xdsl.base.recipe import Known
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.builder import splat_of
from cinn_xdsl.frontends.tracer.context import current
from cinn_xdsl.frontends.tracer.extents import ON_EXTENTS, assume, extent_result, require_divisor
from cinn_xdsl.frontends.tracer.integers import as_extent
from cinn_xdsl.frontends.tracer.number import PYTHON_NUMBERS, Number, from_extent, settled
from cinn_xdsl.frontends.tracer.python_errors import DIVISIONS, as_integer, checked
from cinn_xdsl.frontends.tracer.user_code import user_place

_OPS: dict[Callable[..., Any], type[hlir.ElementwiseOp]] = {
    operator.add: hlir.AddOp,
    operator.sub: hlir.SubOp,
    operator.mul: hlir.MulOp,
    operator.truediv: hlir.DivOp,
    operator.floordiv: hlir.FloorDivOp,
    operator.mod: hlir.ModOp,
    operator.pow: hlir.PowOp,
    operator.lshift: hlir.ShiftLeftOp,
    operator.rshift: hlir.ShiftRightOp,
    operator.and_: hlir.AndOp,
    operator.or_: hlir.OrOp,
    operator.xor: hlir.XorOp,
    operator.eq: hlir.EqualOp,
    operator.ne: hlir.NotEqualOp,
    operator.lt: hlir.LessOp,
    operator.le: hlir.LessEqualOp,
    operator.gt: hlir.GreaterOp,
    operator.ge: hlir.GreaterEqualOp,
    operator.neg: hlir.NegOp,
    operator.abs: hlir.AbsOp,
    operator.invert: hlir.NotOp,
}

ROUNDINGS: dict[Callable[..., Any], type[hlir.ElementwiseOp]] = {
    math.floor: hlir.FloorOp,
    math.ceil: hlir.CeilOp,
    math.trunc: hlir.TruncOp,
    round: hlir.RintOp,
}

_EXACT_ON_FLOATS = (operator.add, operator.sub, operator.mul, operator.neg, operator.abs, float)
_LEAST_OPERAND: dict[Callable[..., Any], int] = {math.sqrt: 0, math.log: 1, math.log2: 1, math.log10: 1}


def converted(number: Number, kind: type, rounding: Callable[..., Any] = math.trunc) -> Any:
    """It as an `int` or a `float`."""
    function, known = rounding if kind is int else float, number.known
    if not isinstance(fixed := settled(number), Number):
        return function(fixed)
    if kind is number.kind:
        return number
    b = current().locate()
    if known is not None:
        if not fits(example := function(known.example)):
            return function(number.pin())
        known = _record(function, (number,), example, number.name)
    value = b.apply(ROUNDINGS[rounding], number.value) if number.kind is float else number.value
    value = as_integer(b, value) if kind is int and known is None else b.cast(value, PYTHON_NUMBERS[kind])
    result = Number(kind, value, number.name, known)
    result.roots = number.roots
    return result


def compute(function: Callable[..., Any], op: type[hlir.ElementwiseOp], *operands: Any) -> Any:
    """Python's `function` of numbers, for which `op` stands."""
    operands = tuple(map(settled, operands))
    numbers = [operand for operand in operands if isinstance(operand, Number)]
    if not numbers:
        return function(*operands)
    if not all(isinstance(operand, Number) or type(operand) in PYTHON_NUMBERS for operand in operands):
        return NotImplemented
    current().locate()
    unknown = [number for number in numbers if number.known is None]
    if (result := _on_extents(function, operands)) is not None:
        return from_extent(result) if isinstance(result, Expr) else result
    if function in (operator.lshift, operator.rshift) and any(number.is_data for number in unknown):
        return function(*(x.pin() if isinstance(x, Number) else x for x in operands))
    if unknown and function is operator.pow and isinstance(last := operands[1], Number) and last.known:
        # The sign of an integer's exponent decides the type.
        last.check(operator.lt, 0)
    # Only the type of an unknown number's example matters.
    examples = [(x.known.example if x.known else x.kind(1)) if isinstance(x, Number) else x for x in operands]
    if unknown and function.__module__ == "math":
        return _result(float, function, op, operands, DType.f64, None)
    example = function(*examples)
    if not all(map(fits, [example, *examples])):
        return function(*(x.pin() if isinstance(x, Number) else x for x in operands))
    known = None if unknown else _record(function, operands, example, numbers[0].name)
    if known is not None and type(example) is bool:
        return example
    dtype = PYTHON_NUMBERS[max(map(type, [example, *examples]), key=list(PYTHON_NUMBERS).index)]
    return _result(type(example), function, op, operands, dtype, known)


def _result(
    kind: type,
    function: Callable[..., Any],
    op: type[hlir.ElementwiseOp],
    operands: tuple[Any, ...],
    dtype: DType,
    known: Known | None,
) -> Number:
    b, numbers = current().builder, [operand for operand in operands if isinstance(operand, Number)]
    values = [b.cast(x.value, dtype) if isinstance(x, Number) else b.constant(x, dtype) for x in operands]
    if function is operator.pow and splat_of(values[1]) == 2:
        # Python's square is rounded once, and the op's need not be.
        op, values = hlir.MulOp, values[:1] * 2
    may_raise = (known is None and kind is int) or any(number.is_data for number in numbers)
    value = checked(b, function, op, values) if may_raise else b.apply(op, *values)
    number = Number(kind, value, min(numbers, key=lambda each: each.known is not None).name, known)
    number.roots = frozenset().union(*(operand.roots for operand in numbers))
    return number


def _record(function: Callable[..., Any], operands: tuple[Any, ...], example: Any, name: str) -> Known:
    """Add a step to the recipe, and the guard that its result needs."""
    recipe, kind = current().recipe, type(example)
    sources = [x.known.source if isinstance(x, Number) and x.known else recipe.constant(x) for x in operands]
    code = "{}(" + ", ".join(["{}"] * len(sources)) + ")"
    known = Known(recipe.derive(code, recipe.constant(function), *sources), example)
    if kind is bool:
        recipe.guard_value(known, f"a condition on `{name}`", f", at {user_place()}")
    elif kind is int or not _is_total(function, operands[-1]):
        # Python may raise, or give a complex number or an integer of any size, where the op cannot.
        failure = f"arithmetic on `{name}` no longer gives a 64-bit {kind.__name__}"
        recipe.guard(
            failure, "type({0}) is {1} and {2}({0})", known.source, kind.__name__, recipe.constant(fits)
        )
    return known


def _is_total(function: Callable[..., Any], last: Any) -> bool:
    """Whether it gives a float in every call that the compiled entry accepts, which then needs no Python."""
    extent = last.expr if isinstance(last, Number) else None
    if function in DIVISIONS:
        return extent is not None or not isinstance(last, Number)
    if extent is not None and function in _LEAST_OPERAND:
        return assume(extent - _LEAST_OPERAND[function])
    return function in _EXACT_ON_FLOATS


def _on_extents(function: Callable[..., Any], operands: tuple[Any, ...]) -> Expr | bool | None:
    """The result as an extent or a known truth value, where it is one."""
    if function in DIVISIONS and isinstance(last := operands[-1], Number) and last.expr is not None:
        require_divisor(last.expr)
    numbers = [x for x in operands if isinstance(x, Number)]
    if all(x.expr is None for x in numbers):
        return None
    # An argument beside a `Spec`'s symbol must be fixed now, since no later trial can make an extent of them.
    can_wait = all(x.known for x in numbers)
    if not all(isinstance(x, int) for x in operands) or not all(
        x.expr is not None or (x.known and not can_wait) for x in numbers
    ):
        return None
    return extent_result(function, list(map(as_extent, operands))) if function in ON_EXTENTS else None


def _define_operator(function: Callable[..., Any], op: type[hlir.ElementwiseOp]) -> None:
    name, apply = function.__name__.rstrip("_"), partial(compute, function, op)
    setattr(Number, f"__{name}__", lambda *operands: apply(*operands))
    if issubclass(op, hlir.BinaryOp):
        setattr(Number, f"__r{name}__", lambda self, other: apply(other, self))


def _define_rounding(function: Callable[..., Any]) -> None:
    def rounded(self: Number, digits: int | None = None) -> Any:
        return converted(self, int, function) if digits is None else round(self.pin(), digits)

    setattr(Number, f"__{function.__name__}__", rounded)


for _function in ROUNDINGS:
    _define_rounding(_function)
for _function, _op in _OPS.items():
    _define_operator(_function, _op)
