"""The stand-in for a Python number that may differ between calls: an argument, or a symbolic extent.

`arithmetic` gives it its operators, and `integers` makes an extent of it.
"""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.base.recipe import Known
from cinn_xdsl.frontends.tracer.context import StandIn, current, is_tracing, refusal
from cinn_xdsl.frontends.tracer.dispatch import array_ufunc
from cinn_xdsl.frontends.tracer.user_code import tests_bool_identity, user_frame, user_place

PYTHON_NUMBERS: dict[type, DType] = {bool: DType.bool, int: DType.i64, float: DType.f64}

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

    __array_ufunc__ = array_ufunc


def from_extent(extent: Expr) -> int | Number:
    if extent.const is not None:
        return extent.const
    trace = current()
    known = None if trace.symbols.value(extent) is None else trace.symbols.known(extent)
    return Number(int, trace.locate().extent(extent), trace.symbols.name_of(extent), known, extent)


def settled(value: Any) -> Any:
    """The plain number, if `value` stands for one that is already fixed."""
    return value.pin() if isinstance(value, Number) and value._pinned else value
