"""The functions that join, repeat or pad arrays."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from cinn_xdsl.base.dtypes import DType
from cinn_xdsl.base.errors import CinnTypeError, CinnValueError
from cinn_xdsl.base.expr import ZERO, Expr
from cinn_xdsl.frontends.builder import PAD_MODES, shape_of
from cinn_xdsl.frontends.builder.axes import normal_axis
from cinn_xdsl.frontends.tracer.array import Array
from cinn_xdsl.frontends.tracer.context import builder, refusal
from cinn_xdsl.frontends.tracer.dispatch import OUTSIDE, expect_default, implements
from cinn_xdsl.frontends.tracer.functions.views import at_least
from cinn_xdsl.frontends.tracer.number import as_extent
from cinn_xdsl.frontends.tracer.operands import (
    as_array,
    as_axes,
    as_extents,
    as_operand,
    as_value,
    element_type,
    is_sequence,
    probe,
)


def _common(arrays: Iterable[Any], dtype: Any, casting: Any) -> list[SSAValue]:
    """The pieces, in the dtype of the whole."""
    if not hasattr(arrays, "__getitem__"):
        raise CinnTypeError(f"the arrays to join must be a sequence, not {type(arrays).__name__}")
    pieces = [as_array(array) for array in arrays]
    whole = np.concatenate([probe(piece) for piece in pieces], dtype=dtype, casting=casting)
    return [as_value(piece, element_type(whole.dtype)) for piece in pieces]


@implements(np.concatenate)
def concatenate(
    arrays: Any, /, axis: Any = 0, out: None = None, *, dtype: Any = None, casting: Any = "same_kind"
) -> Array:
    expect_default("out", out, None)
    b, pieces = builder(), _common(arrays, dtype, casting)
    return Array(b.concat(list(map(b.ravel, pieces))) if axis is None else b.concat(pieces, as_axes(axis)))


@implements(np.stack)
def stack(
    arrays: Any, axis: Any = 0, out: None = None, *, dtype: Any = None, casting: Any = "same_kind"
) -> Array:
    expect_default("out", out, None)
    return Array(builder().stack(_common(arrays, dtype, casting), as_axes(axis)))


@implements(np.hstack)
def hstack(tup: Any, *, dtype: Any = None, casting: Any = "same_kind") -> Array:
    pieces = [at_least(1, piece) for piece in tup]
    return concatenate(pieces, int(bool(pieces) and pieces[0].ndim > 1), dtype=dtype, casting=casting)


@implements(np.vstack)
def vstack(tup: Any, *, dtype: Any = None, casting: Any = "same_kind") -> Array:
    return concatenate([at_least(2, piece) for piece in tup], dtype=dtype, casting=casting)


@implements(np.column_stack)
def column_stack(tup: Any) -> Array:
    pieces = map(as_array, tup)
    return concatenate([piece if piece.ndim > 1 else at_least(2, piece).T for piece in pieces], 1)


@implements(np.roll)
def roll(a: Any, shift: Any, axis: Any = None) -> Array:
    b, value, shifts = builder(), as_array(a).value, as_extents(shift)
    shape, axes = shape_of(value), as_axes(0 if axis is None else axis)
    value = b.ravel(value) if axis is None else value
    for which, axis in np.broadcast(np.arange(len(shifts)), np.array(axes, int)):
        value = b.roll(value, shifts[which], int(axis))
    return Array(b.reshape(value, shape))


@implements(np.repeat, np.ndarray.repeat)
def repeat(a: Any, repeats: Any, axis: Any = None) -> Array:
    b, value = builder(), as_array(a).value
    value = b.ravel(value) if axis is None or not shape_of(value) else value
    axis, counts = normal_axis(axis or 0, len(shape_of(value))), as_extents(repeats)
    if len(counts) == 1:
        return Array(b.repeat(value, counts[0], axis))
    b.agree(shape_of(value)[axis], Expr.of(len(counts)), f"{len(counts)} counts do not fit axis {axis}")
    positions = np.repeat(np.arange(len(counts)), [int(count) for count in repeats])
    return Array(b.take(value, b.constant(positions, DType.i64), axis))


@implements(np.tile)
def tile(A: Any, reps: Any) -> Array:
    return Array(builder().tile(as_array(A).value, as_extents(reps)))


@implements(np.pad)
def pad(
    array: Any,
    pad_width: Any,
    mode: Any = "constant",
    *,
    constant_values: Any = None,
    reflect_type: Any = None,
) -> Array:
    if mode not in PAD_MODES:
        raise refusal(
            f"np.pad in mode {mode!r} is not supported", f"use {', '.join(PAD_MODES)}; or {OUTSIDE}"
        )
    if (constant_values is not None and mode != "constant") or (
        reflect_type is not None and mode not in ("reflect", "symmetric")
    ):
        raise CinnValueError(f"np.pad got a keyword that mode {mode!r} does not take")
    expect_default("reflect_type", reflect_type, None, "even")
    b, a = builder(), as_array(array)
    if isinstance(pad_width, dict):
        given = {normal_axis(axis, a.ndim): _pairs(width, 1)[0] for axis, width in pad_width.items()}
        pad_width = [given.get(axis, (0, 0)) for axis in range(a.ndim)]
    widths = [list(map(as_extent, pair)) for pair in _pairs(pad_width, a.ndim)]
    low, high = [pair[0] for pair in widths], [pair[1] for pair in widths]
    if mode != "constant" or constant_values is None or not a.ndim:
        return Array(b.pad(a.value, low, high, mode))

    made: dict[int, SSAValue] = {}
    items = [item for pair in _pairs(constant_values, a.ndim) for item in pair]
    for item in items:
        if id(item) not in made:
            made[id(item)] = as_value(as_array(as_operand(item)), a.type.dtype)
    if len(made) == 1:
        return Array(b.pad(a.value, low, high, fill=made[id(items[0])]))
    # A later axis decides the corners.
    value, none = a.value, [ZERO] * a.ndim
    for axis in range(a.ndim):
        before, after = ([*none[:axis], width, *none[axis + 1 :]] for width in widths[axis])
        value = b.pad(value, before, none, fill=made[id(items[2 * axis])])
        value = b.pad(value, none, after, fill=made[id(items[2 * axis + 1])])
    return Array(value)


def _pairs(value: Any, rank: int) -> list[tuple[Any, Any]]:
    """What comes before and after each axis: `value`, broadcast to the shape `(rank, 2)`."""

    def stretched(items: Any, length: int) -> list[Any]:
        items = list(items) if is_sequence(items) else [items]
        if len(items) not in (1, length):
            raise CinnValueError(f"np.pad cannot broadcast {value} to the shape ({rank}, 2)")
        return list(items) * (length if len(items) == 1 else 1)

    rows = list(value) if is_sequence(value) else [value]
    rows = rows if any(map(is_sequence, rows)) else [rows]
    return [(first, second) for first, second in stretched([stretched(row, 2) for row in rows], rank)]
