"""Elementwise operations, casts and reducers on a kernel's values. A long one is written as a function."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from cinn_xdsl.backends.c.library import STORED_AS
from cinn_xdsl.backends.c.scalars import CEmitter
from cinn_xdsl.backends.c.vectors import VectorEmitter
from cinn_xdsl.backends.elements import casts, reducers, table
from cinn_xdsl.backends.elements.emitter import Value, Values
from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.dialects.loop.values import FUNCTIONS

# These are one operator or one call as they stand, unless their result must be rounded to f16 or bf16.
_SHORT = {
    *("add", "subtract", "multiply", "divide", "multiply_add", "sqrt", "negative", "where"),
    *("floor", "ceil", "trunc", "rint", "invert", "bitwise_and", "bitwise_or", "bitwise_xor"),
    *("equal", "not_equal", "less", "less_equal", "greater", "greater_equal"),
}


def typed(x: Value, dtype: DType) -> Value:
    """The IR's integers have no sign, so each op says which it needs."""
    return x.to(dtype.accumulator)


def apply(name: str, dtype: DType, operands: Values) -> Value:
    """The NumPy ufunc `name`, on data of `dtype`."""
    operands = list(map(typed, operands, table.operand_dtypes(name, dtype, len(operands))))
    expansion = next((each for each in table.EXPANSIONS.get(name, ()) if dtype.kind in each.kinds), None)
    if expansion is None:
        return table.apply(name, dtype, operands)
    rounds = expansion.rounds and dtype is not dtype.accumulator
    # Against a constant, these are one comparison.
    is_clip = name in ("minimum", "maximum") and any(x.known is not None for x in operands)
    if not rounds and (name in _SHORT or expansion.shared or is_clip):
        return table.apply(name, dtype, operands)
    result = FUNCTIONS[name].RESULT if name in FUNCTIONS else None
    return _outlined(f"{name}_{dtype}", lambda *xs: table.apply(name, dtype, xs), operands, result or dtype)


def cast(x: Value, source: DType, result: DType) -> Value:
    saturates = source.kind == "f" and result.kind in "iu"
    if saturates or (result is not result.accumulator and result is not source):
        name = f"cast_{source}_to_{result}"
        return _outlined(name, lambda x: casts.cast(x, source, result), [typed(x, source)], result)
    return casts.cast(typed(x, source), source, result)


def combine(kind: str, dtypes: Sequence[DType], state: Values, other: Values) -> Values:
    if kind in reducers.PLAIN_REDUCERS:
        return [apply(reducers.PLAIN_REDUCERS[kind], dtypes[0], [other[0], state[0]])]
    return reducers.combine(kind, dtypes, *(list(map(typed, side, dtypes)) for side in (state, other)))


def from_memory(bits: Value, dtype: DType) -> Value:
    if dtype is DType.f16:
        return _outlined("unpack_f16", lambda bits: casts.decode(bits, dtype), [bits], dtype)
    return casts.decode(bits, dtype) if dtype in STORED_AS else bits


def to_memory(x: Value, dtype: DType) -> Value:
    if dtype is DType.f16:
        return _outlined("pack_f16", lambda x: casts.encode(x, dtype), [x], DType.u16)
    return casts.encode(x, dtype) if dtype in STORED_AS else typed(x, dtype)


def _outlined(name: str, formula: Callable[..., Value], operands: Values, result: DType) -> Value:
    emitter = operands[0].emitter
    assert isinstance(emitter, CEmitter | VectorEmitter)
    return emitter.outlined(name, formula, operands, result.accumulator)
