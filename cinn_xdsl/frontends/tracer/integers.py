"""Makes an extent of an integer that decides a shape, as in `x[:k]`. One that changes gets a symbol."""

from __future__ import annotations

import math
import operator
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
from cinn_xdsl.frontends.tracer.choices import Retrace
from cinn_xdsl.frontends.tracer.context import Input, StandIn, current
from cinn_xdsl.frontends.tracer.number import Number, from_extent, settled
from cinn_xdsl.frontends.tracer.user_code import user_place

# Sums and products of larger integers could overflow in an index.
_LARGEST = 2**31
# Each that stands for a computed integer costs every call an empty array.
_MOST_SYMBOLS = 16


_POLYNOMIAL: dict[type, Callable[[Any, Any], Any]] = {
    hlir.AddOp: operator.add,
    hlir.SubOp: operator.sub,
    hlir.MulOp: operator.mul,
}


def as_extent(value: Any) -> Expr:
    """An integer that decides a shape or a position."""
    value = settled(value)
    if issubclass(type(value), StandIn) and issubclass(value.__class__, np.integer):
        value = value if (number := _as_python_int(value.value)) is None else number
    if isinstance(value, Number) and value.expr is None and value.kind is int and value.known is not None:
        value.expr = _extent_of_computed(value.roots, value.name, value.known)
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
        number.expr = _extent_of_count(number.name, number.known)
    return number.expr


def integer_input(value: SSAValue, name: str, known: Known) -> int | Number:
    key = current().symbols.distinct((name, int))
    number = Number(int, value, name, known, _extent_of_input(key, name, known))
    if number.expr is None:
        number.roots = frozenset([key])
    return number if number.expr is None or number.expr.const is None else current().pin(value).item()


def _extent_of_input(key: Hashable, name: str, known: Known) -> Expr | None:
    """It has one only if an earlier trial found that it decides a shape, since a symbol slows the call."""
    trace = current()
    choices = trace.symbols.choices
    trace.symbols.integers[key] = has_changed = choices.has_changed(key, known.example)
    if key not in choices.integers:
        return None
    if has_changed and (extent := _bind(key, name, known)) is not None:
        return extent
    need = choices.needs.get(choices.symbol_for(key), "a shape")
    trace.recipe.guard_value(known, f"`{name}`", f", and {need} needs its value")
    return Expr.of(known.example)


def _extent_of_computed(roots: frozenset[Hashable], name: str, known: Known) -> Expr | None:
    """`None` if a guard on its value is likely to hold."""
    symbols = current().symbols
    integers = roots & symbols.integers.keys()
    varies = integers != roots or any(map(symbols.integers.get, integers))
    if varies and integers:
        symbols.choices.integers |= integers
        symbols.choices.lessons += 1
        raise Retrace
    # It is no polynomial in the symbols, as with `int(0.8 * n)`, so it gets one of its own.
    key = symbols.distinct(user_place())
    if (symbols.choices.has_changed(key, known.example) or varies) and len(symbols.values) < _MOST_SYMBOLS:
        return _bind(key, name, known)
    return None


def _extent_of_count(name: str, known: Known) -> Expr | None:
    """The bound of a loop is expected to change, so it has a symbol from the first call."""
    symbols = current().symbols
    return None if symbols.choices.exact else _bind(symbols.distinct(("count", name)), name, known)


def _bind(key: Hashable, name: str, known: Known) -> Expr | None:
    """A symbol takes its value from an input's shape, so an empty array carries the integer."""
    trace, is_negative = current(), known.example < 0
    recipe, size = trace.recipe, ~known.example if is_negative else known.example
    if size >= _LARGEST:
        return None
    source = recipe.derive("~{}", known.source) if is_negative else known.source
    if (extent := trace.symbols.extent(key, name, Known(source, size))).const is not None:
        return None
    recipe.guard(f"`{name}` has another sign, or is very large", f"0 <= {{}} < {_LARGEST}", source)
    if (expected := trace.symbols.known(extent).source) != source:
        recipe.guard(f"`{name}` is no longer {trace.symbols.name_of(extent)}", "{} == {}", source, expected)
    carrier = recipe.derive("{}(({}, 0), '?')", recipe.constant(np.empty), source)
    trace.add_input(Input(f"{name}.size", carrier, True, None), DType.bool, (extent, 0))
    return -extent - 1 if is_negative else extent
