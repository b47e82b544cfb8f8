"""The stand-in for a Python number that may differ between calls: an argument, or a symbolic extent.

Arithmetic on one is recorded twice: as ops, for when the result meets an array, and in the recipe, for when
Python needs the result itself. So `if rate > 0` adds a guard on the comparison, and not on `rate`.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.tracer.choices import Retrace
from cinn_xdsl.frontends.tracer.context import Input, StandIn, current, refusal
from cinn_xdsl.frontends.tracer.dispatch import call
from cinn_xdsl.frontends.tracer.extents import ON_EXTENTS, assume, extent_result, require_divisor
from cinn_xdsl.frontends.tracer.recipe import Known
from cinn_xdsl.frontends.tracer.user_code import user_place

PYTHON_NUMBERS: dict[type, DType] = {bool: DType.bool, int: DType.i64, float: DType.f64}

# Sums and products of larger integers could overflow in an index.
_LARGEST_SYMBOL = 2**31
# Each that stands for a computed integer costs every call an empty array.
_MOST_SYMBOLS = 16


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

    @property
    def value(self) -> SSAValue:
        current(self._trace)
        return self._value

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Makes `isinstance` answer as it would for the real thing."""
        return self.kind

    def concrete(self) -> Any | None:
        if self.known is None:
            return None
        trace = current(self._trace)
        if self.expr is not None:
            trace.symbols.fix_value(self.expr)
            excess = self.expr - self.known.example
            trace.builder.require(
                [excess, -excess], f"the function was traced for {self.expr} = {self.known[1]}"
            )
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
        if (concrete := self.concrete()) is None:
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

    def __round__(self, digits: int | None = None) -> Any:
        return round(self.pin(), digits)

    def __repr__(self) -> str:
        return self.name if self.known is None else repr(self.pin())

    def __format__(self, spec: str) -> str:
        return self.name if self.known is None else format(self.pin(), spec)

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
        value.expr = _as_symbol(value, value.known)
    if isinstance(value, Number) and value.expr is not None:
        return value.expr
    return Expr.of(operator.index(value))


def integer_argument(value: SSAValue, name: str, known: Known) -> int | Number:
    """It is a symbol only if an earlier trial found that it decides a shape, since that slows the call."""
    trace, number = current(), Number(int, value, name, known)
    key, choices = trace.symbols.distinct(name), trace.symbols.choices
    trace.symbols.integers[key] = has_changed = choices.has_changed(key, known.example)
    if key not in choices.integers:
        number.roots = frozenset([key])
        return number
    if not has_changed or (extent := _bind(key, name, known)) is None:
        need = choices.needs.get(choices.symbol_for(key), "a shape")
        trace.recipe.guard_value(known, f"`{name}`", f", and {need} needs its value")
        return int(number)
    return Number(int, value, name, known, extent)


def _as_symbol(number: Number, known: Known) -> Expr | None:
    """The extent for an integer that Python computes, if a guard on its value would keep failing."""
    symbols, place = current().symbols, user_place()
    integers = number.roots & symbols.integers.keys()
    varies = integers != number.roots or any(map(symbols.integers.get, integers))
    if varies and integers:
        symbols.choices.integers |= integers
        symbols.choices.lessons += 1
        raise Retrace
    # It is no polynomial, as with `int(0.8 * n)`.
    key = symbols.distinct(place)
    if (symbols.choices.has_changed(key, known.example) or varies) and len(symbols.values) < _MOST_SYMBOLS:
        return _bind(key, number.name, known)
    return None


def _bind(key: Hashable, name: str, known: Known) -> Expr | None:
    """A symbol takes its value from an input's shape, so an empty array carries the integer's."""
    trace, is_negative = current(), known.example < 0
    recipe, size = trace.recipe, ~known.example if is_negative else known.example
    if size >= _LARGEST_SYMBOL:
        return None
    source = recipe.derive("~{}", known.source) if is_negative else known.source
    extent = trace.symbols.extent(key, name, Known(source, size))
    if extent.const is not None:
        return None
    failure = f"`{name}` has another sign, or is very large"
    recipe.guard(failure, f"0 <= {{}} < {_LARGEST_SYMBOL}", source)
    carrier = recipe.derive("{}(({}, 0), '?')", recipe.constant(np.empty), source)
    trace.add_input(Input(f"{name}.size", carrier, True, None), DType.bool, (extent, 0))
    failure = f"`{name}` is no longer {trace.symbols.name_of(extent)}"
    recipe.guard(failure, "{} == {}", source, trace.symbols.known(extent).source)
    return -extent - 1 if is_negative else extent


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

MATH_OPS: dict[Callable[..., Any], type[hlir.ElementwiseOp]] = {
    math.sqrt: hlir.SqrtOp,
    math.exp: hlir.ExpOp,
    math.log: hlir.LogOp,
    math.log2: hlir.Log2Op,
    math.log10: hlir.Log10Op,
    math.sin: hlir.SinOp,
    math.cos: hlir.CosOp,
    math.tan: hlir.TanOp,
    math.tanh: hlir.TanhOp,
    math.erf: hlir.ErfOp,
}

_DIVISIONS = (operator.truediv, operator.floordiv, operator.mod)
_EXACT_ON_FLOATS = (operator.add, operator.sub, operator.mul, operator.neg, operator.abs)
_LEAST_OPERAND: dict[Callable[..., Any], int] = {math.sqrt: 0, math.log: 1, math.log2: 1, math.log10: 1}


def call_math(function: Callable[..., Any], *args: Any) -> Any:
    """One of `MATH_OPS`, without specialising on its argument."""
    if len(args) == 1 and isinstance(args[0], Number):
        return _compute(function, MATH_OPS[function], *args)
    return function(*args)


def _compute(function: Callable[..., Any], op: type[hlir.ElementwiseOp], *operands: Any) -> Any:
    operands = tuple(map(settled, operands))
    numbers = [operand for operand in operands if isinstance(operand, Number)]
    if not numbers:
        return function(*operands)
    if not all(isinstance(operand, Number) or type(operand) in PYTHON_NUMBERS for operand in operands):
        return NotImplemented
    builder = current().locate()
    unknown = [number for number in numbers if number.known is None]
    if (result := _on_extents(function, operands)) is not None:
        return from_extent(result) if isinstance(result, Expr) else result
    # Only the type of an unknown number's example matters.
    examples = [(x.known.example if x.known else x.kind(1)) if isinstance(x, Number) else x for x in operands]
    example, name = function(*examples), (unknown or numbers)[0].name
    if not all(map(fits, [example, *examples])):
        return function(*(x.pin() if isinstance(x, Number) else x for x in operands))
    known = None if unknown else _record(function, operands, example, name)
    if known is not None and type(example) is bool:
        return example
    dtype = PYTHON_NUMBERS[max(map(type, [example, *examples]), key=list(PYTHON_NUMBERS).index)]
    values = [builder.cast(x.value, dtype) if isinstance(x, Number) else x for x in operands]
    number = Number(type(example), builder.apply(op, *values), name, known)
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
    if function in _DIVISIONS:
        return extent is not None or not isinstance(last, Number)
    if extent is not None and function in _LEAST_OPERAND:
        return assume(extent - _LEAST_OPERAND[function])
    return function in _EXACT_ON_FLOATS


def _on_extents(function: Callable[..., Any], operands: tuple[Any, ...]) -> Expr | bool | None:
    """The result as an extent or a known truth value, where it is one."""
    if function in _DIVISIONS and isinstance(last := operands[-1], Number) and last.expr is not None:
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
    name, compute = function.__name__.rstrip("_"), partial(_compute, function, op)
    setattr(Number, f"__{name}__", lambda *operands: compute(*operands))
    if issubclass(op, hlir.BinaryOp):
        setattr(Number, f"__r{name}__", lambda self, other: compute(other, self))


for _function, _op in _OPS.items():
    _define_operator(_function, _op)
