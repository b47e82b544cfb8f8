"""The writes in which NumPy reads what it has already written. Any other acts as if it read first."""

from __future__ import annotations

from itertools import combinations
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray
from xdsl.ir import SSAValue

from cinn_xdsl.analysis.ranges import Ranges
from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.expr import ZERO, Expr, flatten
from cinn_xdsl.dialects import hlir
from cinn_xdsl.frontends.builder import shape_of
from cinn_xdsl.frontends.builder.axes import replaced
from cinn_xdsl.frontends.tracer.array import Array
from cinn_xdsl.frontends.tracer.context import builder, current, refusal
from cinn_xdsl.frontends.tracer.moving_slices import as_polynomial
from cinn_xdsl.frontends.tracer.write_through import ops_between

_COPY = "call .copy() on the values"


def expect_apart(target: Array, values: Any) -> None:
    if isinstance(values, Array) and values.memory is target.memory and values.type.size != 1:
        raise refusal("the values are a view of the array that is written, one element at a time", _COPY)


def expect_in_step(target: Array, source: Array) -> None:
    """For a copy between parts of two vectors, where only the running program knows which parts."""
    is_within = source.memory is target.memory and target.ndim == source.ndim == 1 and source.type.size != 1
    if is_within and not _reads_first(target, source):
        raise refusal("the values may overlap the vector that they are assigned to", _COPY)


def as_copied(target: Array, source: Any, value: SSAValue) -> SSAValue:
    """What `target[:] = source` stores, given the `value` that it would if the two were apart.

    Between vectors with different strides of one sign, as in `a[::2] = a[:5]`, NumPy copies in place.
    """
    if not isinstance(source, Array) or source.memory is not target.memory or target.ndim != 1:
        return value
    if not source.ndim or source.type.shape[-1].const in (0, 1):
        return value
    if _reads_first(target, source):
        return value
    if (written := _positions(target)) is None or (read := _positions(source)) is None:
        raise refusal("the values may overlap the vector that they are assigned to", _COPY)
    _, among_written, among_read = np.intersect1d(written, read, return_indices=True)
    if (among_written == among_read).all():
        return value
    if (one := target.layout.strides) is None or (other := source.layout.strides) is None:
        raise refusal("the values overlap the vector that they are assigned to", _COPY)
    current().relied_on |= target.layout.inputs
    offset = among_written[0] * one[-1] - among_read[0] * other[-1]
    turns = _turns(len(written), offset, one[-1], other[-1])
    is_plain = (turns == np.arange(len(turns))).all()
    return value if is_plain else builder().take(value, builder().constant(turns, DType.i64), 0)


def _reads_first(target: Array, source: Array) -> bool:
    return _is_safe(_direction(target), _direction(source)) or _meet_only_in_place(target, source)


def _index(vector: Array, named: dict[SSAValue, str]) -> tuple[Expr, ...] | None:
    """Where its element `i` is in its base. `named` gains a symbol for each position that is computed."""
    if (ops := ops_between(vector.memory.read(), vector.value)) is None:
        return None
    index = (*[ZERO] * (vector.ndim - 1), Expr.of("i.id"))
    for op in reversed(ops):
        if isinstance(op, hlir.ViewOp):
            index = op.source_index(index)
        elif isinstance(op, hlir.PadOp):
            index = tuple(position - low for position, low in zip(index, op.low.data))
        elif isinstance(op, hlir.GatherOp):
            axis = op.axis.data
            first, position = (as_polynomial(op.indices, named, at) for at in (ZERO, index[axis]))
            index = replaced(index, axis, first % shape_of(op.input)[axis] + position - first)
        elif not isinstance(op, hlir.SelectOp):
            return None
    return index


def _direction(vector: Array) -> list[Any] | None:
    """How far one step of it moves along each axis of its base."""
    if (index := _index(vector, {})) is None:
        return None
    offset = flatten(index, shape_of(vector.memory.read()))
    steps = [position.stride("i.id") for position in index]
    if None in steps:
        steps = [Ranges().simplify(offset).stride("i.id")]
    return None if None in steps else steps


def _is_safe(one: list[Any] | None, other: list[Any] | None) -> bool:
    """Equal or opposite directions are, however the base lies in memory."""
    if one is None or other is None:
        return False
    return one == other or one == [-step for step in other]


def _meet_only_in_place(target: Array, source: Array) -> bool:
    """Whether an element that they share has one position in both, as in `a[:, j] = a[j]`."""
    named: dict[SSAValue, str] = {}
    if (written := _index(target, named)) is None or (read := _index(source, named)) is None:
        return False
    gaps = [one - other.substitute({"i.id": Expr.of("j.id")}) for one, other in zip(written, read)]
    apart = Expr.of("i.id") - Expr.of("j.id")
    return any(apart in (one + other, -one - other) for one, other in combinations(gaps, 2))


def _positions(vector: Array) -> NDArray[Any] | None:
    """Of its elements, among those of its base in C's order."""
    named: dict[SSAValue, str] = {}
    index, count = _index(vector, named), vector.type.shape[-1].const
    if index is None or count is None:
        return None
    offset, known = flatten(index, shape_of(vector.memory.read())), {}
    for position, symbol in named.items():
        if (given := current().evaluate(position)) is not None:
            known[symbol] = Expr.of(given.flat[0])
    if (offset := offset.substitute(known)).symbols - {"i.id"}:
        return None
    numbers: Any = np.arange(count)
    return np.broadcast_to(offset.evaluate({"i.id": numbers}), count)


def _turns(count: int, offset: int, written_step: int, read_step: int) -> NDArray[Any]:
    """Which of the source's elements each one gets. The source starts `offset` elements after the target."""
    reach = abs(offset) + count * max(abs(written_step), abs(read_step))
    memory = np.empty(2 * reach + 1, np.int64)
    written, read = (
        as_strided(memory[reach + start :], (count,), (step * memory.itemsize,))
        for start, step in ((0, written_step), (offset, read_step))
    )
    read[:] = np.arange(count)
    written[:] = read
    return written.copy()
