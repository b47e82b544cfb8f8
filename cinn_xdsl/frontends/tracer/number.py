"""The stand-in for a Python number that may differ between calls: an argument, or a symbolic extent.

`arithmetic` gives it its operators.
"""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Callable, Hashable
from typing import Any, cast

import numpy as np
from xdsl.ir import Operation, SSAValue

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.base.guards import fits
from cinn_xdsl.base.recipe import Known
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.builder import dtype_of, splat_of
from cinn_xdsl.frontends.tracer.context import StandIn, current, is_tracing, refusal
from cinn_xdsl.frontends.tracer.dispatch import call
from cinn_xdsl.frontends.tracer.integers import extent_of_computed, extent_of_count, extent_of_input
from cinn_xdsl.frontends.tracer.user_code import tests_bool_identity, user_frame, user_place

PYTHON_NUMBERS: dict[type, DType] = {bool: DType.bool, int: DType.i64, float: DType.f64}

_POLYNOMIAL: dict[type, Callable[[Any, Any], Any]] = {
    hlir.AddOp: operator.add,
    hlir.SubOp: operator.sub,
    hlir.MulOp: operator.mul,
}

_DATA = "an array's elements"
"""Among a number's roots."""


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
                "use np.where and `&`, index an array and not a list, or write the loop with Python's `for`",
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

    def check(self, test: Callable[..., bool], *arguments: object) -> bool:
        """The value of `test(number, *arguments)`. A guard keeps the answer fixed."""
        assert self.known is not None
        recipe, answer = current(self._trace).recipe, test(self.known.example, *arguments)
        failure = f"`{self.name}` has a value that needs other code"
        # The entry checks the types only after the guards, and `test` may cost anything on another type.
        sources = self.known.source, self.kind.__name__, recipe.constant(test), repr(answer)
        check = "type({0}) is {1} and {2}({0}, *{4}) is {3}"
        recipe.guard(failure, check, *sources, recipe.constant(arguments))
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
    if issubclass(type(value), StandIn) and issubclass(value.__class__, np.integer):
        value = value if (number := _as_python_int(value.value)) is None else number
    if isinstance(value, Number) and value.expr is None and value.kind is int and value.known is not None:
        value.expr = extent_of_computed(value.roots, value.name, value.known)
    if isinstance(value, Number) and value.expr is not None:
        return value.expr
    return Expr.of(operator.index(value))


def _listed(vector: SSAValue) -> list[SSAValue] | None:
    """The scalars of which a tuple has made it, as in `np.prod(x.shape)`."""
    pieces = vector.owner.inputs if isinstance(vector.owner, hlir.ConcatOp) else [vector]
    makers = (piece.owner for piece in pieces)
    items = [op.input for op in makers if isinstance(op, hlir.ReshapeOp) and not op.source.rank]
    return items if len(items) == len(pieces) and hlir.type_of(vector).rank == 1 else None


def _as_python_int(value: SSAValue, depth: int = 4) -> Any | None:
    """A NumPy integer that is an argument, or a little arithmetic on those, which can then be a symbol."""
    trace, op = current(), value.owner
    if (input := trace.inputs.get(value)) is not None and input.number and fits(int(input.number.example)):
        known = Known(trace.recipe.derive("int({})", input.number.source), int(input.number.example))
        return Number(int, trace.builder.cast(value, DType.i64), input.name, known)
    if dtype_of(value) is not DType.i64:
        return None
    if isinstance(op, hlir.ExtentOp):
        return from_extent(op.value.data)
    if isinstance(op, hlir.ProdOp) and depth and (items := _listed(op.input)) is not None:
        factors: list[Any] = [_as_python_int(item, depth - 1) for item in items]
        return None if any(factor is None for factor in factors) else math.prod(factors)
    if not depth or (function := _POLYNOMIAL.get(type(op))) is None:
        return None if (constant := splat_of(value)) is None else int(constant)
    operands = [_as_python_int(operand, depth - 1) for operand in cast(Operation, op).operands]
    return None if any(operand is None for operand in operands) else function(*operands)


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
