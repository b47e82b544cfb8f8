"""Makes symbols of the Python integers that decide a shape and keep changing, as `k` does in `x[:k]`."""

from __future__ import annotations

from collections.abc import Hashable

import numpy as np

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.expr import Expr
from cinn_xdsl.base.recipe import Known
from cinn_xdsl.frontends.tracer.choices import Retrace
from cinn_xdsl.frontends.tracer.context import Input, current
from cinn_xdsl.frontends.tracer.user_code import user_place

# Sums and products of larger integers could overflow in an index.
_LARGEST = 2**31
# Each that stands for a computed integer costs every call an empty array.
_MOST_SYMBOLS = 16


def extent_of_input(key: Hashable, name: str, known: Known) -> Expr | None:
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


def extent_of_computed(roots: frozenset[Hashable], name: str, known: Known) -> Expr | None:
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


def extent_of_count(name: str, known: Known) -> Expr | None:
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
