"""The stand-in for a Python number that may differ between calls: an argument, or a symbolic extent.

Arithmetic on one is recorded twice: as ops, for when the result meets an array, and in the recipe, for when
Python needs the result itself. So `if rate > 0` adds a guard on the comparison, and not on `rate`.
"""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.builder import splat_of
from cinn_xdsl.frontends.tracer.context import StandIn, current, is_tracing, refusal
from cinn_xdsl.frontends.tracer.dispatch import call
from cinn_xdsl.frontends.tracer.extents import ON_EXTENTS, assume, extent_result, require_divisor
from cinn_xdsl.frontends.tracer.integers import extent_of_computed, extent_of_count, extent_of_input
from cinn_xdsl.frontends.tracer.python_errors import DIVISIONS, as_integer, checked
from cinn_xdsl.frontends.tracer.recipe import Known
from cinn_xdsl.frontends.tracer.user_code import tests_bool_identity, user_frame, user_place

PYTHON_NUMBERS: dict[type, DType] = {bool: DType.bool, int: DType.i64, float: DType.f64}

ROUNDINGS: dict[Callable[..., Any], type[hlir.ElementwiseOp]] = {
    math.floor: hlir.FloorOp,
    math.ceil: hlir.CeilOp,
    math.trunc: hlir.TruncOp,
    round: hlir.RintOp,
}

_DATA = "an array's elements"
"""Among a number's roots."""


def fits(number: object) -> bool:
    """Whether a Python number has a dtype that holds it."""
    return type(number) in PYTHON_NUMBERS and (type(number) is not int or -(2**63) <= number < 2**63)


class Number(StandIn):
    __slots__ = ("_pinned", "_trace", "_value", "expr", "kind", "known", "name", "roots")

    def __init__(
        self, kind: type, value: SSAValue, name: str, known: Known | None = None, expr: Expr | None = None
    ) -> None:
        self.kind, self.name = kind, name
        self.known = known
        """`None` if it depends on an array's elements, or on a symbol that has no value in this call."""
        self.expr = expr
        """Set if it can serve as an extent."""
        self.roots: frozenset[Hashable] = frozenset() if expr is None else expr.symbols
        """The symbols and the integer arguments that it is computed from."""
        self._trace, self._value, self._pinned = current(), value, False
        frame = user_frame(sys._getframe()) if kind is bool and known is None else None
        if frame is not None and tests_bool_identity(frame.f_code):
            raise refusal("cannot use `is True` or `is False` on a traced bool", "use `==`, or np.where")

    @staticmethod
    def of_data(kind: type, value: SSAValue, name: str) -> Number:
        """One that comes from an array's elements."""
        number = Number(kind, value, name)
        number.roots = frozenset([_DATA])
        return number

    @property
    def is_data(self) -> bool:
        return _DATA in self.roots

    @property
    def value(self) -> SSAValue:
        current(self._trace)
        return self._value

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Makes `isinstance` answer as it would for the real thing."""
        return self.kind

    def concrete(self) -> Any | None:
        trace = current(self._trace)
        if self.known is None:
            elements = trace.evaluate(self._value)
            return None if elements is None else elements.item()
        if self.expr is not None:
            trace.symbols.fix_value(self.expr)
            excess = self.expr - self.known.example
            trace.builder.require([excess, -excess], f"the function was traced for another {self.expr}")
        elif self._value in trace.inputs:
            trace.pin(self._value)
        else:
            if self.kind is float:
                trace.symbols.fix(self.roots)
            remark = f", and {user_place()} needs it"
            trace.recipe.guard_value(self.known, f"a value computed from `{self.name}`", remark)
        self._pinned = True
        return self.known.example

    def pin(self) -> Any:
        """The number itself, which a guard keeps fixed from now on."""
        if (concrete := self.concrete()) is None and current().loop_variables is not None:
            raise refusal(
                f"Python needs the value of `{self.name}`, but a loop's body must serve all its values",
                "use np.where and NumPy's other functions on it, or write the loop with Python's `for`",
            )
        if concrete is None and self.is_data:
            purpose = "branch on" if self.kind is bool else "give Python"
            raise refusal(
                f"cannot {purpose} the value of an array while tracing, and `{self.name}` depends on one",
                "use np.where(condition, a, b) and NumPy's functions, or list the argument in static=",
            )
        if concrete is None:
            raise refusal(
                f"Python needs a value here that depends on the symbolic extent `{self.name}`",
                "use NumPy's functions on it, or give that axis a size in the Spec",
            )
        return concrete

    def check(self, test: Callable[[Any], bool]) -> bool:
        """Whether the number passes `test`. A guard keeps the answer fixed."""
        assert self.known is not None
        recipe, answer = current(self._trace).recipe, test(self.known.example)
        failure = f"`{self.name}` has a value that needs other code"
        recipe.guard(failure, "{}({}) is {}", recipe.constant(test), self.known.source, repr(answer))
        return answer

    def __bool__(self) -> bool:
        return bool(self.pin()) if self.kind is bool else bool(operator.ne(self, 0))

    def __index__(self) -> int:
        return operator.index(self.pin())

    def __int__(self) -> int:
        return int(self.pin())

    def __float__(self) -> float:
        return float(self.pin())

    def __hash__(self) -> int:
        return hash(self.pin())

    def converted(self, kind: type, rounding: Callable[..., Any] = math.trunc) -> Any:
        """It as an `int` or a `float`."""
        if self._pinned or kind is self.kind:
            return kind(rounding(self.pin()) if kind is int else self.pin()) if self._pinned else self
        b, known, function = current().locate(), self.known, rounding if kind is int else float
        if known is not None:
            if not fits(example := function(known.example)):
                return function(self.pin())
            known = _record(function, (self,), example, self.name)
        value = b.apply(ROUNDINGS[rounding], self.value) if self.kind is float else self.value
        value = as_integer(b, value) if kind is int and known is None else b.cast(value, PYTHON_NUMBERS[kind])
        number = Number(kind, value, self.name, known)
        number.roots = self.roots
        return number

    def __floor__(self) -> Any:
        return self.converted(int, math.floor)

    def __ceil__(self) -> Any:
        return self.converted(int, math.ceil)

    def __trunc__(self) -> Any:
        return self.converted(int)

    def __round__(self, digits: int | None = None) -> Any:
        return self.converted(int, round) if digits is None else round(self.pin(), digits)

    def __repr__(self) -> str:
        return self._shown(repr)

    def __format__(self, spec: str) -> str:
        return self._shown(lambda value: format(value, spec))

    def _shown(self, show: Callable[[Any], str]) -> str:
        if not is_tracing() or current() is not self._trace:
            return f"<traced {self.kind.__name__}>"
        if self._trace.texts.is_printing or (value := self.concrete()) is None:
            return self._trace.texts.placeholder(self, self.kind.__name__, show)
        return show(value)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(self.kind, name):
            raise AttributeError(f"{self.kind.__name__!r} object has no attribute {name!r}")
        return getattr(self.pin(), name)

    def __divmod__(self, other: Any) -> Any:
        return operator.floordiv(self, other), operator.mod(self, other)

    def __rdivmod__(self, other: Any) -> Any:
        return operator.floordiv(other, self), operator.mod(other, self)

    def __pos__(self) -> Any:
        return operator.mul(self, 1)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self.pin(), dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        return call(ufunc if method == "__call__" else getattr(ufunc, method), *inputs, **kwargs)


def from_extent(extent: Expr) -> int | Number:
    if extent.const is not None:
        return extent.const
    trace = current()
    known = None if trace.symbols.value(extent) is None else trace.symbols.known(extent)
    return Number(int, trace.locate().extent(extent), trace.symbols.name_of(extent), known, extent)


def settled(value: Any) -> Any:
    """The plain number, if `value` stands for one that is already fixed."""
    return value.pin() if isinstance(value, Number) and value._pinned else value


def as_extent(value: Any) -> Expr:
    """An integer that decides a shape or a position."""
    value = settled(value)
    if isinstance(value, Number) and value.expr is None and value.kind is int and value.known is not None:
        value.expr = extent_of_computed(value.roots, value.name, value.known)
    if isinstance(value, Number) and value.expr is not None:
        return value.expr
    return Expr.of(operator.index(value))


def as_count(number: Number) -> Expr | None:
    """An integer that bounds a loop, with no guard on its value. `None` if it cannot be an extent."""
    if not isinstance(fixed := settled(number), Number):
        return Expr.of(fixed)
    if number.expr is None and number.kind is int and number.known is not None:
        number.expr = extent_of_count(number.name, number.known)
    return number.expr


def integer_input(value: SSAValue, name: str, known: Known) -> int | Number:
    key = current().symbols.distinct((name, int))
    number = Number(int, value, name, known, extent_of_input(key, name, known))
    if number.expr is None:
        number.roots = frozenset([key])
    return number if number.expr is None or number.expr.const is None else current().pin(value).item()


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

_EXACT_ON_FLOATS = (operator.add, operator.sub, operator.mul, operator.neg, operator.abs, float)
_LEAST_OPERAND: dict[Callable[..., Any], int] = {math.sqrt: 0, math.log: 1, math.log2: 1, math.log10: 1}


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
        last.check(_is_negative)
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
    is_data = any(number.is_data for number in numbers)
    value = checked(b, function, op, values) if is_data else b.apply(op, *values)
    number = Number(kind, value, min(numbers, key=lambda each: each.known is not None).name, known)
    number.roots = frozenset().union(*(operand.roots for operand in numbers))
    return number


def _is_negative(number: Any) -> bool:
    return bool(number < 0)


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


for _function, _op in _OPS.items():
    _define_operator(_function, _op)
