"""The stand-in for `max(x.max(), 1e-8)`, which is a NumPy scalar in some calls and a Python number in others.

Arithmetic is done on both. That ends where the two promote alike, as they usually do beside an array.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from itertools import product
from typing import Any, NoReturn

import numpy as np
from xdsl.ir import SSAValue

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.tracer.array import Array
from cinn_xdsl.frontends.tracer.context import StandIn, builder, current, refusal
from cinn_xdsl.frontends.tracer.dispatch import Route, array_ufunc, stand_ins
from cinn_xdsl.frontends.tracer.number import PYTHON_NUMBERS, Number
from cinn_xdsl.frontends.tracer.operands import as_array, as_operand, as_value, element_type, probe

_HINT = "use np.maximum or np.minimum, or give both one type, as in max(float(a), 0.0)"

_PROMOTING = {np.where, np.clip, np.ndarray.clip, np.ndarray.__pow__}
_CONVERTING = {np.array, np.asarray, np.stack, np.full, np.ndarray.__getitem__, np.ndarray.__setitem__}


class Undecided(StandIn):
    __slots__ = ("is_numpy", "numpy", "python")
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, is_numpy: SSAValue, numpy: Array, python: Any) -> None:
        self.is_numpy, self.numpy, self.python = is_numpy, numpy, python

    def map(self, function: Callable[[Any], Any]) -> Any:
        numpy = function(self.numpy)
        try:
            return either(self.is_numpy, numpy, function(self.python))
        except (ArithmeticError, ValueError):
            self.refuse()

    def merged(self, dtype: DType) -> Array:
        values = (as_value(as_operand(each), dtype) for each in (self.numpy, self.python))
        return Array(builder().select(self.is_numpy, *values), scalar=True)

    def concrete(self) -> Any | None:
        if (is_numpy := current().evaluate(self.is_numpy)) is None:
            self.refuse()
        value = self.numpy if is_numpy else self.python
        return value.concrete() if isinstance(value, StandIn) else value

    def refuse(self) -> NoReturn:
        kinds = f"{self.numpy.dtype} or a Python {self.python.__class__.__name__}"
        raise refusal(f"whether this min() or max() gives {kinds} depends on values, and matters here", _HINT)

    def pin(self) -> Any:
        return self.refuse() if (value := self.concrete()) is None else value

    def __bool__(self) -> bool:
        return bool(self.merged(DType.bool))

    def __float__(self) -> float:
        return float(self.merged(DType.f64))

    def __index__(self) -> int:
        return operator.index(self.pin())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self.pin(), dtype)

    def __getattr__(self, name: str) -> Any:
        return getattr(object(), name) if name.startswith("_") else self.refuse()

    def __repr__(self) -> str:
        return current().texts.placeholder(self, "number", repr)

    def __format__(self, spec: str = "") -> str:
        return current().texts.placeholder(self, "number", lambda value: format(value, spec))

    __str__ = __format__

    __array_ufunc__ = array_ufunc


def either(condition: SSAValue, if_true: Any, if_false: Any) -> Any:
    """Python's conditional expression, of two scalars."""
    b, pair = builder(), (if_true, if_false)
    if Undecided in map(type, pair):
        flags, numpys, pythons = zip(*map(_sides, pair))
        return Undecided(
            b.select(condition, *flags), _either_side(condition, numpys), _either_side(condition, pythons)
        )
    kinds = [value.__class__ for value in pair]
    if kinds[0] is kinds[1] and kinds[0] in PYTHON_NUMBERS:
        values = (as_value(value, PYTHON_NUMBERS[kinds[0]]) for value in pair)
        return Number.of_data(kinds[0], b.select(condition, *values), "min() or max()")
    if kinds[0] is kinds[1] and issubclass(kinds[0], np.generic):
        return Array(b.select(condition, *(as_array(value).value for value in pair)), scalar=True)
    if issubclass(kinds[0], np.generic) and kinds[1] in PYTHON_NUMBERS:
        return Undecided(condition, as_array(if_true), if_false)
    if issubclass(kinds[1], np.generic) and kinds[0] in PYTHON_NUMBERS:
        return Undecided(b.apply(hlir.NotOp, condition), as_array(if_false), if_true)
    if (answer := current().evaluate(condition)) is None:
        names = " or ".join(kind.__name__ for kind in kinds)
        raise refusal(f"whether this min() or max() gives {names} depends on values", _HINT)
    return if_true if answer else if_false


def _sides(value: Any) -> tuple[SSAValue, Any, Any]:
    """Whether it is NumPy's, and it as either. `None` is for what it never is."""
    if type(value) is Undecided:
        return value.is_numpy, value.numpy, value.python
    is_numpy = value.__class__ not in PYTHON_NUMBERS
    return builder().constant(is_numpy, DType.bool), value if is_numpy else None, None if is_numpy else value


def _either_side(condition: SSAValue, pair: tuple[Any, Any]) -> Any:
    present = [value for value in pair if value is not None]
    value = either(condition, *present) if len(present) == 2 else present[0]
    return as_array(value) if isinstance(value, np.generic) else value


def _operate(function: Callable[..., Any], *operands: Any) -> Any:
    """The result is a Python number only where every operand is one."""
    flags, numpys, pythons = zip(*map(_sides, operands))
    if any(python is None for python in pythons):
        return function(*_promoted(operands, operands))
    if len(undecided := [value for value in operands if type(value) is Undecided]) == 1:
        return undecided[0].map(
            lambda side: function(*(side if type(x) is Undecided else x for x in operands))
        )
    merged = [_promoted([value], [value, other])[0] for value, other in zip(operands, reversed(numpys))]
    return either(builder().apply(hlir.OrOp, *flags), function(*merged), function(*pythons))


def _promoted(args: Any, operands: Any) -> list[Any]:
    """`args` with a NumPy scalar for each undecided one, if the dtype of `operands` together is certain."""
    sides = [(x.numpy, x.python) if type(x) is Undecided else (x,) for x in operands if x is not None]
    dtypes = {np.result_type(*(probe(as_operand(x)) for x in chosen)) for chosen in product(*sides)}
    if len(dtypes) > 1:
        next(value for value in args if type(value) is Undecided).refuse()
    dtype = element_type(dtypes.pop())
    return [value.merged(dtype) if type(value) is Undecided else value for value in args]


def _strong(value: Any) -> Any:
    """For where NumPy makes an array of each number, so that no type is weak."""
    if type(value) in (tuple, list):
        return type(value)(map(_strong, value))
    if type(value) is slice:
        return slice(*_strong((value.start, value.stop, value.step)))
    if type(value) is Undecided and value.numpy.type.dtype is PYTHON_NUMBERS[value.python.__class__]:
        return value.merged(value.numpy.type.dtype)
    return value


def with_undecided(route: Route, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    if Undecided not in map(type, stand_ins(args)):
        return route(function, args, kwargs)
    if function is np.ndarray.__setitem__ and type(args[2]) is Undecided:
        args = *args[:2], args[2].merged(element_type(args[0].dtype))
    if function is np.where and type(args[0]) is Undecided:
        args = args[0].merged(DType.bool), *args[1:]
    if function in _CONVERTING:
        args = _strong(args)
    elif Undecided in map(type, args) and (isinstance(function, np.ufunc) or function in _PROMOTING):
        args = _promoted(args, args[function is np.where :])
    return route(function, [arg.pin() if type(arg) is Undecided else arg for arg in args], kwargs)


def _define_operator(function: Callable[..., Any]) -> None:
    setattr(Undecided, f"__{function.__name__}__", lambda *operands: _operate(function, *operands))
    setattr(Undecided, f"__r{function.__name__}__", lambda self, other: _operate(function, other, self))


for _name in (
    "add",
    "sub",
    "mul",
    "truediv",
    "floordiv",
    "mod",
    "pow",
    "neg",
    "abs",
    "eq",
    "ne",
    "lt",
    "le",
    "gt",
    "ge",
):
    _define_operator(getattr(operator, _name))
